"""A job's `augment`: training only, with a word on what a flip leaves alone."""

import numpy as np
import PIL.Image
import pytest

import pipemode as pm
from pipemode.job.file.load import load_job
from pipemode.job.streams import samples
from pipemode.launch.local import serve_job
from pipemode.prepare.preview import sheet
from tests.support.data import elements, encoded, job, put, succeeds

RAMP = np.tile(np.arange(8, dtype=np.uint8) * 20, (8, 1))
IMAGE = {"type": "image", "shape": [8, 8]}
NUMBER = {"type": "array", "shape": [], "dtype": "float32"}


def driving(folder, augment, **keys):
    put(folder / "ramp.png", encoded(RAMP))
    row = {"image-ref": "ramp.png", "depth-ref": "ramp.png", "steering": 0.5, "speed": 2}
    fields = {"image-ref": IMAGE, "depth-ref": IMAGE, "steering": NUMBER, "speed": NUMBER}
    keys = {"fields": fields, "target": ["steering", "speed"], "window": {"length": 2}} | keys
    return job(folder, [row] * 13, augment=augment, **keys)


def test_an_image_target_moves_but_keeps_its_light_and_validation_is_left_alone(tmp_path):
    put(tmp_path / "own.py", "def stop(frame, rng):\n    return frame | {'speed': 0}\n")
    augment = {"flip": True, "brightness": 0.5, "function": "own.py:stop"}
    channels = {name: {"manifest": "train.manifest"} for name in ("train", "validation")}
    file = driving(tmp_path, augment, target="depth-ref", window=None, channels=channels)
    flips = set()
    for sample in elements(file):
        flips.add(flipped := sample["image-ref"][0, 0] > 0)
        assert np.array_equal(sample["depth-ref"], RAMP[:, ::-1] if flipped else RAMP)
        assert sample["speed"] == 0
    assert flips == {False, True}
    with serve_job(loaded := load_job(file), tmp_path) as served:
        held_out = list(samples(loaded, "validation", root=tmp_path / served.root, folder=tmp_path))
    assert [np.array_equal(sample["image-ref"], RAMP) for sample in held_out] == [True] * 13


def test_preview_shows_what_a_flip_does_to_each_label(tmp_path, monkeypatch, caplog):
    cards, draw = [], sheet._draw
    monkeypatch.setattr(sheet, "_draw", lambda h, c, **k: cards.extend(c) or draw(h, c, **k))
    file = driving(tmp_path, {"flip": {"negate": ["steering"]}})
    options = "--out", tmp_path / "sheet.png", "--size", 8, "--label", 0.5
    said = succeeds("preview", file, *options) + caplog.text
    assert "leaves 'speed' as it is" in said
    assert "leaves 'steering'" not in said
    assert {tuple(card.captions[1:]) for card in cards} == {
        ("steering = -0.5 (was 0.5)", "speed = 2. (not changed)", "flipped"),
        ("steering = 0.5", "speed = 2.", "not flipped"),
    }
    stored, augmented = next(card for card in cards if "flipped" in card.captions).strips
    assert stored[0].transpose(PIL.Image.Transpose.FLIP_LEFT_RIGHT) == augmented[0] != stored[0]


def test_a_map_may_drop_a_field_that_the_model_does_not_use(tmp_path):
    put(tmp_path / "t.py", "def drop(frame):\n    del frame['depth-ref']\n    return frame\n")
    transforms = [{"map": "t.py:drop", "fields": {"speed": NUMBER}}]
    file = driving(tmp_path, {"flip": {"negate": "steering"}}, transforms=transforms, window=None)
    assert {float(sample["steering"]) for sample in elements(file)} == {-0.5, 0.5}


@pytest.mark.parametrize(
    ("augment", "message"),
    [
        ({"color": 0.2}, "did you mean 'colour'"),
        ({"crop": 0}, "augment.crop: crop must be from"),
        ({"flip": "steering"}, "augment.flip: expected true, false or rules"),
        ({"flip": {"negate": ["steer"]}}, "augment.flip: there is no field 'steer'"),
        ({"function": "own.py:f"}, "augment.function: there is no file"),
    ],
)
def test_a_mistake_names_its_key(tmp_path, augment, message):
    with pytest.raises(pm.ConfigError, match=message):
        load_job(driving(tmp_path, augment))
