"""Files to and from S3."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from boto3.s3.transfer import TransferConfig, create_transfer_manager

from pipemode.launch.account import CONNECTIONS, Account, AwsError, calling
from pipemode.launch.placement import split_uri

Log = Callable[[str], None]
MISSING = ("404", "NoSuchKey")


def listing(account: Account, folder_uri: str) -> Iterator[tuple[str, Any]]:
    """Each object under the folder: its path from there, and S3's entry for it."""
    bucket, prefix = split_uri(f"{folder_uri.rstrip('/')}/")
    with calling(f"list {folder_uri}"):
        pages = account.client("s3").get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=bucket, Prefix=prefix):
            for entry in page.get("Contents", ()):
                yield entry["Key"].removeprefix(prefix), entry


def upload(
    account: Account, files: Mapping[str, Path], folder_uri: str, kms_key: str | None, log: Log
) -> None:
    """Put each file at its name under the folder, unless the name is taken."""
    present = {name for name, _ in listing(account, folder_uri) if name in files}
    sizes = {name: path.stat().st_size for name, path in files.items() if name not in present}
    if present:
        log(f"{_count(len(present))} in {folder_uri} already")
    if not sizes:
        return
    total = sum(sizes.values())
    log(f"uploading {_count(len(sizes))} ({total / 1e6:,.1f} MB) to {folder_uri}")
    bucket, prefix = split_uri(folder_uri.rstrip("/"))
    options = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": kms_key} if kms_key else {}
    config = TransferConfig(max_concurrency=CONNECTIONS, preferred_transfer_client="classic")
    progress = _Progress(total, log)
    pending: deque[tuple[str, Any]] = deque()

    def finish() -> None:
        name, transfer = pending.popleft()
        with calling(f"upload {files[name]}"):
            transfer.result()
        progress.add(sizes[name])

    with create_transfer_manager(account.client("s3"), config) as manager:
        for name in sizes:
            key = f"{prefix}/{name}"
            pending.append((name, manager.upload(str(files[name]), bucket, key, dict(options))))
            if len(pending) > 4 * CONNECTIONS:
                finish()
        while pending:
            finish()


def download(account: Account, uri: str, path: Path) -> None:
    """boto3 writes to a temporary name, so `path` is never left half written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with calling(f"download {uri}"):
        account.client("s3").download_file(*split_uri(uri), str(path))


class Mirror:
    """A local copy of an S3 folder. It removes only files that it has seen in S3."""

    def __init__(self, account: Account, folder_uri: str, folder: Path) -> None:
        self._account, self._uri, self._folder = account, folder_uri.rstrip("/"), folder
        self._seen: set[str] = set()

    def update(self) -> None:
        entries = {
            name: entry
            for name, entry in listing(self._account, self._uri)
            # A key is any text, and this one must not lead out of the folder.
            if not {"", ".", ".."} & set(name.split("/"))
        }
        for name, entry in entries.items():
            path, changed = self._folder / name, int(entry["LastModified"].timestamp())
            known = path.stat() if path.is_file() else None
            if not known or (known.st_size, known.st_mtime) != (entry["Size"], changed):
                try:
                    download(self._account, f"{self._uri}/{name}", path)
                except AwsError as error:
                    if error.code not in MISSING:
                        raise
                    continue  # The job has replaced this checkpoint since the listing.
                os.utime(path, (changed, changed))
        for name in self._seen - entries.keys():
            (self._folder / name).unlink(missing_ok=True)
            for parent in PurePosixPath(name).parents[:-1]:
                with suppress(OSError):
                    (self._folder / parent).rmdir()
        self._seen = set(entries)


class _Progress:
    def __init__(self, total: int, log: Log) -> None:
        self._total, self._log = total, log
        self._done, self._shown = 0, time.monotonic()

    def add(self, size: int) -> None:
        self._done += size
        if time.monotonic() - self._shown > 10:
            self._shown = time.monotonic()
            self._log(f"uploaded {self._done / 1e6:,.1f} of {self._total / 1e6:,.1f} MB")


def _count(number: int) -> str:
    return f"{number:,} file{'s' * (number != 1)}"
