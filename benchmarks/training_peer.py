"""A saved training step on the expert's pipeline. This runs in the peer's environment."""

import json
import os
import sys
import time

import tensorflow as tf

from benchmarks.pipelines import expert_pipeline

WARM_UP = 2


def pace(root, model, steps):
    saved, ends = tf.saved_model.load(model), []
    batches = iter(expert_pipeline(root, 32))
    for _ in range(WARM_UP + steps + 1):
        float(saved.step(*next(batches)))
        ends.append(time.perf_counter())
    print(json.dumps(32 * steps / (ends[-1] - ends[WARM_UP])), flush=True)
    os._exit(0)  # Its reader cannot be stopped in the middle of a pipe.


if __name__ == "__main__":
    globals()[sys.argv[1]](**json.loads(sys.argv[2]))
