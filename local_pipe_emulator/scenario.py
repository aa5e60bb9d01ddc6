"""Everything that the hosts of one job share."""

from collections.abc import Sequence
from functools import cached_property

from local_pipe_emulator.channels import Channel, load_channels
from local_pipe_emulator.errors import EmulatorError
from local_pipe_emulator.faults import Fault, PipeFault, check_faults
from local_pipe_emulator.manifests import Notify
from local_pipe_emulator.store import Store, default_store
from local_pipe_emulator.validation import Request, input_mode, instance_count, validate_request

MAX_HOSTS = 64


class Scenario:
    """A checked request, with its data and the faults to play."""

    def __init__(
        self, request: Request, store: Store | None, faults: Sequence[Fault], notify: Notify
    ) -> None:
        validate_request(request)
        count = instance_count(request)
        if count > MAX_HOSTS:
            raise EmulatorError(f"the emulator plays at most {MAX_HOSTS} hosts, not {count}")
        self.request = request
        self.store = store or default_store()
        self.faults = tuple(faults)
        self.notify = notify
        self.hosts = [f"algo-{number}" for number in range(1, count + 1)]
        self.played: set[Fault] = set()
        entries = request.get("InputDataConfig", [])
        pipes = [entry["ChannelName"] for entry in entries if input_mode(request, entry) == "Pipe"]
        check_faults(self.faults, pipes, self.hosts)

    @cached_property
    def channels(self) -> list[Channel]:
        return load_channels(self.request, self.store, self.notify)

    def pipe_faults(self, channel: str, epoch: int, host: str) -> list[PipeFault]:
        faults = (fault for fault in self.faults if isinstance(fault, PipeFault))
        return [fault for fault in faults if fault.applies(channel, epoch, host)]

    def happened(self, fault: Fault) -> None:
        self.played.add(fault)
