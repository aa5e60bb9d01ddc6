"""Windows of 16 frames from a Pipe channel into plain `model.fit`.

pipemode serve fit.yaml --root out/ml &
SAGEMAKER_BASE_DIR=out/ml python fit.py
"""

import os

import keras
from keras import layers

import pipemode as pm

frames = pm.Channel(
    "train", {"image-ref": pm.Image((512, 512, 1)), "label": pm.Array((3,), "int64")}
)
batches = frames.window(16, shift=1, last=["label"]).shuffle(256, seed=0).batch(8)
dataset = batches.to_tf(inputs="image-ref", target="label")

model = keras.Sequential(
    [
        keras.Input((16, 512, 512, 1), dtype="uint8"),
        layers.Rescaling(1 / 255),
        layers.Conv3D(8, (2, 8, 8), strides=(2, 8, 8), activation="relu"),
        layers.Conv3D(16, (8, 4, 4), strides=4, activation="relu"),
        layers.Flatten(),
        layers.Dense(3),
    ]
)
model.compile("adam", "mse")
model.fit(dataset, epochs=3, shuffle=False, verbose=2)
model.export(f"{os.environ.get('SAGEMAKER_BASE_DIR', '/opt/ml')}/model/1", verbose=False)
