"""Everything that the hosts of one job share."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from local_pipe_emulator.errors import EmulatorError, Notify
from local_pipe_emulator.pipes.channels import InputChannel
from local_pipe_emulator.pipes.faults import Fault, NoCapacity, check_faults
from local_pipe_emulator.requests.validation import (
    Request,
    input_mode,
    instance_count,
    validate_request,
)
from local_pipe_emulator.stores.store import Store, default_store

MAX_HOSTS = 64


class Scenario:
    """A checked request, with its data, the faults to play, and what has been played so far."""

    def __init__(
        self,
        request: Request,
        store: Store | None,
        faults: Sequence[Fault],
        notify: Notify,
        lazy: bool = False,
    ) -> None:
        validate_request(request)
        count = instance_count(request)
        if count > MAX_HOSTS:
            raise EmulatorError(f"the emulator plays at most {MAX_HOSTS} hosts, not {count}")
        self.request = request
        self.store = store or default_store()
        self.faults = tuple(faults)
        self.notify = notify
        self._lazy = lazy
        self.hosts = [f"algo-{number}" for number in range(1, count + 1)]
        self.played: set[Fault] = set()
        self.fifos_opened: dict[str, Counter[str]] = {host: Counter() for host in self.hosts}
        self._entries = [(e, input_mode(request, e)) for e in request.get("InputDataConfig", [])]
        pipes = [entry["ChannelName"] for entry, mode in self._entries if mode == "Pipe"]
        check_faults(self.faults, pipes, self.hosts)
        if NoCapacity() in self.faults and not request.get("EnableManagedSpotTraining"):
            raise EmulatorError(
                "only a spot job waits for capacity",
                "set EnableManagedSpotTraining, or sagemaker.spot in a job file",
                place=str(NoCapacity()),
            )

    @cached_property
    def channels(self) -> list[InputChannel]:
        return [
            InputChannel(*entry, self.store, self.notify, self._lazy) for entry in self._entries
        ]
