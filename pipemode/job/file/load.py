"""From a job file to a checked `Job`: its keys, and the fields and files that they name."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from pipemode.errors import ConfigError, MissingExtraError
from pipemode.job.file.document import Document
from pipemode.job.file.overrides import Overridden, setting
from pipemode.job.keys.fields import FieldConfig
from pipemode.job.keys.schema import ChannelConfig, Job
from pipemode.job.keys.section import KeyPath, KeyProblem, Section, problems_in
from pipemode.listings.pack import SEGMENT
from pipemode.wording import suggest

_MAX_SHOWN = 20
# Read as numbers and written back, a tag such as 1.10 or 007 would change.
_VERBATIM = (
    ("name",),
    ("inputs",),
    ("target",),
    ("train", "sample_weight"),
    ("sagemaker", "tags"),
    ("sagemaker", "environment"),
)


class ChannelsFile(Section):
    """As much of a job file as `pipemode serve` needs. Its channels may have any names."""

    version: Literal[1] = 1
    name: str | None = None
    channels: Annotated[dict[str, ChannelConfig], Field(min_length=1)]
    fields: dict[str, FieldConfig] = Field(default_factory=dict)


def load_channels(path: Path) -> ChannelsFile | None:
    """None if the file has any other key, and so must be a whole job."""
    document = Document(path, _VERBATIM)
    if not isinstance(document.data, dict) or document.data.keys() - ChannelsFile.model_fields:
        return None
    data = {key: value for key, value in document.data.items() if value is not None}
    try:
        return ChannelsFile.model_validate(data)
    except ValidationError as error:
        raise _error(problems_in(error, data), document.place) from None


def load_job(path: str | os.PathLike[str], settings: Sequence[str] = ()) -> Job:
    """Read and check a job file, with each KEY=VALUE of `settings` in place.

    Its paths stay as written, relative to the file's folder.
    """
    document = Document(Path(path), _VERBATIM)
    if not isinstance(document.data, dict):
        found = "is empty" if document.data is None else "has no 'key: value' lines"
        raise ConfigError(f"{path} {found}", "a job file starts with lines such as 'name: my-job'")
    changed = Overridden(document.data, [setting(text, _VERBATIM) for text in settings])
    # A section whose lines have all been commented out is as good as absent.
    data = {
        key: value
        for key, value in changed.data.items()
        if value is not None or key not in Job.model_fields or Job.model_fields[key].is_required()
    }
    try:
        job = Job.model_validate(data)
        job.find_code_in(Path(path).parent)
        problems = [*_unknown_names(job), *_missing_files(job, Path(path).parent)]
    except ValidationError as error:
        problems = problems_in(error, data)
    except KeyProblem as problem:
        problems = [problem]
    if problems:
        raise _error(problems, lambda keys: changed.place(keys) or document.place(keys))
    return job


def _error(problems: Sequence[KeyProblem], place: Callable[[KeyPath], str]) -> ConfigError:
    first, *others = (problem.error(place(problem.keys)) for problem in problems)
    lines = [error.summary for error in others[: _MAX_SHOWN - 1]]
    if len(problems) > _MAX_SHOWN:
        lines.append(f"and {len(problems) - _MAX_SHOWN} more")
    return first.but(details="\n".join(lines))


def _unknown_names(job: Job) -> Iterator[KeyProblem]:
    """Names that no field or transform provides."""
    try:
        names = _provided(job.fields, ("fields",))
        for index, step in enumerate(job.transforms):
            names += _provided(step.fields or {}, ("transforms", index, "fields"))
    except MissingExtraError:
        return  # The image may well have the extra that this machine lacks.
    if not job.input_names:
        yield KeyProblem(("inputs",), "name at least one field")
    if any(step.map and step.fields is None for step in job.transforms):
        return  # Only running the function shows what it returns.
    if any(channel.packed for channel in job.channels.values()):
        names.append(SEGMENT)
    for keys, name in _used(job):
        if name not in names:
            yield KeyProblem(keys, f"there is no field {name!r}", suggest(name, names))


def _missing_files(job: Job, folder: Path) -> Iterator[KeyProblem]:
    """Code files that are not in the job's folder. Data and assets may be made later."""
    for keys, function in job.functions.items():
        path = folder / function.rpartition(":")[0]
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for too long a name)
            yield KeyProblem(keys, f"there is no file {path}", "paths are relative to the job file")


def _provided(fields: Mapping[str, FieldConfig], keys: KeyPath) -> list[str]:
    names: list[str] = []
    for name, config in fields.items():
        try:
            names += config.build().specs(name)
        except ConfigError as error:
            raise KeyProblem.of((*keys, name), error) from None
    return names


def _used(job: Job) -> Iterator[tuple[KeyPath, str]]:
    yield from ((("inputs",), name) for name in job.input_names)
    yield from ((("target",), name) for name in job.target_names)
    if job.train.sample_weight:
        yield ("train", "sample_weight"), job.train.sample_weight
    for index, step in enumerate(job.transforms):
        if step.unbatch:
            yield ("transforms", index, "unbatch"), step.unbatch
    if job.augment:
        yield from job.augment.named_fields()
    if job.window:
        yield from ((("window", "last"), name) for name in job.window.last or ())
        if job.window.sequence:
            yield ("window", "sequence"), job.window.sequence
