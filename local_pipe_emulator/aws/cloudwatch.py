"""CloudWatch Logs: a stream for each host of a job, and for each endpoint."""

import bisect
import threading
import time
from operator import itemgetter

from local_pipe_emulator.aws.calls import Params, Refusal

_PAGE = 10_000
_time = itemgetter("timestamp")


class Logs:
    def __init__(self) -> None:
        self._groups: dict[str, LogGroup] = {}

    def group(self, name: str) -> "LogGroup":
        """`name` is what follows /aws/sagemaker/. The group is made if it is missing."""
        return self._groups.setdefault(f"/aws/sagemaker/{name}", LogGroup())

    def describe_log_streams(self, params: Params) -> Params:
        return self._find(params).describe_log_streams(params)

    def get_log_events(self, params: Params) -> Params:
        return self._find(params).get_log_events(params)

    def filter_log_events(self, params: Params) -> Params:
        return self._find(params).filter_log_events(params)

    def _find(self, params: Params) -> "LogGroup":
        name = params.get("logGroupName", params.get("logGroupIdentifier"))
        if name not in self._groups:
            raise Refusal("ResourceNotFoundException", "The specified log group does not exist.")
        return self._groups[name]


class LogGroup:
    def __init__(self) -> None:
        self._streams: dict[str, list[Params]] = {}
        self._all: list[Params] = []
        self._lock = threading.Lock()

    def create(self, job: str, host: str) -> str:
        name = f"{job}/{host}-{int(time.time())}"
        self._streams[name] = []
        return name

    def append(self, stream: str, message: str) -> None:
        with self._lock:
            # Readers page by time, so it must not run backwards with the clock.
            now = max([int(time.time() * 1000), *map(_time, self._all[-1:])])
            event = {"timestamp": now, "message": message, "ingestionTime": now}
            self._streams[stream].append(event)
            self._all.append({**event, "logStreamName": stream, "eventId": str(len(self._all))})

    def describe_log_streams(self, params: Params) -> Params:
        prefix = params.get("logStreamNamePrefix", "")
        names = sorted(name for name in list(self._streams) if name.startswith(prefix))
        if params.get("descending"):
            names.reverse()
        return {"logStreams": [{"logStreamName": name} for name in names]}

    def get_log_events(self, params: Params) -> Params:
        events = self._streams.get(params["logStreamName"])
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
        if params.get("filterPattern"):
            raise Refusal("InvalidParameterException", "the emulator takes no filterPattern")
        low, high = _span(self._all, params, inclusive=True)
        _, start = _read_token(params.get("nextToken", f"f/{low}"))
        end = min(start + params.get("limit", _PAGE), high)
        names, prefix = params.get("logStreamNames"), params.get("logStreamNamePrefix", "")
        events = [
            dict(event)
            for event in self._all[start:end]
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
