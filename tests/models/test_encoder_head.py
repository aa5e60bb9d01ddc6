import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from ruamel.yaml import YAML

import pipemode as pm
from pipemode.models import encoder_head
from pipemode.models.network import ENCODED, Network
from tests.support.jobs import train_here

HEADS = ("tcn", "gru", "mean")
NUMBER = pm.Spec((), "float32")
LENGTH = 5
INPUTS = {
    "front": pm.Spec((LENGTH, 24, 32, 3), "uint8"),
    "depth": pm.Spec((LENGTH, 17, 9), "uint16"),
    "speed": pm.Spec((LENGTH,), "float32"),
    "gear": pm.Spec((LENGTH,), "int64"),
    "load": pm.Spec((2,), "float32"),
}
FRAMED = {"front", "depth", "speed", "gear", "path"}
TARGETS = {"path": pm.Spec((LENGTH, 2), "float32"), "surface": pm.Spec((), "int64")}


def built(inputs, target=NUMBER, framed=(), **arguments):
    """With weights as after training: a new model gives nearly the same answer to everything."""
    keras.utils.set_random_seed(0)
    pair = encoder_head.build(inputs, target, framed=framed, **arguments)
    network = Network(pair, inputs, framed or {n for n, s in inputs.items() if len(s.shape) > 2})
    rng = np.random.default_rng(0)
    for weight in pair[1].trainable_weights:
        if np.abs(weight).max() < 0.05:
            weight.assign(rng.normal(0, 0.1, weight.shape))
    return network


def everything(**arguments):
    counts = {"classes": {"surface": 3}, "input_classes": {"gear": 4}}
    return built(INPUTS, TARGETS, FRAMED, width=16, **counts, **arguments)


def made_up(specs, rows=2, seed=0):
    rng, tops = np.random.default_rng(seed), {"uint8": 256, "uint16": 65536}
    return {
        name: tf.constant(rng.uniform(0, tops.get(dtype, 4), (rows, *shape)).astype(dtype))
        for name, (shape, dtype) in specs.items()
    }


@pytest.fixture(scope="module", params=HEADS)
def network(request):
    return everything(head=request.param)


def test_shared_frames_give_the_dense_loss_and_gradients(network):
    frames = made_up({name: network.frame_spec(name) for name in network.encoded}, rows=12)
    index = np.array([0, 1, 2, 7])[:, None] + np.arange(LENGTH)
    load, weights = made_up({"load": INPUTS["load"]}, rows=4), network.model().trainable_weights
    dense = {name: tf.gather(value, index) for name, value in frames.items()}
    results = []
    for x in (dense, frames | {"window_index": index}):
        with tf.GradientTape() as tape:
            outputs = network(x | load, training=True)
            loss = sum(tf.reduce_mean((output - 1) ** 2) for output in outputs.values())
        results.append([loss, *tape.gradient(loss, weights)])
    for of_dense, of_shared in zip(*results, strict=True):
        np.testing.assert_allclose(of_shared, of_dense, rtol=1e-3, atol=1e-5)
    assert np.abs(results[0][1]).max() > 1e-4
    assert network.batch_dependent_layers() == []


def test_a_frames_answer_depends_on_every_input_so_far_and_on_no_later_one(network):
    x, other = made_up(INPUTS), made_up(INPUTS, seed=1)
    before = network(x)["path"].numpy()
    for name in network.encoded:
        for frame in (0, 3):
            changed = x[name].numpy()
            changed[:, frame] = other[name][:, frame]
            after = network(x | {name: tf.constant(changed)})["path"].numpy()
            moved = np.abs(after - before).max(axis=(0, 2)) > 1e-6
            assert not moved[:frame].any()
            assert moved[[frame, -1]].all(), name
    assert (network(x | {"load": other["load"]})["path"].numpy() != before).all()


def test_the_head_gives_the_same_answer_from_stored_features(network):
    x = made_up(INPUTS, rows=1)
    features = network.encode({name: x[name][0] for name in network.encoded})
    stored = network({ENCODED: features[None], "load": x["load"]})
    for name, output in network(x).items():
        np.testing.assert_allclose(stored[name], output, atol=1e-6)
    np.testing.assert_array_equal(features[:, -2], x["speed"][0])


def test_mixed_precision_under_xla_stays_near_float32():
    plain, x = everything(head="gru"), made_up(INPUTS)
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        mixed = everything(head="gru")
    finally:
        keras.config.set_dtype_policy("float32")
    mixed.model().set_weights(plain.model().get_weights())
    outputs = tf.function(mixed, jit_compile=True, autograph=False)(x)
    for name, expected in plain(x).items():
        assert outputs[name].dtype == tf.float32
        np.testing.assert_allclose(outputs[name], expected, atol=0.05 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 1, 1, 1), "uint8"), ((2, 37, 50, 4), "float32"), ((2, 290, 1500, 1), "uint16")],
)
def test_clips_and_single_images_may_have_any_size(shape, dtype):
    for inputs in ({"x": pm.Spec(shape, dtype)}, {"x": pm.Spec(shape[1:], dtype)}):
        network = built(inputs)
        output = network(made_up(inputs))
        assert network.frame_axis == (inputs["x"].shape == shape)
        assert output.shape == (2, 1)
        assert np.isfinite(output).all()
        assert output[0] != output[1]


