"""What `pipemode predict` writes: its table, its events and its video."""

from collections import Counter
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING

from pipemode.errors import ConfigError, PipeModeError, SampleError, needs_extra
from pipemode.inference.events.files import EventFiles
from pipemode.inference.frames import FILTERED
from pipemode.inference.listing import expected_rows
from pipemode.inference.output.table import check_table, write_rows
from pipemode.inference.targets import SKIPPED, Row
from pipemode.listings.inputs import protect_inputs
from pipemode.listings.suffixes import suffix
from pipemode.notices import seldom_collected
from pipemode.progress import progress
from pipemode.stream.source import ALONE
from pipemode.stream.sources.seekable.base import located
from pipemode.wording import plural

if TYPE_CHECKING:
    from pipemode.inference.pipeline import Pipeline

_BAD = "the frame is bad"


def check_outputs(data: str, out: str, video: str | None, events: EventFiles) -> None:
    """What can be refused before TensorFlow and the model are loaded."""
    check_table(located(out, None))
    if video is not None and suffix(video) != "mp4":
        raise ConfigError(f"--video writes MP4, and {video!r} is not named so", "end it in .mp4")
    events.check()
    written = [located(name, None) for name in (out, video) if name]
    protect_inputs([*written, *events.places], data=[located(data, None)])


@seldom_collected()
def write_predictions(
    pipeline: "Pipeline",
    data: str,
    out: str,
    video: str | None,
    max_bad: int | None,
    events: EventFiles,
) -> list[str]:
    """Returns the lines that say what was written."""
    if video and not pipeline.attributes.pictures:
        raise ConfigError("the model takes no images or videos to draw on", "leave --video out")
    total, counts = None, Counter[str]()
    with suppress(PipeModeError):  # Reading the data will say what is wrong with it.
        total = expected_rows(data, pipeline.attributes)
    with ExitStack() as stack:
        pairs = stack.enter_context(closing(pipeline.frames_and_rows(data, ALONE, max_bad)))
        rows: Iterable[Row] = (row for _, row in pairs)
        if video:
            with needs_extra("video", "--video"):
                from pipemode.inference.output.video import drawn, filming
            film = stack.enter_context(filming(located(video, None), [*pipeline.targets.values()]))
            rows = drawn(pairs, film, pipeline.reader)
        rows = events.watch(rows, [*pipeline.targets.values()], windowed=bool(pipeline.job.window))
        counted = stack.enter_context(closing(_counted(rows, total, counts, data)))
        arrays = write_rows(counted, located(out, None), pipeline.ragged)
    lines = [f"wrote {plural(counts['rows'], 'row')} to {out}"]
    lines += [
        f"  {counts[why]:,} with no prediction, as {why}" for why in (_BAD, FILTERED) if counts[why]
    ]
    return lines + [f"wrote {file}" for file in (*arrays, video) if file] + events.write()


def _counted(
    rows: Iterable[Row], total: int | None, counts: Counter[str], data: str
) -> Generator[Row, None, None]:
    with progress("predicting", "frames", total) as advance:
        try:
            for row in rows:
                counts["rows"] += 1
                if SKIPPED in row:
                    counts[FILTERED if row[SKIPPED] == FILTERED else _BAD] += 1
                advance(1)
                yield row
        except SampleError as error:
            hint = "--max-bad N leaves up to N bad frames without a prediction, and goes on."
            raise error.but(details=error.details or hint) from error.__cause__
    if not counts:
        raise ConfigError(f"there are no samples in {data!r}", "check the path")
