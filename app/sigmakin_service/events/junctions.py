"""Gives colour tags to an event in which the colour ε makes junctions.

A shower finds a junction where three tags end at one vertex of the event record: at the collision, or in the
decay of a resonance. A colour flow knows only the external legs, so this module decides where its junctions
stand. Two identities for ε ε̄ = det δ leave the flow's meaning as it is:

- Two bare lines that leave a triplet resonance get a junction in its decay, and an antijunction outside.
- A junction and an antijunction at one vertex, which a shower would not find, become three bare lines.

All legs count as outgoing here, and sets of legs are bit masks.
"""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sigmakin.color.tags import TAG_COUNTS, Tags, carried, junction_tags, tag_pair

_Sides = tuple[Sequence[int], ...]  # colours, and anticolours
_COLLISION = 0  # the vertex of the junctions that are in no resonance's decay


class _Junction(NamedTuple):
    side: int  # 0 if three colours end on it, and 1 for three anticolours
    tags: tuple[int, ...]
    vertex: int = _COLLISION  # or the legs of the resonance


class _Record(NamedTuple):
    particles: Mapping[int, _Sides]  # external legs and resonances, by their legs
    junctions: tuple[_Junction, ...]
    changes: int = 0  # how often the identities have been used


def event_tags(
    flow: Tags, incoming: int, resonances: Sequence[tuple[int, int]]
) -> list[list[tuple[int, int]]]:
    """The equally good ways to tag the external legs and then the resonances; none if they do not suit.

    Each resonance is given by its legs and its representation, and mothers come before their daughters.
    """
    legs = {1 << leg: carried(pair[::-1] if leg < incoming else pair) for leg, pair in enumerate(flow)}
    colors = {tag for own, _ in legs.values() for tag in own}
    junctions = (_Junction(int(three[0] not in colors), tuple(three)) for three in junction_tags(flow))
    plain = _Record(legs, tuple(junctions))
    records = _with_resonances(plain, resonances)
    if any(_has_gluons_between_junctions(record, incoming) for record in records):
        records += [
            new for each in _without_opposite_junctions(plain) for new in _with_resonances(each, resonances)
        ]
    best = min((_faults(record, incoming) for record in records), default=None)
    order = [*legs, *(products for products, _ in resonances)]
    return [
        [tag_pair(*record.particles[own][:: -1 if n < incoming else 1]) for n, own in enumerate(order)]
        for record in records
        if _faults(record, incoming) == best
    ]


def _faults(record: _Record, incoming: int) -> tuple[int, bool, int]:
    """First what Pythia cannot take, such as two junctions at a vertex. Then the fewest changes are best."""
    crowded = len(record.junctions) - len({junction.vertex for junction in record.junctions})
    return crowded, _has_gluons_between_junctions(record, incoming), record.changes


def _has_gluons_between_junctions(record: _Record, incoming: int) -> bool:
    """Whether a line of the collision's junction runs through the gluons that it emits into another junction.

    Pythia loses most such events. Since ε is invariant, the gluons can stand on the other two lines instead.
    """
    resonances = (legs for legs in record.particles if legs.bit_count() > 1)
    elsewhere = functools.reduce(operator.or_, resonances, (1 << incoming) - 1)
    octets = [sides for legs, sides in record.particles.items() if all(sides) and not legs & elsewhere]
    for junction in (each for each in record.junctions if each.vertex == _COLLISION):
        beyond = {sides[junction.side][0]: sides[1 - junction.side][0] for sides in octets}
        for tag in beyond.keys() & junction.tags:
            while tag in beyond:
                tag = beyond[tag]
            if any(tag in other.tags for other in record.junctions):
                return True
    return False


def _with_resonances(record: _Record, resonances: Sequence[tuple[int, int]]) -> list[_Record]:
    records = [record]
    for legs, color in reversed(resonances):
        records = [new for each in records for new in _with_resonance(each, legs, TAG_COUNTS[color])]
    return [new for each in records for new in _without_opposite_junctions(each)]


