"""What a manifest that `manifest build` wrote gives each frame, as tracks and as PNG files."""

import json
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

import pipemode as pm
from tests.support.data import succeeds


class Shown(NamedTuple):
    pixels: Any
    label: Any


def by_both_routes(source, *options, label="label"):
    """The sequences of frames, which must be the same by both. Run it in a scratch folder."""
    succeeds("manifest", "build", source, *options, "--out", "tracks.manifest")
    succeeds("manifest", "build", source, *options, "--frames", "frames", "--out", "png.manifest")
    videos = _read("tracks.manifest", "video-ref", pm.Video(None), label)
    frames = _read("png.manifest", "image-ref", pm.Image((None, None, 3)), label)
    assert [(clip, s.label) for clip, s in videos] == [(clip, s.label) for clip, s in frames]
    for (_, one), (_, other) in zip(videos, frames, strict=True):
        assert (one.pixels == other.pixels).all()
    return [[shown for _, shown in run] for _, run in groupby(videos, lambda pair: pair[0])]


def _read(manifest, picture, field, label):
    samples = pm.Manifest(manifest, {picture: field, label: pm.Text(), "clip": pm.Text()})
    return [(str(s["clip"]), Shown(s[picture], _value(str(s[label])))) for s in samples]


def _value(text):
    with suppress(ValueError):
        return text if text == "NaN" else json.loads(text)
    return text


def in_runs(labels):
    """Each stretch of one label, as its length and the label."""
    return [(len(list(run)), label) for label, run in groupby(labels)]
