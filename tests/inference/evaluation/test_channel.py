"""The channel `test`, in a real job."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from pipemode import ConfigError, Predictor
from pipemode.cli.app import app
from pipemode.job.file.load import load_job
from pipemode.launch.local import LocalLaunch
from tests.support.launching import held_out, write_job

DATA = {"manifest": "data/train.manifest"}


def test_the_first_of_two_hosts_scores_all_of_it_with_the_exported_weights(tmp_path):
    test = held_out(tmp_path)
    job = load_job(write_job(tmp_path, channels={"train": DATA, "test": test}))
    result = LocalLaunch(job, tmp_path, hosts=2).run(out := tmp_path / "out")
    assert result.status == "Completed", result.failure_reason
    rows = [json.loads(line) for line in (out / "predictions.jsonl").read_text().splitlines()]
    predicted = [r for r in Predictor(out).predict(tmp_path / test["manifest"]) if r["frame"] >= 3]
    assert len(rows) == json.loads((out / "metrics.json").read_text())["windows"] == 6
    for row, expected in zip(rows, predicted, strict=True):
        assert (row["sequence"], row["frame"]) == (expected["sequence"], expected["frame"])
        assert row["label"] == pytest.approx(expected["label"], abs=1e-5)
    assert "<h2>Training</h2>" in (out / "report.html").read_text()
    assert "was trained on" not in (out / "report.html").read_text()

    shutil.copytree(tmp_path / "data", tmp_path / "copy")
    words = [
        "evaluate",
        out,
        tmp_path / "copy/train.manifest",
        "--out",
        again := tmp_path / "again",
    ]
    said = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout
    assert said.startswith("The model was trained on recordings in this data ('clip-0', 'clip-1')")
    metrics = json.loads((again / "metrics.json").read_text())
    assert list(metrics.items())[1] == ("trained_on", ["clip-0", "clip-1"])
    page = (again / "report.html").read_text()
    assert page.index("was trained on") < page.index("than a constant")


def test_it_cannot_be_sharded_or_have_transforms_of_its_own(tmp_path):
    channels = {"train": DATA, "test": DATA | {"distribution": "sharded"}}
    with pytest.raises(ConfigError, match="the first host scores all"):
        load_job(write_job(tmp_path, channels=channels))
    with pytest.raises(ConfigError, match="prepared as validation is"):
        load_job(write_job(tmp_path, transforms=[{"unbatch": "label", "channels": "test"}]))
