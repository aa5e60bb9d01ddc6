from fractions import Fraction

import av
import numpy as np
import pytest

import pipemode as pm
from pipemode import native
from pipemode.fields.base import Origin
from pipemode.fields.image.picture import Picture
from pipemode.fields.image.stamp import read_stamp
from pipemode.job.keys.fields import VideoConfig
from pipemode.listings.footage.counting import NameCount
from pipemode.prepare.build.extraction import Extractor
from pipemode.storage.locations import locate
from tests.support.videos import number_in, sequential, write_numbered, write_video

ORANGE = 200, 100, 30


def frames(path, **options):
    return pm.Video(None, **options).decode(path, Origin())


def extracted(path, size=None, fps=None):
    folder = path.parent / "frames"
    extractor = Extractor(locate(folder), size, NameCount(), rounded=False)
    written = extractor.frames(locate(path.parent), path.name, fps)
    return [(folder / frame.path).read_bytes() for frame in written]


def setting(**values):
    return lambda stream: [setattr(stream.codec_context, *item) for item in values.items()]


def test_the_crop_is_of_the_upright_picture(tmp_path):
    path = write_video(tmp_path / "a.mp4", 3, prepare=lambda s: s.set_display_rotation(90))
    expected = frames(path)[:, 40:60, 4:14]
    np.testing.assert_array_equal(frames(path, crop=[40, 4, 20, 10]), expected, strict=True)
    with pytest.raises(pm.SampleError, match="reaches outside an image 64 high and 48 wide"):
        frames(path, crop=[0, 0, 48, 64])


