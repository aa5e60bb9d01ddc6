"""SageMaker's side of a training job, on this machine: /opt/ml, real FIFOs and model.tar.gz.

It takes the CreateTrainingJob request that AWS would get, and refuses what the service refuses.
"""

from local_pipe_emulator.archives import unpack
from local_pipe_emulator.aws.dispatch import session
from local_pipe_emulator.builders import channel, request
from local_pipe_emulator.containers import DockerRunner
from local_pipe_emulator.errors import EmulatorError, InvalidRequest
from local_pipe_emulator.faults import (
    CutPipe,
    DeadHost,
    Fault,
    LatePipe,
    SlowPipe,
    SpotInterruption,
    StalledPipe,
    parse_fault,
)
from local_pipe_emulator.job import run_job
from local_pipe_emulator.processes import ProcessRunner
from local_pipe_emulator.result import JobResult
from local_pipe_emulator.s3 import S3Store
from local_pipe_emulator.serving import Served, serve
from local_pipe_emulator.store import LocalStore, Store, default_store
from local_pipe_emulator.validation import validate_request

__all__ = [
    "CutPipe",
    "DeadHost",
    "DockerRunner",
    "EmulatorError",
    "Fault",
    "InvalidRequest",
    "JobResult",
    "LatePipe",
    "LocalStore",
    "ProcessRunner",
    "S3Store",
    "Served",
    "SlowPipe",
    "SpotInterruption",
    "StalledPipe",
    "Store",
    "channel",
    "default_store",
    "parse_fault",
    "request",
    "run_job",
    "serve",
    "session",
    "unpack",
    "validate_request",
]
