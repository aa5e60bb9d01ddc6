"""The main job's data: real 512×512 grey photographs as PNG, each with a label."""

import io
from functools import cache
from importlib.resources import files

import numpy as np
import PIL.Image

import pipemode as pm
from pipemode.demo.footage import PHOTOS
from pipemode.framing import recordio

COUNT = 40
FIELDS = {"image-ref": pm.Image((512, 512, 1)), "label": pm.Array((3,), "int64")}


@cache
def pngs():
    """Each photograph at several offsets, so that no two frames are alike."""
    encoded = []
    for number in range(COUNT):
        photo = files("pipemode.demo") / f"photos/{PHOTOS[number % len(PHOTOS)]}.png"
        pixels = np.roll(PIL.Image.open(io.BytesIO(photo.read_bytes())), number, axis=1)
        PIL.Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        encoded.append(file.getvalue())
    return encoded


@cache
def stream():
    """`COUNT` frames as an augmented manifest sends them."""
    records = (part for n, png in enumerate(pngs()) for part in (png, b"[%d, 2, 1]" % n))
    return b"".join(map(recordio.encode, records))
