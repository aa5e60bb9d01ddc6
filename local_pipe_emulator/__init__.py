"""SageMaker's side of a job or an endpoint, on this machine: /opt/ml, real FIFOs and model.tar.gz.

It takes the CreateTrainingJob request that AWS would get, and refuses what the service refuses.
"""

from local_pipe_emulator.aws.session import session
from local_pipe_emulator.errors import EmulatorError, InvalidRequest
from local_pipe_emulator.jobs.running import JobResult, run_job
from local_pipe_emulator.jobs.serving import Served, serve
from local_pipe_emulator.pipes.faults import (
    CutPipe,
    DeadHost,
    Fault,
    LatePipe,
    LostWrites,
    NoCapacity,
    SlowPipe,
    SpotInterruption,
    StalledPipe,
    WholeKeys,
    parse_fault,
)
from local_pipe_emulator.requests.builders import channel, request
from local_pipe_emulator.requests.validation import validate_request
from local_pipe_emulator.runners.containers import DockerRunner
from local_pipe_emulator.runners.processes import ProcessRunner
from local_pipe_emulator.stores.archives import unpack
from local_pipe_emulator.stores.s3 import S3Store
from local_pipe_emulator.stores.store import LocalStore, Store, default_store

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
    "LostWrites",
    "NoCapacity",
    "ProcessRunner",
    "S3Store",
    "Served",
    "SlowPipe",
    "SpotInterruption",
    "StalledPipe",
    "Store",
    "WholeKeys",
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
