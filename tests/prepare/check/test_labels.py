"""What `check` says of labels: their classes, their range, and those that are missing."""

import numpy as np
import pytest

from pipemode.errors import ConfigError
from pipemode.job.file.load import load_job
from pipemode.prepare.check import quick_check
from pipemode.storage.locations import locate
from tests.support.data import FIELDS, fails, frame, job, jsonl, put, report, rows_of, succeeds

NUMBER = {"type": "array", "shape": [], "dtype": "int64"}
CHANNELS = {"train": {"manifest": "train.manifest"}, "validation": {"manifest": "val.manifest"}}


def build(folder, part, classes, *options):
    for name in classes:
        put(folder / part / name / "1.png", frame())
    out = folder / f"{part}.manifest"
    text = succeeds("manifest", "build", folder / part, "--classes", "--out", out, *options)
    return {row["class"]: row["label"] for row in rows_of(out)}, text


def job_of(folder, label, rows=None, **keys):
    return job(folder, rows, fields=FIELDS | {"label": label}, window=None, **keys)


def lines(labels):
    return [{"image-ref": "s3://b/k.png", "label": label, "clip": "a"} for label in labels]


def alone(folder, labels):
    return "manifest", "check", put(folder / "m", jsonl(lines(labels))), "--skip-objects"


def test_channels_may_number_their_classes_differently(tmp_path):
    build(tmp_path, "train", ["cat", "dog", "fox"])
    build(tmp_path, "val", ["cat", "fox"])
    file = job_of(tmp_path, NUMBER, channels=CHANNELS)
    assert "1 fox" in succeeds("check", file)

    earlier = "--classes-from", tmp_path / "train.manifest"
    assert build(tmp_path, "val", [], *earlier)[0] == {"cat": 0, "fox": 2}
    assert "2 fox" in succeeds("check", file)
    numbers, text = build(tmp_path, "val", ["ant"], *earlier)
    assert numbers == {"ant": 3, "cat": 0, "fox": 2}
    assert "lacks 'ant'" in text


def test_a_class_field_must_have_the_manifests_names_in_any_order(tmp_path):
    build(tmp_path, "train", ["cat", "dog"])
    succeeds("check", job_of(tmp_path, {"type": "class", "names": ["fox", "dog", "cat"]}))
    file = job_of(tmp_path, {"type": "class", "names": ["dog", "cats"]})
    assert "the class 'cat', which is not among the names" in fails("check", file)
    with pytest.raises(ConfigError, match="the class 'cat'"):
        quick_check(load_job(file), locate(tmp_path))


def test_a_class_that_is_not_the_label_is_not_compared(tmp_path):
    for part, labels in (("train", [1, 2]), ("val", [2, 1])):
        rows = [row | {"class": c} for row, c in zip(lines(labels * 2), "aabb", strict=True)]
        put(tmp_path / f"{part}.manifest", jsonl(rows))
    succeeds("check", job_of(tmp_path, NUMBER, channels=CHANNELS), "--skip-objects")


@pytest.mark.parametrize("distinct", [20, 5000])
def test_numbers_are_summarised_by_range_and_spread(tmp_path, distinct):
    draw = np.random.default_rng(0)
    values = draw.normal([0, 1e9], [0.3, 2], (distinct, 2))[draw.integers(distinct, size=9000)]
    command = alone(tmp_path, values.tolist())
    for column, found in zip(values.T, report(*command)[0]["label_spread"]["label"], strict=True):
        wanted = [column.min(), column.max(), column.mean(), column.std()]
        assert list(found.values()) == pytest.approx(wanted)
    assert f"'label'[0]: {values[:, 0].min():.6g} to " in succeeds(*command)


@pytest.mark.parametrize("labels", [[0.5, 1, "n/a", 2], ["0.5", "1", "n/a", "2"]])
def test_a_word_among_numbers_is_a_problem(tmp_path, labels):
    summary, problems = report(*alone(tmp_path, labels))
    assert problems == {"bad-value": {3: "'n/a' is a word, where most are numbers"}}
    assert summary["label_spread"]["label"][0]["max"] == 2
    assert report(*alone(tmp_path, ["cat", "dog", "7"]))[1] == {}


@pytest.mark.parametrize(
    ("shape", "labels"),
    [([], [1, "NaN", 3.0, "NaN"]), ([2], [[1, 2], [3, "NaN"], [3, 2], "NaN"])],
)
def test_missing_values_are_counted_and_need_a_field_that_allows_them(tmp_path, shape, labels):
    summary, problems = report(*alone(tmp_path, labels))
    assert (summary["missing_values"], problems) == ({"label": 2}, {})
    assert summary["label_spread"]["label"][0]["max"] == 3
    field = {"type": "array", "shape": shape, "dtype": "float32"}
    problems = report("check", job_of(tmp_path, field, lines(labels)), "--skip-objects")[1]
    assert list(problems["bad-value"]) == [2, 4]
    assert all("missing: true" in detail for detail in problems["bad-value"].values())
    file = job_of(tmp_path, field | {"missing": True})
    assert "'label': in 2 samples" in succeeds("check", file, "--skip-objects")
    file = job_of(tmp_path, field | {"missing": True}, lines([*labels, "Infinity"]))
    assert list(report("check", file, "--skip-objects")[1]["bad-value"]) == [5]


def test_a_class_may_be_missing_too(tmp_path):
    field, rows = {"type": "class", "names": ["cat", "dog"]}, lines(["dog", "NaN", "cat"])
    assert "missing: true" in fails("check", job_of(tmp_path, field, rows), "--skip-objects")
    file = job_of(tmp_path, field | {"missing": True})
    summary, problems = report("check", file, "--skip-objects")
    assert (summary["missing_values"], problems) == ({"label": 1}, {})


def test_ground_truths_class_names_are_compared_too(tmp_path):
    for part, names in (("train", ["cat", "dog"]), ("val", ["dog", "cat"])):
        notes = ({"label-metadata": {"class-name": name}} for name in names)
        rows = [row | note for row, note in zip(lines(["0", "1"]), notes, strict=True)]
        put(tmp_path / f"{part}.manifest", jsonl(rows))
    succeeds("check", job_of(tmp_path, NUMBER, channels=CHANNELS), "--skip-objects")
    file = job_of(tmp_path, {"type": "class", "names": ["cat", "fox"]}, channels=CHANNELS)
    assert "the class 'dog'" in fails("check", file, "--skip-objects")
