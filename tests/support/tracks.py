"""A small job on videos as they are, whose manifest `manifest build` makes."""

from ruamel.yaml import YAML

from tests.support.data import put, succeeds
from tests.support.videos import write_numbered

NAMES = ["none", "sniff", "walk"]
EVENTS = "video,start,end,doing\na.mp4,0.2,0.6,sniff\na.mp4,0.6,0.68,walk\nb.mp4,0.4,0.8,walk\n"


def build(folder, out, *options):
    table = "--labels", folder / "events.csv", "--background", "none"
    succeeds("manifest", "build", folder / "videos", *table, "--out", folder / out, *options)
    return folder / out


def tracks_job(folder, **channel):
    (folder / "videos").mkdir()
    write_numbered(folder / "videos" / "a.mp4", 24)
    write_numbered(folder / "videos" / "b.mp4", 20, first=100)
    put(folder / "events.csv", EVENTS)
    job = {
        "name": "tracks",
        "channels": {"train": {"manifest": build(folder, "train.manifest").name, **channel}},
        "fields": {
            "video-ref": {"type": "video", "size": [16, 16], "channels": 1},
            "label": {"type": "class", "names": NAMES, "background": "none"},
        },
        "window": {"length": 3},
        "inputs": "video-ref",
        "target": "label",
        "model": "encoder_head",
        "model_args": {"width": 8},
        "train": {"epochs": 2, "batch_size": 8, "loss": "sparse_categorical_crossentropy"},
    }
    YAML().dump(job, folder / "job.yaml")
    return folder / "job.yaml"
