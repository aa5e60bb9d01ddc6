"""`Channel`: a SageMaker input channel as a `Stream`."""

import os
import threading
from collections.abc import Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipemode.channels import folder, layout
from pipemode.channels.numbering import Numbering
from pipemode.channels.pipes import Pipe, until
from pipemode.errors import ConfigError, PipeTimeoutError, SampleError, StreamError
from pipemode.fields.base import Field
from pipemode.framing.detect import RECORDIO
from pipemode.framing.gzip import MAX_INFLATION
from pipemode.framing.records import AUTO, DEFAULT_LIMITS, Limits, RecordReader
from pipemode.storage.large import Spool
from pipemode.storage.locations import locate
from pipemode.stream.position import Meter
from pipemode.stream.records import mistakes
from pipemode.stream.records.arrivals import Arrival, arrivals, record_place
from pipemode.stream.records.assembler import Assembler
from pipemode.stream.records.folder import folder_arrivals
from pipemode.stream.source import Encoded, Groups, Source
from pipemode.stream.sources.arguments import check_format, checked_fields
from pipemode.stream.sources.seekable.manifest import ManifestSource
from pipemode.stream.stream import Stream


@dataclass(eq=False)
class ChannelSource(Source):
    """Looks at the channel only when an epoch is read, so it can be made before /opt/ml exists."""

    name: str
    fields: Mapping[str, Field]
    root: Path
    record_format: str = AUTO
    timeout: float | None = 600
    max_bad: int = 0
    limits: Limits = DEFAULT_LIMITS
    _assembler: Assembler | None = None
    _manifest: Source | None = None

    def __post_init__(self) -> None:
        if self.videos:
            self.limits = replace(self.limits, collector=Spool)

    def as_manifest(self, **options: Any) -> ManifestSource:
        """The channel as a job file's `manifest` brings it in File or FastFile mode."""
        data = layout.data_dir(self.root)
        return ManifestSource(
            locate(layout.manifest_file(data, self.name)),
            self.fields,
            max_bad=self.max_bad,
            limits=self.limits,
            objects=locate(data / self.name),
            name=f"channel {self.name!r}",
            **options,
        )

    def read(self, epoch: int, stop: threading.Event, meter: Meter) -> Groups:
        if layout.manifest_file(layout.data_dir(self.root), self.name).is_file():
            self._manifest = self.as_manifest()
            yield from self._manifest.read(epoch, stop, meter)
            return
        self._assembler = assembler = Assembler(self.fields, self.limits)
        try:
            with closing(self._arrivals(stop, meter)) as records:
                yield from assembler.samples(records)
        except (StreamError, PipeTimeoutError) as error:
            raise error.at(f"channel {self.name!r}, epoch {epoch}") from None

    def _arrivals(self, stop: threading.Event, meter: Meter) -> Generator[Arrival, None, None]:
        name, root, expected = self.name, self.root, self.record_format
        settings = layout.channel_config(layout.config_dir(root), name)
        if (mode := settings.get("TrainingInputMode")) == "Pipe":
            if expected == AUTO and settings.get("RecordWrapperType") == RECORDIO:
                expected = RECORDIO
            numbering = Numbering(name, layout.state_dir(root), layout.config_file(root))
            pipe = Pipe(name, layout.data_dir(root), numbering, self.timeout, meter)
            with closing(pipe.chunks()) as chunks:
                yield from arrivals(RecordReader(until(stop, chunks), expected, self.limits))
        elif mode in ("File", "FastFile"):
            yield from folder_arrivals(
                layout.data_dir(root) / name,
                lambda path: until(stop, folder.chunks(path, meter)),
                self.fields,
                expected,
                self.limits,
            )
        else:
            cause = f"TrainingInputMode is {mode!r}"
            raise ConfigError(cause, "it must be Pipe, File or FastFile", place=f"channel {name!r}")

    def place(self, epoch: int, sample: Encoded, field: str = "") -> str:
        if self._manifest:
            return self._manifest.place(epoch, sample, field)
        record = sample.record
        if field in self.fields and self._assembler and self._assembler.first_by_position:
            record += list(self.fields).index(field)
        return record_place(f"channel {self.name!r}", epoch, replace(sample, record=record), field)

    def explain(self, sample: Encoded, field: str) -> SampleError | None:
        if mistake := mistakes.of_value(sample.values.get(field)):
            return mistake
        first = self._assembler and self._assembler.first_by_position
        if first and field in sample.values:
            return mistakes.of_positions(self.fields, first, sample, field)
        return None


class Channel(Stream):
    """The samples of a Pipe, File or FastFile channel. Each iteration is an epoch, and one FIFO.

    Args:
        name: The channel's name in the training job.
        fields: What each sample holds. RecordIO brings one record for each field, in this order;
            TFRecord brings one `tf.train.Example`, whose features are found by these names.
            A record that holds a clip gives a sample for each frame.
        record_format: "auto", "RecordIO", "TFRecord" or "TextLine". Gzip is always detected.
        root: /opt/ml or its stand-in. By default, `SAGEMAKER_BASE_DIR` if that is set.
        timeout: Seconds for which a pipe may be absent or silent. `None` waits for ever.
        max_bad: How many bad samples an epoch may skip. Each is counted, and breaks the window.
        max_record_bytes: The largest record: by default 2 GiB, or 256 MiB for a line of text.
            Videos have no such default, as a large one waits on disk.
        max_inflation: How many times gzip data may grow, beyond its first 64 MiB.
    """

    def __init__(
        self,
        name: str,
        fields: Mapping[str, Field],
        *,
        record_format: str = AUTO,
        root: str | os.PathLike[str] | None = None,
        timeout: float | None = 600,
        max_bad: int = 0,
        max_record_bytes: int | None = None,
        max_inflation: float = MAX_INFLATION,
    ) -> None:
        fields = checked_fields(fields, place := f"channel {name!r}")
        check_format(record_format, place)
        if timeout is not None and not timeout > 0:
            cause = f"timeout must be a positive number of seconds, or None, not {timeout!r}"
            raise ConfigError(cause, place=place)
        if max_bad < 0:
            raise ConfigError(f"max_bad must be 0 or more, not {max_bad!r}", place=place)
        base = (layout.base_dir() if root is None else Path(root)).absolute()
        limits = Limits(max_record_bytes, max_inflation)
        source = ChannelSource(name, fields, base, record_format, timeout, max_bad, limits)
        super().__init__(source)
