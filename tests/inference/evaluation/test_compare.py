"""`pipemode compare`."""

import json
import re

import pytest
from typer.testing import CliRunner

from pipemode import ConfigError
from pipemode.cli.app import app

JOB = """
name: small
channels: {train: {manifest: train.manifest}}
fields: {x: {type: image, shape: [8, 8, 1]}, y: {type: array, shape: [], dtype: float32}}
inputs: x
target: y
model: encoder_head
"""


def compare(*arguments):
    command = ["compare", *map(str, arguments)]
    output = CliRunner().invoke(app, command, catch_exceptions=False).output
    return [re.split(r"\s{3,}", line.strip()) for line in output.splitlines()]


def write_run(folder, train, history):
    folder.mkdir()
    (folder / "job-as-run.yaml").write_text(f"{JOB}train: {train}\n")
    (folder / "history.csv").write_text(f"epoch,loss,val_loss\n{history}")
    return folder


def test_runs_show_what_differs_and_their_best_epochs(tmp_path):
    first = write_run(tmp_path / "<b>", "{epochs: 3, seed: 0}", "1,5,4\n2,3,2\n3,1,3\n")
    second = write_run(tmp_path / "second", "{}", "1,7,6\n")
    targets = {"y": {"model": {"mse": 0.5}, "baseline": {"mse": None}}}
    (second / "metrics.json").write_text(
        json.dumps({"version": 1, "data": "d", "targets": targets})
    )
    lines = compare(first, second, "--out", tmp_path / "page.html")
    at = lines.index(["Settings that differ"])
    assert lines[at + 1 : at + 3] == [["train.epochs", "3", "1"], [""]]
    for row in (["epoch", "2 of 3", "1 of 1"], ["val_loss", "2", "6"]):
        assert row in lines
    assert ["y mse", "–", "0.5 (constant –)"] in lines
    page = (tmp_path / "page.html").read_text()
    assert (page.count("<path"), "/&lt;b&gt;" in page, "/<b>" in page) == (4, True, False)


def test_a_folder_with_no_run_or_a_spoilt_history_is_named(tmp_path):
    with pytest.raises(ConfigError, match="found no job-as-run"):
        compare(tmp_path)
    with pytest.raises(ConfigError, match=r"history\.csv: this is not the table"):
        compare(write_run(tmp_path / "run", "{}", "1;2;3\n"))
