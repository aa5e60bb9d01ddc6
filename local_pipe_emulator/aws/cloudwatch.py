"""CloudWatch Logs: a stream for each host of a job, and for each endpoint."""

import bisect
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter

from local_pipe_emulator.aws.calls import Params, Refusal
from local_pipe_emulator.jobs.logs import Log

_PAGE = 10_000
_time = itemgetter("timestamp")


@dataclass
class LogGroup:
    streams: dict[str, list[Params]] = field(default_factory=dict)
    events: list[Params] = field(default_factory=list)
    """Of all its streams."""


class Logs:
    def __init__(self) -> None:
        self._groups = {"/aws/sagemaker/TrainingJobs": LogGroup()}
        self._lock = threading.Lock()

    def stream(self, group: str, job: str, host: str) -> Log:
        """A new stream. `group` is what follows /aws/sagemaker/, and is made if it is missing."""
        found = self._groups.setdefault(f"/aws/sagemaker/{group}", LogGroup())
        name = f"{job}/{host}-{int(time.time())}"
        found.streams[name] = []
        return partial(self._append, found, name)

    def _append(self, group: LogGroup, stream: str, message: str) -> None:
        if not message:  # CloudWatch has no empty events.
            return
        with self._lock:
            # Readers page by time, so it must not run backwards with the clock.
            now = max([int(time.time() * 1000), *map(_time, group.events[-1:])])
            event = {"timestamp": now, "message": message, "ingestionTime": now}
            group.streams[stream].append(event)
            group.events.append(
                event | {"logStreamName": stream, "eventId": str(len(group.events))}
            )

    def _group(self, params: Params) -> LogGroup:
        name = params.get("logGroupName", params.get("logGroupIdentifier"))
        if name not in self._groups:
            raise Refusal("ResourceNotFoundException", "The specified log group does not exist.")
        return self._groups[name]

    def describe_log_streams(self, params: Params) -> Params:
        prefix = params.get("logStreamNamePrefix", "")
        names = sorted(
            name for name in list(self._group(params).streams) if name.startswith(prefix)
        )
        if params.get("descending"):
            names.reverse()
        return {"logStreams": [{"logStreamName": name} for name in names]}

    def get_log_events(self, params: Params) -> Params:
        events = self._group(params).streams.get(params["logStreamName"])
        if events is None:
            raise Refusal("ResourceNotFoundException", "The specified log stream does not exist.")
        low, high = _span(events, params)
        limit = params.get("limit", _PAGE)
        first = f"f/{low}" if params.get("startFromHead") else f"b/{high}"
        direction, position = _read_token(params.get("nextToken", first))
        start, end = position, max(position, min(position + limit, high))
        if direction == "b":
            start, end = max(position - limit, low), position
        return {
            "events": [dict(event) for event in events[start:end]],
            "nextForwardToken": f"f/{end}",
            "nextBackwardToken": f"b/{start}",
        }

    def filter_log_events(self, params: Params) -> Params:
        logged = self._group(params).events
        if params.get("filterPattern"):
            raise Refusal("InvalidParameterException", "the emulator takes no filterPattern")
        low, high = _span(logged, params, inclusive=True)
        _, start = _read_token(params.get("nextToken", f"f/{low}"))
        end = min(start + params.get("limit", _PAGE), high)
        names, prefix = params.get("logStreamNames"), params.get("logStreamNamePrefix", "")
        events = [
            dict(event)
            for event in logged[start:end]
            if event["logStreamName"].startswith(prefix)
            and (not names or event["logStreamName"] in names)
        ]
        return {"events": events, **({"nextToken": f"f/{end}"} if end < high else {})}


def _span(events: list[Params], params: Params, inclusive: bool = False) -> tuple[int, int]:
    end = params.get("endTime", float("inf")) + inclusive
    low = bisect.bisect_left(events, params.get("startTime", 0), key=_time)
    return low, bisect.bisect_left(events, end, key=_time)


def _read_token(token: str) -> tuple[str, int]:
    direction, _, position = token.partition("/")
    if direction not in ("f", "b") or not position.isdecimal():
        raise Refusal("InvalidParameterException", "The specified nextToken is invalid.")
    return direction, int(position)