def _with_resonance(record: _Record, legs: int, counts: tuple[int, int]) -> Iterator[_Record]:
    """Each way to leave `counts` lines open, by moving junctions into the decay and by making new ones."""
    inside = [own for own in record.particles if own & legs == own]
    daughters = [own for own in inside if not any(own & other == own != other for other in inside)]
    ends = [
        (side, tag) for own in daughters for side, tags in enumerate(record.particles[own]) for tag in tags
    ]
    near = [j for j in record.junctions if j.vertex == _COLLISION and any(tag in j.tags for _, tag in ends)]
    for count in range(len(near) + 1):
        for moved in itertools.combinations(near, count):
            every = [*ends, *((1 - junction.side, tag) for junction in moved for tag in junction.tags)]
            uses = Counter(tag for _, tag in every)
            still_open = tuple(
                [tag for own, tag in every if own == side and uses[tag] == 1] for side in (0, 1)
            )
            junctions = tuple(j._replace(vertex=legs) if j in moved else j for j in record.junctions)
            grown = _Record({**record.particles, legs: still_open}, junctions, record.changes)
            yield from _with_new_junctions(grown, legs, counts)


def _with_new_junctions(record: _Record, legs: int, counts: tuple[int, int]) -> Iterator[_Record]:
    """Turns pairs of the resonance's colours into anticolours, or the reverse, until it has `counts`."""
    own = record.particles[legs]
    excess = [len(tags) - count for tags, count in zip(own, counts, strict=True)]
    if not any(excess):
        yield record
        return
    side = excess.index(max(excess))
    if excess[side] != -2 * excess[1 - side]:
        return
    unused = 1 + max(tag for sides in record.particles.values() for tags in sides for tag in tags)
    for pair in itertools.combinations(own[side], 2):
        if any(len({*pair} & {*j.tags}) > (j.vertex != legs) for j in record.junctions):
            continue  # this would only undo a move of that junction
        names = {old: unused + 1 + n for n, old in enumerate(pair)}
        sides = {side: [tag for tag in own[side] if tag not in pair], 1 - side: [*own[1 - side], unused]}
        inner = _renamed(record, names, within=legs)
        new = _Junction(side, (unused, *names.values()), legs), _Junction(1 - side, (unused, *pair))
        particles = {**inner.particles, legs: (sides[0], sides[1])}
        grown = _Record(particles, (*inner.junctions, *new), record.changes + 1)
        yield from _with_new_junctions(grown, legs, counts)


def _without_opposite_junctions(record: _Record) -> Iterator[_Record]:
    """Each way to connect the lines of opposite junctions at one vertex, such that no octet is a singlet."""
    pairs = itertools.combinations(record.junctions, 2)
    pair = next(((a, b) for a, b in pairs if a.vertex == b.vertex and a.side != b.side), None)
    if pair is None:
        if not any(set(colors) & set(anticolors) for colors, anticolors in record.particles.values()):
            yield record
        return
    first, second = ([tag for tag in one.tags if tag not in other.tags] for one, other in (pair, pair[::-1]))
    rest = _Record(record.particles, tuple(j for j in record.junctions if j not in pair), record.changes + 1)
    for order in itertools.permutations(first):
        yield from _without_opposite_junctions(_renamed(rest, dict(zip(second, order, strict=True))))


def _renamed(record: _Record, names: Mapping[int, int], within: int = -1) -> _Record:
    """With other tags on the particles and junctions that descend from these legs; by default, on all."""

    def tags(old: Sequence[int], legs: int) -> tuple[int, ...]:
        return tuple(names.get(tag, tag) if legs & within == legs else tag for tag in old)

    particles = {legs: tuple(tags(own, legs) for own in sides) for legs, sides in record.particles.items()}
    junctions = (j._replace(tags=tags(j.tags, j.vertex or -1)) for j in record.junctions)
    return _Record(particles, tuple(junctions), record.changes)
