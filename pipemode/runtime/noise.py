"""The lines that TensorFlow prints on every healthy run.

They are listed, because TF_CPP_MIN_LOG_LEVEL misses some of them and also hides real warnings.
"""

import os
import re

_NOISE = re.compile(
    rb"""
      ^I\d{4}\ [\d:.]+\ +\d+\ \S+\]
    | ^[\d-]+\ [\d:.]+:\ I\ \S+\]
    | ^WARNING:\ All\ log\ messages\ before\ absl::InitializeLog
    | ^To\ enable\ the\ following\ instructions:
    | Unable\ to\ register\ cu\w+\ factory
    | computation\ placer\ already\ registered
    | failed\ call\ to\ cuInit:.*(\(303\)|CUDA_ERROR_NO_DEVICE)  # The machine has no GPU.
    """,
    re.VERBOSE,
)


def is_noise(line: bytes) -> bool:
    """Whether to drop the line. With TF_CPP_MIN_LOG_LEVEL=0 the user has asked for them all."""
    return os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "0" and _NOISE.search(line) is not None
