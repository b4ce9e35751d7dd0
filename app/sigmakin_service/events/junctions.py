"""Gives colour tags to an event in which the colour ε makes junctions.

A shower finds a junction where three tags end at one vertex of the event record: at the collision, or in the
decay of a resonance. A colour flow knows only the external legs, so this module decides where its junctions
stand. These changes follow from ε ε̄ = det δ, and from the invariance of ε:

- Two bare lines that leave a triplet resonance get a junction in its decay, and an antijunction outside.
- A junction and an antijunction at one vertex, which a shower would not find, become three bare lines.
- A gluon between a junction and another, or the resonance that decays there, moves to another line.

All legs count as outgoing here, and sets of legs are bit masks.
"""

import itertools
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
    changes: int = 0  # how many pairs of junctions have been made or taken away


def event_tags(
    flow: Tags, incoming: int, resonances: Sequence[tuple[int, int]]
) -> list[list[tuple[int, int]]]:
    """The equally good ways to tag the external legs and then the resonances; none if they do not suit.

    Each resonance is given by its legs and its representation, and mothers come before their daughters.
    """
    legs = {1 << leg: carried(pair[::-1] if leg < incoming else pair) for leg, pair in enumerate(flow)}
    colors = {tag for own, _ in legs.values() for tag in own}
    junctions = (_Junction(int(three[0] not in colors), tuple(three)) for three in junction_tags(flow))
    records = [_Record(legs, tuple(junctions))]
    for products, color in reversed(resonances):
        records = [new for record in records for new in _with_resonance(record, products, TAG_COUNTS[color])]
    records = [new for record in records for new in _without_opposite_junctions(record)]
    best = min(map(_faults, records), default=None)
    order = [*legs, *(products for products, _ in resonances)]
    return [
        [tag_pair(*way.particles[own][:: -1 if n < incoming else 1]) for n, own in enumerate(order)]
        for record in records
        if _faults(record) == best
        for way in _with_bare_links(record, incoming)
    ]


def _faults(record: _Record) -> tuple[int, int]:
    """Pythia takes only one junction at a vertex. Apart from that, the fewest changes are best."""
    return len(record.junctions) - len({junction.vertex for junction in record.junctions}), record.changes


def _with_resonance(record: _Record, legs: int, counts: tuple[int, int]) -> Iterator[_Record]:
    """Each way to leave `counts` lines open, by moving junctions into the decay and by making new ones."""
    daughters = [own for own in record.particles if own & legs and _vertex(record, own) == _COLLISION]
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


def _with_bare_links(record: _Record, incoming: int) -> Iterator[_Record]:
    """Each way to move the gluons that a junction's vertex emits off its links.

    A link is a line that leads to another junction, or to the particle that decays at this vertex. Pythia
    loses most events that have a gluon there.
    """
    for junction in record.junctions:
        side, others = junction.side, [other for other in record.junctions if other != junction]
        gluons = {
            sides[side][0]: (legs, sides[1 - side][0])
            for legs, sides in record.particles.items()
            if all(sides)
            and legs.bit_count() == 1
            and legs >> incoming
            and _vertex(record, legs) == junction.vertex
        }
        mother = record.particles.get(junction.vertex, ())
        ends = set(itertools.chain(*mother, *(other.tags for other in others)))
        links = []
        for tag in junction.tags:
            end = tag
            while end in gluons:
                _, end = gluons[end]
            links += [tag] * (end in ends)
        free = [tag for tag in junction.tags if tag not in links]
        if free and (dressed := [tag for tag in links if tag in gluons]):
            legs, beyond = gluons[dressed[0]]
            for tag in free:
                sides = ((dressed[0],), (tag,))[:: -1 if side else 1]
                moved = junction._replace(tags=tuple(beyond if own == tag else own for own in junction.tags))
                yield from _with_bare_links(
                    _Record({**record.particles, legs: sides}, (*others, moved)), incoming
                )
            return
    yield record


def _vertex(record: _Record, legs: int) -> int:
    """The vertex at which a particle is made."""
    mothers = (other for other in record.particles if legs & other == legs != other)
    return min(mothers, default=_COLLISION)


def _renamed(record: _Record, names: Mapping[int, int], within: int = -1) -> _Record:
    """With other tags on the particles and junctions that descend from these legs; by default, on all."""

    def tags(old: Sequence[int], legs: int) -> tuple[int, ...]:
        return tuple(names.get(tag, tag) if legs & within == legs else tag for tag in old)

    particles = {legs: tuple(tags(own, legs) for own in sides) for legs, sides in record.particles.items()}
    junctions = (j._replace(tags=tags(j.tags, j.vertex or -1)) for j in record.junctions)
    return _Record(particles, tuple(junctions), record.changes)
