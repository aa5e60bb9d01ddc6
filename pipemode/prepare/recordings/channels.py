"""Whether the channels that judge a model are really held out from its training."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from pipemode.errors import ConfigError
from pipemode.job.keys.schema import Job
from pipemode.prepare.recordings.digests import FileDigests
from pipemode.prepare.recordings.marks import Marks, Recordings, StoredSample
from pipemode.prepare.recordings.samples import SampleLister, packed_marks
from pipemode.storage.aws import AwsError
from pipemode.storage.locations import Location, Missing
from pipemode.wording import excerpt

_NAMED, _LISTED = 3, 50


class ChannelRecordings:
    def __init__(
        self,
        job: Job,
        folder: Location,
        digests: FileDigests,
        listed: Mapping[str, Iterable[StoredSample]] | None = None,
    ) -> None:
        """`listed` has the samples of any channels that the caller reads anyway."""
        self._listed = listed or {}
        self._job, self._folder, self._digests = job, folder, digests

    @cached_property
    def trained(self) -> Marks:
        return {} if self.divided_by_filters else self._train.marks

    def shared(self) -> Iterator[tuple[str, list[str]]]:
        """Each channel that has samples of training, with the names of those that have any."""
        names = [name for name in self._job.channels if name != "train"]
        for name in () if self.divided_by_filters else names:
            held = self._of(name)
            same, copies = held.same_files(self._train), held.copied_from(self.trained)
            if same or copies is not None or self._place(name) == self._place("train"):
                yield name, list(dict.fromkeys([*same, *(copies or ())]))

    def _place(self, channel: str) -> str:
        """It tells of data that may not be read, too."""
        return self._folder.resolve(self._job.channels[channel].location).text.rstrip("/")

    @property
    def divided_by_filters(self) -> bool:
        """If each side has filters of its own, what is stored does not say which gets a sample."""
        sides = [{*step.channels} for step in self._job.transforms if step.filter and step.channels]
        return {"train"} in sides and {"validation"} in sides

    @cached_property
    def _train(self) -> Recordings:
        return self._of("train")

    def _of(self, channel: str) -> Recordings:
        """The job's role may read what its owner may not. The fingerprints warn of that."""
        samples = self._listed.get(channel) or SampleLister(self._job).of_channel(
            channel, self._folder
        )
        with suppress(Missing, AwsError):
            found = Recordings(samples, self._digests, windows=bool(self._job.window))
            if pack := self._job.channels[channel].packed:
                found.add_packed(packed_marks(self._folder.resolve(pack)))
            return found
        return Recordings((), self._digests, windows=False)


def not_held_out(channel: str, names: Sequence[str]) -> ConfigError:
    listed = [f"  {excerpt(name, 200)}" for name in names[:_LISTED]] * (len(names) > _NAMED)
    return ConfigError(
        f"channel {channel!r} has samples that channel 'train' has too ({some(names)}), so its "
        "scores would say nothing about new data",
        "take them out of one of the two, divide the data with pipemode manifest split, or leave "
        f"out channels.{channel}",
        details="\n".join(listed),
    )


def some(names: Sequence[str]) -> str:
    """No names stand for all the data."""
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(excerpt(name, 100) for name in names[:_NAMED]) + more or "all of them"
