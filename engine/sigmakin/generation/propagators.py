"""The propagators and the powers of α_s of every subprocess, found without listing its diagrams."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from sigmakin.backends.library import cache_key, cached
from sigmakin.compiler.driver import Source
from sigmakin.compiler.resolution import Resolved
from sigmakin.generation.topology import Propagator, propagator_of
from sigmakin.process.currents import Current, Join, VertexIndex, below, members
from sigmakin.process.flavours import FlavouredLeg, Flavours, expand
from sigmakin.process.rules import Mass
from sigmakin.process.structure import ProcessStructure
from sigmakin.process.trees import grow


class Anatomy(NamedTuple):
    """Subprocesses of one family and with the same masses share one, in the flavours of the first."""

    propagators: frozenset[Propagator]
    strong_powers: frozenset[int]  # of g_s in the diagrams, and so of α_s in their squares


def anatomies(resolved: Resolved, structure: ProcessStructure) -> list[Anatomy]:
    return cached(cache_key("anatomies", resolved.code_id), lambda: _anatomies(resolved.source, structure))


def _anatomies(source: Source, structure: ProcessStructure) -> list[Anatomy]:
    index, definition, incoming = VertexIndex(source.interactions), source.definition, structure.incoming
    chains = expand(index, definition) if definition.decays else None
    grown: dict[object, tuple[set[tuple[int, int]], frozenset[int]]] = {}
    reordered: dict[object, Anatomy] = {}
    found = []
    for number, (family, order, pdg_ids, symbols, _) in enumerate(structure.subprocesses):
        kind = family, tuple(symbol for symbol in symbols if isinstance(symbol, Mass))
        if kind not in grown:
            legs = [FlavouredLeg(pdg) for pdg in pdg_ids]
            is_lowest = not definition.amplitude_orders and not definition.squared_orders
            plain = Flavours(definition, tuple(legs[:incoming]), tuple(legs[incoming:]), is_lowest)
            joins = grow(index, chains[number] if chains else plain).joins
            lines = {(current.legs, current.particle.pdg) for current in below(joins) if current.joins}
            grown[kind] = lines, _strong_powers(joins, source)
        if (kind, order) not in reordered:
            lines, powers = grown[kind]
            sides = ((sum(1 << order[leg] for leg in members(legs)), pdg) for legs, pdg in lines)
            own = frozenset(
                propagator_of(side, pdg, incoming, structure.legs - incoming) for side, pdg in sides
            )
            reordered[kind, order] = Anatomy(own, powers)
        found.append(reordered[kind, order])
    return found


def _strong_powers(closings: Sequence[Join], source: Source) -> frozenset[int]:
    """The couplings decide, not the order QCD: the gluons' effective coupling to the Higgs boson has none."""

    def of_joins(joins: Sequence[Join]) -> frozenset[int]:
        powers: set[int] = set()
        for join in joins:
            own = {power for term in join.vertex.terms for power in source.traits[term.coupling]}
            for part in join.parts:
                own = {one + other for one in own for other in of_current(part)}
            powers |= own
        return frozenset(powers or [0])

    @functools.cache
    def of_current(current: Current) -> frozenset[int]:
        return of_joins(current.joins)

    return of_joins(closings)
