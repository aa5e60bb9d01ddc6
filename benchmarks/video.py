"""25 random frames of each real test video (`make videos`), as RGB at their own size.

The sequential passes are the best case for a loop: they are told the true number of frames,
convert only the chosen ones, and use every core.
"""

import itertools
from functools import partial

import av
import cv2
import numpy as np

import pipemode as pm
from benchmarks.compare import Ratio, Report, seconds
from pipemode.fields.base import Origin
from pipemode.fields.video.sampling import Draw
from tests.support.needs import ENVS
from tests.support.videos import REAL

FRAMES = 25


def ours(path, epoch, _):
    return pm.Video(FRAMES).decode(path, Origin(epoch))


def opencv_seeking(path, _, chosen):
    capture, frames = cv2.VideoCapture(str(path)), []
    for number in chosen:
        capture.set(cv2.CAP_PROP_POS_FRAMES, number)
        found, frame = capture.read()
        if found:
            frames.append(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
    return np.stack(frames)


def opencv_pass(path, _, chosen):
    capture, frames, number = cv2.VideoCapture(str(path)), [], 0
    while capture.grab():
        if number in chosen:
            frames.append(cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB))
        number += 1
    return np.stack(frames)


def pyav_pass(path, _, chosen):
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        frames = enumerate(container.decode(video=0))
        return np.stack([frame.to_ndarray(format="rgb24") for k, frame in frames if k in chosen])


SIDES = {
    "Video": ours,
    "OpenCV seeking": opencv_seeking,
    "OpenCV pass": opencv_pass,
    "PyAV pass": pyav_pass,
}


def clips_per_second(read, path, count, epochs):
    """Every side takes the same frames in the same round."""
    epoch = next(epochs)
    chosen = Draw(FRAMES, "random", (0, epoch, 0)).numbers(count)
    return 1 / seconds(partial(read, path, epoch, chosen))


def main():
    ratios = [
        Ratio("Video", "OpenCV seeking", at_least=2),
        Ratio("Video", "OpenCV pass", at_least=1),
        Ratio("Video", "PyAV pass", at_least=1),
    ]
    with Report("video") as report:
        for name in REAL:
            path = ENVS / "videos" / name
            with av.open(str(path)) as container:
                count = sum(1 for _ in container.decode(video=0))
            sides = {
                side: partial(clips_per_second, read, path, count, itertools.count())
                for side, read in SIDES.items()
            }
            report.compare(f"{name}, {count} frames", sides, unit="clips/s", ratios=ratios)


if __name__ == "__main__":
    main()
