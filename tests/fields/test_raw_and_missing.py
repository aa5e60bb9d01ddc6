import io

import numpy as np
import PIL.Image
import pytest

import pipemode as pm
from pipemode.fields.base import Origin

NAN = float("nan")
NOISE = np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8)
both = pytest.mark.parametrize("kind", [pm.Image, pm.Array])


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        *[(raw, [NAN, NAN]) for raw in (b"NaN", b'"NaN"', b"null", b"", b'""', [], np.empty(0))],
        *[(raw, [1.5, NAN]) for raw in (b'[1.5, "NaN"]', b"[1.5, null]", b'["1.5", ""]')],
        ([b"1.5", b""], [1.5, NAN]),
        (b"[1, 2]", [1, 2]),
    ],
)
def test_a_missing_number_is_nan(raw, expected):
    found = pm.Array((2,), "float32", missing=True).decode(raw, Origin())
    np.testing.assert_array_equal(found, np.float32(expected), strict=True)


@pytest.mark.parametrize("raw", [b"null", b"", b"[1.5, null]", b"NaN"])
def test_nothing_is_missing_unless_that_is_allowed(raw):
    with pytest.raises(pm.SampleError):
        pm.Array((2,), "float32").decode(raw, Origin())


def test_integers_cannot_be_missing():
    with pytest.raises(pm.ConfigError, match="use a float dtype"):
        pm.Array((), "int64", missing=True)


@both
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_bare_bytes_of_the_declared_size_are_read(kind, dtype):
    pixels = NOISE[:8, :24].reshape(8, 8, 3).astype(dtype)
    found = kind((8, 8, 3), dtype).decode(pixels.tobytes(), Origin())
    np.testing.assert_array_equal(found, pixels, strict=True)
    with pytest.raises(pm.SampleError):
        kind((8, 8, 3), dtype).decode(pixels.tobytes()[1:], Origin())


@both
def test_flat_and_dim_pictures_are_not_taken_for_text(kind):
    dim = (60 + NOISE[:16, :16] % 60).tobytes()
    for data in [dim, *(bytes([level]) * 256 for level in range(256))]:
        assert kind((16, 16), "uint8").decode(data, Origin()).tobytes() == data


@both
@pytest.mark.parametrize(
    "start",
    [b"\xff\xd8\xff", b"BM" + bytes(8), b"II*\0", b"\x89PNG\r\n\x1a\n", b"P5\n", b"\x1f\x8b"],
)
def test_pixels_may_start_like_a_file(kind, start):
    data = start.ljust(64, b"\xc8")
    assert kind((8, 8), "uint8").decode(data, Origin()).tobytes() == data


@both
@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "BMP", "WebP", "GIF", "PPM"])
def test_a_cut_file_of_that_size_is_not_pixels(kind, format):
    PIL.Image.fromarray(NOISE).save(file := io.BytesIO(), format)
    with pytest.raises(pm.SampleError):
        kind((16, 16), "uint8").decode(file.getvalue()[:256], Origin())


@both
@pytest.mark.parametrize(
    "text", ["s3://bucket/frames/0001.png", "a cat sat on the mat, " * 3, "1,2,1,1," * 8, "naïve"]
)
def test_a_text_of_that_size_is_not_pixels(kind, text):
    with pytest.raises(pm.SampleError):
        kind((8, 8), "uint8").decode(text.encode().ljust(64)[:64], Origin())


def test_a_long_list_of_the_wrong_length_is_not_bare_floats():
    with pytest.raises(pm.SampleError):
        pm.Array((128,), "float32").decode(str([0.5] * 100).encode().ljust(512), Origin())


def test_a_short_word_is_not_a_number():
    assert pm.Array((), "float32").decode(b"1234", Origin()) == 1234
    for word in (b"left", "café".encode("latin-1")):
        with pytest.raises(pm.SampleError):
            pm.Array((), "float32").decode(word, Origin())
