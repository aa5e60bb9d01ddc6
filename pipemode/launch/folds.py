"""Cross-validation: a job as several ordinary runs, each in a folder of its own under `--out`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pipemode.errors import ConfigError, PipeModeError
from pipemode.inference.evaluation.results import SCORES
from pipemode.job.classes import class_fields
from pipemode.job.keys.fields import TextConfig
from pipemode.job.keys.schema import CHANNELS, ChannelConfig, Job
from pipemode.launch import out as runs
from pipemode.launch.staging.sources import source_uri
from pipemode.launch.steps import JobLaunch
from pipemode.listings.classes import numberings_for
from pipemode.listings.clips import CLIP
from pipemode.listings.inputs import protect_inputs
from pipemode.listings.text import TextFile
from pipemode.prepare.recordings.channels import ChannelRecordings, not_held_out, some
from pipemode.prepare.recordings.digests import FileDigests
from pipemode.prepare.split.folds import Division, FoldDivider, part_of
from pipemode.storage.atomic import replacing
from pipemode.storage.locations import Location
from pipemode.storage.scratch import needing_scratch_space, scratch_folder

_FOLDS = "fold-[0-9]*"
_STAGE = ".stage"
"""What has become of a fold's run, and the identity of its launch. Without it, the fold is run."""


@dataclass(frozen=True)
class FoldRun:
    job: Job
    """It has no `test` channel, so nothing in the run sees what the fold holds out."""
    out: Path

    @property
    def test(self) -> Path:
        return part_of(self.out, "test")

    @property
    def model(self) -> Path:
        return self.out / runs.MODEL

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """An error in the block names the fold."""
        try:
            yield
        except PipeModeError as error:
            raise error.at(self.out.name) from error.__cause__

    def stage(self, launch: JobLaunch) -> str | None:
        """What was last recorded, if that was of the very run that `launch` would start."""
        if not (path := self.out / _STAGE).exists():
            return None
        stage, _, identity = path.read_text("ascii", "replace").partition(" ")
        with launch.request():
            gone = stage == "finished" and not self.model.exists()
            return stage if identity == launch.identity and not gone else None

    def record(self, stage: str, launch: JobLaunch) -> None:
        with replacing(self.out / _STAGE) as file:
            file.write(f"{stage} {launch.identity}".encode())

    def reopen(self) -> None:
        """Before a run that may replace the model, and so outdate the report."""
        (self.out / _STAGE).unlink(missing_ok=True)
        if aside := runs.set_aside(self.out.parent, SCORES):
            print(f"what was about the earlier models is in {aside}", flush=True)


