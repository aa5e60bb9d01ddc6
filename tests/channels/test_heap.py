import os
import platform
import subprocess
import sys

import pytest

SCRIPT = """
import ctypes, resource
from pipemode.channels.heap import keep_every_page, keep_freed_pages

{set_up}
keep_freed_pages()
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range({rounds}):
    b"x" * {size}
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="glibc's thresholds")


def page_faults(script, **settings):
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("MALLOC_", "GLIBC_"))}
    return int(subprocess.check_output([sys.executable, "-c", script], env=plain | settings))


def test_freed_pages_are_kept_unless_the_user_says_otherwise():
    as_from_generator = "ctypes.CDLL(None).mallopt(-3, 128 << 10)"
    script = SCRIPT.format(set_up=as_from_generator, rounds=200, size=200_000)
    assert 10 * page_faults(script) < page_faults(script, MALLOC_MMAP_THRESHOLD_="131072")


def test_an_epoch_does_not_undo_the_trainers_settings():
    script = SCRIPT.format(set_up="keep_every_page()", rounds=8, size=80 << 20)
    assert 4 * page_faults(script) < page_faults(script, MALLOC_ARENA_MAX="2")
