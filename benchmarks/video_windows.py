"""Shuffled windows from videos with tracks, through a pipe, against readers that go in order.

    python -m benchmarks.video_windows [NAME ...]

Each run has a process of its own. The videos are Big Buck Bunny, played to and fro. They are
encoded once, and kept beside the test videos.
"""

import json
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import av

from benchmarks.compare import Ratio, Report
from benchmarks.fifos import ENVS, Reader, served
from benchmarks.footage import PART_BYTES, VIDEO
from pipemode.framing import recordio

SIDES = [ENVS / "torch/bin/python", "-m", "benchmarks.video_sides"]
KEY_EVERY, RATE, LABEL_EVERY = 250, 25, 25


@dataclass(frozen=True)
class Videos:
    title: str
    codec: str
    stored: tuple[int, int]
    size: tuple[int, int]
    frames: int
    count: int

    @property
    def path(self):
        """The one file that stands for each of them."""
        path = ENVS / "bench" / f"{self.codec}-{self.stored[0]}p-{self.frames}.mp4"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            self._write(unfinished := path.with_suffix(".part"))
            unfinished.rename(path)
        return path

    def _write(self, path):
        height, width = self.stored
        with av.open(VIDEO) as source:
            shots = [frame.reformat(width, height) for frame in source.decode(video=0)]
        settings = f"keyint={KEY_EVERY}:scenecut=0"
        options = {"preset": "veryfast", f"{self.codec.removeprefix('lib')}-params": settings}
        with av.open(path, "w", "mp4") as video:
            stream = video.add_stream(self.codec, RATE, options, width=width, height=height)
            for number, frame in enumerate(islice(cycle(shots + shots[::-1]), self.frames)):
                frame.pts, frame.time_base = number, 1 / stream.codec_context.framerate
                frame.pict_type = av.video.frame.PictureType.NONE
                video.mux(stream.encode(frame))
            video.mux(stream.encode(None))

    def line(self):
        """As an augmented manifest sends it."""
        runs = [[LABEL_EVERY, number % 3] for number in range(self.frames // LABEL_EVERY)]
        track = json.dumps({"pipemode-track": 1, "frames": self.frames, "runs": runs})
        records = self.path.read_bytes(), track.encode()
        return b"".join(recordio.encode(record, PART_BYTES) for record in records)


VIDEOS = {
    "h264": Videos("720p H.264", "libx264", (720, 1280), (224, 224), 500, 16),
    "hevc": Videos("1080p HEVC", "libx265", (1080, 1920), (224, 224), 250, 8),
    "clips": Videos("320×240 H.264", "libx264", (240, 320), (112, 112), 75, 1000),
}


def ours(videos):
    with served(videos.line(), repeat=videos.count) as root, Reader(command=SIDES) as reader:
        return reader.call("our_frames", root=root, size=videos.size)


def rival(name, videos, env=None):
    with Reader(command=SIDES, env=env or {}) as reader:
        paths = [videos.path] * videos.count
        return reader.call("rival_frames", name=name, paths=paths, size=videos.size)


def ffmpeg_of_pyav(folder):
    """torchcodec brings no FFmpeg. With this it finds PyAV's, so both have one decoder."""
    [libraries] = ENVS.glob("torch/lib/*/site-packages/av.libs")
    for library in (*libraries.glob("libav*"), *libraries.glob("libsw*")):
        major = library.name.partition(".so.")[2].split(".")[0]
        Path(folder, f"{library.name.split('-')[0]}.so.{major}").symlink_to(library)
    return {"LD_LIBRARY_PATH": f"{folder}:{libraries}"}


def main(names):
    ratios = [
        Ratio("pipemode", "PyAV, decoding only", at_least=0.85),
        Ratio("pipemode", "PyAV, scaled"),
        Ratio("pipemode", "decord", at_least=1),
        Ratio("pipemode", "torchcodec", at_least=1),
    ]
    with Report("video_windows") as report, tempfile.TemporaryDirectory() as folder:
        env = ffmpeg_of_pyav(folder)
        for videos in (VIDEOS[name] for name in names or VIDEOS):
            sides = {
                "pipemode": partial(ours, videos),
                "PyAV, decoding only": partial(rival, "pyav_bare", videos),
                "PyAV, scaled": partial(rival, "pyav", videos),
                "decord": partial(rival, "decord", videos),
                "torchcodec": partial(rival, "torchcodec", videos, env=env),
            }
            title = (
                f"{videos.count:,} videos of {videos.frames} frames, {videos.title}, "
                f"to {videos.size[0]}×{videos.size[1]}"
            )
            report.compare(title, sides, unit="frames/s", ratios=ratios, rounds=3)


if __name__ == "__main__":
    main(sys.argv[1:])
