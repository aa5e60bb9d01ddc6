"""Small data sets, and the data commands run in this process."""

import io
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
from ruamel.yaml import YAML
from typer.testing import CliRunner

from pipemode.cli.app import app
from pipemode.errors import PipeModeError
from pipemode.storage.locations import locate

FIELDS = {
    "image-ref": {"type": "image", "shape": [8, 8, 1]},
    "label": {"type": "array", "shape": [3], "dtype": "int64"},
    "clip": {"type": "text"},
}


class Outcome(NamedTuple):
    code: int
    text: str


def pipemode(*arguments):
    """Any error but one of ours fails the test."""
    if arguments[0] == "check":  # These tests are of the data, and TensorFlow is slow to load.
        arguments += ("--skip-model",)
    result = CliRunner().invoke(app, [str(argument) for argument in arguments])
    if isinstance(result.exception, PipeModeError):
        return Outcome(1, f"{result.stdout}error: {result.exception}")
    if not isinstance(result.exception, SystemExit | None):
        raise result.exception
    return Outcome(result.exit_code, result.stdout if result.exit_code < 2 else result.output)


def succeeds(*arguments):
    code, text = pipemode(*arguments)
    assert code == 0, text
    return text


def fails(*arguments):
    code, text = pipemode(*arguments)
    assert code == 1, text
    return text


def report(*arguments):
    """The first channel's summary, and its problems as {kind: {line or file: message}}."""
    code, text = pipemode(*arguments, "--json")
    document = json.loads(text)
    assert document["ok"] == (code == 0)
    first, found = document["reports"][0], {}
    for group in first["problems"]:
        assert group["count"] == len(group["occurrences"])
        for one in group["occurrences"]:
            found.setdefault(group["kind"], {})[one.get("line", one.get("file"))] = one["message"]
    return first["summary"], found


def encoded(pixels, kind="PNG", **options):
    file = io.BytesIO()
    image = pixels if isinstance(pixels, PIL.Image.Image) else PIL.Image.fromarray(pixels)
    image.save(file, kind, **options)
    return file.getvalue()


def frame(value=0, shape=(8, 8), dtype="uint8"):
    return encoded(np.full(shape, value, dtype))


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def clips(folder, lengths):
    """Frames whose pixels and label hold their number; returns their manifest rows."""
    rows = []
    for clip, length in lengths.items():
        for at in range(length):
            name = f"frames/{clip}/frame{at}.png"
            put(folder / name, frame(len(rows) % 256))
            rows.append({"image-ref": name, "label": [len(rows), at, 1], "clip": clip})
    return rows


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def rows_of(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def job(folder, rows=None, train=None, name="job.yaml", **keys):
    if rows is not None:
        put(folder / "train.manifest", jsonl(rows))
    document = {
        "name": "test",
        "channels": {"train": train or {"manifest": "train.manifest"}},
        "fields": FIELDS,
        "window": {"length": 4, "sequence": "clip"},
        "inputs": "image-ref",
        "target": "label",
        "model": "encoder_head",
    }
    YAML().dump(document | keys, text := io.StringIO())
    return put(folder / name, text.getvalue())


def elements(job_file):
    """One epoch of the job's training channel, through a real pipe."""
    from pipemode.job.clips import with_clips
    from pipemode.job.file.load import load_job
    from pipemode.job.streams import samples
    from pipemode.launch.local import serve_job

    folder = job_file.parent
    loaded = with_clips(load_job(job_file), locate(folder))
    with serve_job(loaded, folder) as served:
        return list(samples(loaded, "train", root=Path(served.root), folder=folder))
