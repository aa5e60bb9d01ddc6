import json
import threading
import weakref

import numpy as np
import pytest

import pipemode as pm
from pipemode.stream.source import Encoded, Source
from pipemode.stream.stream import plan_of

ALL = {"flip": True, "crop": 0.7, "rotate": 10, "brightness": 0.3, "contrast": 0.3, "colour": 0.3}
PICTURE = np.random.default_rng(0).integers(40, 160, (12, 16, 3), np.uint8)
NUMBER = pm.Array((), "float32")


class Given(Source):
    """The same values in every frame, beside its number. Each is a field and its array or text."""

    def __init__(self, frames, **values):
        self.fields = {"n": pm.Array((), "int64")} | {name: v[0] for name, v in values.items()}
        self._stored = {
            name: value.encode() if isinstance(value, str) else value.tobytes()
            for name, (_, value) in values.items()
        }
        self._frames, self.max_bad = frames, 0

    def read(self, epoch, stop, meter):
        for number in range(self._frames):
            yield [Encoded({"n": str(number).encode(), **self._stored}, number)]

    def place(self, epoch, sample, field=None):
        return f"record {sample.record}"


def image(pixels=PICTURE, **options):
    return pm.Image(pixels.shape, pixels.dtype, **options), pixels


def array(values):
    return pm.Array(values.shape, values.dtype), values


def frames(count=24, **values):
    return pm.Stream(Given(count, **({"x": image()} | values)))


