"""A feature's essential work with nothing of pipemode's, in a process on each core.

Each function returns its seconds. Run as a program, this reads `[FUNCTION, ARGUMENTS]` lines.
"""

import json
import multiprocessing
import os
import shutil
import struct
import sys
import time
from functools import cache, partial
from pathlib import Path

import av
import numpy as np
import simplejpeg
from av.video.reformatter import VideoReformatter
from imagecodecs import deflate_decode


def on_every_core(work, files):
    cores = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        start = time.perf_counter()
        pool.map(work, files)
        return time.perf_counter() - start


def frames_of(file, size=(None, None)):
    reformat = VideoReformatter().reformat
    with av.open(file) as video:
        for frame in video.decode(video=0):
            yield reformat(frame, *size[::-1], "rgb24", threads=1).to_ndarray()


def _inflate(png):
    """No library decodes a PNG file as quickly as pipemode, but all of them must do this."""
    parts, at = [], 8
    while at < len(png):
        length, kind = struct.unpack_from(">I4s", png, at)
        parts += [png[at + 8 : at + 8 + length]] * (kind == b"IDAT")
        at += length + 12
    width, height = struct.unpack_from(">II", png, 16)
    return deflate_decode(b"".join(parts), out=height * (3 * width + 1))


def _decode(file):
    if file.endswith("mp4"):
        return sum(1 for _ in frames_of(file))
    decode = _inflate if file.endswith("png") else simplejpeg.decode_jpeg
    return len(decode(Path(file).read_bytes()))


def decode(files):
    return on_every_core(_decode, files)


def _list_packets(file):
    with av.open(file) as video:
        return [packet.pts for packet in video.demux(video=0)]


def list_packets(files):
    return on_every_core(_list_packets, files)


def copy(files, out):
    return on_every_core(partial(shutil.copy, dst=out), files)


@cache
def _session(model):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _predict(model, size, file):
    _session(model).run(None, {"video-ref": np.stack([*frames_of(file, size)])})


def predict(files, model, size):
    _session(model)  # The processes inherit it.
    return on_every_core(partial(_predict, model, size), files)


if __name__ == "__main__":
    for line in sys.stdin:
        function, arguments = json.loads(line)
        print(json.dumps(globals()[function](**arguments)), flush=True)
