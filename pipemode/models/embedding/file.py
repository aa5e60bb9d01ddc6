"""Reading GloVe, word2vec and fastText files, whose content tells which they are."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipemode.errors import ConfigError, whole
from pipemode.framing.detect import binary_kind
from pipemode.models.embedding.text import (
    BLOCK_NUMBERS,
    Line,
    is_number,
    numbers_in,
    text_blocks,
    usual_length,
)
from pipemode.models.embedding.vectors import Block, VectorCollector, Vectors, not_finite
from pipemode.storage.text import open_text
from pipemode.stream.stages.shuffle import groups_of
from pipemode.wording import excerpt

MAX_BYTES = 16 * 2**30
_MAX_LINE = 2**20
_MAX_DIMENSIONS = 2**16
_SAMPLED_LINES = 50
_FASTTEXT_MODEL = (793712314).to_bytes(4, "little")
_HEADER = re.compile(r"[ \t]*([0-9]{1,18})[ \t]+([0-9]{1,18})\s*")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")

_at_start = partial(ConfigError, place="line 1")


class Options(NamedTuple):
    """As `PretrainedEmbedding.from_file` describes them."""

    limit: int | None = None
    dimensions: int | None = None
    binary: bool | None = None
    encoding: str = "utf-8"
    errors: str = "strict"
    max_bytes: int = MAX_BYTES


def read_vectors(path: str | os.PathLike[str], options: Options) -> Vectors:
    name = repr(os.fspath(path))
    for key in ("limit", "dimensions", "max_bytes"):
        if (number := getattr(options, key)) is not None:
            whole(key, number)
    try:
        with Path(path).expanduser().open("rb") as stored:
            gzipped = stored.peek(2).startswith(b"\x1f\x8b")
            return _read(gzip.GzipFile(fileobj=stored) if gzipped else stored, options).finish(name)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ConfigError(
            "the gzip data is cut or damaged", "download it again", place=name
        ) from error
    except OSError as error:
        raise ConfigError(f"cannot read {name}: {error.strerror}", "check the path") from error
    except ConfigError as error:
        raise error.at(name) from None


def _read(file: Any, options: Options) -> VectorCollector:
    start = file.read(2**16)
    file.seek(0)
    if start.startswith(_FASTTEXT_MODEL):
        raise _at_start("this is a whole fastText model", "use its .vec file")
    if kind := binary_kind(start):
        raise _at_start(f"expected word vectors, found {kind}", "unpack or convert it")
    binary = _looks_binary(start) if options.binary is None else options.binary
    promised, dimensions, blocks = (_binary if binary else _text)(file, options)
    collector, size = VectorCollector(dimensions), 0
    for keys, matrix in blocks:
        if (size := size + matrix.nbytes + sum(map(len, keys))) > options.max_bytes:
            raise _too_large(f"entry {collector.entries + len(keys)}", options)
        collector.add(keys, matrix)
    if not collector.entries:
        raise _at_start("the file holds no vectors", "download it again")
    if collector.entries != options.limit and promised not in (None, collector.entries):
        raise _at_start(
            f"the header promises {promised} vectors and the file has {collector.entries}",
            f"download it again or, if it was edited on purpose, pass limit={collector.entries}",
        )
    return collector


def _too_large(place: str, options: Options) -> ConfigError:
    return ConfigError(
        f"the vectors take more than max_bytes={options.max_bytes:,}",
        "raise that, or read fewer with limit",
        place=place,
    )


def _looks_binary(start: bytes) -> bool:
    header, _, body = start.partition(b"\n")
    if not _HEADER.fullmatch(header.decode("latin-1")) or not body.strip():
        return False
    # Raw floats may hold a newline, but hardly a number just before each one.
    lines = [line for line in body.splitlines()[:_SAMPLED_LINES] if line.strip()]
    numeric = sum(is_number(line.split()[-1].decode("latin-1")) for line in lines)
    if 2 * numeric >= len(lines):
        return False
    return bool(_CONTROL.search(body)) or "\ufffd" in body.decode(errors="replace")[:-1]


def _checked_header(header: re.Match[str], options: Options) -> tuple[int, int]:
    promised, dimensions = map(int, header.groups())
    if not 0 < dimensions <= _MAX_DIMENSIONS or options.dimensions not in (None, dimensions):
        raise _at_start(
            f"the header gives {dimensions} dimensions, not "
            f"{options.dimensions or f'1 to {_MAX_DIMENSIONS}'}",
            "correct one of them",
        )
    if 4 * min(promised, options.limit or promised) * dimensions > options.max_bytes:
        raise _too_large("line 1", options)
    return promised, dimensions


def _text(file: Any, options: Options) -> tuple[int | None, int, Iterator[Block]]:
    lines = _lines(file, options)
    sampled = list(islice(lines, _SAMPLED_LINES))
    if not sampled:
        return None, 1, iter(())
    promised, header = None, _HEADER.fullmatch(sampled[0][1])
    # "7 2" is also a key with one number, in a file whose other lines have one each.
    if header and (header[2] == "1" or {numbers_in(text) for _, text in sampled[1:]} != {1}):
        promised, dimensions = _checked_header(header, options)
        del sampled[0]
    else:
        dimensions = options.dimensions or usual_length(sampled)
    entries = islice(chain(sampled, lines), options.limit)
    return promised, dimensions, text_blocks(entries, dimensions, options.dimensions is not None)


def _lines(file: Any, options: Options) -> Iterator[Line]:
    # Bad bytes are let through at first, so that the line that holds them can be named.
    errors = "surrogateescape" if options.errors == "strict" else options.errors
    text = open_text(file, options.encoding, errors)
    for number in count(1):
        try:
            line = text.readline(_MAX_LINE)
            line.encode()
        except UnicodeError:
            raise _misencoded(f"line {number}", text.encoding.removesuffix("-sig")) from None
        if not line:
            return
        if len(line) == _MAX_LINE:
            raise ConfigError(
                f"it is over {_MAX_LINE:,} characters", "check the file", place=f"line {number}"
            )
        if line := line.rstrip(" \t\n"):
            yield number, line


def _misencoded(place: str, encoding: str) -> ConfigError:
    return ConfigError(
        f"the key is not {encoding}", "pass the file's encoding, or errors='replace'", place=place
    )


def _binary(file: Any, options: Options) -> tuple[int, int, Iterator[Block]]:
    if not (header := _HEADER.fullmatch(file.readline(100).decode("latin-1"))):
        raise _at_start("a binary word2vec file begins with two numbers", "check the file")
    promised, dimensions = _checked_header(header, options)
    entries = islice(_binary_entries(file, 4 * dimensions, options), options.limit)
    groups = groups_of(entries, max(1, BLOCK_NUMBERS // dimensions))
    return promised, dimensions, map(_binary_block, groups)


def _binary_block(entries: list[tuple[str, bytes]]) -> Block:
    keys, vectors = zip(*entries, strict=True)
    matrix = np.frombuffer(b"".join(vectors), "<f4").reshape(len(keys), -1)
    if (row := not_finite(matrix)) is not None:
        place = f"key {excerpt(keys[row])}"
        raise ConfigError("a value is not finite", "repair the file", place=place)
    return list(keys), matrix


def _binary_entries(file: Any, size: int, options: Options) -> Iterator[tuple[str, bytes]]:
    data, position = b"", 0
    for number in count(1):
        if len(data) - position < _MAX_LINE + size:
            data, position = data[position:] + file.read(4 * _MAX_LINE), 0
        gap = data.find(b" ", position)
        if gap < 0 or gap + size >= len(data):
            if not data[position:].strip():
                return
            raise ConfigError(
                "the file is cut or damaged", "download it again", place=f"entry {number}"
            )
        try:  # Some writers end each vector with a newline.
            key = data[position:gap].lstrip(b"\n").decode(options.encoding, options.errors)
        except UnicodeError:
            raise _misencoded(f"entry {number}", options.encoding) from None
        position = gap + 1 + size
        yield key, data[gap + 1 : position]
