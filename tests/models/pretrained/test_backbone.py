"""Pretrained encoders give their references' features, and refuse what they cannot build."""

import json
import os
import shutil
import zipfile

import keras
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

from pipemode.errors import ConfigError
from pipemode.fields.base import Spec
from pipemode.models.pretrained import backbone
from tests.support.encoders import frame, made_up, real, recorded, sampled, write_encoder

RGB = Spec((27, 50, 3), "uint8")
REAL = [
    *("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "microsoft/resnet-50"),
    *("google/vit-base-patch16-224", "facebook/dinov2-small"),
]
STEM = "resnet.embedder.embedder.convolution.weight"


def features(source, frames, **options):
    spec = Spec(frames.shape[1:], frames.dtype.name)
    return np.asarray(backbone(source, spec, **{"frozen": True} | options)(frames))


def assert_as_recorded(source, name):
    reference = recorded()[name]
    found, expected = sampled(features(source, frame(*reference["size"]))), reference["features"]
    assert np.std(expected) > 0.01
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("resnet"))


@pytest.mark.parametrize("name", ["resnet", "basic resnet", "vit", "dinov2", "timm vit"])
def test_each_layout_gives_its_references_features(name, tmp_path):
    assert_as_recorded(write_encoder(tmp_path, name), name)


@pytest.mark.outside
@pytest.mark.parametrize("name", REAL if os.environ.get("PIPEMODE_TEST_ALL_ENCODERS") else REAL[:1])
def test_real_weights_give_their_references_features(name):
    assert_as_recorded(real(name), name)


def test_grey_deep_and_float_frames_are_the_same_picture(resnet):
    grey = frame(27, 50)[..., :1]
    expected = features(resnet, grey.repeat(3, axis=-1))
    for frames in (grey, grey[..., 0], grey.astype("uint16") * 257, grey / np.float32(255)):
        np.testing.assert_allclose(features(resnet, frames), expected, rtol=1e-4, atol=1e-4)


def test_a_frame_smaller_than_a_patch_is_one_patch(tmp_path):
    assert features(write_encoder(tmp_path, "vit"), frame(3, 17)).shape == (1, 1, 2, 16)


@pytest.mark.parametrize(
    ("frozen", "stages", "trained", "shape"),
    [
        (True, None, set(), (2, 4, 32)),
        (False, None, {"stem", "stage1", "stage2", "stage3"}, (2, 4, 32)),
        (2, None, {"stage3"}, (2, 4, 32)),
        (1, 2, {"stage2"}, (4, 7, 16)),
    ],
)
def test_stages_are_frozen_and_cut(resnet, frozen, stages, trained, shape):
    model = backbone(resnet, RGB, frozen=frozen, stages=stages)
    assert {v.path.partition("/")[0].partition("_")[0] for v in model.trainable_weights} == trained
    assert model.output_shape[1:] == shape


