"""What `predict --video` draws of labelled data: the truth, the bands and the crop."""

import json
import shutil

import av
import numpy as np
import pytest
from PIL import ImageColor

from pipemode.inference.output.bands import colour
from pipemode.inference.output.panel import Moment, Panel, with_bands
from pipemode.inference.targets import TargetColumns
from pipemode.job.segments.segmenter import Segmenter
from tests.inference.exports import FRAMES, write_manifest
from tests.inference.test_output import predict
from tests.support.videos import write_numbered

SURFACES = FRAMES["fields"]["surface"]["names"]
TRUTH, MODEL = 3 * 34 + 6, 3 * 34 + 32
"""How far below the picture the second target's bands are."""


def filmed(model, data, folder):
    predict(model, data, "--out", folder / "rows.jsonl", "--video", folder / "seen.mp4")
    rows = [*map(json.loads, (folder / "rows.jsonl").read_text().splitlines())]
    with av.open(str(folder / "seen.mp4")) as container:
        return rows, [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def along(line, count):
    """The class whose colour each frame has on this line of pixels, or None."""
    colours = np.array([ImageColor.getrgb(colour(label)) for label in range(3)])
    places = (60 + (np.arange(count) + 0.25) * 568 / count).astype(int)
    distances = abs(line[places, None] - colours).max(-1)
    return [int(each.argmin()) if each.min() < 40 else None for each in distances]


def test_a_tracks_labels_are_drawn_above_the_segments_and_change_no_row(pair, tmp_path):
    video = write_numbered(tmp_path / "a.mp4", 12, height=32, width=32)
    runs = [[4, "grass"], [2, None], [3, "no class of the model's"], [3, "road"]]
    line = {"video-ref": "a.mp4", "surface": {"pipemode-track": 1, "frames": 12, "runs": runs}}
    footage = {"image-ref": {"sizes": [{"size": [16, 16]}]}}
    model = pair.variant(tmp_path / "model", footage=footage)
    bare, unlabelled = filmed(model, video, tmp_path)
    rows, frames = filmed(model, write_manifest(tmp_path / "data.manifest", [line]), tmp_path)
    assert rows == bare
    assert along(frames[0][640 + TRUTH], 12) == [2] * 4 + [None] * 5 + [0] * 3
    predicted = along(frames[0][640 + MODEL], 12)
    assert None not in predicted and along(unlabelled[0][640 + TRUTH], 12) == predicted
    # The crop is rows 2 to 14 of 16, whatever the size of this video.
    red, _, blue = frames[0][:640, 320].astype(int).T
    assert {*(np.flatnonzero(red - blue > 100) // 10)} <= {7, 8, 55, 56}
    assert red[81] - blue[81] > 100 and red[558] - blue[558] > 100


@pytest.mark.parametrize(
    ("names", "truth"), [(SURFACES[::-1], [2, 1, 0] * 3), (["a", "b", "c"], None)]
)
def test_class_numbers_are_drawn_by_name_or_not_at_all(pair, footage, tmp_path, names, truth):
    data = shutil.copytree(footage, tmp_path / "data") / "frames.manifest"
    lines = [*map(json.loads, data.read_text().splitlines())][:9]
    notes = ({"surface-metadata": {"class-name": names[line["surface"]]}} for line in lines)
    write_manifest(data, [line | note for line, note in zip(lines, notes, strict=True)])
    _, [first, *_] = filmed(pair.folder, data, tmp_path)
    assert along(first[640 + TRUTH], 9) == (truth or along(first[640 + MODEL], 9))


@pytest.mark.parametrize("kind", ["class", "flags"])
def test_the_bands_of_a_long_recording_are_its_segments(kind):
    draw, names = np.random.default_rng(0), ("none", "walk", "jump")
    activation, shape = ("softmax", ()) if kind == "class" else ("sigmoid", (3,))
    target = TargetColumns("y", kind, activation, names, False, "none", shape, class_count=3)
    truth = np.eye(3)[draw.integers(3, size=40).repeat(20)]
    chances = 0.3 * truth + 0.7 * draw.dirichlet(np.ones(3), len(truth))
    labels = truth if kind == "flags" else truth.argmax(1)
    moments = [
        Moment({"sequence": "a", "frame": at} | target.cells(each), None, {"y": labels[at]}, True)
        for at, each in enumerate(chances)
    ]
    segmenter = Segmenter(target)
    for at, each in enumerate(chances):
        segmenter.add(each, at, at + 1)
    segments, shown = segmenter.finish(), list(with_bands(moments, [target]))
    assert len(segments) > 5
    assert [moment.bands["y"].labels_at(moment.at) for moment in shown] == [
        [s.label for s in segments if s.start <= at < s.end] for at in range(len(truth))
    ]
    panel, skipped = Panel([target]), dict.fromkeys(target.columns) | {"skipped": "it is bad"}
    shown = [*shown[::99], shown[5]._replace(row=shown[5].row | skipped)]
    assert {panel.drawn(each, "", 640).size for each in shown} == {(640, 128)}
