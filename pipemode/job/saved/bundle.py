"""How a job and its Python files travel to the container: packed into hyperparameters.

`pipemode_format` holds the version. `pipemode_job_00` and onwards hold slices of one base64 text,
which is zlib-compressed JSON: {"job": the job's keys, "files": {path: source as Latin-1}}, with
the fingerprints under `rerun.METHOD`, and the training data's sizes and rates under "footage".
Base64 passes unharmed through every launcher's encoding of hyperparameters.
"""

import ast
import base64
import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pipemode.errors import ConfigError
from pipemode.job.keys.schema import Job
from pipemode.job.saved.footage import Footage
from pipemode.job.saved.rerun import METHOD, Fingerprints

ASSETS_CHANNEL = "assets"
PREFIX = "pipemode_"
TRIAL = f"{PREFIX}trial"
"""A hyperparameter that ends the job, with no model, at its first checkpoint."""
_FORMAT, _VERSION = f"{PREFIX}format", "1"
# The service takes 100 values of 2,500 characters. This leaves room for a launcher's quotes, and
# for the hyperparameters of the SDKs, of tuning jobs and of the user.
_SLICE, _MAX_SLICES = 2400, 70


class Bundle(NamedTuple):
    job: dict[str, Any]
    files: dict[str, bytes]


def pack(
    job: Job,
    folder: Path,
    fingerprints: Fingerprints | None = None,
    footage: Mapping[str, Footage] | None = None,
) -> dict[str, str]:
    files = {
        name: (folder / name).read_bytes().decode("latin-1") for name in code_files(job, folder)
    }
    # Leaving out what was not written lets an older image run jobs that use no newer key.
    keys = job.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"sagemaker"})
    seen = {name: one.model_dump() for name, one in (footage or {}).items()}
    content: dict[str, Any] = {
        "job": keys,
        "files": files,
        METHOD: fingerprints or {},
        "footage": seen,
    }
    packed = zlib.compress(json.dumps(content).encode(), level=9)
    text = base64.b64encode(packed).decode()
    slices = [text[start : start + _SLICE] for start in range(0, len(text), _SLICE)]
    if len(slices) > _MAX_SLICES and (marks := content[METHOD].get("recordings", {}).get("marks")):
        # The code comes first. Marks are in an order in which any start of them serves.
        fewer = {
            **content[METHOD]["recordings"],
            "marks": marks[: len(marks) // 2].rpartition(" ")[0],
        }
        return pack(job, folder, {**content[METHOD], "recordings": fewer}, footage)
    if len(slices) > _MAX_SLICES:
        largest = max(files, key=lambda name: len(files[name]), default="its large values")
        raise ConfigError(
            f"the job and its code compress to {len(packed):,} bytes, and hyperparameters hold "
            f"{_MAX_SLICES * _SLICE * 3 // 4:,}",
            f"list {largest} under 'assets', which has no limit",
        )
    return {_FORMAT: _VERSION} | {_slice_name(n): part for n, part in enumerate(slices)}


def is_packed(hyperparameters: Mapping[str, str]) -> bool:
    return _FORMAT in hyperparameters


def unpack(hyperparameters: Mapping[str, str]) -> Bundle:
    version = hyperparameters[_FORMAT].strip('"')
    if version != _VERSION:
        raise ConfigError(
            f"the job is in format {version!r} and this image reads format {_VERSION}",
            "build the image from the same version of pipemode as the launcher",
        )
    try:
        content = _content(hyperparameters)
        files = {name: source.encode("latin-1") for name, source in content["files"].items()}
        bundle = Bundle(dict(content["job"]), files)
    except (ValueError, KeyError, TypeError, AttributeError, zlib.error):
        raise ConfigError(
            f"the hyperparameters {PREFIX}job_* are cut or changed", "pass all of them as they are"
        ) from None
    for name in files:
        if name.startswith("/") or ".." in PurePosixPath(name).parts:
            raise ConfigError(f"the job carries a file outside its folder: {name!r}")
    return bundle


def read_fingerprints(hyperparameters: Mapping[str, str]) -> Fingerprints:
    """Of a job that `unpack` has taken. An older launcher sends none."""
    return dict(_content(hyperparameters).get(METHOD, {})) if is_packed(hyperparameters) else {}


def read_footage(hyperparameters: Mapping[str, str]) -> dict[str, Footage]:
    """By field, of a job that `unpack` has taken. An older launcher sends none."""
    seen = _content(hyperparameters).get("footage", {}) if is_packed(hyperparameters) else {}
    return {name: Footage.model_validate(one) for name, one in seen.items()}


def _content(hyperparameters: Mapping[str, str]) -> Any:
    names = map(_slice_name, range(_MAX_SLICES))
    text = "".join(hyperparameters.get(name, "").strip('"') for name in names)
    return json.loads(zlib.decompress(base64.b64decode(text)))


def _slice_name(number: int) -> str:
    return f"{PREFIX}job_{number:02d}"


def code_files(job: Job, folder: Path) -> list[str]:
    """The files that the job names and those beside it that they import, less the assets."""
    pending = [PurePosixPath(function.rpartition(":")[0]) for function in job.functions.values()]
    found: set[PurePosixPath] = set()
    while pending:
        name = pending.pop()
        if name not in found:
            found.add(name)
            pending += [path for path in _imports(folder, name) if (folder / path).is_file()]
    return sorted(str(name) for name in found if not any(map(name.is_relative_to, job.assets)))


def _imports(folder: Path, name: PurePosixPath) -> Iterator[PurePosixPath]:
    """Each file that one of the import statements in `name` could mean."""
    try:
        tree = ast.parse((folder / name).read_bytes(), str(name))
    except OSError as error:
        raise ConfigError(f"cannot read {folder / name}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise ConfigError(f"{folder / name} is not valid Python: {error}") from None
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        base, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
        starts = name.parents[level - 1 : level] if level else {PurePosixPath(), name.parent}
        for alias in node.names:
            for path in starts:
                for part in filter(None, f"{base}.{alias.name}".split(".")):
                    path /= part
                    yield from (path.with_suffix(".py"), path / "__init__.py")
