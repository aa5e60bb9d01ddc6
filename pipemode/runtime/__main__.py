"""The image's entrypoint: `python -m pipemode.runtime train`, or `serve`."""

import sys

from pipemode.runtime.failure import run_to_exit
from pipemode.runtime.stop import StopSignal

if __name__ == "__main__":
    # The kernel drops signals that process 1 has no handler for, so this precedes slow imports.
    stop = StopSignal()
    from pipemode.runtime.entrypoint import main

    run_to_exit(lambda: main(sys.argv[1:], stop), "serving" if "serve" in sys.argv else "training")
