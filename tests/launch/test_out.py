"""A run's folder: its results are of one model, and no other file is replaced."""

import io
import tarfile

import pytest

import pipemode as pm
from pipemode.job.file.load import load_job
from pipemode.launch.out import begin_run, receiving
from tests.support.jobs import rows_job

SCORES = ("metrics.json", "predictions.jsonl", "report.html")


def archive(path, names, text):
    with tarfile.open(path, "w:gz") as tar:
        for name in names:
            (member := tarfile.TarInfo(name)).size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))


def finish(job, out, text, scores):
    begin_run(out, load_job(job), restart=False)
    with receiving(out):
        if scores:
            archive(out / "output.tar.gz", SCORES, text)
        archive(out / "model.tar.gz", ["history.csv"], text)


def texts(folder):
    return [(folder / name).read_text() for name in SCORES if (folder / name).exists()]


def test_scores_go_when_their_model_does(tmp_path):
    job, out = rows_job(tmp_path), tmp_path / "out"
    finish(job, out, "first", scores=True)
    finish(job, out, "second", scores=True)
    with receiving(out):  # A run that fails leaves the model, and what is about it.
        pass
    assert texts(out) == ["second"] * 3 and not (out / "earlier").exists()
    finish(job, out, "third", scores=False)
    assert (texts(out), texts(out / "earlier/1")) == ([], ["second"] * 3)
    assert not (out / "output.tar.gz").exists() and (out / "history.csv").read_text() == "third"


def test_scores_that_no_run_made_are_set_aside(tmp_path):
    job, out = rows_job(tmp_path), tmp_path / "out"
    finish(job, out, "first", scores=True)
    (out / "report.html").write_text("mine")
    finish(job, out, "second", scores=True)
    assert (texts(out), texts(out / "earlier/1")) == (["second"] * 3, ["mine"])


@pytest.mark.parametrize(
    ("name", "after_a_run"),
    [
        ("model.tar.gz", True),
        ("model.tar.gz", False),
        ("history.csv", False),
        ("report.html", False),
    ],
)
def test_a_file_that_no_run_made_stops_the_run(pipemode, tmp_path, name, after_a_run):
    job, out = rows_job(tmp_path), tmp_path / "out"
    out.mkdir()
    if after_a_run:
        finish(job, out, "first", scores=False)
    (out / name).write_text("mine")
    for _ in range(2):
        with pytest.raises(pm.ConfigError, match=f"holds {name}, which no run"):
            pipemode("run", job, "--out", out)
    assert (out / name).read_text() == "mine"
