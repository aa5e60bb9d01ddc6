"""The problems that a check finds: grouped, counted, and kept on disk once they are many."""

import json
import tempfile
import weakref
from collections.abc import Collection, Iterator
from typing import NamedTuple

from pipemode.errors import ConfigError
from pipemode.listings.manifest import Detail
from pipemode.wording import suggest


class Kind(NamedTuple):
    title: str
    remedy: str = ""
    fixable: bool = False
    """Whether `manifest check --fix` mends it."""
    harmless: bool = False
    """Whether it is only a warning."""
    skippable: bool = False
    """Whether training meets it as a bad sample, which `max_bad` can skip."""


KINDS = {
    # How the file is saved.
    "encoding": Kind("not plain UTF-8", fixable=True),
    "gzip": Kind("compressed manifest", fixable=True),
    "crlf": Kind("Windows line ends", fixable=True, harmless=True),
    "line-ends": Kind("unusual line ends", fixable=True),
    "last-newline": Kind("no newline at the end", fixable=True, harmless=True),
    "blank-line": Kind("blank line", fixable=True),
    "stray": Kind("invisible character outside the object", fixable=True),
    "array": Kind("a JSON array, not one object a line", fixable=True),
    "pretty": Kind("pretty-printed object, over several lines", fixable=True),
    "joined": Kind("several objects on a line", fixable=True),
    "python": Kind("Python's single quotes or constants, not JSON", fixable=True),
    "trailing-comma": Kind("trailing comma", fixable=True),
    "spelling": Kind("reference is not written as s3://bucket/key", fixable=True),
    "video-frames": Kind(
        "Ground Truth video-frame job, to be expanded into frames",
        "--fix writes a line for each frame, with its labels under NAME in place of NAME-ref.",
        fixable=True,
    ),
    "syntax": Kind("syntax is not valid JSON", "Each line must be one JSON object."),
    "undecoded": Kind("unknown encoding"),
    "unreadable": Kind("cannot be read"),
    "limit": Kind("over a limit"),
    "empty": Kind("no samples"),
    # What it says.
    "missing-attribute": Kind("missing attribute", "Names are case-sensitive."),
    "unlabelled": Kind(
        "unlabelled",
        "Label these, or leave them out with manifest check --fix OUT --drop-unlabelled.",
    ),
    "reference": Kind("unusable reference"),
    "inline-reference": Kind(
        "location sent as text", "Only an attribute whose name ends in -ref sends its object."
    ),
    "missing-object": Kind("missing object"),
    "denied": Kind("missing object, or access denied"),
    "empty-object": Kind("empty object", skippable=True),
    "bad-object": Kind("object does not decode or fit", skippable=True),
    "bad-value": Kind("label or value does not fit", skippable=True),
    "bad-track": Kind("track does not fit its video", skippable=True),
    "bad-record": Kind("bad record", skippable=True),
    "mixed-images": Kind(
        "image differs in shape or depth",
        "If the job's field resizes or takes any size, add --allow mixed-images.",
    ),
    "mixed-colour": Kind("grey and colour images are mixed", harmless=True),
    "mixed-labels": Kind(
        "label of the wrong shape", "If lengths are meant to differ, add --allow mixed-labels."
    ),
    "class-numbers": Kind("classes that cannot be matched by name"),
    "interleaved": Kind("interleaved sequence", "Keep each sequence's frames together, in order."),
    "short-sequence": Kind(
        "sequence shorter than the window",
        "Its frames are never trained on. With pad: true in the window, they are.",
        harmless=True,
    ),
    "not-held-out": Kind("samples that training has too"),
    "model": Kind("the model cannot train"),
    "memory": Kind("too little memory", "To train on another machine, add --allow memory."),
    "tight-memory": Kind("memory may run out", harmless=True),
    "no-windows": Kind("no windows"),
    "sidecar": Kind("file beside the data", harmless=True),
    "idle-hosts": Kind("some hosts get no data", harmless=True),
    "settings": Kind("channel settings"),
    "sagemaker": Kind(
        "cannot run on SageMaker", "If the job is only for this machine, add --allow sagemaker."
    ),
}
MENDED_BY_RUN = tuple(
    name for name, kind in KINDS.items() if kind.fixable and name != "video-frames"
)
"""No obstacle to a job, since a manifest that has one is sent as a strict copy."""


class RecordPlace(NamedTuple):
    """A record in a file. In a manifest, the place is a plain line number."""

    file: str
    record: int | None = None

    def __str__(self) -> str:
        return f"file {self.file!r}" + ("" if self.record is None else f", record {self.record}")


Where = int | RecordPlace | None


def spell(where: Where) -> str:
    return f"line {where}" if isinstance(where, int) else str(where or "")


class Group:
    """Every problem of one kind with one attribute."""

    def __init__(self, kind: str, attribute: str | None, *, harmless: bool) -> None:
        self.kind, self.attribute, self.harmless = kind, attribute, harmless
        self.title = KINDS[kind].title + (f", {attribute!r}" if attribute else "")
        self.count = 0
        self._spool = tempfile.SpooledTemporaryFile(1 << 18, "w+")  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

    def add(self, where: Where, detail: str) -> None:
        self.count += 1
        self._spool.write(json.dumps([where, detail]) + "\n")

    def __iter__(self) -> Iterator[tuple[Where, str]]:
        self._spool.seek(0)
        try:
            for where, detail in map(json.loads, self._spool):
                yield RecordPlace(*where) if isinstance(where, list) else where, detail
        finally:
            self._spool.seek(0, 2)


class Problems:
    """`allowed` kinds count as warnings."""

    def __init__(self, allowed: Collection[str] = ()) -> None:
        for kind in allowed:
            if kind not in KINDS:
                raise ConfigError(f"no kind of problem is called {kind!r}", suggest(kind, KINDS))
        self._allowed = allowed
        self._groups: dict[tuple[str, str | None], Group] = {}

    def add(self, kind: str, where: Where, detail: Detail, attribute: str | None = None) -> None:
        if (kind, attribute) not in self._groups:
            harmless = KINDS[kind].harmless or kind in self._allowed
            self._groups[kind, attribute] = Group(kind, attribute, harmless=harmless)
        self._groups[kind, attribute].add(where, str(detail))

    def respelt(self, value: object, strict: str, line: int, attribute: str) -> str:
        """A reference as it must be written. Another spelling is a problem."""
        if strict != value:
            self.add("spelling", line, f"write {strict!r}", attribute)
        return strict

    def __iter__(self) -> Iterator[Group]:
        """Errors first, and each in the order of `KINDS`."""
        order = list(KINDS)
        return iter(sorted(self._groups.values(), key=lambda g: (g.harmless, order.index(g.kind))))

    @property
    def errors(self) -> list[Group]:
        return [group for group in self if not group.harmless]
