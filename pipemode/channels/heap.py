"""Keeping malloc from handing back pages that the next record or frame will need."""

import ctypes
import os

_SETTINGS = {"trim_threshold": (-1, 64 << 20), "mmap_threshold": (-3, 32 << 20)}
"""Each `mallopt` parameter, and the largest value to which glibc would raise it by itself."""

_mallopt = getattr(ctypes.CDLL(None), "mallopt", None)


def keep_freed_pages() -> None:
    """Raise glibc's thresholds for the process, unless the environment sets them.

    Faulting in fresh pages costs more than reading the record that fills them. This is called at
    every epoch, because `Dataset.from_generator` lowers the mmap threshold to 128 kB on first use.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    for name, (parameter, value) in _SETTINGS.items():
        if _mallopt and name not in tunables and f"MALLOC_{name.upper()}_" not in os.environ:
            _mallopt(parameter, value)
