"""SubRip (.srt) and WebVTT cues, whose text is the label.

Libraries for subtitles pass over a cue that they cannot read, or add it to the one before. Here
that would mislabel frames, so it is an error.
"""

import html
import re
from collections.abc import Iterable
from itertools import groupby

from pipemode.listings.text import TextFile
from pipemode.prepare.build.exports.sheet import seconds, with_columns
from pipemode.prepare.build.labels.tables.annotations import NOTHING, Annotation, Export

_CLOCK = r"((?:[0-9]{1,9}:)?[0-9]{1,2}:[0-9]{1,2}(?:[.,][0-9]+)?)"
_TIMES = re.compile(rf"{_CLOCK}\s*-->\s*{_CLOCK}(?:\s.*)?")
_START = re.compile(rf"\s*(WEBVTT\b|([0-9]+\s*\n\s*)?{_CLOCK}\s*-->)")
_NO_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)\b")
_MARKUP = re.compile(r"</?(?:[biucv]|font|lang|ruby|rt)\b[^<>]*>|<[0-9:.]+>|\{\\an[0-9]\}")


def read(file: TextFile, start: str, pieces: Iterable[str]) -> Export | None:
    if not _START.match(start):
        return None
    lines = enumerate((line.strip("\ufeff \t") for line in "".join(pieces).split("\n")), 1)
    blocks = (list(block) for full, block in groupby(lines, lambda line: bool(line[1])) if full)
    rows = []
    for block in blocks:
        line, texts = block[0][0], [text for _, text in block]
        timed = [at for at, text in enumerate(texts) if "-->" in text]
        if not timed and _NO_CUE.match(texts[0]):
            continue
        if timed not in ([0], [1]) or not (times := _TIMES.fullmatch(texts[timed[0]])):
            remedy = "write 00:00:01.000 --> 00:00:02.500, then the label, then an empty line"
            raise file.fault(line, "this is not one cue", remedy)
        text = html.unescape(_MARKUP.sub("", " ".join(texts[timed[0] + 1 :]))).strip()
        span = seconds(times[1]), seconds(times[2])
        rows.append(Annotation(None, *span, {"text": text or None}, line))
    if [row.values["text"] for row in rows] == [None]:  # As `predict` says that nothing happens.
        rows = [Annotation(None, rows[0].start, rows[0].start, {"text": NOTHING})]
    return with_columns("subtitles", "s", rows)