def test_16_bit_frames_are_the_same_picture_as_8_bit_ones():
    frames = made_up({"x": pm.Spec((2, 16, 16, 1), "uint8")})["x"].numpy()
    answers = [
        built({"x": pm.Spec(x.shape[1:], x.dtype.name)})({"x": tf.constant(x)})
        for x in (frames, frames.astype("uint16") * 257)
    ]
    np.testing.assert_allclose(*answers, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "classes", "every_frame", "expected"),
    [
        ((2, 3), None, False, (2, 3)),
        ((1,), 5, False, (5,)),
        ((3,), 5, False, (3, 5)),
        ((3,), 5, True, (3, 5)),
        ((3,), None, True, (3, 1)),
        ((3, 2), 5, True, (3, 2, 5)),
    ],
)
def test_the_output_follows_the_target(shape, classes, every_frame, expected):
    inputs, framed = {"x": pm.Spec((3,), "float32")}, {"x", "y"} if every_frame else {"x"}
    network = built(inputs, pm.Spec(shape, "int64"), framed, classes=classes, target_name="y")
    output = network(made_up(inputs))
    assert output.shape[1:] == expected
    assert np.allclose(np.sum(output, axis=-1), 1) == bool(classes)


def test_a_missing_input_is_told_from_the_mean_and_spoils_no_gradient():
    inputs = {"x": pm.Spec((8, 8, 1), "uint8"), "speed": NUMBER}
    network = built(inputs)
    x = {"x": tf.ones((2, 8, 8, 1), tf.uint8), "speed": tf.constant([np.nan, 0])}
    with tf.GradientTape() as tape:
        output = network(x)
    assert output[0] != output[1]
    gradients = tape.gradient(output, network.model().trainable_weights)
    assert all(np.isfinite(value).all() for value in (output, *gradients))


IMAGE, CLIP = pm.Spec((8, 8, 1), "uint8"), pm.Spec((2, 8, 8, 1), "uint8")


@pytest.mark.parametrize(
    ("inputs", "arguments", "said"),
    [
        ({"x": CLIP}, {"head": "tnc"}, "no head 'tnc'.*tcn"),
        ({"x": CLIP}, {"width": 0}, "width must be"),
        ({"x": CLIP}, {"encoder": None}, "give small, hf://NAME or a folder"),
        ({"x": CLIP}, {"frozen": True}, "frozen is for pretrained encoders"),
        ({"x": CLIP}, {"stages": 2}, "stages is for pretrained encoders"),
        ({"x": CLIP, "word": pm.Spec((), "str")}, {}, "'word' is str.*type: class"),
        ({"x": CLIP, "map": IMAGE}, {}, "'map' is a single image"),
        ({"x": CLIP, "y": pm.Spec((3, 8, 8, 1), "uint8")}, {}, "differ in length"),
        ({"x": CLIP, "features": NUMBER}, {}, "rename"),
        ({"x": NUMBER}, {}, "needs an image or a window"),
        ({"x": pm.Spec((2, 2, 8, 8, 1), "uint8")}, {}, "too many axes"),
    ],
)
def test_what_it_cannot_take_is_refused(inputs, arguments, said):
    with pytest.raises(pm.ConfigError, match=said):
        encoder_head.build(inputs, NUMBER, **arguments)


def spots(folder, seed, clips):
    """A spot that wanders. Its place needs the map, its direction two frames, and cost a number."""
    rng, lines = np.random.default_rng(seed), []
    rows, columns = np.mgrid[:32, :48]
    for clip in range(clips):
        place = rng.uniform(10, 38)
        for frame in range(10):
            step = rng.choice([-2, 2]) if 8 < place < 40 else 2 * np.sign(24 - place)
            place, speed, name = place + step, rng.normal(5000, 300), f"{seed}-{clip}-{frame}.png"
            spot = 255 * np.exp(-((rows - 16) ** 2 + (columns - place) ** 2) / 30)
            Image.fromarray(spot.astype("uint8")).save(folder / name)
            line = {"image-ref": name, "speed": speed, "clip": str(clip), "place": 1000 + place}
            lines.append(line | {"way": "left" if step < 0 else "right", "cost": speed / 1e5})
    (folder / f"{seed}.manifest").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return lines


def test_a_job_learns_place_motion_and_numbers_in_their_own_units(tmp_path):
    spots(tmp_path, 0, clips=30)
    held_out = spots(tmp_path, 1, clips=6)
    number = {"type": "array", "shape": [], "dtype": "float32"}
    job = {
        "name": "spots",
        "channels": {"train": {"manifest": "0.manifest"}},
        "fields": {
            "image-ref": {"type": "image", "shape": [32, 48, 1]},
            "way": {"type": "class", "names": ["left", "right"]},
            "clip": {"type": "text"},
            **{name: dict(number) for name in ("speed", "place", "cost")},
        },
        "window": {"length": 3, "sequence": "clip"},
        "inputs": ["image-ref", "speed"],
        "target": ["place", "way", "cost"],
        "model": "encoder_head",
        "train": {
            "epochs": 6,
            "batch_size": 8,
            "run_length": 2,
        },
    }
    YAML().dump(job, tmp_path / "job.yaml")
    root = train_here(tmp_path / "job.yaml", tmp_path / "out", export=True).root

    index = np.array([np.arange(n - 2, n + 1) for n in range(60) if n % 10 >= 2])
    truth = {name: np.array([line[name] for line in held_out])[index] for name in held_out[0]}
    frames = np.array([Image.open(tmp_path / line["image-ref"]) for line in held_out])
    x = {"image-ref": frames[index][..., None], "speed": truth["speed"].astype("float32")}
    answers = keras.saving.load_model(root / "model/model.keras").predict_on_batch(x)
    for name in ("place", "cost"):
        last = truth[name][:, -1]
        assert np.mean((answers[name][:, 0] - last) ** 2) < 0.1 * last.var()
    assert np.mean(answers["way"].argmax(1) == (truth["way"][:, -1] == "right")) > 0.9
