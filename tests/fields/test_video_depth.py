import av
import numpy as np
import pytest

import pipemode as pm
from pipemode.fields.base import Origin
from tests.support.videos import sequential, write_video

DEEP = np.random.default_rng(0).integers(0, 2**16, (3, 16, 32, 3), np.uint16)


def write(path, frames, codec="ffv1", color_range=None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25)
        stream.height, stream.width, stream.pix_fmt = 16, 32, frames[0].format.name
        if color_range:
            stream.codec_context.color_range = color_range
        for frame in [*frames, None]:
            container.mux(stream.encode(frame))
    return path


@pytest.mark.parametrize("color_range", [None, 1, 2])
@pytest.mark.parametrize(
    ("stored", "bits", "codec"),
    [
        ("gray16le", 16, "ffv1"),
        ("gray16be", 16, "png"),
        ("gray10le", 10, "ffv1"),
        ("gray12le", 12, "ffv1"),
        ("gbrp10le", 10, "ffv1"),
        ("rgb48be", 16, "png"),
    ],
)
def test_deep_values_are_kept_or_refused(tmp_path, stored, bits, codec, color_range):
    values = (DEEP[..., :1] if "gray" in stored else DEEP) >> 16 - bits
    frames = [av.VideoFrame.from_ndarray(frame.squeeze(), stored) for frame in values]
    path = write(
        tmp_path / ("deep.mov" if codec == "png" else "deep.mkv"), frames, codec, color_range
    )
    for frames, dtype in ((3, "uint16"), (None, "uint16"), (3, "float32")):
        expected = np.broadcast_to(values, DEEP.shape).astype(dtype)
        found = pm.Video(frames, dtype=dtype, as_stored=True).decode(path, Origin())
        np.testing.assert_array_equal(found, expected, strict=True)
        scaled = pm.Video(frames, dtype=dtype).decode(path, Origin())
        np.testing.assert_allclose(scaled, expected * (65535 / (2**bits - 1)), atol=0.51)
    small = pm.Video(3, size=(8, 16), dtype="uint16", as_stored=True).decode(path, Origin())
    assert small.mean() == pytest.approx(values.mean(), rel=0.01)
    with pytest.raises(pm.SampleError, match=f'is {bits}-bit.*dtype="uint16"'):
        pm.Video(3).decode(path, Origin())


def test_ten_bit_colour_keeps_its_levels_or_is_rounded_as_a_player_does(tmp_path):
    planes = np.full((3, 16, 32), 512, np.uint16)
    planes[0] = 400 + np.arange(32)
    planar = av.VideoFrame(32, 16, "yuv444p10le")
    for plane, source in zip(planar.planes, planes, strict=True):
        plane.update(source.tobytes())
    path = write(tmp_path / "hdr.mkv", [planar])
    kept = pm.Video(1, dtype="uint16", as_stored=True).decode(path, Origin())
    # Video levels run from 64 to 940.
    np.testing.assert_allclose(kept[0, ..., 1], (planes[0] - 64) * (1023 / 876), atol=2.5)
    assert len(np.unique(kept[..., 1])) == 32
    rounded = pm.Video(1).decode(path, Origin())
    np.testing.assert_array_equal(rounded, np.stack(list(sequential(path))), strict=True)


@pytest.mark.parametrize(("dtype", "white"), [(None, 255), ("uint16", 65535), ("float32", 255)])
@pytest.mark.parametrize("stored", ["yuv420p", "yuv420p10le", "yuv444p12le"])
def test_white_is_the_same_at_every_depth(tmp_path, stored, dtype, white):
    frame = av.VideoFrame.from_ndarray(np.full((16, 32, 3), 255, np.uint8), "rgb24")
    path = write(tmp_path / "white.mkv", [frame.reformat(format=stored)])
    np.testing.assert_allclose(pm.Video(1, dtype=dtype).decode(path, Origin()), white, rtol=0.01)


def test_eight_bits_become_floats_unchanged(tmp_path):
    path = write_video(tmp_path / "plain.mp4", 3)
    floats = pm.Video(3, dtype="float32").decode(path, Origin())
    np.testing.assert_array_equal(floats, np.float32(list(sequential(path))), strict=True)
