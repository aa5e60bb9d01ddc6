"""The columns that name a row's file, or its sequence and its frame."""

from pipemode.errors import ConfigError
from pipemode.prepare.build.labels.cells import is_moment, is_numeric, is_still
from pipemode.prepare.build.labels.columns import headings
from pipemode.prepare.build.labels.columns.keys import Keys
from pipemode.prepare.build.labels.columns.sample import TableSample
from pipemode.prepare.build.labels.lookup import as_path


def name_keys(sample: TableSample) -> Keys:
    keys = _by_names(sample)
    return _in_a_video(sample, keys) if sample.in_videos else keys


def _by_names(sample: TableSample) -> Keys:
    given, sequence = sample.given, sample.sequence()
    if len(given) > 2:
        raise ConfigError("--key takes a file's column, sequence,frame or sequence,start,stop")
    if len(given) == 2:
        return Keys("names", given[0], given[1])
    frame = given[0] if given else sample.first(headings.FILE)
    if sequence is not None and not given:
        frame = _frames_beside(sample, sequence) if frame is None else frame
        return Keys("names", sequence, frame)
    if frame is None:
        frame = next(filter(sample.lists_files, sample.free), None)
    if frame is None and (frame := _unnamed_key(sample)) is None:
        return Keys("position")
    if sample.folded[frame] in headings.SEQUENCE or sample.lists_folders(frame):
        return Keys("names", frame, None if given else _frames_beside(sample, frame))
    if not sample.names[frame] and frame - 1 in sample.free and sample.lists_folders(frame - 1):
        return Keys("names", frame - 1, frame)  # A path, spread over columns.
    return Keys("names", None, frame)


def _in_a_video(sample: TableSample, keys: Keys) -> Keys:
    """A column of names that are no pictures' holds the videos, beside one of frames."""
    cells = [] if keys.frame is None else sample.cells(keys.frame)
    if len(sample.given) > 1 or any(is_still(cell) or is_moment(cell) for cell in cells):
        return keys
    video = keys.sequence if keys.frame is None else keys.frame
    if video is None or sample.given:
        return keys._replace(sequence=video, frame=None)
    frame = sample.first([name for name in headings.FILE if "frame" in name])
    return Keys("names", video, _frames_beside(sample, video) if frame is None else frame)


def _frames_beside(sample: TableSample, sequence: int) -> int | None:
    """Where a sequence has many rows that differ, another column may name its frames."""
    rows = set(map(repr, sample.rows))
    if len(set(sample.cells(sequence))) == len(rows):
        return None
    for at in sample.free:
        keys = {f"{as_path(row[sequence])}/{as_path(row[at])}" for row in sample.rows}
        follows = at == sequence + 1 and at != sample.free[-1]
        likely = follows or headings.COUNTER.fullmatch(sample.folded[at])
        numbers = likely and len(keys) == len(rows) and any(map(sample.listed.file, keys))
        if at != sequence and (numbers or sample.lists_files(at)):
            return at
    return None


def _unnamed_key(sample: TableSample) -> int | None:
    """The column that names the frames, though its name does not say so."""
    if (vague := sample.first(headings.VAGUE)) is not None:
        return vague
    filled = [at for at in range(len(sample.names)) if sample.cells(at)]
    if len(filled) < 2:
        return None
    indexes = [at for at in filled if headings.INDEX.fullmatch(sample.folded[at])]
    first = [at for at in filled if at not in indexes][:1]
    candidates = [at for at in first + indexes[:1] if at in sample.free and at != filled[-1]]
    distinct = [at for at in candidates if sample.distinct(at)]
    fitting = [at for at in distinct if sample.fits(at)]
    if len(fitting) == 2 and sample.cells(fitting[0]) != sample.cells(fitting[1]):
        one, other = (sample.names[at] or f"column {at + 1}" for at in fitting)
        raise ConfigError(f"{one!r} or {other!r} may number the frames", "choose with --key")
    worded = [at for at in filled[:-1] if not any(map(is_numeric, sample.cells(at)))]
    folders = [at for at in worded if at in sample.free and sample.lists_folders(at)]
    words = [at for at in candidates if at in worded]
    counting = [at for at in reversed(distinct) if sample.whole(at)]
    return next(iter(fitting + folders + words + counting), None)
