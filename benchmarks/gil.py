"""The share of this process's CPU time that holds the GIL, found by sampling.

At each tick of CPU time, the kernel interrupts the thread that is using it, and that thread notes
whether it holds the GIL. This sees into every library, and into the kernel's work for a thread.
"""

import ctypes
import signal
import subprocess
import tempfile
from functools import cache

SOURCE = """
#include <signal.h>
int PyGILState_Check(void);
_Atomic long ticks[2];
static void note(int number) { ticks[PyGILState_Check() != 0]++; }
void listen_for_ticks(void) { signal(SIGPROF, note); }
"""


@cache
def _ticks():
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", f"{folder}/ticks.so"]
        subprocess.run(command, input=SOURCE, text=True, check=True)
        library = ctypes.CDLL(f"{folder}/ticks.so")
    library.listen_for_ticks()
    return (ctypes.c_long * 2).in_dll(library, "ticks")


def sampled(work):
    """How many ticks of `work` held the GIL, and how many there were."""
    ticks = _ticks()
    ticks[:] = 0, 0
    signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
    try:
        work()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return ticks[1], sum(ticks)
