"""Cross-validation on SageMaker."""

from collections import deque
from pathlib import Path

from pipemode.errors import TrainingError
from pipemode.launch.aws import bill
from pipemode.launch.aws.account import Account
from pipemode.launch.aws.receipt import Receipt
from pipemode.launch.aws.submit import DryRun, Submission, require_ended
from pipemode.launch.aws.training_job import TrainingJob
from pipemode.launch.folds import CrossValidation, FoldRun
from pipemode.launch.out import logged
from pipemode.launch.steps import JobLaunch
from pipemode.progress import Log
from pipemode.storage.aws import AwsError
from pipemode.wording import plural


class SageMakerFolds:
    """A job for each fold: as many at once as the quota allows, or in turn on a warm pool."""

    def __init__(
        self, validation: CrossValidation, folder: Path, account: Account, log: Log
    ) -> None:
        self._validation, self._folder, self._account, self._log = validation, folder, account, log
        self._started: deque[tuple[FoldRun, JobLaunch, TrainingJob]] = deque()

    def train(self, *, detach: bool) -> bool:
        """Whether all of the folds have their models."""
        in_turn = self._validation.job.sagemaker.keep_alive_seconds and not detach
        waiting = deque(filter(self._needs_job, self._validation.folds))
        if len(waiting) > 1:
            self._log(bill.of_jobs(self._validation.job.sagemaker, len(waiting)))
        while waiting or self._started:
            while waiting and not (in_turn and self._started) and self._start(waiting[0]):
                waiting.popleft()
            if detach:
                left = f" to start the other {plural(len(waiting), 'fold')}, and" * bool(waiting)
                self._log(f"run the same command without --detach{left} for the report")
                return False
            self._follow()
        return True

    def require_ended(self) -> None:
        """Before a restart, which would lose track of a job that is billing."""
        for out in self._validation.earlier_folds():
            if receipt := Receipt.read(out):
                require_ended(out, receipt, self._account)

    def billing(self) -> str:
        """Whether each fold's job is costing money, in words."""
        receipts = {fold.out: Receipt.read(fold.out) for fold in self._validation.folds}
        jobs = {
            out: TrainingJob(self._account, one.job, out) for out, one in receipts.items() if one
        }
        said = (f"{out.name}: {job.billing()}" for out, job in jobs.items())
        return "\n".join(said) or "No job was started, and nothing is billing."

    def _needs_job(self, fold: FoldRun) -> bool:
        """A job that an earlier command started is followed, and not paid for twice."""
        launch = DryRun(fold.job, self._folder, self._account, self._log, fold.out)
        with fold.blamed():
            stage = fold.stage(launch)
        if stage == "finished":
            self._log(f"{fold.out.name} has finished")
            return False
        if stage == "submitted" and launch.earlier:
            remote = TrainingJob(self._account, launch.earlier.job, fold.out)
            if (status := remote.status()) in ("InProgress", "Completed"):
                self._log(f"{fold.out.name}: {remote.name} is {status}")
                self._started.append((fold, launch, remote))
                return False
        return True

    def _start(self, fold: FoldRun) -> bool:
        """False if it must wait for another fold's instances."""
        launch = Submission(fold.job, self._folder, self._account, self._log, fold.out)
        launch.on_begin = fold.reopen
        with fold.blamed(), logged(fold.out):
            with launch.request() as request:
                remote = TrainingJob(self._account, request["TrainingJobName"], fold.out)
            try:
                remote.start(request, self._log)
            except AwsError as error:
                if error.code != "ResourceLimitExceeded" or not self._started:
                    raise
                self._log(f"{fold.out.name} waits, as the account's quota of instances is in use")
                return False
            fold.record("submitted", launch)
            self._log(f"{fold.out.name}: started {remote.name} on {launch.machines}")
        self._started.append((fold, launch, remote))
        return True

    def _follow(self) -> None:
        fold, launch, remote = self._started.popleft()
        self._log(f"\n{fold.out.name}: following {remote.name}")
        with fold.blamed(), logged(fold.out):
            if not remote.follow(self._log):
                raise TrainingError(f"{remote.name} was stopped", "run the same command to resume")
        fold.record("finished", launch)
