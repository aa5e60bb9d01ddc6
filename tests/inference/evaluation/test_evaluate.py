"""`pipemode evaluate`, on an untrained model whose baseline is written in."""

import base64
import errno
import io
import json
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import PIL.Image
import pytest
from typer.testing import CliRunner

import pipemode as pm
from pipemode.cli.app import app
from pipemode.inference.evaluation import scoring
from tests.inference.exports import FRAMES, NUMBERS, export_job, write_manifest

NAME = '<img src=x onerror="alert(1)">'
BASELINE = {
    "steering": {"mean": 0.5},
    "surface": {"counts": [1, 2, 7]},
    "motion": {"mean": [4, -4]},
}
SIGNS = """
import keras

def linear(inputs, target):
    x = keras.Input(())
    weights = keras.initializers.Constant([[9, -9]])
    dense = keras.layers.Dense(2, "sigmoid", kernel_initializer=weights)
    return keras.Model(x, dense(keras.layers.Flatten()(x)))
"""


def with_baseline(model, baseline=BASELINE):
    description = json.loads((model / "pipemode.json").read_text())
    (model / "pipemode.json").write_text(json.dumps(description | {"baseline": baseline}))
    return model


def evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def read(folder):
    rows = map(json.loads, (folder / "predictions.jsonl").read_text().splitlines())
    return json.loads((folder / "metrics.json").read_text()), list(rows)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.urls, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def scored(pair, footage, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    model = with_baseline(pair.variant(folder / "model"))
    (model / "history.csv").write_text("epoch,loss,val_loss\n1,2,3\n2,1,2.5\n")
    rows = map(json.loads, (footage / "frames.manifest").read_text().splitlines())
    rows = [row | {"clip": NAME} if row["clip"] == "a" else row for row in rows]
    evaluate(model, write_manifest(footage / "named.manifest", rows), "--out", folder)
    return folder


@pytest.fixture(scope="module")
def adder(tmp_path_factory):
    """It has no baseline, as a model of an earlier release. Its training labels' mean is 10."""
    folder = tmp_path_factory.mktemp("adder")
    write_manifest(folder / "train.manifest", [{"x": 0, "z": 0, "y": y} for y in (99, 99, 8, 12)])
    return export_job(folder, NUMBERS)


def test_whole_windows_get_the_predictions_of_predict(scored, pair, footage):
    metrics, rows = read(scored)
    predicted = list(pm.Predictor(pair.folder).predict(footage / "frames.manifest"))[2:9]
    assert (metrics["windows"], [row["frame"] for row in rows]) == (7, list(range(2, 9)))
    for key in ("steering", "motion"):
        assert np.allclose([r[key] for r in rows], [r[key] for r in predicted], atol=1e-5)
    assert [row["surface_truth"] for row in rows[:3]] == ["grass", "road", "=1+1"]


def test_the_metrics_follow_from_the_predictions_and_the_baseline(scored):
    metrics, rows = read(scored)
    for name in ("steering", "motion"):
        truth, answer = (np.array([row[key] for row in rows]) for key in (f"{name}_truth", name))
        target = metrics["targets"][name]
        assert target["model"]["mse"] == pytest.approx(np.mean((truth - answer) ** 2), rel=1e-5)
        assert target["baseline"]["mae"] == pytest.approx(
            abs(truth - BASELINE[name]["mean"]).mean()
        )
        assert target["sequences"][NAME]["model"]["mse"] == pytest.approx(target["model"]["mse"])
    surface = metrics["targets"]["surface"]
    assert surface["baseline"]["accuracy"] == pytest.approx(3 / 7)
    assert surface["model"]["accuracy"] == np.mean(
        [r["surface"] == r["surface_truth"] for r in rows]
    )
    assert [part["count"] for part in surface["classes"].values()] == [2, 2, 3]


def test_the_page_needs_nothing_else_and_keeps_names_as_text(scored):
    page = Page(scored / "report.html")
    assert page.urls and all(url.startswith("data:image/jpeg;") for url in page.urls)
    assert not page.tags & {"script", "link", "iframe"}
    assert NAME in page.text
    assert "motion: the model is no better than a constant" in page.text
    assert all(part in page.text for part in ("Confusion", "Errors", "validation", "“grass”"))


@pytest.mark.parametrize(
    ("y", "verdict"), [(4, "is better than"), (6.49, "is barely better"), (9, "is no better than")]
)
def test_the_job_supplies_a_baseline_that_the_model_lacks(adder, tmp_path, y, verdict):
    data = write_manifest(tmp_path / "data.manifest", [{"x": 1, "y": y}] * 4)
    with pytest.raises(pm.ConfigError, match="--job JOB"):
        evaluate(adder.folder, data, "--out", tmp_path)
    assert verdict in evaluate(adder.folder, data, "--out", tmp_path, "--job", adder.job).output
    target = read(tmp_path)[0]["targets"]["y"]
    scores = target["model"]["mse"], target["baseline"]["mse"]
    assert scores == pytest.approx(((y - 3) ** 2, (y - 10) ** 2))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [([{"x": 1, "y": 1}] * 2, "a sequence of 3 frames"), ([{"x": 1}] * 3, "'y' is missing")],
)
def test_data_that_cannot_be_scored_leaves_nothing(adder, tmp_path, rows, cause):
    data = write_manifest(tmp_path / "data.manifest", rows)
    with pytest.raises(pm.PipeModeError, match=cause):
        evaluate(adder.folder, data, "--out", tmp_path / "out", "--job", adder.job)
    assert not list(tmp_path.glob("out/*"))


