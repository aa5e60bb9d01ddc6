"""A job's callback, which notes when things happen and can end the job early.

It travels with the job. `CLOCK` holds its settings as JSON.
"""

import json
import os
import signal
import time
from pathlib import Path

import keras


class Clock(keras.callbacks.Callback):
    def __init__(self, file, steps=None, goal=None):
        super().__init__()
        self.file, self.most_steps, self.goal = Path(file), steps, goal
        self.noted = {"steps": [], "validations": [], "epochs": [], "errors": []}

    def on_train_batch_end(self, batch, logs=None):
        self.noted["steps"].append(time.time())
        self.model.stop_training = len(self.noted["steps"]) == self.most_steps

    def on_test_begin(self, logs=None):
        self.noted["validations"].append(time.time())

    def on_epoch_end(self, epoch, logs=None):
        self.noted["epochs"].append(time.time())
        self.noted["errors"].append(error := logs.get("val_mse"))
        self.noted["reached"] = bool(self.goal) and error <= self.goal
        self.file.write_text(json.dumps(self.noted))
        if self.noted["reached"]:
            signal.raise_signal(signal.SIGTERM)  # A stop spares the time of an export.


def callbacks():
    return [Clock(**json.loads(os.environ["CLOCK"]))]
