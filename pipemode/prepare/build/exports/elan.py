"""ELAN's documents (.eaf) and its tab-delimited text. Each tier is a column."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import Element

from pipemode.errors import ConfigError
from pipemode.prepare.build.exports.sheet import Sheet, seconds, with_columns
from pipemode.prepare.build.labels.cells import folded, is_file
from pipemode.prepare.build.labels.tables.annotations import NOTHING, Annotation, Export

TIER_TYPE = "pipemode: "
"""With a target's name, the type of its predicted tiers. Together they are one column."""
_MEDIA = re.compile(r"#(?:file:)?(.+) -- offset: (-?[0-9]+).*")
_TIME = re.compile(r"[0-9]+(:[0-9]+){0,3}([.,][0-9]+)?")
_UNITS = ("ssmsec", "msec", "hhmmssms")
_TIMECODES = ("pal", "pal50", "ntsc")


def read_eaf(root: Element) -> Export | None:
    if root.tag != "ANNOTATION_DOCUMENT":
        return None
    media = [each.attrib for each in root.iter("MEDIA_DESCRIPTOR")]
    video = next((each for each in media if is_file(each.get("MEDIA_URL"))), {})
    name = video.get("RELATIVE_MEDIA_URL") or video.get("MEDIA_URL")
    origin = int(video.get("TIME_ORIGIN", 0))
    aligned = {key: span for tier in root.iter("TIER") for key, span in _aligned(root, tier)}
    # An annotation with no times of its own shares its parent's with its siblings on the tier.
    families: dict[str, tuple[str, list[str]]] = {}
    for tier in root.iter("TIER"):
        children = defaultdict(list)
        for each in tier.iter("REF_ANNOTATION"):
            parent, key = each.attrib["ANNOTATION_REF"], each.attrib["ANNOTATION_ID"]
            children[parent].append(key)
            families[key] = parent, children[parent]

    @cache
    def span(key: str) -> tuple[float, float]:
        if key in aligned:
            return aligned[key]
        parent, siblings = families[key]
        return _share(*span(parent), siblings.index(key), len(siblings))

    rows, predicted = [], {}
    for tier in root.iter("TIER"):
        column = tier.attrib["TIER_ID"]
        if (kind := tier.get("LINGUISTIC_TYPE_REF", "")).startswith(TIER_TYPE):
            column = kind.removeprefix(TIER_TYPE)
            predicted[column] = Annotation(name, origin / 1000, origin / 1000, {column: NOTHING})
        for each in tier.iterfind("ANNOTATION/*"):
            start, stop = ((origin + time) / 1000 for time in span(each.attrib["ANNOTATION_ID"]))
            value = each.findtext("ANNOTATION_VALUE", "").strip() or None
            rows.append(Annotation(name, start, stop, {column: value}))
    rows += [predicted[c] for c in predicted if not any(c in row.values for row in rows)]
    return with_columns("ELAN", "s", rows)


def _aligned(root: Element, tier: Element) -> Iterator[tuple[str, tuple[float, float]]]:
    """Annotations with no time between them divide their stretch evenly, as ELAN draws them."""
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
    run: list[dict[str, str]] = []
    for each in tier.iter("ALIGNABLE_ANNOTATION"):
        run.append(each.attrib)
        start, stop = slots[run[0]["TIME_SLOT_REF1"]], slots[run[-1]["TIME_SLOT_REF2"]]
        if start and stop:
            for at, member in enumerate(run):
                yield member["ANNOTATION_ID"], _share(int(start), int(stop), at, len(run))
            run = []
    if run:
        raise ConfigError(f"the tier {tier.get('TIER_ID')!r} lacks times", "align it in ELAN")


def _share(start: float, stop: float, at: int, count: int) -> tuple[float, float]:
    return start + (stop - start) * at / count, start + (stop - start) * (at + 1) / count


