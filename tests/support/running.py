"""A job file run as `pipemode run` would, for tests and benchmarks that want its result."""

from pathlib import Path

from pipemode.job.file.load import load_job
from pipemode.launch.local import LocalLaunch


def run_local(path, out, *, hosts=None, image=None, faults=(), log=None):
    launch = LocalLaunch(load_job(path), Path(path).parent, hosts=hosts, image=image)
    return launch.run(Path(out), faults, log)
