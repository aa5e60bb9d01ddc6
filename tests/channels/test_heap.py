import os
import platform
import subprocess
import sys

import pytest

SCRIPT = """
import ctypes, resource
from pipemode.channels.heap import keep_freed_pages

ctypes.CDLL(None).mallopt(-3, 128 << 10)  # As Dataset.from_generator does.
keep_freed_pages()
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(200):
    b"x" * 200_000
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


def page_faults(**settings):
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("MALLOC_", "GLIBC_"))}
    return int(subprocess.check_output([sys.executable, "-c", SCRIPT], env=plain | settings))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the thresholds are glibc's")
def test_freed_pages_are_kept_unless_the_user_says_otherwise():
    assert 10 * page_faults() < page_faults(MALLOC_MMAP_THRESHOLD_="131072")
