"""Lay out a folder as /opt/ml and feed its FIFOs, for a program that the caller runs."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from local_pipe_emulator.errors import EmulatorError
from local_pipe_emulator.jobs.folders import Host, claim
from local_pipe_emulator.jobs.scratch import Scratch
from local_pipe_emulator.pipes.faults import Fault, PipeFault, WholeKeys
from local_pipe_emulator.pipes.scenario import Scenario
from local_pipe_emulator.requests.validation import Request
from local_pipe_emulator.runners.janitor import remove_folder
from local_pipe_emulator.stores.store import Store

_MARKER = ".local_pipe_emulator"
_logger = logging.getLogger("local_pipe_emulator")


class Served:
    """A folder that is being served."""

    def __init__(self, root: Path, fifos_opened: Mapping[str, int]) -> None:
        self.root = root
        self._fifos_opened = fifos_opened
        self._errors: list[EmulatorError] = []
        self._failed = threading.Event()

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a program at `root`."""
        return {"SAGEMAKER_BASE_DIR": str(self.root), "LOCAL_PIPE_EMULATOR": "1"}

    @property
    def fifos_opened(self) -> dict[str, int]:
        """For each Pipe channel, how many of its FIFOs a reader has opened."""
        return dict(self._fifos_opened)

    def wait(self, timeout: float | None = None) -> None:
        """Block until Ctrl-C or `timeout`. Raises if a channel's data cannot be delivered."""
        if self._failed.wait(timeout):
            raise self._errors[0]

    def _fail(self, error: EmulatorError) -> None:
        self._errors.append(error)
        self._failed.set()


@contextmanager
def serve(
    request: Request,
    root: str | os.PathLike[str] | None = None,
    *,
    store: Store | None = None,
    faults: Sequence[Fault] = (),
    host: str = "algo-1",
) -> Iterator[Served]:
    """Serve one host's view of the request in `root`, or in a temporary folder, during the block.

    Afterwards the inputs are removed from `root`, and what the program wrote stays. If data could
    not be delivered, the FIFO closes early and the error is raised when the block ends.
    """
    scenario = Scenario(request, store, faults, _logger.warning)
    if host not in scenario.hosts:
        raise EmulatorError(
            f"there is no host {host!r}", f"the job has {', '.join(scenario.hosts)}"
        )
    if unplayable := [fault for fault in faults if not isinstance(fault, PipeFault | WholeKeys)]:
        raise EmulatorError(f"{unplayable[0]} needs run_job, as serve runs no program")
    with ExitStack() as stack:
        if root is None:
            folder = ours = stack.enter_context(Scratch())
        else:
            folder = Path(root).absolute()
            ours = folder / "input"
        janitor = stack.enter_context(claim(folder))
        _reset(folder)
        stack.enter_context(janitor.removing(ours))
        machine = Host(scenario, host, folder)
        served = Served(folder, scenario.fifos_opened[host])
        machine.lay_out(seen_as=str(folder))
        stack.enter_context(machine.feeding(served._fail))
        try:
            yield served
        except Exception as error:
            if served._errors and error is not served._errors[0]:
                raise served._errors[0] from error  # The reader's complaint is only the effect.
            raise
        served.wait(0)


def _reset(root: Path) -> None:
    inputs = root / "input"
    if inputs.exists() and not (inputs / _MARKER).exists():
        if not inputs.is_dir() or any(inputs.iterdir()):
            raise EmulatorError(f"{inputs} holds files that are not ours", "choose an empty folder")
    elif inputs.exists():
        remove_folder(inputs)
    for folder in ("input", "checkpoints", "pipe_state"):
        (root / folder).mkdir(exist_ok=True)
    (inputs / _MARKER).touch()
    # Readers keep the next FIFO's number here, and ours start again from 0.
    for state in (root / "pipe_state").glob(".*-pipe_mode-state"):
        state.unlink(missing_ok=True)
