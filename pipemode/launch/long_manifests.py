"""Long manifests, which a second process reads through while a local job starts and trains.

It checks every line as the emulator would, and takes the channels' fingerprints. The trainer needs
those for its first checkpoint. A thread would take the GIL from the one that feeds the pipes.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import local_pipe_emulator as emulator
from pipemode.errors import PipeModeError
from pipemode.job import late_fingerprints
from pipemode.job.rerun import Fingerprints
from pipemode.job.schema import Job
from pipemode.launch import fingerprints
from pipemode.launch.request import Request
from pipemode.storage.locations import Location, is_s3, locate
from pipemode.storage.scratch import scratch_folder

LONG_BYTES = 1 << 20
"""Up to this size, reading a manifest takes less time than starting a process to read it."""
_NICENESS = 10
"""Training comes first, until it has to wait for the reading."""


def has_long_manifest(job: Job, folder: Location) -> bool:
    for channel in job.channels.values():
        if channel.manifest and channel.mode == "Pipe" and not is_s3(channel.manifest):
            with suppress(PipeModeError):  # Building the request says what is wrong.
                if folder.resolve(channel.manifest).size() > LONG_BYTES:
                    return True
    return False


def while_reading(
    run: Callable[..., emulator.JobResult], request: Request, job: Job, folder: Path
) -> emulator.JobResult:
    """Call `run`, which is the emulator's `run_job`. A bad line stops the job, and fails it."""
    stop, ended = threading.Event(), threading.Event()
    with (
        scratch_folder() as scratch,
        subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd="/",  # In the user's own folder, a file such as select.py would shadow that module.
            start_new_session=True,  # After Ctrl-C, the checkpoint still needs the fingerprints.
        ) as reader,
        ThreadPoolExecutor(1) as waiter,
    ):
        _make_nice(reader.pid)
        file = scratch / "fingerprints.json"

        def outcome() -> str | None:
            answer, _ = reader.communicate(pickle.dumps((job, folder.absolute(), request)))
            if ended.is_set():
                return None
            digests, fault = {}, f"reading the manifests ended with code {reader.returncode}"
            if not reader.returncode:
                digests, fault = pickle.loads(answer)
            if fault:
                stop.set()
            late_fingerprints.deliver(digests, file)
            return fault

        reading = waiter.submit(outcome)
        variables = {**request.get("Environment", {}), late_fingerprints.VARIABLE: str(file)}
        try:
            result = run({**request, "Environment": variables}, stop=stop, lazy=True)
        finally:
            ended.set()
            reader.kill()
    fault = reading.result()
    return replace(result, status="Failed", failure_reason=fault) if fault else result


def _make_nice(pid: int) -> None:
    os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS)
    with suppress(OSError):  # Where Linux shares time out by session, only this one counts.
        Path(f"/proc/{pid}/autogroup").write_text(str(_NICENESS))


def _read(job: Job, folder: Path, request: Request) -> tuple[Fingerprints, str | None]:
    logging.getLogger(emulator.__name__).disabled = True  # The job's own log has its warnings.
    manifests = [
        entry
        for entry in request["InputDataConfig"]
        if entry["DataSource"]["S3DataSource"]["S3DataType"] == "AugmentedManifestFile"
    ]
    try:
        with emulator.serve({**request, "InputDataConfig": manifests}):
            pass
        return fingerprints.of_channels(job, locate(folder)), None
    except (emulator.EmulatorError, PipeModeError) as error:
        return {}, str(error)


if __name__ == "__main__":
    sys.stdout.buffer.write(pickle.dumps(_read(*pickle.load(sys.stdin.buffer))))
