"""What must be known before any score: that the data is not new, or was not all scored."""

import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from pipemode.inference import listing
from pipemode.inference.attributes import InputAttributes
from pipemode.inference.frames import FILTERED, NumberedFrame
from pipemode.inference.pipeline import Named, Pipeline
from pipemode.prepare.recordings.channels import some
from pipemode.prepare.recordings.digests import FileDigests
from pipemode.prepare.recordings.marks import Recordings, read_marks
from pipemode.prepare.recordings.samples import SampleLister, packed_marks
from pipemode.storage.locations import Denied
from pipemode.stream.sources.seekable.base import located
from pipemode.wording import plural

_MOST_RECORD_BYTES = 1 << 30


@dataclass
class Caveats:
    trained_on: list[str] | None = None
    """The recordings here that the model has learnt from. No names stand for all of them."""
    bad: int = 0
    filtered: int = 0
    _first_bad: str = field(default="", init=False)

    def add_trained_on(self, recordings: list[str] | None) -> None:
        if recordings is not None:
            self.trained_on = [*(self.trained_on or ()), *recordings]

    def count(self, frame: NumberedFrame) -> None:
        """For one that was skipped."""
        if frame.skipped == FILTERED:
            self.filtered += 1
        else:
            self.bad += 1
            self._first_bad = self._first_bad or f"{frame.provenance.place}: {frame.skipped}"

    def sentences(self) -> list[str]:
        said = []
        if self.trained_on is not None:
            said.append(
                f"The model was trained on recordings in this data ({some(self.trained_on)}), so "
                "these scores do not say how it does on new data."
            )
        if self.bad:
            said.append(
                f"The scores leave out {plural(self.bad, 'bad sample')}, and every window that "
                f"needs one. The first is {self._first_bad}."
            )
        if self.filtered:
            said.append(f"The job's filters left out {plural(self.filtered, 'sample')}.")
        return said

    def metrics(self) -> dict[str, Any]:
        """Their part of metrics.json."""
        names = self.trained_on
        known = {} if names is None else {"trained_on": names or ["all of the data"]}
        return known | {"skipped": self.bad, "filtered": self.filtered}


def recordings_trained_on(pipeline: Pipeline, data: Named) -> list[str] | None:
    """As `Caveats.trained_on`. A model that has no marks knows none."""
    if not (marks := pipeline.description.recordings):
        return None
    job = pipeline.job
    wanted = InputAttributes(job, {n: f.build() for n, f in job.fields.items()}, labelled=True)
    listed = listing.of_path(data, wanted)
    # Without leave to list a bucket, a missing object is a denied one. Scoring says which it is.
    with suppress(Denied), closing(listed.lines(threading.Event())) as lines:
        samples = SampleLister(job).of_lines(lines, located(data, None), _MOST_RECORD_BYTES)
        found = Recordings(samples, FileDigests(), windows=bool(job.window))
        found.add_packed(packed_marks(located(data, None)))
        return found.known_to(read_marks(marks))
    return None
