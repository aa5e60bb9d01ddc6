"""Which of a job's stored attributes prediction reads, and which it cannot do without."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from pipemode.errors import ConfigError
from pipemode.fields.base import Field, Spec
from pipemode.fields.hdf5.field import Hdf5
from pipemode.fields.image.field import Image
from pipemode.fields.text import Bytes, Json, Text
from pipemode.fields.video.field import Video
from pipemode.job.keys.schema import Job
from pipemode.job.saved.description import PREPARED_AS
from pipemode.listings.clips import CLIP, clip_attribute
from pipemode.listings.manifest import Row
from pipemode.listings.references import is_reference
from pipemode.listings.tracks import attribute_of
from pipemode.prepare.manifest.attributes import usual_sequence


class InputAttributes:
    """`fields` are all of the job's. With `labelled`, the data must hold the targets too.

    With `keep_labels` it may, and those that are no files are read where it does.
    """

    def __init__(
        self, job: Job, fields: Mapping[str, Field], *, labelled: bool, keep_labels: bool = False
    ) -> None:
        self._job = job
        self._sequence = job.window.sequence if job.window else None
        self.gzip = any(channel.gzip for channel in job.channels.values())
        """Whether an object that is gzip data is to be inflated."""
        self._all = fields
        self.specs: dict[str, Spec] = {
            key: spec for name, field in fields.items() for key, spec in field.specs(name).items()
        }
        used = {*job.input_names, *(job.target_names if labelled else ())}
        stored = (name for name in job.target_names if keep_labels and name in fields.keys() - used)
        self.labels = {name for name in stored if not _is_file(name, fields[name])}
        """Those that are read only to be shown."""
        read = used | self.labels
        if self._sequence not in fields:
            read.add(self._sequence or "")
        if job.transforms_of(PREPARED_AS):  # They may read anything.
            # Large labels are left out: they cost time, and an HDF5 file may not have them.
            read |= self.specs.keys() - set(job.target_names)
            read |= {name for name, field in fields.items() if not _is_file(name, field)}
            used |= read - {self._sequence} if labelled else set()
        self.fields = {
            name: _narrowed(field, read)
            for name, field in fields.items()
            if read & field.specs(name).keys()
        }
        """What is read, where the data has it."""
        self.files = [name for name, field in self.fields.items() if _is_file(name, field)]
        """The attributes whose values are a file's bytes."""
        self.pictures = [name for name, f in self.fields.items() if isinstance(f, Image | Video)]
        self.required = [name for name, f in self.fields.items() if used & f.specs(name).keys()]
        self.required = self.required or self.files[:1]
        self.takes_clips = any(isinstance(f, Video) and f.frames for f in self.fields.values())
        self.datasets: dict[str, Mapping[str, Field]] = {
            name: field.fields for name, field in self.fields.items() if isinstance(field, Hdf5)
        }
        """What is read of each HDF5 file."""
        has_videos = any(isinstance(f, Video) and f.holds_sequence for f in self.fields.values())
        self.packed = {**fields, **self.fields} if has_videos else self.fields
        """What is read of a pack. A label's track says where its piece lies in the recording."""
        self.job_reads_files = any(channel.files for channel in job.channels.values())

    def naming(self, present: Collection[str]) -> str | None:
        """The attribute that names the sequences."""
        return self._sequence if self._sequence in present else usual_sequence(present)

    def naming_of(self, row: Row) -> str | None:
        """The same for a manifest's line, where it may be a track."""
        for name in filter(None, [self._sequence, CLIP]):
            if attribute_of(name, row) in row:
                return name
        return (
            usual_sequence(row) if self._sequence or not self._job.window else clip_attribute(row)
        )

    def of_files(self) -> str:
        """The attribute that a bare file fills."""
        named = [name for name in self.files if name in self.required] or self.files
        name = next(iter(named or self.required or self.fields))
        if lacking := [other for other in self.required if other != name]:
            raise ConfigError(
                f"a file gives only {name!r}, and {', '.join(map(repr, lacking))} is needed too",
                "give a manifest that has them all (pipemode manifest build)",
            )
        return name

    def choices(self) -> Iterator[dict[str, Field]]:
        """What records may hold, from everything that training read down to the least."""
        least = set(self.required)
        for names in (self._all, {*self.fields, self._sequence}, {*least, self._sequence}, least):
            yield {name: field for name, field in self._all.items() if name in names}


def _narrowed(field: Field, names: Collection[str]) -> Field:
    if not isinstance(field, Hdf5):
        return field
    return replace(field, fields={k: v for k, v in field.fields.items() if k in names})


def _is_file(name: str, field: Field) -> bool:
    if isinstance(field, Text | Json):
        return False
    return is_reference(name) or isinstance(field, Image | Video | Hdf5 | Bytes)
