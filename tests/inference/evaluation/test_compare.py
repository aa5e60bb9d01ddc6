"""`pipemode compare`."""

import json
import re
import tarfile
from inspect import signature

import pytest
from typer.testing import CliRunner

from pipemode import ConfigError
from pipemode.cli.app import app
from pipemode.inference.evaluation.compare import MODEL_DEFAULTS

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


def write_run(folder, train, history, columns="epoch,loss,val_loss"):
    folder.mkdir()
    (folder / "history.csv").write_text(f"{columns}\n{history}")
    with tarfile.open(folder / "model.tar.gz", "w:gz") as tar:
        tar.add(folder / "history.csv", "history.csv")
    (folder / "job-as-run.yaml").write_text(f"{JOB}train: {train}\n")
    return folder


def test_runs_show_what_differs_and_their_models_figures(tmp_path):
    first = write_run(
        tmp_path / "<b>",
        "{epochs: 3, seed: 0}",
        "1,5,4,0\n2,3,2,1\n3,1,3,0\n",
        "epoch,loss,val_loss,exported",
    )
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


def test_a_model_that_does_not_say_is_of_the_last_epoch_or_of_early_stoppings(tmp_path):
    history = "1,5,4\n2,3,2\n3,1,3\n"
    last = write_run(tmp_path / "last", "{}", history)
    stopped = write_run(tmp_path / "stopped", "{early_stopping: {}}", history)
    job = stopped / "job-as-run.yaml"
    job.write_text(job.read_text().replace("{train:", "{validation: {manifest: v}, train:"))
    lines = compare(last, stopped, "--out", tmp_path / "page.html")
    assert ["epoch", "3 of 3", "2 of 3"] in lines and ["val_loss", "3", "2"] in lines


def test_the_figures_are_the_models_when_a_later_run_has_failed(tmp_path):
    run = write_run(tmp_path / "run", "{}", "1,5,4\n")
    (run / "history.csv").write_text("epoch,loss,val_loss\n1,5,4\n2,3,2\n")
    assert ["val_loss", "4"] in compare(run, "--out", tmp_path / "page.html")
    (run / "model.tar.gz").unlink()
    lines = compare(run, "--out", tmp_path / "page.html")
    assert ["val_loss", "2"] in lines and ["exported", "not yet"] in lines


def test_a_default_is_shown_as_its_value(tmp_path):
    plain = write_run(tmp_path / "plain", "{}", "1,7,6\n")
    keys = "{optimizer: {name: sgd}, init_from: a}\nmodel_args: {width: 8, head: tcn, stages: 2}"
    lines = compare(
        plain, write_run(tmp_path / "set", keys, "1,7,6\n"), "--out", tmp_path / "p.html"
    )
    assert sorted(lines[lines.index(["Settings that differ"]) + 1 :][:5]) == [
        [""],
        ["model_args.stages", "default", "2"],
        ["model_args.width", "64", "8"],
        ["train.init_from", "not set", "a"],
        ["train.optimizer", "adam", '{"name": "sgd"}'],
    ]


def test_the_defaults_are_those_of_the_built_in_models():
    from pipemode.models.built_in import BUILD_FUNCTIONS

    for name, build in BUILD_FUNCTIONS.items():
        given = signature(build).parameters.values()
        defaults = {p.name: p.default for p in given if p.default and p.default is not p.empty}
        assert MODEL_DEFAULTS[name] == defaults


def test_a_folder_with_no_run_or_a_spoilt_history_is_named(tmp_path):
    with pytest.raises(ConfigError, match="found no job-as-run"):
        compare(tmp_path)
    with pytest.raises(ConfigError, match=r"history\.csv: this is not the table"):
        compare(write_run(tmp_path / "run", "{}", "1;2;3\n"))
