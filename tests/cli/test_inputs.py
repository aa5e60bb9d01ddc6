"""No command replaces a file that it reads, or leaves a draft behind."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.data import clips, fails, job, put, succeeds

FRAME = "frames/a/frame0.png"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clips(tmp_path, {"a": 3, "b": 3})
    succeeds("manifest", "build", "frames", "--classes", "--out", "m.jsonl")
    job(tmp_path, train={"manifest": "m.jsonl"})
    put(tmp_path / "vids/a.mp4", b"a video")
    put(tmp_path / "videos.jsonl", b'{"video-ref": "vids/a.mp4"}\n')
    put(tmp_path / "rows/a.csv", b"1,2\n")
    (tmp_path / "link").symlink_to("vids")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "predict model vids --out p.csv --video vids/a.mp4",
        "predict model vids --out p.csv --video link/a.mp4",
        "predict model videos.jsonl --out p.csv --video vids/a.mp4",
        "predict model rows --out rows/a.csv",
        "manifest build frames --classes-from m.jsonl --out m.jsonl",
        "manifest build frames --labels rows/a.csv --out rows/a.csv",
        f"manifest build frames --out {FRAME}",
        "manifest build vids --frames new --out vids/a.mp4",
        f"manifest split m.jsonl --train {FRAME}",
        f"manifest check m.jsonl --fix {FRAME}",
        f"preview job.yaml --out {FRAME}",
        "preview job.yaml --out job.yaml",
        "preview job.yaml --out m.jsonl",
    ],
)
def test_an_input_is_refused_as_an_output(command, folder):
    before = contents(folder)
    assert "never changed; name a new file" in fails(*command.split())
    assert contents(folder) == before


def test_a_manifest_among_its_frames_can_be_written_again(folder):
    for _ in range(2):
        succeeds("manifest", "build", "frames", "--out", "frames/all.manifest")
    assert len((folder / "frames/all.manifest").read_text().splitlines()) == 6


def test_sigterm_leaves_no_draft(tmp_path):
    lines = b'{"x": 1, "clip": "a"}\n' * 500_000
    manifest = put(tmp_path / "m.manifest", lines)
    program = Path(sys.executable).with_name("pipemode")
    with subprocess.Popen([program, "manifest", "check", manifest, "--fix", tmp_path / "f"]) as run:
        while run.poll() is None and not any(tmp_path.glob(".*.partial")):
            time.sleep(0.005)
        time.sleep(0.05)
        run.terminate()
    assert run.returncode == 143
    assert list(tmp_path.iterdir()) == [manifest]
