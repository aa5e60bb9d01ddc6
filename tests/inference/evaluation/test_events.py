"""A class along time, scored with a model that answers the class nearest to its window's mean."""

import csv

import numpy as np
import pytest
from sklearn.metrics import average_precision_score
from typer.testing import CliRunner

from pipemode.cli.app import app
from pipemode.inference.evaluation.scoring import Fold, score_folds
from pipemode.inference.pipeline import Pipeline
from pipemode.storage.locations import locate
from tests.inference.evaluation.test_evaluate import evaluate, read, with_baseline
from tests.inference.exports import NUMBERS, export_job, write_manifest
from tests.support import segment_scores as plain

NAMES = ["none", "walk", "jump"]
NEAREST = """
import keras

def linear(inputs, target):
    x = keras.Input((3,))
    kernel = keras.initializers.Constant([[0, 4, 8]] * 3)
    bias = keras.initializers.Constant([0, -6, -24])
    dense = keras.layers.Dense(3, "softmax", kernel_initializer=kernel, bias_initializer=bias)
    return keras.Model(x, dense(x))
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory, runtime):
    label = {"type": "class", "names": NAMES, "background": "none", "missing": True}
    fields = {"x": NUMBERS["fields"]["x"], "y": label, "clip": {"type": "text"}}
    keys = NUMBERS | {"fields": fields, "window": {"length": 3, "sequence": "clip", "offset": -1}}
    exported = export_job(tmp_path_factory.mktemp("nearest"), keys, {"model.py": NEAREST})
    with_baseline(exported.folder, {"y": {"counts": [6, 3, 1]}})
    return exported.on(runtime)


def noisy(clips, seed=0):
    """Some runs have no label."""
    draw, rows = np.random.default_rng(seed), []
    for clip in clips:
        for _ in range(14):
            label, known = draw.choice(3, p=[0.5, 0.35, 0.15]), draw.random() > 0.1
            values = draw.normal(label, 0.8, draw.integers(1, 9)).tolist()
            rows += [{"x": x, "y": NAMES[label] if known else None, "clip": clip} for x in values]
    return rows


def events_of_predict(folder, data, rows):
    """Each recording's true and predicted events, where the truth is known."""
    out = data.with_suffix(".csv")
    words = ["predict", folder, data, "--out", data.with_suffix(".jsonl"), "--segments", out]
    CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    segments, pairs = list(csv.DictReader(out.read_text().splitlines())), []
    for clip in dict.fromkeys(row["clip"] for row in rows):
        truth = [row["y"] for row in rows if row["clip"] == clip]
        given = ["none"] * len(truth)
        for segment in (segment for segment in segments if segment["sequence"] == clip):
            for frame in range(int(segment["start"]), int(segment["end"])):
                given[frame] = segment["label"]
        given = [true and answer for true, answer in zip(truth, given, strict=True)]
        pairs.append((plain.events(truth, "none"), plain.events(given, "none")))
    return pairs


@pytest.mark.parametrize("window", [{"pad": True}, {"shift": 4}, {"offset": 1}])
def test_the_segments_of_predict_are_scored_whatever_windows_training_takes(
    model, tmp_path, window
):
    folder = model.variant(tmp_path / "model", window=window)
    data = write_manifest(tmp_path / "data.manifest", rows := noisy("abcdef"))
    said = evaluate(folder, data, "--out", tmp_path).stdout
    (metrics, windows), pairs = read(tmp_path), events_of_predict(folder, data, rows)
    target = metrics["targets"]["y"]
    known = [row for row in windows if row["y_truth"]]
    precisions = [
        average_precision_score(
            [row["y_truth"] == name for row in known],
            [row["y_probabilities"][name] for row in known],
        )
        for name in NAMES[1:]
    ]
    expected = {f"f1@{least}": plain.f1_at(least / 100, pairs) for least in (10, 25, 50)}
    expected |= {"edit": np.mean([plain.edit(*pair) for pair in pairs]), "map": np.mean(precisions)}
    assert {name: target["model"][name] for name in expected} == pytest.approx(expected)
    assert 0 == target["baseline"]["f1@50"] < expected["f1@50"] < expected["f1@10"] < 1
    assert target["sequences"]["b"]["model"]["f1@50"] == pytest.approx(plain.f1_at(0.5, pairs[1:2]))
    for name, score in target["model"].items():
        assert target["intervals"][name][0] < score < target["intervals"][name][1]

    jumps = sum(label == "jump" for truth, _ in pairs for label, _ in truth)
    assert (target["judged_by"], target["classes"]["jump"]["events"]) == ("f1@50", jumps)
    assert f"of {sum(len(truth) for truth, _ in pairs)} events" in said
    assert f"of {jumps} “jump”" in said and "from 6 recordings" in said and "right" not in said


def test_one_label_for_each_whole_recording_is_judged_by_accuracy(model, tmp_path):
    rows = [{"x": 1, "y": name, "clip": name} for name in NAMES for _ in range(5)]
    data = write_manifest(tmp_path / "data.manifest", rows)
    said = evaluate(model.folder, data, "--out", tmp_path).stdout
    assert "It is right 33.3% of the time" in said and "too few to trust" in said
    assert read(tmp_path)[0]["targets"]["y"]["model"]["f1@50"] == pytest.approx(2 / 5)


@pytest.mark.parametrize(("frames", "doubted"), [(12, True), (40, False)])
def test_a_verdict_with_no_interval_says_when_its_samples_are_few(model, tmp_path, frames, doubted):
    data = write_manifest(tmp_path / "data.manifest", [{"x": 1, "y": "walk", "clip": "a"}] * frames)
    said = evaluate(model.folder, data, "--out", tmp_path).stdout
    assert ("samples, which is too few to trust it" in " ".join(said.split())) == doubted


def test_folds_are_pooled_with_their_own_constants_and_their_recordings_apart(model, tmp_path):
    walking = with_baseline(model.variant(tmp_path / "walking"), {"y": {"counts": [1, 8, 1]}})
    parts = {"one": (model.folder, noisy("ab", 1)), "two": (walking, noisy("bc", 2))}
    folds, pairs, alone = [], [], []
    for name, (folder, rows) in parts.items():
        data = write_manifest(tmp_path / f"{name}.manifest", rows)
        folds.append(Fold(name, Pipeline(folder), data))
        pairs += events_of_predict(folder, data, rows)
        evaluate(folder, data, "--out", tmp_path)
        alone.append(read(tmp_path)[0]["targets"]["y"])
    [said] = score_folds(folds, "two folds", locate(tmp_path))
    metrics, rows = read(tmp_path)
    target, each = metrics["targets"]["y"], [own["model"]["f1@50"] for own in alone]
    assert target["model"]["f1@50"] == pytest.approx(plain.f1_at(0.5, pairs))
    assert target["folds"] == {"one": alone[0]["model"], "two": alone[1]["model"]}
    assert target["spread"]["f1@50"]["sd"] == pytest.approx(np.std(each, ddof=1))
    constants = [own["baseline"]["accuracy"] for own in alone]
    pooled = np.average(constants, weights=[own["count"] for own in alone])
    assert target["baseline"]["accuracy"] == pytest.approx(pooled)
    assert list(target["sequences"]) == ["a", "b", "two: b", "c"]
    assert (rows[0]["fold"], rows[-1]["fold"]) == ("one", "two") and "The 2 folds score" in said
