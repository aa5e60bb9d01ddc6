"""A script as written for sagemaker-tensorflow. It runs in the pipemode image unchanged."""

import argparse
import os

import tensorflow as tf
from sagemaker_tensorflow import PipeModeDataset

FEATURES = {
    "features": tf.io.FixedLenFeature([4], tf.float32),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


def parse(record):
    example = tf.io.parse_single_example(record, FEATURES)
    return example["features"], example["label"]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--sm-model-dir", default=os.environ["SM_MODEL_DIR"])
    args, _ = parser.parse_known_args()

    dataset = PipeModeDataset(channel="train", record_format="TFRecord")
    dataset = dataset.map(parse).batch(args.batch_size).prefetch(2)

    model = tf.keras.Sequential(
        [tf.keras.Input([4]), tf.keras.layers.Dense(1, activation="sigmoid")]
    )
    model.compile(tf.keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=["accuracy"])
    model.fit(dataset, epochs=args.epochs, verbose=2)
    model.export(f"{args.sm_model_dir}/1", verbose=False)


if __name__ == "__main__":
    main()
