"""Which part gets what. Part 0 is for training. This is arithmetic only."""

import hashlib
import random
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain, repeat, starmap

_WORK = 20_000
"""How many groups may be dealt, in all, in search of a way to put each class in each part."""


def shares(total: int, fractions: Sequence[float]) -> list[int]:
    """The samples that each part should get, which is at least one while there are enough."""
    counts = [total]
    for at, fraction in enumerate(fractions):
        spare = min(len(fractions) - at, max(1, counts[0] - 1))
        counts.append(min(max(round(total * fraction), 1), counts[0] - spare))
        counts[0] -= counts[-1]
    return counts


def in_turn(wanted: Sequence[int]) -> Iterator[int]:
    """Each sample's part."""
    return chain.from_iterable(starmap(repeat, enumerate(wanted)))


def at_random(wanted: Sequence[int], draw: random.Random) -> Iterator[int]:
    needed = list(wanted)
    while total := sum(needed):
        drawn = draw.random() * total
        side = next((at for at in range(1, len(needed)) if drawn < sum(needed[1 : at + 1])), 0)
        needed[side] -= 1
        yield side


def by_size(sizes: Counter[str], wanted: Sequence[int], seed: int) -> dict[str, int]:
    """Each group's part. Validation draws first, so a test part comes out of training."""
    sides = dict.fromkeys(sizes, 0)
    for side in range(1, len(wanted)):
        order = _shuffled([name for name in sizes if not sides[name]], seed)
        held: list[str] = []
        size = 0
        for name in order:
            closer = abs(size + sizes[name] - wanted[side]) < abs(size - wanted[side])
            if closer and len(held) + len(wanted) - side < len(order):
                held.append(name)
                size += sizes[name]
        sides |= dict.fromkeys(held or [min(order, key=sizes.__getitem__)], side)
    return sides


def by_class(
    groups: Mapping[str, Mapping[Hashable, int]], wanted: Sequence[int], seed: int
) -> dict[str, int]:
    """Each group's part, from its count of each class, so that each part has its share of each.

    A class that is in too few groups goes to the first parts.
    """
    holders = Counter(chain.from_iterable(groups.values()))
    possible = [sum(count > side for count in holders.values()) for side in range(len(wanted))]
    tries = []
    for number in range(max(1, min(300, _WORK // len(groups)))):
        order = _shuffled(list(groups), f"{seed}.{number}")
        if number % 2 == 0:  # The rarest first is nearly always best, but can shut out a way.
            order.sort(key=lambda name: min(map(holders.__getitem__, groups[name])))
        sides, held = _dealt({name: groups[name] for name in order}, holders, wanted)
        covered = list(map(len, held))
        tries.append(((all(covered), covered[0], sum(covered)), sides))
        if sum(covered) == sum(possible) and covered[0] == possible[0]:
            break
    sides = max(tries, key=lambda tried: tried[0])[1]
    for side in set(range(len(wanted))) - set(sides.values()):  # Each group has a class of its own.
        counts = Counter(sides.values())
        spare = (name for name in sides if counts[sides[name]] > 1)
        sides[min(spare, key=lambda name: sum(holders[one] == 1 for one in groups[name]))] = side
    return sides


def evenly(
    sizes: Counter[str], groups: Mapping[str, Mapping[Hashable, int]], parts: int, seed: int
) -> dict[str, int]:
    """Each group's part, so that all have much the same size and the same share of each class.

    The largest go first, each to the part that has least of what it brings.
    """
    totals: Counter[Hashable] = Counter()
    for counts in groups.values():
        totals.update(counts)
    # The size is one more class, which counts as much as all the others together.
    weights = {one: 1 / total**2 for one, total in totals.items()}
    weights[None] = max(1, len(totals)) / sizes.total() ** 2
    held: list[Counter[Hashable]] = [Counter() for _ in range(parts)]
    sides = {}
    for name in sorted(_shuffled(list(sizes), seed), key=lambda name: -sizes[name]):
        brought = {**groups[name], None: sizes[name]}
        had = [sum(n * part[one] * weights[one] for one, n in brought.items()) for part in held]
        sides[name] = had.index(min(had))
        held[sides[name]].update(brought)
    return sides


def _dealt(
    groups: Mapping[str, Mapping[Hashable, int]], holders: Counter[Hashable], wanted: Sequence[int]
) -> tuple[dict[str, int], list[Counter[Hashable]]]:
    """In order: each to a part that needs it for a class, or else to the one furthest behind."""
    totals: Counter[Hashable] = Counter()
    for counts in groups.values():
        totals.update(counts)
    held: list[Counter[Hashable]] = [Counter() for _ in wanted]
    sides, left, seen = {}, holders.copy(), Counter[Hashable]()

    def merit(side: int, counts: Mapping[Hashable, int]) -> tuple[float, ...]:
        rarest = min(counts, key=holders.__getitem__)
        needed = [
            left[one]
            for one in counts
            if one not in held[side] and (one == rarest or left[one] <= _lacking(held, one))
        ]
        share = wanted[side] / sum(wanted)
        behind = sum(
            count * (share * seen[one] - held[side][one]) / totals[one] ** 2
            for one, count in counts.items()
        )
        return (1, -min(needed), -side) if needed else (0, behind)

    for name, counts in groups.items():
        seen.update(counts)
        sides[name] = max((merit(side, counts), side) for side in range(len(wanted)))[1]
        held[sides[name]].update(counts)
        left.subtract(counts.keys())
    return sides, held


def _lacking(held: Sequence[Counter[Hashable]], one: Hashable) -> int:
    return sum(one not in part for part in held)


def _shuffled(names: list[str], seed: object) -> list[str]:
    """By a hash, so that adding data moves few of the others across."""

    def rank(name: str) -> bytes:
        return hashlib.sha256(f"{seed}:{name}".encode(errors="backslashreplace")).digest()

    return sorted(names, key=rank)