class CrossValidation:
    """All of the job's channels are pooled. `folder` is the job's, and the way to S3."""

    def __init__(self, job: Job, folder: Location, count: int, out: Path) -> None:
        self.job, self.out, self._folder = job, out, folder
        self.max_bad = sum(channel.max_bad for channel in job.channels.values())
        for name, channel in job.channels.items():
            if not channel.manifest:
                cause = f"--folds divides manifests, and channel {name!r} has '{channel.kind}'"
                raise ConfigError(cause, "name the data's manifest in the job file instead")
            source_uri(name, channel, Path(folder.text))  # It says why a file cannot be used.
        self.folds = [self._fold(out / f"fold-{number + 1}") for number in range(count)]

    @contextmanager
    def begun(self, *, restart: bool) -> Iterator[Division]:
        """Write each fold's manifests. For the block, no other job can use the folder."""
        sources, digests = self._sources(), FileDigests(self.out / runs.DIGESTS)
        self._require_poolable(digests)
        parts = [part_of(fold.out, channel) for fold in self.folds for channel in CHANNELS]
        protect_inputs([self._folder.resolve(str(p.absolute())) for p in parts], sources.values())
        with runs.claimed(self.out):
            self._clear(restart)
            if not (self.out / runs.JOB).exists():
                runs.record_job(self.out, self.job)
            window = self.job.window
            with needing_scratch_space(), scratch_folder() as scratch:
                divider = FoldDivider(
                    sources, scratch, window.sequence if window else None, windowed=bool(window)
                )
                folders = [fold.out for fold in self.folds]
                division = divider.divide(folders, validation="validation" in self.job.channels)
            for fold in self.folds:
                self._require_held_out(fold, digests)
            digests.save(self.out / runs.DIGESTS)
            yield division

    def earlier_folds(self) -> list[Path]:
        return sorted(self.out.glob(_FOLDS))

    def _sources(self) -> dict[str, Location]:
        """A manifest that both validates and tests counts once."""
        channels, found = self.job.channels, dict[str, Location]()
        for name in filter(channels.__contains__, CHANNELS):
            location = self._folder.resolve(channels[name].location)
            if not any(map(location.same_as, found.values())):
                found[name] = location
        return found

    def _fold(self, out: Path) -> FoldRun:
        names = [name for name in self.job.channels if name != "test"]
        channels = {name: self._channel(self.job.channels[name], out, name) for name in names}
        fields, window = dict(self.job.fields), self.job.window
        # A numbered sequence that is cut gets pieces with names, which only text can hold.
        name = (window and window.sequence) or CLIP
        used = {*self.job.input_names, *self.job.label_names}
        if name in fields and fields[name].type == "array" and name not in used:
            fields[name] = TextConfig(type="text")
        return FoldRun(self.job.model_copy(update={"channels": channels, "fields": fields}), out)

    def _channel(self, like: ChannelConfig, fold: Path, name: str) -> ChannelConfig:
        """A bad sample of any channel may come to be in it."""
        path = os.path.relpath(part_of(fold, name).resolve(), Path(self._folder.text).resolve())
        bad = {"max_bad": self.max_bad} if self.max_bad else {}
        return like.model_copy(update={"manifest": path, **bad})

    def _require_poolable(self, digests: FileDigests) -> None:
        recordings = ChannelRecordings(self.job, self._folder, digests)
        if recordings.divided_by_filters:
            cause = "--folds divides the data, and the job's filters for each channel do so too"
            raise ConfigError(cause, "remove those filters, and name each manifest once")
        for name, shared in recordings.shared():
            raise not_held_out(name, shared)
        self._require_one_numbering()

    def _require_one_numbering(self) -> None:
        """Once the channels' lines are mixed, nothing could tell their class numbers apart."""
        fields, train = class_fields(self.job), self.job.channels["train"]
        pairs: dict[str, set[tuple[int, str]]] = {name: set() for name in fields}
        for channel, source in self._sources().items():
            for name, numbering in numberings_for(TextFile(source), fields).items():
                pairs[name].update(numbering.items())
            one_to_one = all(
                len(p) == len(dict(p)) == len({*dict(p).values()}) for p in pairs.values()
            )
            if not one_to_one or self.job.channels[channel].classes != train.classes:
                raise ConfigError(
                    f"--folds mixes the channels, and {channel!r} numbers its classes another way",
                    f"build its manifest with --classes-from {train.location}",
                )

    def _require_held_out(self, fold: FoldRun, digests: FileDigests) -> None:
        """Recordings are divided by their names, and a copy may have another."""
        test = self._channel(self.job.channels["train"], fold.out, "test")
        for used in fold.job.channels.values():
            pair = self.job.model_copy(update={"channels": {"train": used, "test": test}})
            for _, shared in ChannelRecordings(pair, self._folder, digests).shared():
                raise ConfigError(
                    f"{fold.out.name} would be scored on samples that its training has under "
                    f"another name ({some(shared)})",
                    "take the copies out, or give their lines the same 'recording'",
                    place=str(fold.test),
                )

    def _clear(self, restart: bool) -> None:
        """Refuse a folder that holds something else, or set that aside."""
        folds = self.earlier_folds()
        if folds and not (self.out / runs.JOB).exists():
            cause = f"{self.out} holds {folds[0].name}, which no run in that folder made"
            raise ConfigError(cause, "move that away, or choose another --out")
        if restart:
            if aside := runs.set_aside(self.out, [*(f.name for f in folds), *runs.OF_A_RUN]):
                print(f"the earlier run is in {aside}", flush=True)
            return
        runs.require_own_files(self.out)
        remedy = "choose another --out, or add --restart, which sets that aside"
        if runs.holds_single_run(self.out):
            raise ConfigError(f"{self.out} holds a run without folds", remedy)
        if len(folds) != len(self.folds) and any((fold / runs.JOB).exists() for fold in folds):
            cause = f"{self.out} holds a run of {len(folds)} folds"
            raise ConfigError(cause, f"give --folds {len(folds)}, {remedy}")
        surplus = {*folds} - {fold.out for fold in self.folds}  # Divided, and never begun.
        runs.set_aside(self.out, [fold.name for fold in surplus])