def read_tier_columns(sheet: Sheet) -> Export | None:
    """Text with a column for each tier. That of several documents also names each row's."""
    found = (sheet.find(f"Begin Time - {unit}") for unit in _UNITS + _TIMECODES)
    if (header := next((at for at in found if at is not None), None)) is None:
        return None
    names, video = sheet.head[header], _video(sheet)
    keys = list(map(folded, names))
    unit = next((u for u in _UNITS if {f"begintime{u}", f"endtime{u}"} <= set(keys)), None)
    if unit is None:
        remedy = "export it with both the begin and the end time, as ss.msec"
        raise sheet.file.fault(None, "ELAN's text has no times in seconds", remedy)
    other = f"|file|filepath|(begintime|endtime|duration)({'|'.join(_UNITS + _TIMECODES)})"
    tiers = [at for at, key in enumerate(keys) if not re.fullmatch(other, key)]

    def annotation(cells: list[str]) -> Annotation:
        row = dict(zip(keys, cells, strict=True))
        start, stop = (_time(row[end + unit], unit == "msec") for end in ("begintime", "endtime"))
        name = row.get("file", "").removesuffix(".eaf") or video
        return Annotation(name, start, stop, {names[at]: cells[at] for at in tiers if cells[at]})

    return with_columns("ELAN", "s", list(sheet.below(header, annotation)))


def read_tier_rows(sheet: Sheet) -> Export | None:
    """Text with no header: the tier, the participant, begin, end, duration and the value.

    Each time may be there in several spellings. The duration is what tells it from other tables.
    """
    wide = [row for row in sheet.head if any(row[2:]) and not _MEDIA.fullmatch(row[0])]
    fitting = {n: [row for row in wide if _is_row(row, n)] for n in (3, 2, 1)}
    spellings, head = max(fitting.items(), key=lambda pair: len(pair[1]))
    if 2 * len(head) <= len(wide) or wide[0] not in head:
        return None
    video, rows = _video(sheet), list[Annotation]()
    in_ms = all((row[2] + row[2 + spellings]).isdigit() for row in head)
    for line, cells in sheet.rows:
        if _MEDIA.fullmatch(cells[0]) or not (rows or any(cells[2:])):
            continue
        if not _is_row(cells, spellings):
            cause = "the row lacks a begin, an end and a duration that agree"
            raise sheet.file.fault(line, cause, "export it again from ELAN")
        start, stop = _time(cells[2], in_ms), _time(cells[2 + spellings], in_ms)
        value, document, *_ = *cells[2 + 3 * spellings :], "", ""
        name = document.removesuffix(".eaf") if document.endswith(".eaf") else video
        rows.append(Annotation(name, start, stop, {cells[0]: value or None}, line))
    return with_columns("ELAN", "s", rows)


def _is_row(cells: list[str], spellings: int) -> bool:
    times = cells[2 : 2 + 3 * spellings]
    if len(cells) < 3 + 3 * spellings or not all(map(_TIME.fullmatch, times)):
        return False
    if any(_TIME.fullmatch(cell) or is_file(cell) for cell in cells[:2]) or times[0].count(":") > 2:
        return False
    begin, end, duration = map(seconds, times[::spellings])
    return abs(end - begin - duration) < 0.002


def _time(cell: str, in_ms: bool) -> float:
    """Milliseconds are whole, so a mark before three digits is a spreadsheet's for thousands."""
    return seconds(re.sub(r"\W(?=[0-9]{3}\b)", "", cell)) / 1000 if in_ms else seconds(cell)


def _video(sheet: Sheet) -> str | None:
    """From the lines about media files, which an export may start with."""
    for media in filter(None, (_MEDIA.fullmatch(row[0]) for row in sheet.head)):
        if int(media[2]):
            cause = "the media has an offset, and ELAN's text does not say if its times include it"
            raise sheet.file.fault(None, cause, "give --labels the .eaf file")
        if is_file(media[1]):
            return media[1]
    return None
