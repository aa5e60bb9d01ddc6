"""Each frame's attributes, from the rows that were laid on it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, partial, reduce
from itertools import chain, groupby, pairwise, repeat
from typing import Any

from pipemode.errors import ConfigError
from pipemode.listings.footage.frames import Frame, Labelled
from pipemode.listings.footage.videos import VideoFrames, recordings
from pipemode.listings.manifest import as_sent
from pipemode.listings.text import TextFile
from pipemode.notices import uncollected
from pipemode.prepare.build.labels.cells import is_numeric
from pipemode.prepare.build.labels.columns.attributes import EPISODE, GROUP, TIME
from pipemode.prepare.build.labels.explaining import Explainer
from pipemode.prepare.build.labels.groups import joined_groups
from pipemode.prepare.build.labels.lookup import FrameLookup, VideoLookup, fold
from pipemode.prepare.build.labels.options import LabelOptions
from pipemode.prepare.build.labels.placing.claims import Claims
from pipemode.prepare.build.labels.placing.matching import Matching
from pipemode.prepare.build.labels.reading import TableReader
from pipemode.prepare.build.labels.rows import batches
from pipemode.prepare.build.labels.values import MISSING, CellValues
from pipemode.storage.order import natural
from pipemode.wording import excerpt

_NO_ROW = object()


class Labels:
    """Call `match`, and then `of`; the other methods tell what it found."""

    def __init__(self, files: Sequence[TextFile], options: LabelOptions) -> None:
        self._reader = reader = TableReader(files, options)
        self.files, self.options = reader.files, options
        self._wanted, self._rows, self._matchings = reader.wanted, reader.rows, reader.matchings
        self._values = CellValues(options, self._rows)
        self._explain = Explainer(reader, options)
        self.videos: VideoFrames | None = None
        """The frames that were matched, if they are inside videos."""
        self._blank: tuple[int, str] | None = None
        """The first row that left a frame without a label, and the attribute."""
        self._rowless = self._gaps = False

    def __str__(self) -> str:
        return str(self.files[0]) + f" and {len(self.files) - 1:,} more" * (len(self.files) > 1)

    def close(self) -> None:
        self._rows.close()

    @property
    def attributes(self) -> list[str]:
        return self._wanted.names

    @property
    def class_attribute(self) -> str:
        """The attribute that holds a class's name, with `LabelOptions.classes`."""
        return self._values.class_attribute or "label"

    @property
    def timed(self) -> bool:
        """Whether a time column orders the frames."""
        return any(TIME in held for held in self._matchings)

    @property
    def whole(self) -> bool:
        """Whether each row turned out to label all of a video or a folder."""
        return all(s.keys.match == "names" and s.keys.frame is None for s in self._rows.sources)

    @cached_property
    def lists(self) -> set[str]:
        return {name for source in self._rows.sources for name in source.lists}

    def go_along(self, videos: list[Frame], root: str) -> bool:
        return self._reader.go_along(videos, root)

    def match(self, frames: list[Frame] | VideoFrames, root: str) -> None:
        """Read the tables. It is an error if their rows and the frames clearly do not correspond.

        `root` is the absolute path or URI that the frames' paths start from.
        """
        if isinstance(frames, VideoFrames):
            whole = FrameLookup([Frame(path, path, 0) for path in frames.paths], root)
            self.videos = frames
            self._names: FrameLookup = VideoLookup(frames, whole, frames.paths)
        else:
            self._names = FrameLookup(frames, root)
        names = self._names
        with uncollected():
            self._reader.read(names)
        if self.options.classes:
            self._values.class_attribute = self._class_holder()
        for matching in self._matchings.values():
            for frame, *tied in matching.settle():
                self._require_same(frame, *tied)
        if not any(self._rows.used):
            example = names.frames[0].video or names.frames[0].path
            raise self._explain.mismatch(f"no row of {self} matches a file, such as {example!r}")

    def _class_holder(self) -> str:
        found = ["label"] if "label" in self._wanted.names else self._wanted.names
        if len(found) > 1:
            cells = ((name, cell) for name in found for _, cell in self._cells(name))
            found = list({name for name, c in cells if isinstance(c, str) and not is_numeric(c)})
        if len(found) != 1:
            remedy = "call it label, as in --label label=COLUMN"
            raise ConfigError("--classes numbers one attribute, and cannot tell which", remedy)
        if len(columns := self._wanted.columns[found[0]]) > 1:
            remedy = f"choose from {excerpt(columns, 400)} with --label"
            raise ConfigError("--classes needs one column", remedy)
        return found[0]

    def _cells(self, name: str, *, blanked: bool = False) -> Iterator[tuple[int, Any]]:
        """Each row that has the attribute, with its first cell."""
        for rows in self._rows.columns(range(len(self._rows))):
            for cells in rows.cells.get(name, [])[:1]:
                cells = self._values.blanked(name, cells) if blanked else cells
                yield from zip(rows.numbers, cells, strict=True)

    def _require_same(self, at: int, earlier: int, later: int) -> None:
        """Of two rows that label the frame `at`."""
        first, second, frame = self._rows[earlier], self._rows[later], self._names.frames[at]
        if first.cells == second.cells:
            return
        values = self._values.of([earlier, later])
        shared = first.cells.keys() & second.cells.keys() - {TIME, EPISODE, GROUP}
        if all(values[name][earlier] == values[name][later] for name in shared):
            return
        where = first.seen_from(second)
        if second.source.keys.span:
            cause = f"the row overlaps the one on {where}, at {str(frame)!r}"
            remedy = "add --overlap all to keep both, or --overlap earlier or --overlap later"
            raise second.fault(cause, f"correct one, or {remedy}")
        cause = f"{excerpt(second.key or str(frame))} has another label on {where}"
        remedy = "keep one, or choose other columns with --key"
        if second.source.keys.frame is None:
            remedy += "; if the rows follow the frames, add --time COLUMN or --match position"
        raise second.fault(cause, f"{remedy}; --overlap all keeps both")

    def of(self, frames: Iterable[tuple[int, Frame]]) -> Iterator[Labelled]:
        """Takes frames, each after its place among those that were matched."""
        groups = batches(frames, self._rows.width)
        return chain.from_iterable(self._labelled(*zip(*group, strict=True)) for group in groups)

    def _labelled(self, places: Sequence[int], frames: Sequence[Frame]) -> Iterator[Labelled]:
        columns: dict[str, list[Any]] = {}
        for matching in self._matchings.values():
            for name, values in self._laid(matching.claims, places).items():
                if name in columns:
                    values = [*map(partial(self._of_both, name), places, columns[name], values)]
                columns[name] = values
        names, rowless = self._wanted.names, [_NO_ROW] * len(frames)
        for name in names:
            if _NO_ROW in (values := columns.get(name, rowless)):
                between = cache(partial(self._between, name))
                columns[name] = [
                    between(frame.video or frame.sequence) if value is _NO_ROW else value
                    for frame, value in zip(frames, values, strict=True)
                ]
        attributes: list[Any] = [{} for _ in frames]
        for name in names:
            for each, value in zip(attributes, columns[name], strict=True):
                each[name] = value
        if any(None in columns[name] for name in names):
            attributes = [None if None in each.values() else each for each in attributes]
        times, episodes = (
            [None if value is _NO_ROW else value for value in columns.get(name, rowless)]
            for name in (TIME, EPISODE)
        )
        return map(Labelled, frames, attributes, times, episodes)

    def _laid(self, claims: Claims, places: Sequence[int]) -> dict[str, list[Any]]:
        """Each attribute's values for the frames at `places`, from tables that hold the same."""
        numbers = [*map(claims.row_of.__getitem__, places)]
        shared = {n: claims.rows_for(n) for n in dict.fromkeys(numbers) if n < -1}
        rows = {*numbers, *chain(*shared.values())} - {-1, *shared}
        columns = {}
        for name, values in self._values.of(sorted(rows)).items():
            if not self._blank and name in self._wanted.names and None in values.values():
                self._blank = next(row for row in values if values[row] is None), name
            for number, held in shared.items():
                values[number] = reduce(partial(self._joined, name), map(values.get, held))
            columns[name] = [*map(values.get, numbers, repeat(_NO_ROW))]
        return columns

    def _of_both(self, name: str, at: int, one: Any, other: Any) -> Any:
        """For the frame `at`, where tables with different attributes have this one in common."""
        if one is _NO_ROW or other is _NO_ROW:
            return other if one is _NO_ROW else one
        if one != other and name in self._wanted.names and self.options.overlap != "all":
            rows = (m.claims.row_of[at] for held, m in self._matchings.items() if name in held)
            for pair in pairwise(row for row in rows if row >= 0):
                self._require_same(at, *pair)
        return self._joined(name, one, other)

    def _joined(self, name: str, one: Any, other: Any) -> Any:
        """The classes of two rows together. If either is unknown, so is what the frame holds."""
        if name not in self.lists or not isinstance(one, list):
            return one
        if not isinstance(other, list):
            return other
        classes = {as_sent(each): each for each in [*one, *other]}
        return [classes[each] for each in sorted(classes, key=natural)]

    def _between(self, name: str, place: str) -> Any:
        """For a frame of this video or sequence that has no row, if the options give it a value."""
        options = self.options
        # Where names were matched and some rows are left over, a name may be misspelt.
        placed = any(place in matching.ranges.placed for matching in self._matchings.values())
        if (options.background or options.keep_missing) and not (placed or self._all_used):
            self._rowless = True
            return None
        source = next(source for source in self._rows.sources if name in source.attributes)
        annotated = placed or bool(options.background and place in self._with_rows)
        if (
            options.background
            and annotated
            and (value := self._values.background(name, source)) is not None
        ):
            return value
        if options.keep_missing and not options.drop_unlabelled:
            width = len(source.attributes[name])
            return MISSING if width == 1 or name in source.lists else [MISSING] * width
        self._rowless, self._gaps = True, self._gaps or placed
        return None

    @cached_property
    def _all_used(self) -> bool:
        return all(self._rows.used)

    @cached_property
    def _with_rows(self) -> set[str]:
        """The sequences and videos in which a frame has a row."""
        labelling = (m for held, m in self._matchings.items() if held != (GROUP,))
        return {sequence for matching in labelling for sequence, _ in self._claimed(matching)}

    def _claimed(self, matching: Matching) -> Iterator[tuple[str, int]]:
        """Each row's number, with each sequence or video in which it labels a frame."""
        claims = matching.claims
        for at, number in enumerate(claims.row_of):
            if number != -1:
                sequence = self._names.frames[at].sequence
                yield from ((sequence, row) for row in claims.rows_for(number))

    @cached_property
    def groups(self) -> dict[str, str]:
        """With `LabelOptions.group`, the group of each sequence or video that has a row."""
        if not (column := self.options.group):
            return {}
        videos = recordings(self.videos.paths, self.videos.next) if self.videos else ()
        starts = {video: chapters[0] for chapters in videos for video in chapters}
        held: dict[str, set[str]] = {starts.get(name, name): set() for name in self._with_rows}
        for matching in (m for names, m in self._matchings.items() if GROUP in names):
            for (sequence, row), _ in groupby(self._claimed(matching)):
                [cell] = self._rows[row].cells[GROUP]
                if cell is not None:
                    held.get(starts.get(sequence, sequence), set()).add(as_sent(cell))
        if lacking := sorted((name for name in held if not held[name]), key=natural):
            cause = f"no row for {lacking[0]!r} has a value in the column {column!r}"
            raise ConfigError(cause, "fill it in, or leave --group out")
        return joined_groups(held)

    def as_names(self) -> list[str]:
        """The classes of all the rows, matched or not, in natural order."""
        names = {fold(name): name for name in filter(None, [self.options.background])}
        for row, cell in self._cells(self.class_attribute, blanked=True):
            name = as_sent(cell)
            if cell is not None and names.setdefault(fold(name), name) != name:
                cause = f"{excerpt(name)} and {excerpt(names[fold(name)])} may be one class"
                raise self._rows[row].fault(cause, "spell them alike")
        return sorted(names.values(), key=natural)

    def unlabelled(self, cause: str) -> ConfigError:
        """The error for frames that were left without a label; `cause` counts and names them."""
        if self._gaps:
            remedy = (
                "name the label between events with --background NAME, "
                "or make those frames unknown with --keep-missing"
            )
            return ConfigError(cause, remedy, details=self._explain.notes())
        if self._rowless and (not all(self._rows.used) or self._explain.key_is_a_guess()):
            return self._explain.mismatch(cause)
        if self._rowless and self.options.background:
            remedy = (
                f"if nothing happens there, add a row with {self.options.background!r}; "
                "if it is not labelled yet, add --drop-unlabelled"
            )
            return ConfigError(cause, remedy, details=self._explain.notes())
        if self._rowless and any(matching.sparse for matching in self._matchings.values()):
            return ConfigError(cause, "label them, or add --step 1/N if a row stands for N frames")
        if self._blank is None:
            return ConfigError(
                cause, "label them, or add --drop-unlabelled", details=self._explain.notes()
            )
        row, name = self._blank
        columns = excerpt(self._wanted.columns[name], 400)
        details = f"On {self._explain.where(self._rows[row])}, a cell of {columns} has no value."
        remedy = "label them, or add --keep-missing or --drop-unlabelled"
        return ConfigError(cause, remedy, details=details)

    def summary(self) -> list[str]:
        """Lines for the command to print: what was chosen, and any warnings."""
        return self._explain.summary(self._values.missing)
