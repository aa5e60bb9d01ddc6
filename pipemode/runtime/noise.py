"""The lines that TensorFlow prints on every healthy run.

They are listed, because TF_CPP_MIN_LOG_LEVEL misses some of them and also hides real warnings.
"""

import os
import re
from collections.abc import Iterable, Iterator

_NOISE = re.compile(
    rb"""
      ^I\d{4}\ [\d:.]+\ +\d+\ \S+\]
    | ^[\d-]+\ [\d:.]+:\ I\ \S+\]
    | ^WARNING:\ All\ log\ messages\ before\ absl::InitializeLog
    | ^To\ enable\ the\ following\ instructions:
    | Unable\ to\ register\ cu\w+\ factory
    | computation\ placer\ already\ registered
    | failed\ call\ to\ cuInit:.*(\(303\)|CUDA_ERROR_NO_DEVICE)  # The machine has no GPU.
    | ^/job:worker/replica:\d+/task:\d+$  # The end of a notice about hosts yet to connect.
    | ^===\ Source\ Location\ Trace:
    | ^external/xla/\S+/cuda_status\.cc:\d+$
    """,
    re.VERBOSE,
)


def without_noise(lines: Iterable[bytes]) -> Iterator[bytes]:
    """With TF_CPP_MIN_LOG_LEVEL=0 the user has asked for every line."""
    wanted, dropping = os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0", False
    for line in lines:
        # A blank line goes the way of the line before it.
        dropping = _NOISE.search(line) is not None if line.strip() else dropping
        if wanted or not dropping:
            yield line
