"""The sizes and versions of very many files. S3 is asked for up to a thousand at a time."""

import os
import stat
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from pipemode.storage.aws import CONNECTIONS, AwsError, calling
from pipemode.storage.locations import Denied, Location, Missing, S3Location, split_uri

_PAGE = 1000


class Version(NamedTuple):
    """What changes when a file is written. A copy of the same bytes may have another."""

    size: int
    tag: str
    """S3's ETag, or the time at which a local file was last written."""


def version_of(file: Location) -> Version:
    if isinstance(file, S3Location):
        tag, size = file.etag_and_size()
        return Version(size, tag)
    with suppress(OSError, ValueError):
        if stat.S_ISREG((details := os.stat(file.text)).st_mode):  # noqa: PTH116
            return Version(details.st_size, str(details.st_mtime_ns))
    return Version(file.size(), "")  # This says what is wrong.


def sizes(files: Sequence[Location]) -> list[int | None]:
    return [version and version.size for version in versions(files)]


def versions(files: Sequence[Location]) -> list[Version | None]:
    """None for a file that is not there."""
    buckets: dict[str, set[Location]] = defaultdict(set)
    for file in files:
        if file.remote:
            buckets[split_uri(file.text)[0]].add(file)
    ordered = [sorted(objects, key=str) for objects in buckets.values()]
    groups = [keys[at : at + _PAGE] for keys in ordered for at in range(0, len(keys), _PAGE)]
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        known = {file: size for found in pool.map(_listed, groups) for file, size in found.items()}
    return [known[file] if file.remote else _version(file) for file in files]


def _listed(files: list[Location]) -> dict[Location, Version | None]:
    """`files` are in one bucket, in order. Each listing starts at the first that is not known."""
    start = os.path.commonprefix([file.text for file in files])  # noqa: RUF071 (keys are text)
    bucket, prefix = split_uri(start)
    found: dict[Location, Version | None] = {}
    page: dict[str, Version] = {}
    worth_listing = True
    for file in files:
        key = split_uri(file.text)[1]
        if worth_listing and key not in page:
            with suppress(AwsError, UnicodeError), calling(f"list {bucket}"):
                listing = file.aws.client("s3").list_objects_v2(
                    Bucket=bucket, Prefix=prefix, StartAfter=key[:-1]
                )
                page = {
                    item["Key"]: Version(item["Size"], item.get("ETag", ""))
                    for item in listing.get("Contents", ())
                }
            worth_listing = key in page  # One may be allowed to read objects, and not to list.
        found[file] = page[key] if key in page else _version(file)
    return found


def _version(file: Location) -> Version | None:
    try:
        return version_of(file)
    except Denied:
        raise
    except Missing:
        return None
