"""`decode_together` gives what `decode` would, or leaves the value to it."""

import numpy as np
import PIL.Image
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import pipemode as pm
from pipemode import native
from pipemode.fields.base import Origin
from tests.support.data import encoded
from tests.support.needs import require

NUMBERS = ["0", "-0", "7", "-0.0", "2.5", "300", "1e39", "16777217", "9007199254740993", "true"]
NUMBERS += ["18446744073709551615", "-9223372036854775808", "NaN", "null", '"3"', "007", "", " 1 "]
LISTS = ["[1, 2]", "[1.5, 0]", "[3]", "[]", "[[1, 2]]", "[1", "2]", "1],[2", "1,2", "[1,2]],[[3,4]"]
FEATURES = [np.array(v, "int64") for v in ([], [0], [1], [300], [1, 2], [2**53 + 1], [2**24 + 1])]
FEATURES += [np.array(v, "float32") for v in ([1], [0.1], [-0.0], [np.nan], [1e38], [1, 0.5])]
FRAMES = np.random.default_rng(0).integers(0, 256, (6, 32, 48, 3), "uint8")


def together(field, raws):
    """Which values were decoded together. Each must be just what `decode` gives."""
    found = field.decode_together(raws)
    for raw, value in zip(raws, found, strict=True):
        if value is not None:
            alone = field.decode(raw, Origin())
            assert type(value) is type(alone)
            np.testing.assert_array_equal(value, alone, strict=True)
            assert np.asarray(value).tobytes() == np.asarray(alone).tobytes()
    return [value is not None for value in found]


@given(
    st.lists(st.sampled_from(NUMBERS), min_size=2, max_size=3)
    | st.lists(st.sampled_from(LISTS), min_size=2, max_size=3)
)
@example(["[1", "2]", "[1,2]],[[3,4]"])
@example(["1],[2", "[1", "2]"])
@example(["9007199254740993", "2.5"])
@example(["-0", "2.5"])
def test_numbers_never_differ(texts):
    for shape in [(), (1,), (2,), (None,)]:
        for dtype in ["bool", "uint8", "int64", "uint64", "float16", "float32", "float64"]:
            together(pm.Array(shape, dtype), [text.encode() for text in texts])


@given(st.lists(st.sampled_from([*FEATURES, b"1", [b"1", b"2"]]), min_size=2, max_size=3))
def test_the_numbers_of_examples_never_differ(raws):
    for shape in [(), (1,), (2,), (None,)]:
        for dtype in ["bool", "uint8", "int64", "float16", "float32"]:
            together(pm.Array(shape, dtype), raws)
    together(pm.Class(["a", "b"]), raws)
    together(pm.Text(), raws)


@pytest.mark.parametrize(
    ("field", "raws"),
    [
        (pm.Array((), "float32"), [b"0.25", b"-3", b"0.25"]),
        (pm.Array((1,), "int8"), [b"4", b"5", b"4"]),
        (pm.Array((2,), "int64"), [b"[0, 2]", b"[1, 1]", b"[0, 2]"]),
        (pm.Class(["a", "b"]), [b"b", b"0", b"b"]),
        (pm.Array((), "int8"), list(np.array([[4], [5], [4]]))),
        (pm.Class(["a", "b"]), list(np.array([[1], [0], [1]]))),
    ],
)
def test_plain_labels_are_decoded_together_and_share_no_memory(field, raws):
    assert all(together(field, raws))
    first, _, last = field.decode_together(raws)
    first += 1
    np.testing.assert_array_equal(last, field.decode(raws[-1], Origin()))


def test_a_bad_label_is_left_for_decode_to_explain():
    assert together(pm.Text(), [b"a", b"\xff", [b"a"], b"\xef\xbb\xbfa"]) == [1, 0, 0, 1]
    assert together(pm.Class(["a"]), [b"a", b"c"]) == [True, False]
    assert together(pm.Array((), "uint8"), [b"1", b"300"]) == [False, False]


@pytest.mark.parametrize(
    ("base", "arguments"), [(pm.Array, ((), "int64")), (pm.Text, ()), (pm.Class, (["0", "1"],))]
)
def test_a_subclass_decodes_in_its_own_way(base, arguments):
    field = type("Own", (base,), {})(*arguments)
    assert together(field, [b"1", b"0"]) == [False, False]


@pytest.mark.parametrize("linked", [True, False], ids=["libjpeg", "simplejpeg"])
@pytest.mark.parametrize(
    "field",
    [
        pm.Image((None, None, 3)),
        pm.Image((8, 8), "float32", crop=(1, 2, 8, 8)),
        pm.Image((9, 7, 3), resize=True),
        pm.Image((9, 7, 3), resize="fast"),
        pm.Image((4, 4, 1), resize="fast", crop=(1, 2, 20, 20)),
    ],
)
def test_sound_jpegs_are_decoded_together_and_others_left(field, linked, monkeypatch):
    require(native.core and native.libjpeg, "the C extension; run: make install")
    if not linked:
        monkeypatch.setattr(native, "libjpeg", None)
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    options = [{}, {"optimize": True}, {}, {"progressive": True}, {"exif": exif}, {"quality": 20}]
    files = [encoded(frame, "JPEG", **more) for frame, more in zip(FRAMES, options, strict=True)]
    files[2] = files[2][:-200] + b"\xff\xd9"
    assert together(field, [*files, b"", [files[0]]]) == [1, 1, 0, 1, 1, 1, 0, 0]


def test_a_jpeg_that_does_not_fit_is_left_for_decode_to_explain():
    files = [encoded(FRAMES[0], "JPEG")]
    for field in (pm.Image((8, 8, 3)), pm.Image((32, 48, 3), max_pixels=99)):
        assert together(field, files) == [False]
    assert together(pm.Image((32, 48, 3), "uint16"), files) == [False]