def test_in_fine_tuning_a_frames_features_do_not_depend_on_its_batch(resnet):
    model, frames = backbone(resnet, RGB, frozen=False), frame(27, 50)
    mixed = model(np.concatenate([frames, frames // 9]), training=True)
    np.testing.assert_allclose(mixed[:1], model(frames), rtol=1e-4, atol=1e-4)
    assert model.non_trainable_variables == []


@pytest.mark.parametrize("name", ["basic resnet", "dinov2"])
def test_it_is_saved_and_loaded_without_pipemode_or_its_folder(name, tmp_path):
    frames, source = frame(27, 50)[..., 0].astype("uint16") * 200, tmp_path / "source"
    model = backbone(write_encoder(source, name), Spec((27, 50), "uint16"), frozen=False, stages=1)
    shutil.rmtree(source)
    model.save(path := tmp_path / "model.keras")
    assert b"pipemode" not in zipfile.Path(path, "config.json").read_bytes()
    model.export(str(tmp_path / "1"), verbose=False)
    served = tf.saved_model.load(str(tmp_path / "1"))
    for loaded in (keras.saving.load_model(path), served.serve):
        np.testing.assert_allclose(loaded(frames), model(frames), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["resnet", "dinov2"])
def test_mixed_precision_takes_16_bit_frames(name, tmp_path):
    source, frames = write_encoder(tmp_path, name), frame(27, 50).astype("uint16") * 257
    expected = features(source, frames)
    keras.config.set_dtype_policy("mixed_float16")
    try:
        found = features(source, frames)
    finally:
        keras.config.set_dtype_policy("float32")
    np.testing.assert_allclose(found, expected, atol=0.02 * np.abs(expected).max())


def test_weights_in_half_precision_are_read(resnet, tmp_path):
    whole = made_up(recorded()["resnet"]["shapes"])
    halved = {name: tensor.astype(ml_dtypes.bfloat16) for name, tensor in whole.items()}
    expected = features(resnet, frame(27, 50))
    found = features(write_encoder(tmp_path, tensors=halved), frame(27, 50))
    np.testing.assert_allclose(found, expected, atol=0.05 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("name", "config", "tensors", "said"),
    [
        ("resnet", {"model_type": "convnext"}, {}, "architecture 'convnext' is not supported"),
        ("timm vit", {"architecture": "resnet50d"}, {}, "'resnet50d' is not supported"),
        ("resnet", {"downsample_in_bottleneck": True}, {}, "sets downsample_in_bottleneck to True"),
        ("resnet", {"depths": [1, 1, 2]}, {}, "no place for tensor 'encoder.stages.0.layers.1"),
        ("resnet", {"depths": None}, {}, "its settings are incomplete or wrong"),
        ("resnet", {}, {STEM: None}, "has no tensor 'embedder.embedder.convolution.weight'"),
        (
            "resnet",
            {},
            {STEM: np.ones((4, 1, 7, 7), "f4")},
            r"\(4, 1, 7, 7\), not \(any, 3, 7, 7\)",
        ),
        ("resnet", {}, {STEM: np.ones((4, 3, 7, 7), "i1")}, "quantised to int8"),
        ("vit", {"hidden_act": "quick_gelu"}, {}, "sets hidden_act to 'quick_gelu'"),
        ("vit", {"num_attention_heads": 3}, {}, "its settings are incomplete or wrong"),
        ("dinov2", {}, {"embeddings.register_tokens": np.ones(1)}, "no place for tensor"),
    ],
)
def test_another_architecture_is_refused(name, config, tensors, said, tmp_path):
    with pytest.raises(ConfigError, match=f"^encoder {tmp_path}: .*{said}"):
        backbone(write_encoder(tmp_path, name, config=config, tensors=tensors), RGB, frozen=True)


@pytest.mark.parametrize(
    ("file", "content", "said"),
    [
        ("model.safetensors", "version 1", "cannot read model.safetensors .* Git LFS"),
        ("config.json", "[", "cannot read config.json"),
        ("preprocessor_config.json", "{}", "incomplete or wrong .*image_mean"),
        ("preprocessor_config.json", json.dumps({"image_mean": 0, "image_std": 0}), "wrong"),
    ],
)
def test_a_damaged_file_is_named(file, content, said, tmp_path):
    write_encoder(tmp_path)
    (tmp_path / file).write_text(content)
    with pytest.raises(ConfigError, match=said):
        backbone(str(tmp_path), RGB, frozen=True)


@pytest.mark.parametrize(
    ("spec", "options", "said"),
    [
        (Spec((8, 8, 4), "uint8"), {}, "grey or RGB frames"),
        (Spec((None, 8, 3), "uint8"), {}, "of a fixed size"),
        (Spec((8, 8), "int16"), {}, "not int16"),
        (RGB, {"frozen": 4}, "frozen is 4; give true, false or a number from 0 to 3"),
        (RGB, {"frozen": "yes"}, "frozen is 'yes'"),
        (RGB, {"stages": 0}, "stages is 0; give a number from 1 to 3"),
    ],
)
def test_wrong_arguments_are_refused(resnet, spec, options, said):
    with pytest.raises(ConfigError, match=said):
        backbone(resnet, spec, **{"frozen": True} | options)
