"""Importing TensorFlow quickly, and without the notices that it prints on every healthy start."""

import gc
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pipemode.errors import needs_extra

_STDERR = 2
# TF_CPP_MIN_LOG_LEVEL would miss some of these lines, and hide real warnings too.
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


@contextmanager
def uncollected() -> Iterator[None]:
    """Walking what TensorFlow has made so far, over and over, is a fifth of its import's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def seldom_collected() -> Iterator[None]:
    """A batch's objects outlive Python's young collections, which then walk them for nothing."""
    usual = gc.get_threshold()
    gc.set_threshold(20_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def importing_tensorflow(what: str) -> Iterator[None]:
    with without_notices(), needs_extra("cpu", what), uncollected():
        yield


@contextmanager
def without_notices() -> Iterator[None]:
    """TensorFlow's C++ writes straight to the descriptor. Anything but a notice is passed on."""
    with tempfile.TemporaryFile() as written, os.fdopen(os.dup(_STDERR), "wb") as stderr:
        os.dup2(written.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), _STDERR)
            written.seek(0)
            stderr.writelines(without_noise(written))
