"""A user's own script: it learns that a frame's label is its brightness."""

import argparse
import os
import socket

import keras

import pipemode as pm

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int)
parser.add_argument("--note")
arguments = parser.parse_args()
print(f"note: {arguments.note}")
print(f"interfaces: {[name for _, name in socket.if_nameindex() if name.startswith('e')]}")

frames = pm.Channel("train", {"image-ref": pm.Image((4, 4, 1)), "label": pm.Array((1,), "float32")})
model = keras.Sequential(
    [
        keras.Input((4, 4, 1)),
        keras.layers.Rescaling(2 / 255, offset=-1),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(1, kernel_initializer="zeros"),
    ]
)
model.compile(keras.optimizers.SGD(0.4), "mse")
for _ in range(arguments.epochs):
    dataset = frames.batch(4).to_tf("image-ref", "label")
    history = model.fit(dataset, verbose=0, shuffle=False)
    print(f"loss={history.history['loss'][0]};")
model.save(f"{os.environ['SM_MODEL_DIR']}/model.keras")
