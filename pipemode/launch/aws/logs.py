"""A training job's lines, or an endpoint's, in CloudWatch Logs."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pipemode.launch.aws.account import Account
from pipemode.progress import Log
from pipemode.storage.aws import AwsError, calling

GROUP = "/aws/sagemaker/TrainingJobs"


def last_lines(account: Account, group: str, count: int = 20) -> list[str]:
    """Of the group's newest stream. They only explain a failure, so an error gives none."""
    with suppress(AwsError), calling("read the log"):
        client = account.client("logs")
        newest = {"orderBy": "LastEventTime", "descending": True, "limit": 1}
        for stream in client.describe_log_streams(logGroupName=group, **newest)["logStreams"][:1]:
            page = client.get_log_events(
                logGroupName=group, logStreamName=stream["logStreamName"], limit=count
            )
            return [event["message"].rstrip("\n") for event in page["events"]]
    return []


class JobLog:
    """Relays each line once. There is a stream for each host, and a new one after each restart."""

    def __init__(self, account: Account, job: dict[str, Any], log: Log) -> None:
        self._client, self._log = account.client("logs"), log
        self._prefix = f"{job['TrainingJobName']}/"
        self._several_hosts = job.get("ResourceConfig", {}).get("InstanceCount", 1) > 1
        self._tokens: dict[str, str] = {}
        self._denied = False

    def relay(self) -> None:
        if self._denied:
            return
        try:
            with calling("read the job's log"):
                for stream in self._streams():
                    # Streams are named JOB/algo-1-TIMESTAMP.
                    host = stream.removeprefix(self._prefix).rpartition("-")[0]
                    for line in self._new_lines(stream):
                        self._log(f"[{host}] {line}" if self._several_hosts else line)
        except AwsError as error:
            if error.denied:
                self._denied = True
                self._log(f"{error} (following without it)")
            elif error.code != "ResourceNotFoundException":  # An account's first job makes GROUP.
                raise

    def _streams(self) -> list[str]:
        pages = self._client.get_paginator("describe_log_streams").paginate(
            logGroupName=GROUP, logStreamNamePrefix=self._prefix
        )
        return [stream["logStreamName"] for page in pages for stream in page["logStreams"]]

    def _new_lines(self, stream: str) -> Iterator[str]:
        """A page may be empty and not the last; the end is when the same token comes back."""
        while True:
            token = self._tokens.get(stream)
            page = self._client.get_log_events(
                logGroupName=GROUP,
                logStreamName=stream,
                startFromHead=True,
                **({"nextToken": token} if token else {}),
            )
            yield from (event["message"].rstrip("\n") for event in page["events"])
            self._tokens[stream] = page["nextForwardToken"]
            if self._tokens[stream] == token:
                return
