"""What to do about the errors with which a script for an older TensorFlow or Keras fails."""

import os
import re

from pipemode.runtime.s3_paths import KEEP

SEVERAL_HOSTS = (
    "for Keras on several hosts, use the image pipemode:cpu-keras2 or pipemode:gpu-keras2 with "
    "distribution={'multi_worker_mirrored_strategy': {'enabled': True}}, as "
    "training/legacy/hosts.py does"
)
_KERAS2 = "the image pipemode:cpu-keras2 or pipemode:gpu-keras2 (make image-keras2)"
_TF215 = "the image pipemode:cpu-tf2.15 or pipemode:gpu-tf2.15 (make image-tf2.15)"

_KERAS3_REFUSES = "|".join(
    [
        r"(in|with) Keras 3|Keras 3 only supports",
        r"Argument\(s\) not recognized: \{.*'lr'",
        r"Invalid filepath extension for saving",
        r"must end in `\.(keras|weights\.h5)`",
        r"A KerasTensor cannot be used as input to a TensorFlow function",
        r"has no attribute '(fit|evaluate|predict)_generator'",
        r"(fit|evaluate|predict)\(\) got an unexpected keyword argument "
        r"'(workers|use_multiprocessing|max_queue_size)'",
        r"ModelCheckpoint.* unexpected keyword argument 'period'",
        r"module 'keras\.[\w.]+' has no attribute '(experimental|DenseFeatures)'",
        r"No module named '(tensorflow\.)?keras\.[\w.]*\b(experimental|engine|utils\.\w+)'",
    ]
)
_NO_ESTIMATOR = (
    r"module 'tensorflow[\w.]*' has no attribute 'estimator'"
    r"|No module named 'tensorflow[\w.]*estimator'|cannot import name 'estimator' from 'tensorflow"
)
_TENSORFLOW1 = (
    r"No module named 'tensorflow\.contrib'|module 'tensorflow' has no attribute "
    r"'(contrib|logging|app|Session|placeholder|FixedLenFeature|parse_single_example|decode_raw)'"
)


def remedy_for(error: str) -> str:
    """`error` is the text of the exception that ended a script. Empty if it is not a known one."""
    # Beside tf-keras, `import keras` is still Keras 3.
    keras2 = (
        f"import it as tensorflow.keras, or use {_TF215}"
        if os.environ.get("TF_USE_LEGACY_KERAS") == "1"
        else f"use {_KERAS2}"
    )
    remedies = {
        r"Attempt to convert a value \(PerReplica": SEVERAL_HOSTS,
        _KERAS3_REFUSES: f"the script needs Keras 2, so {keras2}",
        _NO_ESTIMATOR: f"tf.estimator ends at TensorFlow 2.15, so use {_TF215}",
        _TENSORFLOW1: "no image has TensorFlow 1, so port it as docs/start/migration.md shows",
        r"File system scheme 's3' not implemented": (
            f"TensorFlow cannot use s3://, so leave {KEEP} unset, read from a channel, and save "
            "under SM_MODEL_DIR, SM_OUTPUT_DATA_DIR or /opt/ml/checkpoints"
        ),
    }
    return next((remedy for known, remedy in remedies.items() if re.search(known, error)), "")
