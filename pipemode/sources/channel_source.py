"""A SageMaker channel as a source of undecoded samples."""

import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from pipemode.channels import folder, layout
from pipemode.channels.numbering import Numbering
from pipemode.channels.pipes import Pipe, until
from pipemode.errors import ConfigError, PipeTimeoutError, StreamError
from pipemode.fields.base import Field
from pipemode.framing.detect import RECORDIO
from pipemode.framing.records import AUTO, DEFAULT_LIMITS, Limits, Records
from pipemode.sources import mistakes
from pipemode.sources.arrivals import Arrival, arrivals
from pipemode.sources.folder_records import folder_arrivals
from pipemode.sources.samples import Assembler
from pipemode.sources.source import Encoded, Source
from pipemode.stages.meter import Meter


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
    _assembler: Assembler | None = field(default=None, init=False, repr=False)

    def read(
        self, epoch: int, stop: threading.Event, meter: Meter
    ) -> Generator[list[Encoded], None, None]:
        settings = layout.channel_config(layout.config_dir(self.root), self.name)
        self._assembler = assembler = Assembler(self.fields, self.limits)
        where = f"channel {self.name!r}, epoch {epoch}"
        with ExitStack() as opened:
            mode = settings.get("TrainingInputMode")
            if mode == "Pipe":
                wrapped = settings.get("RecordWrapperType") == RECORDIO
                source = self._from_pipe(wrapped, stop, meter, opened)
            elif mode in ("File", "FastFile"):
                source = opened.enter_context(closing(self._from_folder(stop, meter)))
            else:
                raise ConfigError(
                    f"channel {self.name!r}: TrainingInputMode is {mode!r}; "
                    "it must be Pipe, File or FastFile"
                )
            try:
                yield from assembler.samples(source)
            except (StreamError, PipeTimeoutError) as error:
                joint = ", " if str(error).startswith(("record ", "file ")) else ": "
                raise type(error)(f"{where}{joint}{error}") from None

    def _from_pipe(
        self, wrapped: bool, stop: threading.Event, meter: Meter, opened: ExitStack
    ) -> Iterator[Arrival]:
        numbering = Numbering(self.name, layout.state_dir(self.root), layout.config_file(self.root))
        pipe = Pipe(self.name, layout.data_dir(self.root), numbering, self.timeout, meter)
        chunks = until(stop, opened.enter_context(closing(pipe.chunks())))
        expected = RECORDIO if wrapped and self.record_format == AUTO else self.record_format
        return arrivals(Records(chunks, expected, self.limits))

    def _from_folder(self, stop: threading.Event, meter: Meter) -> Generator[Arrival, None, None]:
        yield from folder_arrivals(
            layout.data_dir(self.root) / self.name,
            lambda path: until(stop, folder.chunks(path, meter)),
            self.fields,
            self.record_format,
            self.limits,
        )

    def place(self, epoch: int, sample: Encoded, field: str | None = None) -> str:
        record = sample.record
        if field and field in self.fields and self._assembler and self._assembler.first_by_position:
            record += list(self.fields).index(field)
        parts = [f"channel {self.name!r}", f"epoch {epoch}", f"record {record}"]
        if sample.file is not None:
            parts.insert(2, f"file {sample.file!r}")
        if field is not None:
            parts.append(f"field {field!r}")
        return ", ".join(parts)

    def explain(self, sample: Encoded, field: str) -> str | None:
        if cause := mistakes.of_value(sample.values.get(field)):
            return cause
        first = self._assembler and self._assembler.first_by_position
        if first and field in sample.values:
            return mistakes.of_positions(self.fields, first, sample, field)
        return None
