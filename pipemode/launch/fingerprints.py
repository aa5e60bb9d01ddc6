"""Digests of a job's data, code and assets, by which a rerun notices what has changed.

They hold no path and no time, so data that is moved, copied to S3 or touched stays the same.
Checkpoints keep them: a change to how they are made needs a new `rerun.METHOD`.
"""

import ast
import hashlib
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from pipemode.errors import ConfigError
from pipemode.job.keys.schema import Job
from pipemode.job.saved.bundle import code_files
from pipemode.job.saved.rerun import Fingerprints
from pipemode.launch.staging.sources import asset_files
from pipemode.listings.manifest import read_batches
from pipemode.listings.references import BadReference, References, is_reference
from pipemode.listings.text import TextFile
from pipemode.prepare.channel_files import ChannelFiles
from pipemode.prepare.objects import in_order
from pipemode.storage.aws import AwsError
from pipemode.storage.locations import Denied, Location, Missing
from pipemode.storage.sizes import sizes

log = logging.getLogger("pipemode")

_MOST_FILES, _MOST_BYTES = 1024, 64 << 20
_PIECES = 4


def of_code_and_assets(job: Job, folder: Location) -> Fingerprints:
    here = Path(folder.text)
    files = asset_files(job, here)
    return {
        "code": {name: _digest(_code(here / name)) for name in code_files(job, here)},
        "assets": {asset: _digest(_asset(asset, files, folder)) for asset in job.assets},
    }


def of_channels(job: Job, folder: Location) -> Fingerprints:
    return {name: _channel(job, name, folder) for name in job.channels}


def _channel(job: Job, name: str, folder: Location) -> dict[str, str]:
    """Faulty data gets a digest like any other. It is for the run to say what is wrong."""
    config, found = job.channels[name], {}
    files: list[Location] = []
    try:
        if config.manifest:
            lines = _lines(folder.resolve(config.manifest), sorted(job.fields), files)
            found["manifest's lines"] = _digest(lines)
        else:
            files += _objects(job, name, folder)
        found["files"] = _digest(_contents(files))
    except (Denied, AwsError) as error:  # The job's role may read what its owner may not.
        log.warning("warning: a change in channel %r would go unnoticed: %s", name, error.cause)
    except Missing:
        found["files"] = _digest(["missing"])
    return found


def _objects(job: Job, name: str, folder: Location) -> Iterator[Location]:
    try:
        files = ChannelFiles(job.channels[name], folder)
        yield from (files.folder / path for path in files.data())
    except (Denied, AwsError):
        raise
    except ConfigError:
        return


def _lines(manifest: Location, attributes: list[str], files: list[Location]) -> Iterator[Any]:
    """Each line's values. What its references name is added to `files` instead."""
    references = References(manifest, look=False)
    named = list(filter(is_reference, attributes))
    inline = [name for name in attributes if name not in named]
    for batch in read_batches(TextFile(manifest), lambda *problem: None):
        for row in batch.rows:
            for name in named:
                with suppress(BadReference):
                    files.append(references.locate(row.get(name)))
            yield [row.get(name) for name in inline]


def _contents(files: Sequence[Location]) -> Iterator[Any]:
    """Every file's size, and the bytes of an even sample that is bounded whatever their total."""
    yield (found := sizes(files))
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


def _asset(asset: str, files: Iterable[str], folder: Location) -> Iterator[Any]:
    names = sorted(name for name in files if PurePosixPath(name).is_relative_to(asset))
    yield names
    for name in names:
        if name.endswith(".py"):
            yield from _code(Path(folder.text, name))
    yield from _contents([folder / name for name in names if not name.endswith(".py")])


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
    digest, encode = hashlib.sha256(), json.JSONEncoder(sort_keys=True).encode
    for part in parts:
        digest.update(encode(part).encode())
    return digest.hexdigest()[:20]
