"""Videos for tests: real ones from `make videos`, and made ones in which no two frames match."""

from fractions import Fraction

import av
import numpy as np

from tests.support.needs import ENVS, require

REAL = (
    "vtest.avi", "tree.avi", "Megamind.avi", "Megamind_bugy.avi", "bikes.mp4", "bigbuckbunny.mp4",
)  # fmt: skip

B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:scenecut=0"}
OPEN_GROUPS = {"x264-params": "bframes=3:b-adapt=0:scenecut=0:open-gop=1:keyint=10"}
KINDS = {
    **{
        f"h264.{suffix}": {"options": B_FRAMES}
        for suffix in ("mp4", "mov", "mkv", "avi", "ts", "flv", "nut")
    },
    **{f"open.{suffix}": {"options": OPEN_GROUPS} for suffix in ("mp4", "avi", "ts")},
    "fragments.mp4": {"options": B_FRAMES, "muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "interlaced.ts": {"options": {"x264-params": "interlaced=1"}},
    "hevc.mp4": {"codec": "libx265"},
    "vp8.webm": {"codec": "libvpx"},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"cpu-used": "8"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "mpeg4.mp4": {"codec": "mpeg4", "options": {"bf": "2"}},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "mpeg2.ts": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "mjpeg.avi": {"codec": "mjpeg"},
    "ffv1.mkv": {"codec": "ffv1"},
    "wmv2.wmv": {"codec": "wmv2"},
}
"""File names, with the settings for `write_numbered` that make each container and codec."""


def real_video(name):
    path = ENVS / "videos" / name
    require(path.is_file(), "the real test videos (make videos)")
    return path


def picture(number, height=48, width=64):
    """A moving gradient that is red at the top left, so that turns and colour order show."""
    rows, columns = np.mgrid[:height, :width]
    pixels = np.stack([rows * 2, (columns + number) * 3 % 256, rows * 0 + number * 2 % 256], -1)
    pixels[:16, :16] = 255, 0, 0
    return pixels.astype(np.uint8)


def write_video(
    path, frames=60, codec="libx264", *, options=None, times=None, prepare=None, muxer=None, **size
):
    """`times` gives each frame's time in milliseconds, and `prepare` may adjust the stream."""
    with av.open(str(path), "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, rate=25, options={"g": "12", **(options or {})})
        encoder = stream.codec_context
        encoder.height, encoder.width = picture(0, **size).shape[:2]
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if times is not None:
            encoder.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for number in range(frames):
            frame = av.VideoFrame.from_ndarray(picture(number, **size), "rgb24")
            frame.pts = number if times is None else times[number]
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


_BITS = 12


def numbered(number, height=48, width=64):
    """A picture of four by three black or white blocks, which are the bits of `number`."""
    blocks = (number >> np.arange(_BITS) & 1).reshape(3, 4) * 255
    rows, columns = np.mgrid[:height, :width]
    return np.dstack([blocks[rows * 3 // height, columns * 4 // width]] * 3).astype(np.uint8)


def number_in(pixels):
    """The number that a whole frame of `write_numbered` shows, at any size, with white at 255."""
    pixels = np.atleast_3d(pixels)
    rows, columns = (
        (np.arange(n) + 0.5) * side / n for n, side in zip((3, 4), pixels.shape[:2], strict=True)
    )
    blocks = pixels[rows.astype(int)][:, columns.astype(int), 0] > 127
    return int(blocks.ravel() @ (1 << np.arange(_BITS)))


def write_numbered(
    path, frames=30, codec="libx264", *, rate=25, first=0, times=None, sound=False, **settings
):
    """Frame k shows `first` + k. `times` has each frame's, in steps of 1 / `rate`, so that it can
    drop a frame or start late. `sound` starts at 0. `settings` are as for `write_video`.
    """
    size = {side: settings.pop(side) for side in ("height", "width") if side in settings}
    quiet = {"x265-params": "log-level=none:pools=none"} if codec == "libx265" else {}
    options = {"g": "12", **quiet, **settings.get("options", {})}
    with av.open(str(path), "w", options=settings.get("muxer", {})) as container:
        stream = container.add_stream(codec, rate=Fraction(rate), options=options)
        encoder = stream.codec_context
        encoder.height, encoder.width = numbered(0, **size).shape[:2]
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        settings.get("prepare", id)(stream)
        if sound:
            _mux_silence(container)
        for number in range(frames):
            frame = av.VideoFrame.from_ndarray(numbered(first + number, **size), "rgb24")
            frame.pts = number if times is None else times[number]
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def _mux_silence(container):
    stream = container.add_stream("aac", rate=8000, layout="mono")
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts = 8000, 0
    container.mux(stream.encode(frame))
    container.mux(stream.encode(None))


def write_audio(path):
    with av.open(str(path), "w") as container:
        _mux_silence(container)
    return path


def sequential(path):
    """Every frame, by the plainest use of PyAV."""
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="rgb24")
