"""What a target is, by its field, its loss and the model's output."""

import json

import numpy as np
import pytest

from pipemode.fields.base import Spec
from pipemode.job.keys.schema import Job
from pipemode.job.saved.description import Description, read_description
from pipemode.job.targets import TargetSpec, verdict

SPARSE = "sparse_categorical_crossentropy"
SIDE = {"type": "class", "names": ["left", "right"]}


def array(dtype, *shape):
    return {"type": "array", "shape": list(shape), "dtype": dtype}


def described(field, loss, target="y", **keys):
    keys |= {"name": "n", "channels": {"train": {"manifest": "m"}}, "model": "m.py:build"}
    keys |= {"fields": {"x": array("float32"), "y": field}, "inputs": "x", "target": target}
    job = Job.model_validate(keys | {"train": {"loss": loss}})
    return Description(job=job, specs=job.fields["y"].build().specs("y"))


@pytest.mark.parametrize("target", ["y", ["y"]])
@pytest.mark.parametrize(
    ("field", "loss", "output", "expected"),
    [
        (SIDE, SPARSE, (2,), ("class", "softmax", 2)),
        (SIDE, "own.py:focal", (2,), ("class", "softmax", 2)),
        (SIDE, "bce", (1,), ("class", "sigmoid", 2)),
        (SIDE, "mse", (1,), ("class", None, 2)),
        (array("int64"), SPARSE, (5,), ("class", "softmax", 5)),
        (array("int64"), "own.py:focal", (5,), ("class", "softmax", 5)),
        (array("int64", 3), "own.py:gap", (3,), ("numbers", None, 0)),
        (array("float32"), "own.py:mean_and_spread", (2,), ("numbers", None, 0)),
        (array("float32", 3), "categorical_crossentropy", (3,), ("one_hot", "softmax", 3)),
        (array("bool", 3), "binary_crossentropy", (3,), ("flags", "sigmoid", 0)),
    ],
)
def test_a_stored_target_is_the_one_that_an_older_model_gets(
    tmp_path, target, field, loss, output, expected
):
    older = described(field, loss, target).model_copy(update={"baseline": {"y": {"mean": 1}}})
    spec = older.target_specs({"y": output})["y"]
    assert (spec.kind, spec.activation, spec.class_count) == expected
    (tmp_path / "m.py").touch()
    (tmp_path / "own.py").touch()
    (out := tmp_path / "out").mkdir()
    older.model_copy(update={"targets": {"y": spec}}).write(tmp_path, out)
    assert read_description(out).target_specs({}) == {"y": spec}
    assert json.loads((out / "pipemode.json").read_text())["baseline"] == {"y": {"mean": 1}}


def test_an_older_model_of_float_class_numbers_still_gives_its_numbers():
    older = described(array("float32"), SPARSE)
    assert older.target_specs({"y": (5,)})["y"].kind == "numbers"
    assert older.job.fitted_targets(older.specs, {"y": (5,)})["y"].kind == "class"


def test_a_target_for_every_frame_has_the_shape_of_one():
    job = described(array("float32", 2), "mse", window={"length": 4, "last": []}).job
    spec = job.fitted_targets({"y": Spec((4, 2), "float32")}, {"y": (4, 2)})["y"]
    assert (spec.per_frame, spec.shape) == (True, (2,))


def test_logits_that_happen_to_sum_to_one_are_still_logits():
    spec = TargetSpec("y", "class", "softmax", class_count=2, logits=True)
    assert spec.probabilities(np.array([1.0, 0.0])) == pytest.approx([0.731, 0.269], abs=1e-3)


@pytest.mark.parametrize(
    ("error", "constants", "said"),
    [
        (0.9, 1, "better"),
        (0.96, 1, "barely better"),
        (0.99999, 1, "no better"),
        (-2, -1, "better"),
        (0, 0, "no better"),
        (np.nan, 1, "no better"),
    ],
)
def test_the_verdict_beside_a_constant(error, constants, said):
    assert verdict(error, constants) == said
