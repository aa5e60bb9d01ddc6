"""Settling what each channel's class numbers stand for, since a pipe sends only the numbers."""

from collections.abc import Container, Mapping
from contextlib import suppress

from pipemode.errors import ConfigError
from pipemode.fields.base import Field
from pipemode.fields.classes import Class, Numbering
from pipemode.fields.renumbering import has_names, renumbering
from pipemode.job.keys.schema import ChannelConfig, Job
from pipemode.listings.classes import numberings_for, pack_numberings
from pipemode.listings.text import TextFile
from pipemode.storage.aws import AwsError
from pipemode.storage.locations import Location, Missing
from pipemode.wording import excerpt

_MAX_KEPT = 2000
"""A job travels in hyperparameters, so more names go with it only if its channels need them."""


def class_fields(job: Job, among: Container[str] | None = None) -> dict[str, Field]:
    """The stored fields that may hold class numbers."""
    return {
        name: field.build()
        for name, field in job.fields.items()
        if field.type == "class" or (field.type == "array" and name in job.target_names)
        if among is None or name in among
    }


def with_class_names(job: Job, folder: Location) -> Job:
    """`job`, with `classes` in each channel whose numbers are not those that the model learns.

    Where the job has no names, the training channel's are kept too, for the model to know them.
    """
    fields = class_fields(job)
    stored = {name: _stored(channel, folder, fields) for name, channel in job.channels.items()}
    learnt = stored.get("train", {})
    kept: dict[str, dict[str, Numbering]] = {name: {} for name in stored}
    for channel, numberings in stored.items():
        for name, numbering in numberings.items():
            try:
                if renumbering(name, fields[name], numbering, learnt.get(name, {})):
                    kept[channel][name] = numbering
            except ConfigError as error:
                raise error.at(f"channel {channel!r}") from None
    for name, numbering in learnt.items():
        needed = any(name in numberings for numberings in kept.values())
        if not has_names(fields[name]) and (needed or len(numbering) <= _MAX_KEPT):
            kept["train"][name] = numbering
    channels = {
        name: own if own.classes == kept[name] else own.model_copy(update={"classes": kept[name]})
        for name, own in job.channels.items()
    }
    return job.model_copy(update={"channels": channels})


def _stored(
    channel: ChannelConfig, folder: Location, fields: Mapping[str, Field]
) -> dict[str, Numbering]:
    found, location = dict(channel.classes), folder.resolve(channel.location)
    with suppress(Missing, AwsError):  # The job's role may read what its owner may not.
        if channel.manifest:
            found |= numberings_for(TextFile(location), fields)
        elif channel.packed and fields:
            found |= pack_numberings(location)
    return {name: numbering for name, numbering in found.items() if name in fields}


def require_same_numbers(job: Job, earlier: Job) -> None:
    """`job` starts from the weights of `earlier`, which know each class by its number alone."""
    pairs = [(name, name) for name in job.fields]
    for name, before in [*pairs, *zip(job.target_names, earlier.target_names, strict=False)]:
        theirs = _learnt(earlier, before)
        numbers = {meaning: number for number, meaning in theirs.items()}
        for number, meaning in _learnt(job, name).items():
            if numbers.get(meaning, number) == number:
                continue
            remedy = "build the manifest with --classes-from that model's training manifest"
            if has_names(class_fields(job).get(name)):
                remedy = f"list the names in that model's order: {excerpt([*numbers], 300)}"
            cause = f"{excerpt(meaning)} is class {numbers[meaning]} there and {number} here"
            raise ConfigError(cause, remedy, place=f"field {name!r}")


def _learnt(job: Job, name: str) -> Numbering:
    declared = job.declared(name)
    field = declared.build() if declared and declared.type == "class" else None
    if isinstance(field, Class) and has_names(field):
        return dict(enumerate(field.names))
    return job.channels["train"].classes.get(name, {})