@pytest.mark.parametrize(
    ("stored", "height", "width", "dtype"),
    [
        ("yuv420p", 578, 330, None),  # Taken for HD.
        ("yuv420p", 400, 482, "uint16"),
        ("yuv420p", 401, 483, None),
        ("yuv422p", 400, 482, None),
        ("yuv444p", 400, 482, None),
        ("yuv420p10le", 402, 482, None),
        ("yuv420p10le", 402, 482, "uint16"),
        ("yuv422p10le", 402, 482, "float32"),
    ],
)
@pytest.mark.parametrize(
    ("degrees", "mirrored"), [(0, False), (90, False), (180, True), (270, False)]
)
def test_a_crop_of_a_large_frame_has_the_whole_frames_pixels(
    tmp_path, stored, height, width, dtype, degrees, mirrored
):
    random = np.random.default_rng(0)
    with av.open(str(path := tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=25, height=height, width=width, pix_fmt=stored)
        stream.set_display_rotation(degrees, hflip=mirrored)
        noise = av.VideoFrame.from_ndarray(
            random.integers(256, size=(height, width, 3), dtype="u1")
        )
        container.mux([*stream.encode(noise), *stream.encode(None)])
    whole = frames(path, dtype=dtype)
    bottom, right = whole.shape[1:3]
    for top, left in [(0, 0), (72, 136), (129, 67), (bottom - 48, right - 48)]:
        found = frames(path, dtype=dtype, crop=(top, left, 48, 47))
        np.testing.assert_array_equal(
            found, whole[:, top : top + 48, left : left + 47], strict=True
        )
    with pytest.raises(pm.SampleError, match=f"outside an image {bottom} high and {right} wide"):
        frames(path, dtype=dtype, crop=(bottom - 47, 0, 48, 48))


def write_waves(path, stored, count=1, prepare=None):
    """Colours that change gently across the picture, and differently along its two sides."""
    rows, columns = np.mgrid[:91, :122]
    with av.open(str(path), "w") as container:
        codec = "mjpeg" if "yuvj" in stored else "ffv1"
        stream = container.add_stream(codec, rate=25, height=91, width=122, pix_fmt=stored)
        if prepare:
            prepare(stream)
        for number in range(count):
            waves = [np.sin(columns / 9 + number), np.sin(rows / 7), np.sin((rows + columns) / 23)]
            pixels = (128 + 80 * np.stack(waves, axis=2)).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("stored", ["yuv420p", "yuvj420p", "yuv422p", "yuv444p", "yuv420p10le"])
@pytest.mark.parametrize(
    ("degrees", "mirrored", "aspect"),
    [(0, False, 1), (90, False, 1), (270, True, 1), (180, True, 2)],
)
@pytest.mark.parametrize(
    "settings",
    [
        {"size": (45, 61)},
        {"size": (128, 160), "dtype": "float32"},
        {"size": (24, 21), "crop": (7, 13, 60, 51)},
        {"size": (24, 20), "crop": (7, 13, 60, 51), "channels": 1},
    ],
)
def test_a_scaled_frame_is_close_to_the_scaled_picture(
    tmp_path, stored, degrees, mirrored, aspect, settings
):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        stream.set_display_rotation(degrees, hflip=mirrored)

    path = write_waves(tmp_path / "a.mkv", stored, prepare=prepare)
    field = pm.Video(None, **settings)
    expected = field.frame_field.convert(Picture(frames(path, dtype=field.dtype)[0]))
    [found] = field.decode(path, Origin())
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    # FFmpeg's two ways of converting colours are a level apart. A pixel's shift spreads it by 3.
    assert (found - expected.astype(float)).std() < 2.2
    assert abs(found.mean() - expected.mean()) < 2


@pytest.mark.parametrize("size", [(16, 20), (15, 21)])
@pytest.mark.parametrize("crop", [None, (7, 13, 60, 51)])
def test_a_scaled_frame_is_the_same_whichever_others_are_read(tmp_path, monkeypatch, crop, size):
    reader = pm.Video(None, size, crop=crop).reader(write_waves(tmp_path / "a.mkv", "yuv420p", 40))
    every = np.stack(list(reader.frames(range(40))))
    assert len(np.unique(every, axis=0)) == 40
    monkeypatch.setattr(native, "core", None)
    for numbers in ([0], [31], [1, 32, 39]):
        np.testing.assert_array_equal(list(reader.frames(numbers)), every[numbers])


def test_frames_that_are_read_as_stored_are_scaled_by_ffmpeg(tmp_path):
    path = write_waves(tmp_path / "a.mkv", "yuv420p")
    with av.open(str(path)) as container:
        expected = next(container.decode(video=0)).to_ndarray(height=16, width=20, format="rgb24")
    np.testing.assert_array_equal(frames(path, size=(16, 20), as_stored=True)[0], expected)


def test_a_crop_outside_a_frame_is_refused_before_scaling(tmp_path):
    with pytest.raises(pm.SampleError, match="reaches outside an image 91 high and 122 wide"):
        frames(write_waves(tmp_path / "a.mkv", "yuv420p"), crop=(50, 0, 42, 42), size=(8, 8))


@pytest.mark.parametrize("stored", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("crop", "size"), [(None, None), (None, (16, 20)), ((4, 6, 30, 41), None)])
def test_written_frames_give_the_fields_very_pixels(tmp_path, crop, size, channels, stored):
    path = write_video(tmp_path / "a.mkv", 6, "ffv1", prepare=setting(pix_fmt=stored))
    field = VideoConfig(type="video", crop=crop, size=size, channels=channels, fps=10).build()
    image = pm.Image((*(size or (None, None)), channels), crop=crop)
    files = extracted(path, size, fps=10)
    expected = np.stack([image.decode(file, Origin()) for file in files])
    np.testing.assert_array_equal(field.decode(path, Origin()), expected, strict=True)
    declared = field.specs("")[""].shape
    assert declared == (expected.shape[1:] if crop or size else (None, None, channels))
    stamps = [(stamp.time, stamp.fps, stamp.source) for stamp in map(read_stamp, files)]
    assert stamps == [(time, 10, (48, 64)) for time in (0, 0.08, 0.2)]


def test_deep_grey_is_written_with_the_fields_white(tmp_path):
    path = write_numbered(tmp_path / "a.mkv", 2, "ffv1", prepare=setting(pix_fmt="gray12le"))
    image = pm.Image((48, 64, 1), "uint16")
    written = np.stack([image.decode(file, Origin()) for file in extracted(path)])
    np.testing.assert_array_equal(written, frames(path, dtype="uint16", channels=1), strict=True)
    assert written.max() > 65_000


@pytest.mark.parametrize(("degrees", "shown"), [(0, (48, 96)), (90, (96, 48))])
def test_pixels_are_made_square(tmp_path, degrees, shown):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        stream.set_display_rotation(degrees)

    path = write_numbered(tmp_path / "dvd.mp4", 2, first=1234, prepare=prepare)
    assert frames(path).shape[1:3] == pm.Video(None).reader(path).size == shown
    assert number_in(np.rot90(frames(path)[0], -degrees // 90)) == 1234
    stored = np.rot90(list(sequential(path)), degrees // 90, (1, 2))
    np.testing.assert_array_equal(frames(path, as_stored=True), stored)


@pytest.mark.parametrize(
    ("height", "width", "matrix", "tag"),
    [(720, 1280, "ITU709", 2), (480, 640, "ITU601", 2), (720, 1280, "ITU601", 6)],
)
def test_untagged_colour_is_read_by_the_pictures_size(tmp_path, height, width, matrix, tag):
    frame = av.VideoFrame.from_ndarray(np.full((height, width, 3), ORANGE, np.uint8), "rgb24")
    frame = frame.reformat(format="yuv420p", dst_colorspace=matrix)
    with av.open(str(path := tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=25, height=height, width=width)
        stream.codec_context.colorspace = frame.colorspace = tag
        container.mux([*stream.encode(frame), *stream.encode(None)])
    np.testing.assert_allclose(frames(path)[0, 9, 9], ORANGE, atol=3)
    np.testing.assert_allclose(frames(path, size=(16, 16))[0, 9, 9], ORANGE, atol=3)
    np.testing.assert_array_equal(frames(path, as_stored=True), list(sequential(path)))


@pytest.mark.parametrize(
    "settings", [{"crop": (0, 0, 0, 4)}, {"channels": 4}, {"fps": 0}, {"fps": "25"}]
)
def test_a_wrong_setting_is_named(settings):
    with pytest.raises(pm.ConfigError, match=f"Video: {next(iter(settings))} must be"):
        pm.Video(None, **settings)
