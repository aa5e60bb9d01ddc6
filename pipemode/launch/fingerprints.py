"""Digests of a job's data, code and assets, by which a rerun notices what has changed.

They hold no path and no time, so data that is moved, copied to S3 or touched stays the same.
Checkpoints keep them by name, and only those that both sides have are compared. So a digest that is
made another way needs another name.
"""

import ast
import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from pipemode.job.keys.schema import Job
from pipemode.job.saved.bundle import code_files
from pipemode.job.saved.rerun import IN_FULL, Fingerprints
from pipemode.launch.lines import FINGERPRINT_JSON, JobManifest
from pipemode.launch.staging.sources import asset_files
from pipemode.prepare.manifest.writing import each_encoded
from pipemode.prepare.objects import in_order
from pipemode.prepare.recordings.digests import FileDigests
from pipemode.prepare.recordings.samples import data_files
from pipemode.storage.aws import AwsError
from pipemode.storage.locations import Denied, Location, Missing
from pipemode.stream.stages.shuffle import groups_of

log = logging.getLogger("pipemode")

_MOST_FILES, _MOST_BYTES = 1024, 64 << 20
_PIECES = 4
_LENGTH = 20


def of_code_and_assets(job: Job, folder: Location, digests: FileDigests) -> Fingerprints:
    here, assets = Path(folder.text), {}
    files = sorted(asset_files(job, here))
    for asset in job.assets:
        names = [name for name in files if PurePosixPath(name).is_relative_to(asset)]
        code = [part for name in names if name.endswith(".py") for part in _code(here / name)]
        data = [folder / name for name in names if not name.endswith(".py")]
        assets[asset] = _digest([names, *code, *_sampled(data, digests)])
        assets |= _in_full(asset, data, digests)
    return {
        "code": {name: _digest(_code(here / name)) for name in code_files(job, here)},
        "assets": assets,
    }


def of_channels(
    job: Job, folder: Location, digests: FileDigests, manifests: Mapping[str, JobManifest]
) -> Fingerprints:
    return {n: _channel(job, n, folder, digests, manifests.get(n)) for n in job.channels}


def _channel(
    job: Job, name: str, folder: Location, digests: FileDigests, manifest: JobManifest | None
) -> dict[str, str]:
    """Faulty data gets a digest like any other. It is for the run to say what is wrong."""
    found = {}
    try:
        if manifest:
            manifest.read()
            found["manifest's lines"] = manifest.digest.hexdigest()[:_LENGTH]
        files = manifest.files if manifest else data_files(job, name, folder)
        found["files"] = _digest(_sampled(files, digests))
        found |= _in_full("files", files, digests)
    except (Denied, AwsError) as error:  # The job's role may read what its owner may not.
        log.warning("warning: a change in channel %r would go unnoticed: %s", name, error.cause)
    except Missing:
        found["files"] = _digest(["missing"])
    return found


def _in_full(name: str, files: Sequence[Location], digests: FileDigests) -> dict[str, str]:
    """What changes with any byte. If it rests on ETags that a copy would not have, it is compared
    only while the objects stay where they are."""
    contents, portable = digests.contents(files)
    where = "" if portable else f" at {_digest(file.text for file in files)}"
    return {f"{name}{IN_FULL}{where}": _digest(contents)}


def _sampled(files: Sequence[Location], digests: FileDigests) -> Iterator[Any]:
    """Every file's size, and the bytes of an even sample. Any copy of the files has the same."""
    yield (found := [version and version.size for version in digests.versions(files)])
    filled = [(file, size) for file, size in zip(files, found, strict=True) if size]
    count = min(len(filled), _MOST_FILES)
    sample = [filled[n * (len(filled) - 1) // max(1, count - 1)] for n in range(count)]
    fits = sum(size for _, size in sample) <= _MOST_BYTES

    def read(item: tuple[Location, int]) -> str:
        file, size = item
        share = size if fits else _MOST_BYTES // count
        length, pieces = (size, 1) if size <= share else (share // _PIECES, _PIECES)
        starts = (n * (size - length) // (_PIECES - 1) for n in range(pieces))
        return hashlib.sha256(b"".join(file.piece(at, length) for at in starts)).hexdigest()

    yield from in_order(read, sample, remote=any(file.remote for file, _ in sample))


def _code(path: Path) -> Iterator[Any]:
    """The syntax tree less its docstrings. `ast.dump` differs between versions of Python."""
    source = path.read_bytes()
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        yield source.hex()
        return
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [part for part in body if not _does_nothing(part)]
    for node in ast.walk(tree):
        for name, value in ast.iter_fields(node):
            if value not in (None, []):
                parts = value if isinstance(value, list) else [value]
                yield (
                    name,
                    [type(p).__name__ if isinstance(p, ast.AST) else ascii(p) for p in parts],
                )


def _does_nothing(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for batch in groups_of(parts, 1024):
        digest.update(each_encoded(FINGERPRINT_JSON, batch, "").encode())
    return digest.hexdigest()[:_LENGTH]
