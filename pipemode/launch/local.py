"""Run a job on this machine, through the emulator: as a process, or in a container."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import local_pipe_emulator as emulator
from pipemode.errors import needs_extra
from pipemode.job.keys.schema import Job
from pipemode.launch.out import receiving
from pipemode.launch.request import Placement, given
from pipemode.launch.staging.local import LocalStaging
from pipemode.launch.steps import JobLaunch
from pipemode.prepare.check.memory import Machine, this_machine
from pipemode.progress import Log
from pipemode.stream.cache.lasting import LIMIT, WARM_POOL, LastingCache, cache_folder, chosen_limit
from pipemode.trainer.history import history_from_checkpoints

ENTRYPOINT = (sys.executable, "-m", "pipemode.runtime")
_POOL_CACHE = "/opt/ml/sagemaker/warmpoolcache"


class LocalLaunch(JobLaunch):
    """There is one host unless `hosts` says otherwise, whatever the job asks of SageMaker."""

    def __init__(
        self, job: Job, folder: Path, *, hosts: int | None = None, image: str | None = None
    ) -> None:
        super().__init__(job.with_sagemaker(instance_count=hosts or 1), folder)
        self._image = image

    def machine(self) -> Machine:
        return this_machine(self.job.sagemaker.instance_count)

    def stage(self, scratch: Path) -> Placement:
        staging = LocalStaging(self.location, scratch)
        staging.add_job(self.job, self.weights, self.manifests)
        image = self._image or Placement.image
        return Placement(image=image, uris=staging.uris, attributes=staging.attributes)

    def run(
        self, out: Path, faults: Sequence[emulator.Fault] = (), log: Log | None = None
    ) -> emulator.JobResult:
        """Train, in a container if there is an image. A failed job is a result, not an error."""
        self.out, runner = out, self.runner()
        with self.request() as request:
            self.begin(out)
            with receiving(out):
                try:
                    # Staging has read every line, so the emulator need not before it starts.
                    return emulator.run_job(
                        request, runner, out=out, faults=faults, log=log, lazy=True
                    )
                finally:
                    history_from_checkpoints(out)

    def runner(self) -> emulator.ProcessRunner | emulator.DockerRunner:
        if self._image is None:
            # In the user's own folder, a file such as select.py would shadow that module.
            return emulator.ProcessRunner([*ENTRYPOINT, "train"], cwd="/")
        with needs_extra("docker", "--on docker"):
            import docker  # noqa: F401
        if not self._may_cache():
            return emulator.DockerRunner(self._image)
        # The container finds the user's cache where it would find a warm pool's.
        env = {WARM_POOL: _POOL_CACHE} | given(**{LIMIT: os.environ.get(LIMIT)})
        mounts = {f"{_POOL_CACHE}/{cache_folder().name}": cache_folder()}
        return emulator.DockerRunner(self._image, env, mounts=mounts)

    def _may_cache(self) -> bool:
        if not self.job.train.cache or chosen_limit() == 0:
            return False
        try:
            LastingCache(cache_folder()).make_folder()
        except OSError as error:
            logging.getLogger("pipemode").warning(
                "warning: no cache is kept in %s (%s); set XDG_CACHE_HOME to another folder",
                *(cache_folder(), error.strerror),
            )
            return False
        return True


@contextmanager
def serve_job(
    job: Job, folder: Path, root: Path | None = None, faults: Sequence[emulator.Fault] = ()
) -> Iterator[emulator.Served]:
    """Lay out `root` as /opt/ml and feed its FIFOs until the block ends."""
    with (
        LocalLaunch(job, folder).request(checked=False) as request,
        emulator.serve(request, root, faults=faults) as served,
    ):
        yield served
