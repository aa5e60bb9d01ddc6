"""`resize="fast"` against `resize=True`."""

import numpy as np
import PIL.Image
import pytest

import pipemode as pm
from pipemode.fields.base import Origin
from pipemode.fields.image.resizing import Box, resized, resized_box
from pipemode.job.file.load import load_job
from tests.support.data import encoded

_COARSE = np.random.default_rng(0).integers(40, 216, (7, 9, 3), "uint8")
SCENE = np.array(PIL.Image.fromarray(_COARSE).resize((283, 205), PIL.Image.Resampling.BICUBIC))
JPEG = encoded(SCENE, "JPEG", quality=95)
JOB = """
name: fast
channels: {train: {manifest: train.manifest}}
fields: {x: {type: image, shape: [8, 8], resize: RESIZE}, y: {type: class, names: [a, b]}}
inputs: x
target: y
model: encoder_head
"""


def both(data, shape, **options):
    fields = (pm.Image(shape, resize=resize, **options) for resize in ("fast", True))
    return [field.decode(data, Origin()) for field in fields]


def assert_slightly_different(fast, exact):
    assert (fast.shape, fast.dtype) == (exact.shape, exact.dtype)
    assert fast.flags.c_contiguous
    assert fast.flags.writeable
    assert 0 < np.abs(fast.astype(int) - exact).mean() < 1.5


@pytest.mark.parametrize("shape", [(90, 100, 3), (40, 33, 1), (20, 16), (16, 20, 3)])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("grey", [False, True])
def test_pixels_differ_slightly(shape, dtype, grey):
    data = encoded(SCENE[..., 0], "JPEG", progressive=True) if grey else JPEG
    assert_slightly_different(*both(data, shape, dtype=dtype))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("crop", [None, (13, 31, 150, 101)])
def test_the_crop_is_of_the_upright_image(orientation, crop):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    data = encoded(SCENE, "JPEG", quality=95, exif=exif)
    assert_slightly_different(*both(data, (30, 24, 3), crop=crop))


def test_what_lies_outside_the_crop_does_not_show():
    framed = np.pad(np.zeros((64, 64), "uint8"), 32, constant_values=255)
    fast, _ = both(encoded(framed, "JPEG"), (9, 9), crop=(32, 32, 64, 64))
    assert not fast.any()


@pytest.mark.parametrize("size", [(205, 283), (128, 99), (31, 200), (2, 1)])
def test_the_weights_are_pillows_but_for_rounding(size):
    noise = np.random.default_rng(0).integers(0, 256, SCENE.shape, "uint8")
    whole = Box(0, 0, 283, 205)
    difference = resized_box(noise, whole, *size).astype(int) - resized(noise, *size)
    assert np.abs(difference).max() <= 2
    assert (resized_box(np.full_like(noise, 255), whole, *size) == 255).all()


def test_a_jpeg_is_a_sequence_of_one_fast_frame():
    field = pm.Image((20, 20, 3), resize="fast", sequence=True)
    (row,) = field.expand("x", JPEG, Origin()).rows
    np.testing.assert_array_equal(row["x"], both(JPEG, (20, 20, 3))[0])


@pytest.mark.parametrize(
    ("data", "shape", "options"),
    [
        (JPEG, (103, 100, 3), {}),
        (JPEG, (300, 20, 3), {}),
        (encoded(SCENE), (20, 20, 3), {}),
        (encoded(SCENE[..., 0], "JPEG"), (20, 20), {"indices": True}),
        (encoded(PIL.Image.fromarray(SCENE).convert("CMYK"), "JPEG"), (20, 20, 3), {}),
        (JPEG.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1), (20, 20, 3), {}),
    ],
    ids=["under twice the size", "one side grows", "PNG", "mask", "CMYK", "padded"],
)
def test_other_images_are_resized_exactly(data, shape, options):
    np.testing.assert_array_equal(*both(data, shape, **options), strict=True)


@pytest.mark.parametrize(
    ("data", "shape", "options"),
    [
        (JPEG[:-900], (20, 20, 3), {}),
        (JPEG[:-900] + b"\xff\xd9", (20, 20), {}),
        (JPEG[:100], (20, 20, 3), {}),
        (JPEG, (20, 20, 3), {"crop": (100, 0, 106, 100)}),
        (JPEG, (20, 20, 3), {"max_pixels": 50_000}),
        (JPEG, (20, 20, 3), {"dtype": "uint16"}),
        (JPEG, (20, 20, 4), {}),
    ],
    ids=["cut", "cut, with an end", "cut header", "crop", "limit", "depth", "bands"],
)
def test_the_same_files_are_refused_in_the_same_words(data, shape, options):
    messages = set()
    for resize in ("fast", True):
        with pytest.raises(pm.SampleError) as caught:
            pm.Image(shape, resize=resize, **options).decode(data, Origin())
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_a_job_file_takes_fast_and_names_the_choices(tmp_path):
    def field(resize):
        (tmp_path / "job.yaml").write_text(JOB.replace("RESIZE", resize))
        return load_job(tmp_path / "job.yaml").fields["x"].build()

    assert [field(resize).resize for resize in ("fast", "yes", "false")] == ["fast", True, False]
    with pytest.raises(pm.ConfigError, match="resize: must be true, false or fast, not 'quick'"):
        field("quick")
    with pytest.raises(pm.ConfigError, match='True, False or "fast"'):
        pm.Image((8, 8), resize="quick")
