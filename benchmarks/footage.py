"""What the decoding benchmarks read: the photographs, a real video's frames, and a drive."""

import io
import json
import os
import tarfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import pipemode as pm
from benchmarks import frames
from benchmarks.fifos import ENVS
from pipemode.framing import recordio

LENGTH, BATCH = 16, 32
VIDEO = ENVS / "videos/bigbuckbunny.mp4"
DRIVE = Path(os.environ.get("PIPEMODE_TEST_DATA", "$PIPEMODE_TEST_DATA"), "drives/first.tar.gz")
PART_BYTES = 1 << 16


@dataclass
class Footage:
    title: str
    read: Callable[[], Iterable[tuple[bytes, ...]]]
    """Each frame's file, and its values for `others`."""
    image: pm.Image
    others: dict
    source: Path | None = None

    @cached_property
    def samples(self):
        """Each frame's records. Its label holds its number, which shows the order in any side."""
        numbered = enumerate(self.read())
        return [(file, b"[%d, 2, 1]" % number, *others) for number, (file, *others) in numbered]

    @cached_property
    def stream(self):
        """As an augmented manifest sends them, with a large file in several parts."""
        records = (record for sample in self.samples for record in sample)
        return b"".join(recordio.encode(record, PART_BYTES) for record in records)

    def batches(self, root, shared, resize=None):
        image = pm.Image(self.image.shape, resize=resize) if resize else self.image
        fields = frames.FIELDS | {"image-ref": image} | self.others
        windows = pm.Channel("train", fields, root=root).window(
            LENGTH,
            sequence="clip" if "clip" in fields else None,
            last=[name for name in fields if name != "image-ref"],
        )
        return windows.batch(BATCH, share_frames=shared)


def _video():
    import av

    with av.open(VIDEO) as video:
        for frame in islice(video.decode(video=0), 128):
            frame.to_image().save(file := io.BytesIO(), "JPEG", quality=90)
            yield (file.getvalue(),)


def _drive():
    with tarfile.open(DRIVE) as archive:
        files = {item.name: archive.extractfile(item).read() for item in archive if item.isfile()}
    for row in map(json.loads, files["first/catalog_0.catalog"].splitlines()[:500]):
        yield files[f"first/images/{row['cam/image_array']}"], b"%r" % row["user/angle"], b"first"


FOOTAGE = {
    "photographs": Footage(
        "512×512 PNG photographs", lambda: zip(frames.pngs()), frames.FIELDS["image-ref"], {}
    ),
    "video": Footage(
        "1280×720 JPEG to 224×224", _video, pm.Image((224, 224, 3), resize="fast"), {}, VIDEO
    ),
    "drive": Footage(
        "160×120 JPEG of a drive",
        _drive,
        pm.Image((120, 160, 3)),
        {"steering": pm.Array((), "float32"), "clip": pm.Text()},
        DRIVE,
    ),
}


def at_hand(names):
    """Those of `names` whose data this machine has."""
    for name in names:
        if (source := FOOTAGE[name].source) and not source.exists():
            print(f"skipped {name}: {source} is missing")
        else:
            yield name
