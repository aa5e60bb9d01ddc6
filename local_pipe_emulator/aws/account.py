"""What a session has made in SageMaker: jobs, models and endpoints, and their threads."""

import atexit
import copy
import re
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import ClassVar, TypeVar, cast

from local_pipe_emulator.aws.calls import RUNNING, Params
from local_pipe_emulator.aws.cloudwatch import Logs
from local_pipe_emulator.errors import InvalidRequest
from local_pipe_emulator.jobs.running import MAX_REASON
from local_pipe_emulator.pipes.faults import Fault
from local_pipe_emulator.requests.builders import ACCOUNT
from local_pipe_emulator.requests.validation import validate_shape
from local_pipe_emulator.runners.runner import Runner
from local_pipe_emulator.stores.store import Store

Kind = TypeVar("Kind", bound="EmulatedResource")


@dataclass
class EmulatedAccount:
    runner: Runner
    store: Store
    faults: Sequence[Fault]
    scratch: Path
    region: str
    partition: str
    job_accepted: Callable[[str], None]
    """Hears the name of each job."""

    def __post_init__(self) -> None:
        self.logs = Logs()
        self._by_arn: dict[str, EmulatedResource] = {}
        self._tasks: list[tuple[threading.Thread, threading.Event]] = []
        self._lock = threading.Lock()
        self._closed = False
        atexit.register(self.shut_down, "Python is exiting")

    def arn(self, service: str, resource: str) -> str:
        return f"arn:{self.partition}:{service}:{self.region}:{ACCOUNT}:{resource}"

    def arn_of(self, kind: type["EmulatedResource"], params: Params) -> str:
        words = re.findall("[A-Z][a-z]+", kind.api_name)
        return self.arn("sagemaker", f"{'-'.join(words).lower()}/{params[kind.api_name + 'Name']}")

    def create(self, kind: type[Kind], params: Params) -> Kind:
        validate_shape(params, f"Create{kind.api_name}", local=False)
        with self._lock:
            if self._closed:
                raise InvalidRequest("this session is closed", "make a new one")
            if existing := self.get(kind, params):
                raise existing.name_taken()
            made = kind(params, self)
            self._by_arn[made.arn] = made
            made.start()
        return made

    def get(self, kind: type[Kind], params: Params) -> Kind | None:
        """The one that `params` names."""
        return cast("Kind | None", self._by_arn.get(self.arn_of(kind, params)))

    def find(self, kind: type[Kind], params: Params) -> Kind:
        if found := self.get(kind, params):
            return found
        raise kind.not_found(params[f"{kind.api_name}Name"])

    def every(self, kind: type[Kind]) -> list[Kind]:
        return [each for each in list(self._by_arn.values()) if isinstance(each, kind)]

    def calls(self, kind: type["EmulatedResource"]) -> dict[str, Callable[[Params], object]]:
        """The calls that every kind has. A job can be stopped, and anything else deleted."""

        def end(params: Params) -> None:
            (found := self.find(kind, params)).end()
            if verb == "Delete":
                del self._by_arn[found.arn]

        verb = "Stop" if issubclass(kind, EmulatedJob) else "Delete"
        return {
            f"Create{kind.api_name}": lambda params: self.create(kind, params).describe(),
            f"Describe{kind.api_name}": lambda params: self.find(kind, params).describe(),
            f"{verb}{kind.api_name}": end,
        }

    def list_tags(self, params: Params) -> Params:
        if found := self._by_arn.get(params["ResourceArn"]):
            return {"Tags": found.request.get("Tags", [])}
        raise InvalidRequest("Requested resource not found.")

    def in_background(self, task: Callable[[], None], stop: threading.Event) -> threading.Thread:
        """`task` must end once `stop` is set, which closing the session does."""
        thread = threading.Thread(target=task, name="emulator-service", daemon=True)
        thread.start()
        self._tasks.append((thread, stop))
        return thread

    def shut_down(self, reason: str) -> None:
        """Accept nothing more, stop all that is running, and wait for the jobs' uploads."""
        with self._lock:
            self._closed = True
            for job in self.every(EmulatedJob):
                if job.status in RUNNING:
                    print(f"emulator: stopping {job.name}, as {reason}", file=sys.stderr)
            for _, stop in self._tasks:
                stop.set()
        for thread, _ in self._tasks:
            thread.join()


class EmulatedResource:
    """Making one raises EmulatorError if the service would refuse the request.

    The refusals are in the service's words, which the SDKs look for.
    """

    api_name: ClassVar[str]
    """As in the names of its calls and keys."""
    noun: ClassVar[str]

    def __init__(self, request: Params, account: EmulatedAccount) -> None:
        self.request, self.account = copy.deepcopy(request), account
        self.name: str = request[f"{self.api_name}Name"]
        self.arn = account.arn_of(type(self), request)
        self.stop = threading.Event()
        self.created = now = datetime.now(timezone.utc)
        self.described: Params = {
            f"{self.api_name}Arn": self.arn,
            "CreationTime": now,
            "LastModifiedTime": now,
        }
        """What its description has beyond the request."""

    @classmethod
    def not_found(cls, name: str) -> Exception:
        return InvalidRequest(f'Could not find {cls.noun} "{name}".')

    def name_taken(self) -> Exception:
        return InvalidRequest(f'Cannot create already existing {self.noun} "{self.arn}".')

    def start(self) -> None:
        """It has been accepted."""

    def end(self) -> None:
        """It is being stopped or deleted."""

    def describe(self) -> Params:
        return copy.deepcopy(self.request | self.described)


class EmulatedJob(EmulatedResource):
    """It plays in the background. Its status says that it has ended only once all else does."""

    @property
    def status(self) -> str:
        running = "Stopping" if self.stop.is_set() else "InProgress"
        return str(self.described.get(f"{self.api_name}Status", running))

    def start(self) -> None:
        self.account.job_accepted(self.name)
        self.account.in_background(self._run, self.stop)

    def end(self) -> None:
        if self.status not in RUNNING:
            raise InvalidRequest(
                f"The request was rejected because the {self.noun} is in status {self.status}."
            )
        self.stop.set()

    def describe(self) -> Params:
        return {f"{self.api_name}Status": self.status} | super().describe()

    def _play(self) -> Params:
        """Do the work, and return what the description gains by it."""
        raise NotImplementedError

    def _run(self) -> None:
        try:
            ending = self._play()
        except Exception as error:  # No caller is left to raise it to.
            # A stop makes whatever is under way fail.
            ending = {} if self.stop.is_set() else {"FailureReason": str(error)[:MAX_REASON]}
        unfailed = "Stopped" if self.stop.is_set() else "Completed"
        now = datetime.now(timezone.utc)
        self.described |= {
            f"{self.api_name}Status": "Failed" if "FailureReason" in ending else unfailed,
            f"{self.api_name.removesuffix('Job')}EndTime": now,
            "LastModifiedTime": now,
            **ending,
        }