def test_a_flip_negates_and_swaps_exactly_when_it_mirrors():
    stream = frames(
        right=image(PICTURE // 2),
        angle=(NUMBER, "0.5"),
        speed=(NUMBER, "3"),
        pose=(pm.Array((4,), "float32"), "[1, 2, 3, 4]"),
        turn=(pm.Class(["left", "ahead", "right"]), "left"),
        word=(pm.Text(), "port"),
    ).augment(
        flip={
            "negate": ["angle", {"pose": [0]}],
            "swap": [
                ["x", "right"],
                {"turn": ["left", "right"], "pose": [2, 3], "word": ["port", "starboard"]},
            ],
        }
    )
    found = {json.dumps([np.asarray(v).tolist() for v in list(s.values())[1:]]) for s in stream}
    x, right = PICTURE, PICTURE // 2
    plain = [x.tolist(), right.tolist(), 0.5, 3.0, [1.0, 2.0, 3.0, 4.0], 0, "port"]
    pictures = [right[:, ::-1].tolist(), x[:, ::-1].tolist()]
    mirrored = [*pictures, -0.5, 3.0, [-1.0, 2.0, 4.0, 3.0], 2, "starboard"]
    assert found == {json.dumps(plain), json.dumps(mirrored)}


def test_a_run_has_one_draw_and_changes_each_of_its_frames_once():
    calls = []

    def note(frame, rng):
        calls.append(int(frame["n"]))
        return frame | {"drawn": rng.random()}

    windows = frames(19, drawn=(NUMBER, "0")).window(4, last=["drawn"])
    stream = windows.augment(**ALL, function=note).shuffle(8, run=4).batch(4, share_frames=True)
    batches = list(stream)
    assert len(calls) == 4 * 7
    for batch in batches:
        assert len(batch["x"]) == 7
        assert (batch["x"] == batch["x"][0]).all()
        assert len(set(batch["drawn"])) == 1
    assert len({batch["x"][0].tobytes() for batch in [*batches, *stream]}) == 8


def test_dense_and_shared_batches_hold_the_same_windows():
    def batches(share):
        windows = frames(9).window(3, last=["n"], offset=2, pad=True)
        return windows.augment(**ALL).shuffle(4, run=2).batch(4, share_frames=share)

    for dense, shared in zip(batches(False), batches(True), strict=True):
        assert np.array_equal(dense["x"], shared["x"][shared["window_index"]])
        assert np.array_equal(dense["n"], shared["n"])


def test_resuming_is_exact_and_skips_the_work_already_done():
    calls = []

    def build():
        stream = frames(18).window(3).augment(**ALL, function=lambda f: calls.append(1) or f)
        return stream.shuffle(8, run=4).batch(4, share_frames=True)

    whole = [batch["x"].tobytes() for batch in build()]
    for taken in range(1, 4):
        first, second = build(), build()
        elements = iter(first)
        head = [next(elements)["x"].tobytes() for _ in range(taken)]
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        elements.close()
        calls.clear()
        assert head + [batch["x"].tobytes() for batch in second] == whole
        assert len(calls) == 6 * (4 - taken)


def test_seeds_and_shares_draw_differently():
    streams = [frames().augment(**ALL, seed=1), frames().augment(**ALL)]
    streams.append(frames().shard(1, 2).augment(**ALL))
    assert len({next(iter(stream))["x"].tobytes() for stream in streams}) == 3


def test_the_shuffle_buffer_holds_no_changed_frames():
    made = []

    def note(frame):
        made.append(weakref.ref(frame["x"]))
        return frame

    stream = frames(100).window(4).augment(function=note).shuffle(64, run=4)
    for _ in stream.batch(4, share_frames=True):
        assert sum(frame() is not None for frame in made) <= 3 * 7
    assert len(made) > 100


def test_large_frames_are_changed_on_other_threads(monkeypatch):
    monkeypatch.setattr("pipemode.stream.augment.step.worker_count", lambda: 2)
    threads = []
    stream = frames(4, x=image(np.zeros((512, 512, 3), np.uint8)))
    list(stream.augment(function=lambda f: threads.append(threading.get_ident()) or f).batch(4))
    assert len(threads) == 4
    assert threading.get_ident() not in threads


@pytest.mark.parametrize("dtype", ["uint8", "int64", "bool"])
def test_a_mask_moves_with_the_frames_and_keeps_its_values(dtype):
    mask = np.zeros((32, 48), np.uint8)
    mask[4:20, 6:22] = 3
    stream = frames(12, x=image(mask * 50 + 20), mask=array(mask.astype(dtype)))
    for sample in stream.augment(**ALL, fields={"mask": "mask"}):
        assert sample["mask"].dtype == dtype
        assert set(np.unique(sample["mask"])) == set(np.unique(mask.astype(dtype)))
        bright = sample["x"] > (int(sample["x"].min()) + int(sample["x"].max())) / 2
        assert (bright != (sample["mask"] > 0)).mean() < 0.01


def test_masks_alone_can_be_moved_but_not_lit():
    assert len(list(frames(2).augment(crop=0.9, fields={"x": "mask"}))) == 2
    with pytest.raises(pm.ConfigError, match="no image to augment"):
        frames().augment(brightness=0.2, fields={"x": "mask"})


def change(**options):
    step = plan_of(frames().augment(**options)).steps[-1]
    return step.augmentation.draw(np.random.default_rng(3), flip=True)


@pytest.mark.parametrize("dtype", ["uint16", "float32", "float64", "int32"])
@pytest.mark.parametrize("channels", [slice(3), slice(1), 0, [0, 1, 2, 0, 1]])
def test_any_depth_and_number_of_channels_changes_alike(dtype, channels):
    drawn, pixels = change(**ALL), np.ascontiguousarray(PICTURE[..., channels])
    deep = drawn.apply({"x": pixels.astype(dtype) * 16})["x"]
    assert (deep.shape, deep.dtype) == (pixels.shape, dtype)
    assert np.abs(deep / 16 - drawn.apply({"x": pixels})["x"]).max() < 3
    assert np.abs(deep / 16 - pixels).mean() > 10


def test_a_clips_frames_change_as_single_frames_do():
    drawn, clip = change(**ALL), np.stack([PICTURE, PICTURE // 2])
    expected = [drawn.apply({"x": frame})["x"] for frame in clip]
    assert np.array_equal(drawn.apply({"x": clip})["x"], expected)


def test_a_video_field_is_an_image_by_default():
    source = Given(1, x=image())
    source.fields["x"] = pm.Video(4, (12, 16))
    step = plan_of(pm.Stream(source).augment(**ALL)).steps[-1]
    assert step.augmentation.role("x", 4) == "image"


def test_light_follows_its_definition_and_a_nan_stays_in_its_pixel():
    drawn, pixels = change(brightness=0.3, contrast=0.3, colour=0.3), PICTURE.astype("float32")
    light, grey = drawn.lighting, pixels @ [[0.299], [0.587], [0.114]]
    coloured = grey + light.colour * (pixels - grey)
    expected = light.brightness * (grey.mean() + light.contrast * (coloured - grey.mean()))
    np.testing.assert_allclose(drawn.apply({"x": pixels})["x"], expected, atol=1e-3)
    pixels[0, 0] = np.nan
    assert np.isnan(drawn.apply({"x": pixels})["x"]).sum() == 3


def test_a_crop_stays_inside_the_frame_and_keeps_at_least_its_fraction():
    ramp = np.tile(np.arange(100, dtype="float32"), (20, 1))
    widths = [np.ptp(s["x"]) for s in frames(50, x=image(ramp)).augment(crop=0.8)]
    assert 0.8 * 98 < min(widths) < 83 < 96 < max(widths) <= 99


TURN = pm.Class(["left", "right"]), "left"


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ({}, {"crop": 90}, "crop must be from 0.1 to 1"),
        ({}, {"flip": {"negat": ["n"]}}, "did you mean 'negate'"),
        ({}, {"flip": {"negate": ["nn"]}}, "'nn', which is not a field"),
        ({}, {"flip": {"negate": ["x"]}}, "cannot negate 'x', which is uint8"),
        ({}, {"flip": {"negate": {"n": [0]}}}, "element 0 of 'n'"),
        ({}, {"flip": {"swap": ["x", "n"]}}, "declared differently"),
        ({}, {"flip": {"swap": ["x"]}}, "write pairs"),
        ({}, {"flip": {"swap": {"n": [[1, 2], [2, 3]]}}}, "swaps 2 twice"),
        ({"turn": TURN}, {"flip": {"negate": "turn"}}, "which is a class"),
        ({"turn": TURN}, {"flip": {"swap": ["left", "right"]}}, "write swap: {turn: "),
        ({"turn": TURN}, {"flip": {"swap": {"turn": ["left", "rigt"]}}}, "did you mean 'right'"),
        ({"depth": array(PICTURE)}, {"flip": True}, "fields: {depth: image}, mask or fixed"),
        ({"x": (NUMBER, "1")}, {"crop": 0.9}, "no image to augment"),
        ({}, {"fields": {"n": "mask"}}, "which is no mask"),
    ],
)
def test_mistakes_are_refused_before_anything_is_read(values, options, message):
    with pytest.raises(pm.ConfigError, match=message):
        frames(**values).augment(**options)


def test_orders_of_steps_that_would_garble_frames_are_refused():
    with pytest.raises(pm.ConfigError, match="put augment after window"):
        frames().augment(flip=True).window(2)
    with pytest.raises(pm.ConfigError, match="put it before batch"):
        frames().batch(2).augment(flip=True)
    with pytest.raises(pm.ConfigError, match="straight after window"):
        frames().window(2).map(dict).augment(flip=True)
    with pytest.raises(pm.ConfigError, match="needs channels last"):
        list(frames().map(lambda s: s | {"x": s["x"].transpose(2, 0, 1)}).augment(flip=True))


def test_a_function_that_changes_a_shape_is_reported_with_its_place():
    with pytest.raises(pm.TransformError, match=r"record 0: field 'x' from <lambda>\(\) is uint8"):
        list(frames().augment(function=lambda frame: frame | {"x": frame["x"][1:]}))


def test_a_large_changed_frame_stays_as_it_was_while_it_is_held():
    def changed():
        return frames(x=image(np.tile(PICTURE, (10, 10, 1)))).augment(**ALL)

    each = [sample["x"].tobytes() for sample in changed()]
    held = [sample["x"] for number, sample in enumerate(changed()) if number % 2]
    assert [pixels.tobytes() for pixels in held] == each[1::2]
    assert len(set(each)) == len(each)
