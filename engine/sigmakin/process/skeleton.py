"""Which couplings and masses can meet in one diagram of a family.

A *skeleton* is the graph of the family's currents without their legs, spins and colours, so it is small. It
tells what a process depends on, and how large an expansion in its parameters is, before any is compiled.
"""

from collections.abc import Iterable
from typing import NamedTuple

from sigmakin.model.model import Vertex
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
    masses: frozenset[int]  # the symbols of propagators and form factors, except for the next
    t_channel_widths: frozenset[int]


def skeleton_of(family: Family, rules: RuleBook) -> Skeleton:
    places: dict[Current, int] = {}
    distinct: dict[tuple[Bone, ...], int] = {}
    by_vertex: dict[int, tuple[int, ...]] = {}
    masses: set[int] = set()
    t_channel_widths: set[int] = set()

    def couplings(vertex: Vertex) -> tuple[int, ...]:
        if id(vertex) not in by_vertex:
            rule, symbols = rules[vertex]
            masses.update(family.symbols[symbol] for symbol in symbols if isinstance(symbol, Mass))
            own = {piece.coefficient.symbols for piece in rule.pieces}
            by_vertex[id(vertex)] = tuple(
                sorted(family.symbols[symbols[n[0]]] if n else CONSTANT for n in own)
            )
        return by_vertex[id(vertex)]

    def bones(joins: Iterable[Join]) -> tuple[Bone, ...]:
        found = {
            Bone(couplings(vertex), tuple(sorted(places[part] for part in parts if part.joins)))
            for vertex, _, parts in joins
        }
        return tuple(sorted(found))

    incoming = sum(1 << number for number, leg in enumerate(family.trees.legs) if leg.incoming)
    for current in below(family.trees.joins):
        if not current.joins:
            continue
        place, particle = distinct.setdefault(bones(current.joins), len(distinct)), current.particle
        if custom := [own for has_width in (True, False) if (own := rules.propagator(particle, has_width))]:
            place = distinct.setdefault(
                tuple(Bone(couplings(own), (place,)) for own in custom), len(distinct)
            )
        places[current] = place
        if particle.mass:
            masses.add(family.symbols[Mass(particle.mass)])
        if particle.mass and particle.width:
            is_t_channel = current.legs & incoming not in (0, incoming)
            (t_channel_widths if is_t_channel else masses).add(family.symbols[Mass(particle.width)])
    amplitude = bones(family.trees.joins)
    return Skeleton([*distinct, amplitude], frozenset(masses), frozenset(t_channel_widths))
