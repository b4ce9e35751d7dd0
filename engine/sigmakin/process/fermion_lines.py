"""Finds the diagrams in which a vertex has no single meaning.

MadGraph reads a vertex of two Dirac particles backwards; see `model.fermion_order`. If that fermion line
reverses its arrow again, MadGraph's reading changes from diagram to diagram, and breaks crossing symmetry.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from sigmakin.model.fermion_order import fermion_pairs
from sigmakin.model.model import Interactions, Vertex, is_fermion
from sigmakin.process.currents import Current, Join, below
from sigmakin.process.lorentz import normal_form, rename


class _Line(NamedTuple):
    """What matters of a stretch of a fermion line."""

    reversals: int  # of its arrow, up to 2; a vertex with a Majorana fermion may be one
    backwards: Vertex | None  # a vertex on it that changes when it is read backwards


def ambiguous_vertex(interactions: Interactions, closing: Sequence[Join]) -> Vertex | None:
    """Such a vertex in the trees that end at these joins, if there is one."""
    fermions = {pdg for pdg, particle in interactions.particles.items() if is_fermion(particle.spin)}

    def at_vertex(vertex: Vertex, pair: tuple[int, int]) -> _Line:
        ends = [interactions.particles[vertex.particles[leg]] for leg in pair]
        if any(end.pdg == end.anti for end in ends):
            return _Line(1, None)
        antifermions = sum(end.pdg in interactions.antifermions for end in ends)
        is_backwards = not antifermions and ends[0] != ends[1] and _changes(vertex, pair)
        return _Line(int(antifermions != 1), vertex if is_backwards else None)

    def through(join: Join, pair: tuple[int, int]) -> set[_Line]:
        own = [lines(part) for leg, part in zip(join.vertex_legs, join.parts, strict=True) if leg in pair]
        return {
            _Line(min(sum(counts), 2), next(filter(None, vertices), None))
            for stretches in itertools.product([at_vertex(join.vertex, pair)], *own)
            for counts, vertices in [zip(*stretches, strict=True)]
        }

    @functools.cache
    def lines(current: Current) -> set[_Line]:
        """The stretches that end in a fermion's current."""
        found = (
            through(join, pair)
            for join in current.joins
            for pair in fermion_pairs(join.vertex.particles, fermions)
            if not set(pair) <= set(join.vertex_legs)
        )
        return set().union(*found) or {_Line(0, None)}

    joins = [*closing, *(join for current in below(closing) for join in current.joins)]
    vertices = {id(join.vertex): join.vertex for join in joins}.values()
    if not any(
        at_vertex(v, pair).backwards for v in vertices for pair in fermion_pairs(v.particles, fermions)
    ):
        return None
    every_line = (
        line
        for join in joins
        for pair in fermion_pairs(join.vertex.particles, fermions)
        for line in through(join, pair)
    )
    return next((line.backwards for line in every_line if line.backwards and line.reversals > 1), None)


@functools.lru_cache(maxsize=1024)
def _changes(vertex: Vertex, pair: tuple[int, int]) -> bool:
    """Whether exchanging the two fermions in its Lorentz structures gives another vertex."""
    legs = range(len(vertex.particles))
    exchanged = [dict(zip(pair, pair[::-1], strict=True)).get(leg, leg) for leg in legs]
    return any(
        rename(polynomial, exchanged) != tuple((monomial, -c) for monomial, c in rename(polynomial, legs))
        for polynomial in (normal_form(term.lorentz) for term in vertex.terms)
    )
