"""The steps of a launch on SageMaker. Each class does all that the one before it does, and more."""

from dataclasses import replace
from pathlib import Path

from local_pipe_emulator import validate_request
from pipemode.errors import ConfigError
from pipemode.job.instances import gpu_doubt
from pipemode.job.keys.schema import Job
from pipemode.launch.aws import bill
from pipemode.launch.aws.account import Account
from pipemode.launch.aws.placement import check_account, check_buckets, place, stand_ins
from pipemode.launch.aws.receipt import Receipt
from pipemode.launch.aws.training_job import RUNNING, TrainingJob
from pipemode.launch.aws.transfer import upload
from pipemode.launch.request import Placement, Request, name_stem
from pipemode.launch.staging.s3 import S3Staging
from pipemode.launch.staging.sources import files_under
from pipemode.launch.steps import JobLaunch
from pipemode.prepare.check import quick_check
from pipemode.progress import Log
from pipemode.storage.locations import S3Location


class DryRun(JobLaunch):
    """Gives the request that would be sent, and changes nothing. `out` is as for `Submission`."""

    def __init__(
        self,
        job: Job,
        folder: Path,
        account: Account,
        log: Log,
        out: Path | None = None,
        restart: bool = False,
    ) -> None:
        super().__init__(job, folder, account)
        self.account, self.log, self.out = account, log, out
        self.obstacles = list(job.sagemaker.obstacles())
        self.earlier, self.restart = Receipt.read(out) if out else None, restart
        checkpoints = self.earlier.checkpoints if self.earlier and not restart else None
        self.placement = replace(place(job.sagemaker, account.region), checkpoints=checkpoints)

    def check(self) -> None:
        self.check_service()
        super().check()

    def check_service(self) -> None:
        """Whether SageMaker could run the job at all. This comes before the data is read."""
        if self.obstacles:
            raise self.obstacles[0]
        if doubt := gpu_doubt(self.job.sagemaker.instance_type):
            self.log(f"warning: {doubt}")

    def stage(self, scratch: Path) -> Placement:
        root = f"{self.placement.output}/data/{name_stem(self.job.name)}"
        self.staging = S3Staging(self.location, scratch, root, self.job.sagemaker.kms_key)
        self.staging.add_job(self.job, self.weights, self.manifests)
        return replace(self.placement, uris=self.staging.uris, attributes=self.staging.attributes)

    def planned_uploads(self) -> dict[str, int]:
        """Each file's size by its name in S3. Ask within the block of `request`."""
        files = dict(self.staging.files)
        if self.out and not self.restart:
            kept = files_under(self.out / "checkpoints")
            files |= {f"checkpoints/{name}": path for name, path in kept.items()}
        return {name: path.stat().st_size for name, path in files.items()}


class Upload(DryRun):
    """Also checks the data and the buckets, and uploads what is local. The SDKs stop here."""

    def check(self) -> None:
        super().check()
        quick_check(self.job, self.location)

    def upload(self, request: Request) -> None:
        validate_request(request, local=False)
        locations = [channel.location for channel in self.job.channels.values()]
        check_buckets(self.account, self.job.sagemaker, self.placement, locations)
        if self.staging.files:
            root = S3Location(self.staging.root, self.account)
            upload(self.staging.files, root, self.job.sagemaker.kms_key, self.log)


class Submission(Upload):
    """Also checks the quota and the image, and goes on from the last job that used `out`."""

    out: Path

    @property
    def machines(self) -> str:
        config = self.job.sagemaker
        kind = f"{'spot ' * config.spot}{config.instance_type}"
        return f"{config.instance_count} {kind} in {self.account.region}"

    def check(self) -> None:
        if self.earlier:
            require_ended(self.out, self.earlier, self.account)
        self.out.mkdir(parents=True, exist_ok=True)
        super().check()

    def check_service(self) -> None:
        super().check_service()
        check_account(self.account, self.job.sagemaker)

    def upload(self, request: Request) -> None:
        self.log(bill.of_jobs(self.job.sagemaker))
        super().upload(request)
        self.begin(self.out)
        remote = S3Location(request["CheckpointConfig"]["S3Uri"], self.account)
        files = files_under(self.out / "checkpoints")
        in_s3 = self.earlier and next(remote.objects(), None)
        if files and not in_s3:
            upload(files, remote, self.job.sagemaker.kms_key, self.log)
        if files or in_s3:
            self.log(f"the job goes on from the checkpoints in {remote}")


def require_ended(out: Path, earlier: Receipt, account: Account) -> None:
    if earlier.region != account.region:
        cause = f"{out} belongs to a job in {earlier.region}, not {account.region}"
        raise ConfigError(cause, "give another --out")
    if TrainingJob(account, earlier.job).status() in RUNNING:
        raise ConfigError(
            f"{out} belongs to {earlier.job}, which is still running and billing",
            f"follow it with 'pipemode attach {earlier.job}', stop it with 'pipemode stop "
            f"{earlier.job}', or give another --out",
        )


def dry_run(job: Job, folder: Path, out: Path | None, warn: Log, restart: bool = False) -> DryRun:
    """It needs no role and no region, for local data no credentials, and does not wait for S3."""
    config, account = stand_ins(job.sagemaker, warn)
    return DryRun(job.model_copy(update={"sagemaker": config}), folder, account, warn, out, restart)
