"""Many files to and from S3."""

import io
import os
import tarfile
from collections import deque
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from boto3.s3.transfer import TransferConfig, create_transfer_manager

from pipemode.launch.aws.bill import files_text
from pipemode.progress import Log, progress
from pipemode.storage.aws import CONNECTIONS, calling
from pipemode.storage.locations import Denied, Missing, S3Location, split_uri
from pipemode.storage.markers import is_marker
from pipemode.wording import plural


def upload(files: Mapping[str, Path], folder: S3Location, kms_key: str | None, log: Log) -> None:
    """Put each file at its name under the folder, unless the name is taken."""
    present = {name for name, _ in folder.objects() if name in files}
    sizes = {name: path.stat().st_size for name, path in files.items() if name not in present}
    if present:
        log(f"{plural(len(present), 'file')} in {folder} already")
    if not sizes:
        return
    total = sum(sizes.values())
    log(f"uploading {files_text(sizes.values())} to {folder}")
    bucket, prefix = split_uri(folder.text.rstrip("/"))
    options = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": kms_key} if kms_key else {}
    config = TransferConfig(max_concurrency=CONNECTIONS, preferred_transfer_client="classic")
    pending: deque[tuple[str, Any]] = deque()
    with (
        create_transfer_manager(folder.aws.client("s3"), config) as manager,
        progress("uploading", "bytes", total, log) as advance,
    ):
        for number, name in enumerate(sizes, 1):
            key = f"{prefix}/{name}"
            pending.append((name, manager.upload(str(files[name]), bucket, key, dict(options))))
            while len(pending) > (4 * CONNECTIONS if number < len(sizes) else 0):
                oldest, transfer = pending.popleft()
                with calling(f"upload {files[oldest]}"):
                    transfer.result()
                advance(sizes[oldest])


def fetch(source: S3Location, path: Path) -> bool:
    """Download the object, and say whether there was one."""
    try:
        source.download(path)
    except Denied:
        raise
    except Missing:
        return False
    return True


def holds_files(archive: S3Location) -> bool:
    """Whether there is such an object, and it is a tar file with a file in it."""
    try:
        with closing(archive.chunks()) as chunks:
            start = io.BytesIO(next(chunks, b""))  # The first file's header is all that is needed.
        with tarfile.open(fileobj=start, mode="r|*") as tar:
            return any(member.isfile() for member in tar)
    except Denied:
        raise
    except (Missing, tarfile.TarError):
        return False


class Mirror:
    """A local copy of an S3 folder. It removes only files that it has seen in S3."""

    def __init__(self, remote: S3Location, folder: Path) -> None:
        self._remote, self._folder = remote, folder
        self._seen: set[str] = set()

    def update(self) -> None:
        entries = {
            name: entry
            for name, entry in self._remote.objects()
            # A key is any text, and this one must not lead out of the folder.
            if not {"", ".", ".."} & set(name.split("/")) and not is_marker(name)
        }
        for name, entry in entries.items():
            path, changed = self._folder / name, int(entry["LastModified"].timestamp())
            known = path.stat() if path.is_file() else None
            stale = not known or (known.st_size, known.st_mtime) != (entry["Size"], changed)
            # The job may have replaced this checkpoint since the listing.
            if stale and fetch(S3Location(str(self._remote / name), self._remote.aws), path):
                os.utime(path, (changed, changed))
        for name in self._seen - entries.keys():
            (self._folder / name).unlink(missing_ok=True)
            for parent in PurePosixPath(name).parents[:-1]:
                with suppress(OSError):
                    (self._folder / parent).rmdir()
        self._seen = set(entries)
