"""Which stored samples are a share's own, and so are to be decoded."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import closing

from pipemode.fields.base import Raw
from pipemode.listings.tracks import holds_track
from pipemode.stream.position import Pass
from pipemode.stream.sequences import scattered, sequence_id
from pipemode.stream.source import (
    ALONE,
    Encoded,
    Groups,
    Source,
    SourceRequest,
    by_record,
    checksum,
)


def own_share(source: Source, groups: Groups, request: SourceRequest, this: Pass) -> Groups:
    """Stored samples, or whole sequences of them, are dealt in turn, which is even.

    Where each reader may see another order, a checksum decides. A clip's frames stay together.
    """
    return groups if request.share == ALONE else _dealt(source, groups, request, this)


def _dealt(source: Source, groups: Groups, request: SourceRequest, this: Pass) -> Groups:
    sequence, share = request.sequence, request.share
    begun: set[Hashable] = set()
    current: Hashable = None
    number, turn, rank, mine = 0, -1, None, share.takes(0)
    videos = source.holds_recordings

    def takes(contents: Iterable[Mapping[str, Raw]]) -> bool:
        return share.takes(_drawn(contents) if request.any_order else turn)

    with closing(groups):
        for group in groups:
            kept = []
            for record in by_record(group):
                sample = record[0]
                if sample.file_rank is not None and sample.file_rank != rank:
                    rank, turn = sample.file_rank, sample.file_rank - 1
                if videos and not request.any_order and goes_on(source, sample, request):
                    pass
                elif sequence is None:
                    turn += 1
                    if request.clips_only and this.first_dealt is None and sample.frame is not None:
                        this.first_dealt = number
                    undealt = request.clips_only and this.first_dealt is None
                    mine = undealt or takes(sample.values for sample in record)
                # A sample without its sequence's name stays with its neighbours.
                elif sequence in sample.values:
                    raw = sample.values[sequence]
                    if (identity := sequence_id(raw)) != current:
                        if identity in begun and not videos:
                            raise scattered(source.place(this.epoch, sample), identity)
                        begun.add(identity)
                        current, turn = identity, turn + 1
                        mine = takes([{sequence: raw}])
                if mine:
                    kept += record
                number += len(record)
            yield kept


def goes_on(source: Source, sample: Encoded, request: SourceRequest) -> bool:
    """Whether it is a chapter that must stay with the one before, with no name to say so."""
    name = sample.values.get(request.sequence or "")
    named = type(name) is bytes and not holds_track(name)
    return bool(request.window) and not named and source.follows(sample)


def _drawn(contents: Iterable[Mapping[str, Raw]]) -> int:
    digest = 0
    for values in contents:
        digest = checksum(values, digest)
    # Multiplying mixes the bits: alone, the CRCs of similar names fall into patterns.
    return digest * 0x9E3779B1 % 2**32 >> 8
