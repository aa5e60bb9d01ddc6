"""Keeping glibc's malloc from handing back pages that the next record, frame or step will need."""

import ctypes
import os

_PARAMETERS = {"trim_threshold": -1, "mmap_threshold": -3, "mmap_max": -4, "arena_max": -8}

_settings = {"trim_threshold": 64 << 20, "mmap_threshold": 32 << 20}
"""At first, the largest values to which glibc would raise these by itself."""

_mallopt = getattr(ctypes.CDLL(None), "mallopt", None)


def keep_freed_pages() -> None:
    """Raise glibc's thresholds for the process, unless the environment sets them.

    Faulting in fresh pages costs more than reading the record that fills them. This is called at
    every epoch, because `Dataset.from_generator` lowers the mmap threshold to 128 kB on first use.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    for name, value in _settings.items():
        if _mallopt and name not in tunables and f"MALLOC_{name.upper()}_" not in os.environ:
            _mallopt(_PARAMETERS[name], value)


def keep_every_page() -> None:
    """For the trainer's own process, where each step's large tensors would be mapped afresh.

    Whoever tunes malloc themselves is left to it.
    """
    if not any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ):
        _settings.update(trim_threshold=2**31 - 1, mmap_max=0, arena_max=1)
        keep_freed_pages()
