"""Which files a list, a folder or a glob stands for, and in what order."""

import glob
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from pipemode.errors import ConfigError
from pipemode.storage.locations import locate
from pipemode.storage.order import natural

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def find_files(paths: Paths, suffixes: Collection[str] = ()) -> list[Path]:
    """A list keeps its order. A folder is searched at every depth, for any `suffixes` given."""
    if not isinstance(paths, str | os.PathLike):
        files = [Path(path).expanduser().absolute() for path in paths]
        if not files:
            raise ConfigError("the list of files is empty", "check how it was made")
        if absent := next((file for file in files if not file.is_file()), None):
            raise ConfigError(f"{str(absent)!r} is not a file", "correct the list of files")
        return files
    return in_natural_order(_matching(os.fspath(paths), suffixes))


def in_natural_order(files: Iterable[Path], *, keep_case: bool = False) -> list[Path]:
    return sorted(files, key=lambda f: [natural(part, keep_case=keep_case) for part in f.parts])


def _matching(given: str, suffixes: Collection[str]) -> list[Path]:
    if "://" in given:
        raise ConfigError(
            f"{given!r} is not a local path", "read S3 through a Channel, Manifest or Records"
        )
    path = Path(given).expanduser()
    if path.is_file():
        return [path.absolute()]
    if path.is_dir():
        every = (path / name for name in locate(path).walk())
        found = [file for file in every if not suffixes or file.suffix.lower() in suffixes]
        if broken := next((file for file in found if not file.exists()), None):
            raise ConfigError(f"{str(broken)!r} is a broken link", "repair or remove it")
        wanted = f"{', '.join(sorted(suffixes))} files" if suffixes else "files"
        problem = f"the folder {given!r} has no {wanted}", "check it, or pass a glob or a list"
    else:
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207
        found = list(filter(Path.is_file, map(Path, matches)))
        problem = f"no file matches {given!r}", "check the path and the working directory"
    if not found:
        raise ConfigError(*problem)
    return [file.absolute() for file in found]
