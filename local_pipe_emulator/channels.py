"""What a channel holds, and which host gets what in which order."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from local_pipe_emulator.errors import DataError, EmulatorError, InvalidRequest, MissingObject
from local_pipe_emulator.fetching import object_chunks
from local_pipe_emulator.manifests import Item, Notify, augmented_items, listed_items
from local_pipe_emulator.s3 import split_uri
from local_pipe_emulator.store import Store
from local_pipe_emulator.validation import Request, input_mode


@dataclass(frozen=True)
class Channel:
    name: str
    uri: str
    mode: str
    items: Sequence[Item]
    wrapped: bool
    gzip: bool
    sharded: bool
    seed: int | None
    content_type: str | None

    def order(self, epoch: int, host: int, hosts: int) -> Sequence[Item]:
        """The items for one host's epoch. Shuffling comes first, so data moves between hosts."""
        items = self.items
        if self.seed is not None:
            items = list(items)
            random.Random(f"{self.seed}/{epoch}").shuffle(items)
        return items[host::hosts] if self.sharded else items

    def config(self) -> dict[str, str]:
        """The entry in inputdataconfig.json, which shows less than the request does."""
        return {
            **({"ContentType": self.content_type} if self.content_type else {}),
            "TrainingInputMode": self.mode,
            "S3DistributionType": "ShardedByS3Key" if self.sharded else "FullyReplicated",
            "RecordWrapperType": "RecordIO" if self.wrapped else "None",
        }

    def place(self, item: Item) -> str:
        line = f", line {item.line} of {self.uri.removeprefix('file://')}" if item.line else ""
        return f"channel {self.name!r}{line}"


def load_channels(request: Request, store: Store, notify: Notify) -> list[Channel]:
    return [_load(request, entry, store, notify) for entry in request.get("InputDataConfig", [])]


def _load(request: Request, entry: Mapping[str, Any], store: Store, notify: Notify) -> Channel:
    name, source = entry["ChannelName"], entry["DataSource"].get("S3DataSource")
    kinds = ("S3Prefix", "ManifestFile", "AugmentedManifestFile")
    if source is None or source["S3DataType"] not in kinds:
        raise EmulatorError(f"channel {name!r}: the emulator plays only {', '.join(kinds)}")
    if name in (".", ".."):
        raise InvalidRequest(f"channel {name!r}: no folder can have this name; choose another")
    uri = source["S3Uri"]
    try:
        if uri.startswith("https://"):
            uri = "s3://{}/{}".format(*split_uri(uri))
        elif uri.startswith("file://"):
            uri = f"file://{store.path(uri) or uri.removeprefix('file://')}"
        items = _items(uri, source, store, notify)
    except MissingObject as error:  # The service looks for the data before it accepts a job.
        raise InvalidRequest(f"channel {name!r}: {error}") from error
    except DataError as error:
        raise DataError(f"channel {name!r}: {error}") from error
    if not items:
        notify(f"channel {name!r}: {uri} lists nothing, so every epoch will be empty")
    return Channel(
        name=name,
        uri=uri,
        mode=input_mode(request, entry),
        items=items,
        wrapped=entry.get("RecordWrapperType") == "RecordIO",
        gzip=entry.get("CompressionType") == "Gzip",
        sharded=source.get("S3DataDistributionType") == "ShardedByS3Key",
        seed=entry.get("ShuffleConfig", {}).get("Seed"),
        content_type=entry.get("ContentType"),
    )


def _items(uri: str, source: Mapping[str, Any], store: Store, notify: Notify) -> list[Item]:
    if source["S3DataType"] == "AugmentedManifestFile":
        return augmented_items(uri, object_chunks(store, uri), source["AttributeNames"], notify)
    if source["S3DataType"] == "ManifestFile":
        return listed_items(uri, b"".join(object_chunks(store, uri)), notify)
    keys = store.keys(uri)
    if not keys:
        raise MissingObject(f"no objects found under {uri}; check the prefix")
    return [Item((key,), name=relative_name(key, uri)) for key in keys]


def relative_name(key: str, prefix: str) -> str:
    """`a` for `train/a` under the prefix `train`, but `train-old/a` for that key."""
    folder = prefix.rstrip("/") + "/"
    return key.removeprefix(folder if key.startswith(folder) else prefix.rpartition("/")[0] + "/")
