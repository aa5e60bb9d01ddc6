"""Finding a source's frames, stacks or videos among its other files."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from pipemode.errors import ConfigError, SampleError
from pipemode.fields.image.formats import read_pictures
from pipemode.fields.image.picture import MAX_PIXELS
from pipemode.listings.footage.counting import NameCount
from pipemode.listings.footage.frames import Frame, Labelled
from pipemode.listings.footage.sequences import Cutter
from pipemode.listings.suffixes import IMAGES, VIDEOS, suffix
from pipemode.storage.locations import Location, is_junk
from pipemode.storage.order import natural
from pipemode.storage.text import UNDECODED

_ANIMATIONS = frozenset({"gif", "apng"})
"""Beside videos or frames, these are usually previews of them."""
_STACKS = _ANIMATIONS | {"tif", "tiff", "webp"}


class FootageFiles:
    """A source's images or else, and with `videos` in any case, its videos."""

    def __init__(self, source: Location, *, videos: bool) -> None:
        if not source.text.endswith("/") and source.exists():
            remedy = "name the folder that holds the frames or videos"
            raise ConfigError(f"{source!r} is a file", remedy)
        self._source = source
        self.stacks = NameCount()
        """The image files that hold several frames."""
        order = [VIDEOS, _ANIMATIONS] if videos else [IMAGES - _ANIMATIONS, VIDEOS, _ANIMATIONS]
        for kinds in order:
            self.ignored = NameCount()
            self.videos = videos or kinds is VIDEOS
            folders = self._listed(kinds if self.videos else IMAGES)
            if passed := _until(folders, kinds):
                break
        else:
            found = f", only {self.ignored}" if self.ignored.count else ""
            what = "videos" if videos else "images or videos"
            raise ConfigError(f"found no {what} under {source!r}{found}", "check the path")
        self._folders = chain(passed, folders)
        self.paths = chain.from_iterable(self._folders)

    def frames(self, cutter: Cutter, top: str) -> Iterator[Frame]:
        """What the manifest lists. Frames directly in the source are the sequence `top`."""
        if self.videos:
            return (Frame(path, path, 0) for path in self.paths)
        top = "." if not top or top in self._source.entries()[1] else top
        return chain.from_iterable(
            self._folder(paths, paths[0].rpartition("/")[0] or top, cutter)
            for paths in self._folders
        )

    def in_sequences(self, top: str) -> Iterator[tuple[str, str]]:
        """Each file's path and sequence, as a manifest without labels would have them."""
        cutter = Cutter()
        frames = (Labelled(frame, {}) for frame in self.frames(cutter, top))
        return ((item.frame.path, name) for item, name in cutter.pieces(frames, NameCount()))

    def _folder(self, paths: Sequence[str], name: str, cutter: Cutter) -> Iterator[Frame]:
        # Opening every file would take as long as a check, so the first speaks for its kind.
        firsts = {suffix(path): path for path in reversed(paths)}
        several = {kind for kind in _STACKS & firsts.keys() if self._is_stack(firsts[kind])}
        stills = [path for path in paths if suffix(path) not in several] if several else paths
        if stills:
            yield from cutter.frames(stills, name)
        for path in paths if several else ():
            if stills and suffix(path) in several & _ANIMATIONS:
                self.ignored.add(path)
            elif suffix(path) in several:
                self.stacks.add(path)
                yield Frame(path, path, 0)

    def _is_stack(self, path: str) -> bool:
        try:
            return len(list(islice(read_pictures((self._source / path).read(), MAX_PIXELS), 2))) > 1
        except SampleError:
            return False  # `check` reports it.

    def _listed(self, kinds: frozenset[str]) -> Iterator[list[str]]:
        """The paths in each folder."""
        for paths in self._source.walk_by_folder():
            kept = []
            for path in paths:
                if suffix(path) not in kinds:
                    self.ignored.add(path)
                elif path.isascii() or not UNDECODED.search(path):
                    kept.append(path)
                else:
                    cause = f"the name {path!r} is not UTF-8, as an S3 key must be"
                    raise ConfigError(cause, "rename it")
            if kept:
                yield kept


def _until(folders: Iterator[list[str]], kinds: frozenset[str]) -> list[list[str]]:
    """The folders up to the first that has one of the `kinds`, or none if there is no such."""
    passed = []
    for paths in folders:
        passed.append(paths)
        if not kinds.isdisjoint(map(suffix, paths)):
            return passed
    return []


def top_folders(source: Location) -> list[str]:
    return [name for name in sorted(source.entries()[1], key=natural) if not is_junk(name)]
