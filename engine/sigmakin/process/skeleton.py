"""Which couplings and masses can meet in one diagram of a family.

A *skeleton* is the graph of the family's currents without their legs, spins and colours, so it is small. It
tells what a process depends on, and how large an expansion in its parameters is, before any is compiled.
"""

from typing import NamedTuple

from sigmakin.process.currents import Current, Join, below
from sigmakin.process.family import Family
from sigmakin.process.rules import Mass, RuleBook

CONSTANT = -1  # in place of a symbol, for a term of a vertex that no parameter changes


class Bone(NamedTuple):
    """A vertex: a sum of terms with one symbol each, times the currents that meet there."""

    symbols: tuple[int, ...]
    parts: tuple[int, ...]  # places in `Skeleton.currents`; external legs are left out


class Skeleton(NamedTuple):
    currents: list[tuple[Bone, ...]]  # each after its parts; the last is the amplitude
    masses: frozenset[int]  # the symbols of propagators' masses, and of their widths in s-channels
    t_channel_widths: frozenset[int]


def skeleton_of(family: Family, rules: RuleBook) -> Skeleton:
    places: dict[Current, int] = {}
    distinct: dict[tuple[Bone, ...], int] = {}
    by_vertex: dict[int, tuple[int, ...]] = {}

    def bone(join: Join) -> Bone:
        if id(join.vertex) not in by_vertex:
            rule, symbols = rules[join.vertex]
            own = (piece.coefficient.symbols for piece in rule.pieces)
            by_vertex[id(join.vertex)] = tuple(
                sorted({family.symbols[symbols[each[0]]] if each else CONSTANT for each in own})
            )
        return Bone(by_vertex[id(join.vertex)], tuple(sorted(places[p] for p in join.parts if p.joins)))

    incoming = sum(1 << number for number, leg in enumerate(family.trees.legs) if leg.incoming)
    masses: set[int] = set()
    t_channel_widths: set[int] = set()
    for current in below(family.trees.joins):
        if current.joins:
            places[current] = distinct.setdefault(tuple(sorted(set(map(bone, current.joins)))), len(distinct))
            mass, width = current.particle.mass, current.particle.width
            if mass:
                masses.add(family.symbols[Mass(mass)])
            if mass and width:
                is_t_channel = current.legs & incoming not in (0, incoming)
                (t_channel_widths if is_t_channel else masses).add(family.symbols[Mass(width)])
    amplitude = tuple(sorted(set(map(bone, family.trees.joins))))
    return Skeleton([*distinct, amplitude], frozenset(masses), frozenset(t_channel_widths))
