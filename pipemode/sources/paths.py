"""Which files a list, a folder or a glob stands for."""

import glob
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from pipemode.errors import ConfigError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_CLUTTER = frozenset({"thumbs.db", "desktop.ini", "__macosx"})


def find_files(paths: Paths, suffixes: Collection[str] = ()) -> list[Path]:
    """A list keeps its order. A folder or glob is in natural order, with 2 before 10.

    A folder is searched at every depth, for the `suffixes` if any are given.
    """
    if isinstance(paths, str | os.PathLike):
        return _matching(os.fspath(paths), suffixes)
    files = [Path(path).expanduser().absolute() for path in paths]
    if not files:
        raise ConfigError("the list of files is empty; check how it was made")
    for file in files:
        if not file.is_file():
            raise ConfigError(f"{str(file)!r} is not a file; correct the list of files")
    return files


def _matching(given: str, suffixes: Collection[str]) -> list[Path]:
    if "://" in given:
        raise ConfigError(f"{given!r} is not a local path; read S3 through a Channel")
    path = Path(given).expanduser()
    if path.is_file():
        return [path.absolute()]
    if path.is_dir():
        found = [file for file in _walk(path) if not suffixes or file.suffix.lower() in suffixes]
        wanted = f"{', '.join(sorted(suffixes))} files" if suffixes else "files"
        problem = f"the folder {given!r} has no {wanted}; check it, or pass a glob or a list"
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        problem = f"no file matches {given!r}; check the path and the working directory"
    files = [file.absolute() for file in found if file.is_file()]
    if not files:
        raise ConfigError(problem)
    return sorted(files, key=_natural)


def _walk(folder: Path) -> Iterable[Path]:
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name.lower() in _CLUTTER:
            continue
        if not path.exists():
            raise ConfigError(f"{str(path)!r} is a broken link; repair or remove it")
        if not path.is_dir():
            yield path
        elif not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve())):
            yield from _walk(path)


def _natural(path: Path) -> list[tuple[list[str | int], str]]:
    def numbered(name: str) -> list[str | int]:
        pieces = re.split("([0-9]+)", name)
        return [int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)]

    return [(numbered(name), name) for name in path.parts]
