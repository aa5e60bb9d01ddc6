"""What a launch needs to know of a job's manifests, gathered while each is read for staging.

Faulty lines are passed over. It is for staging, or the run, to say what is wrong with them.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from pipemode.inference.evaluation.thinned import Thinned
from pipemode.job.keys.schema import Job
from pipemode.launch.staging.manifests import ChannelManifest
from pipemode.listings.manifest import NumberedRows, Row
from pipemode.listings.references import References, is_reference
from pipemode.listings.tracks import attribute_of
from pipemode.prepare.manifest.attributes import usual_sequence
from pipemode.prepare.manifest.writing import each_encoded
from pipemode.prepare.recordings.marks import StoredSample
from pipemode.prepare.recordings.samples import SampleLister
from pipemode.storage.locations import Location

MOST_RECORDINGS, FIRST_FRAMES = 64, 4
"""What is looked at, to tell the footage's size and rate."""
FINGERPRINT_JSON = json.JSONEncoder(sort_keys=True)


class JobManifest(ChannelManifest):
    """Call `read` before looking at what it has gathered."""

    def __init__(self, job: Job, channel: str, folder: Location) -> None:
        self.location = folder.resolve(job.channels[channel].location)
        super().__init__(self.location, job.attributes(channel))
        self._job, self._lister = job, SampleLister(job)
        self._as_written = References(self.location, look=False)
        self.digest = hashlib.sha256()
        """Of the fields' inline values."""
        self.files: list[Location] = []
        """Those that the fields name, in the lines' order."""
        self.starts: dict[str, Thinned[list[Row]]] = {
            name: Thinned()
            for name, field in job.fields.items()
            if is_reference(name) and field.type in ("image", "video")
        }
        """For each field of pictures, the first lines of recordings from all through the data."""
        self._latest: dict[str, list[Row]] = {}
        self._samples: list[StoredSample] = []

    def samples(self) -> Iterator[StoredSample]:
        self.read()
        yield from self._samples

    def _gather(self, batch: NumberedRows) -> None:
        super()._gather(batch)
        rows, fields = batch.rows, sorted(self._job.fields)
        named = [name for name in fields if is_reference(name)]
        inline = [name for name in fields if name not in named]
        values = ([*map(row.get, inline)] for row in rows)
        self.digest.update(each_encoded(FINGERPRINT_JSON, values, "").encode())
        absent = [name for name in inline if not all(name in row for row in rows)]
        paths: list[Any] = []
        for row in rows:
            paths += map(row.get, named)
            paths += [row[held] for name in absent if (held := attribute_of(name, row)) != name]
        files = self._as_written.located(paths)
        self.files += [files[path] for path in paths if isinstance(path, str) and path in files]
        self._samples += self._lister.of_rows(batch, self._as_written, files)
        for name in self.starts:
            self._note_starts(name, rows)

    def _note_starts(self, name: str, rows: list[Row]) -> None:
        lines, videos = self._latest.get(name, []), self._job.fields[name].type == "video"
        named = self._job.window and self._job.window.sequence
        for row in rows:
            key = named or usual_sequence(row)
            if videos or not (lines and key and row.get(key) == lines[0].get(key)):
                self.starts[name].add(lines := [row], MOST_RECORDINGS)
            elif len(lines) < FIRST_FRAMES:
                lines.append(row)
        self._latest[name] = lines


def job_manifests(job: Job, folder: Location) -> dict[str, JobManifest]:
    """By channel. None is read yet."""
    return {
        n: JobManifest(job, n, folder) for n, channel in job.channels.items() if channel.manifest
    }
