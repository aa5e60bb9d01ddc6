"""What the service checks before it accepts a CreateTrainingJob request."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from local_pipe_emulator.errors import InvalidRequest
from local_pipe_emulator.shapes import request_shape, shape_problems

Request = Mapping[str, Any]

DEFAULT_RUNTIME_SECONDS = 24 * 3600
MAX_RUNTIME_SECONDS = 28 * 24 * 3600
_SHOWN_PROBLEMS = 20


def validate_request(request: Request, *, local: bool = True) -> None:
    """Raise `InvalidRequest`, with one problem a line, if the service would refuse `request`.

    With `local`, a file:// URI may stand wherever an s3:// one does. No data is looked at.
    """
    shapes = shape_problems(request, request_shape(), "", local=local)
    problems = list(islice(shapes, _SHOWN_PROBLEMS)) or list(_rule_problems(request))
    if problems:
        raise InvalidRequest("SageMaker would refuse this request: " + "\n".join(problems))


def input_mode(request: Request, channel: Mapping[str, Any]) -> str:
    return str(channel.get("InputMode") or request["AlgorithmSpecification"]["TrainingInputMode"])


def instance_count(request: Request) -> int:
    resources = request["ResourceConfig"]
    return sum(group.get("InstanceCount", 0) for group in _groups(resources) or [resources])


def _groups(resources: Mapping[str, Any]) -> Any:
    return resources.get("InstanceGroups") or resources.get("InstancePreferences", [])[:1]


def _rule_problems(request: Request) -> Iterator[str]:
    required = ("AlgorithmSpecification", "ResourceConfig", "StoppingCondition")
    if missing := [name for name in required if name not in request]:
        yield from (f"{name} is required" for name in missing)
        return
    yield from _algorithm_problems(request["AlgorithmSpecification"])
    yield from _resource_problems(request)
    channels = request.get("InputDataConfig", [])
    for name, count in Counter(channel["ChannelName"] for channel in channels).items():
        if count > 1:
            yield f"{count} channels are named {name!r}; give each its own name"
    for channel in channels:
        for problem in _channel_problems(channel, input_mode(request, channel)):
            yield f"channel {channel['ChannelName']!r}: {problem}"
    for key, count in Counter(tag["Key"] for tag in request.get("Tags", [])).items():
        if count > 1:
            yield f"{count} tags have the key {key!r}; keep one"


def _algorithm_problems(algorithm: Mapping[str, Any]) -> Iterator[str]:
    if bool(algorithm.get("TrainingImage")) == bool(algorithm.get("AlgorithmName")):
        yield "AlgorithmSpecification needs exactly one of TrainingImage and AlgorithmName"
    for metric in algorithm.get("MetricDefinitions", []):
        place = f"the Regex of metric {metric['Name']!r}"
        try:
            if not re.compile(metric["Regex"]).groups:
                yield f"{place} captures nothing; put the number in parentheses"
        except re.error as error:
            yield f"{place} is not a regular expression: {error}"


def _resource_problems(request: Request) -> Iterator[str]:
    resources, stopping = request["ResourceConfig"], request["StoppingCondition"]
    if not (resources.get("InstanceType") or _groups(resources)):
        yield "ResourceConfig.InstanceType is required"
    if instance_count(request) < 1:
        yield "ResourceConfig.InstanceCount must be at least 1"
    runtime = stopping.get("MaxRuntimeInSeconds", DEFAULT_RUNTIME_SECONDS)
    wait = stopping.get("MaxWaitTimeInSeconds")
    if runtime > MAX_RUNTIME_SECONDS:
        yield f"MaxRuntimeInSeconds is {runtime:,}; the limit is {MAX_RUNTIME_SECONDS:,} (28 days)"
    if request.get("EnableManagedSpotTraining"):
        if wait is None or wait < runtime:
            yield f"a spot job needs MaxWaitTimeInSeconds of at least its runtime, {runtime:,}"
        if resources.get("KeepAlivePeriodInSeconds"):
            yield "a spot job cannot use a warm pool; drop KeepAlivePeriodInSeconds"
    elif wait is not None:
        yield "MaxWaitTimeInSeconds is only for spot jobs; drop it or set EnableManagedSpotTraining"


def _channel_problems(channel: Mapping[str, Any], mode: str) -> Iterator[str]:
    if len(channel["DataSource"]) != 1:
        yield "DataSource must hold exactly one source, such as S3DataSource"
        return
    source = channel["DataSource"].get("S3DataSource")
    if source is None:
        if mode != "File":
            yield f"{mode} mode reads only from S3; use File mode or an S3DataSource"
        return
    kind, attributes = source["S3DataType"], source.get("AttributeNames")
    if kind == "AugmentedManifestFile":
        if mode != "Pipe":
            yield f"an augmented manifest needs Pipe mode, not {mode}"
        if not attributes:
            yield "an augmented manifest needs AttributeNames"
    elif attributes:
        yield f"AttributeNames is only for an AugmentedManifestFile, not {kind}"
    if mode == "FastFile" and kind == "ManifestFile":
        yield "FastFile mode reads only an S3Prefix; use File or Pipe mode for a manifest"
    for key in ("RecordWrapperType", "CompressionType"):
        if mode != "Pipe" and channel.get(key, "None") != "None":
            yield f"{key}={channel[key]} needs Pipe mode, not {mode}"