def test_bad_samples_stop_it_whatever_training_allowed_or_are_counted(pair, footage, tmp_path):
    lenient = {"train": {"manifest": "train.manifest", "max_bad": 50}}
    model = with_baseline(pair.variant(tmp_path / "model", channels=lenient))
    data = shutil.copytree(footage, tmp_path / "data") / "frames.manifest"
    for name in ("5.png", "6.png"):
        (data.parent / "frames/a" / name).unlink()
    with pytest.raises(pm.SampleError, match=r"5\.png"):
        evaluate(model, data, "--out", tmp_path)
    said = evaluate(model, data, "--out", tmp_path, "--max-bad", 2).stdout
    assert said.startswith("The scores leave out 2 bad samples")
    assert (read(tmp_path)[0]["skipped"], read(tmp_path)[0]["windows"]) == (2, 5)
    assert "leave out 2 bad samples" in Page(tmp_path / "report.html").text


def test_a_full_disk_leaves_the_earlier_results_whole(scored, footage, tmp_path, monkeypatch):
    evaluate(scored / "model", footage / "named.manifest", "--out", tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def full():
        raise OSError(errno.ENOSPC, "No space left on device")
        yield

    write = scoring.replace_together
    monkeypatch.setattr(
        scoring, "replace_together", lambda out, files: write(out, files | {"report.html": full()})
    )
    with pytest.raises(pm.ConfigError, match="the disk is full"):
        evaluate(scored / "model", footage / "frames.manifest", "--out", tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_worst_window_shows_the_frame_that_its_caption_names(pair, footage, tmp_path):
    model = with_baseline(
        pair.variant(tmp_path / "model", window=FRAMES["window"] | {"offset": -2})
    )
    data = shutil.copytree(footage, tmp_path / "data")
    for number in range(9):
        PIL.Image.new("RGB", (16, 16), (number * 25,) * 3).save(data / f"frames/a/{number + 5}.png")
    evaluate(model, data / "frames.manifest", "--out", tmp_path)
    page = (tmp_path / "report.html").read_text()
    shown = re.findall(r'base64,([^"]+)" alt="frame (\d+) of a"', page)
    assert len(shown) >= 3  # One for each target, at least.
    for picture, number in shown:
        grey = np.mean(PIL.Image.open(io.BytesIO(base64.b64decode(picture))))
        assert round(grey / 25) == int(number)
    assert [(row["frame"], row["motion_frame"]) for row in read(tmp_path)[1][:1]] == [(0, 2)]


def test_several_classes_at_once_are_scored_by_name(tmp_path):
    doing = {"type": "class", "names": ["jump", "sniff"], "multiple": True, "missing": True}
    keys = NUMBERS | {"fields": {"x": NUMBERS["fields"]["x"], "y": doing}, "window": None}
    model = export_job(tmp_path, keys, {"model.py": SIGNS}).folder
    with_baseline(model, {"y": {"mean": [0.6, 0.1]}})
    labels = [(1, ["jump"]), (1, ["jump", "sniff"]), (-1, ["sniff"]), (-1, []), (1, None)]
    data = write_manifest(tmp_path / "data.manifest", [{"x": x, "y": y} for x, y in labels])
    evaluate(model, data, "--out", tmp_path)
    metrics, rows = read(tmp_path)
    assert [row["y_truth"] for row in rows] == [y for _, y in labels]
    classes = metrics["targets"]["y"]["classes"]
    assert {name: part["f1"] for name, part in classes.items()} == {"jump": 1, "sniff": 0.5}
    assert all(words in Page(tmp_path / "report.html").text for words in ("jump, sniff", "“jump”"))
