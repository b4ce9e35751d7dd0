"""The vertices, propagators and external states of the graphs' currents, as tables for `density_matrices`."""

import cmath
import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sigmakin.compiler.resolution import Resolved
from sigmakin.generation.clustering.graph import SubprocessGraph, VertexUse
from sigmakin.model.model import FERMION
from sigmakin.process.lorentz import Monomial, collect, normal_form, rename

HELICITIES = (-1, 0, 1)


class VertexKind(NamedTuple):
    """What a kernel must know of a vertex. Its leg 0 is open, and each monomial has a coefficient."""

    spins: tuple[int, ...]
    monomials: tuple[Monomial, ...]


class TermRow(NamedTuple):
    """One colour structure of a vertex. Each is squared by itself, as in MadEvent."""

    kind: Any
    is_swapped: Any  # whether the second part of the join is the vertex's leg 1
    first_coefficient: Any


class LineRow(NamedTuple):
    """The reals of a current."""

    mass: Any  # with its sign
    width: Any
    real_term: Any  # of the numerator; see `mass_term`
    imaginary_term: Any


def vertex_tables(
    resolved: Resolved, graphs: Sequence[SubprocessGraph]
) -> tuple[tuple[VertexKind, ...], dict[str, np.ndarray]]:
    kinds: dict[VertexKind, int] = {}
    terms: list[TermRow] = []
    coefficients: list[complex] = []

    @functools.cache
    def range_of(uses: tuple[VertexUse, ...]) -> tuple[int, int]:
        first = len(terms)
        for kind, is_swapped, own in (term for use in uses for term in _terms(resolved, use)):
            terms.append(TermRow(kinds.setdefault(kind, len(kinds)), is_swapped, len(coefficients)))
            coefficients.extend(own)
        return first, len(terms) - first

    ranges = [[range_of(uses) for uses in graph.vertex_sets] for graph in graphs]
    line = functools.cache(functools.partial(_line, resolved))
    helicities = [[[each in leg.helicities for each in HELICITIES] for leg in own.legs] for own in graphs]
    return tuple(kinds), {
        "first_vertex_sets": np.cumsum([0, *map(len, ranges)], dtype=np.int32),
        "vertex_sets": np.concatenate(ranges, dtype=np.int32),
        "vertex_terms": np.array(terms, np.int32),
        "vertex_coefficients": np.array(coefficients, complex).view(np.float64),
        "lines": np.array([line(row.pdg, not row.products) for graph in graphs for row in graph.rows]),
        "leg_helicities": np.array(helicities, np.float64),
    }


def _terms(resolved: Resolved, use: VertexUse) -> list[tuple[VertexKind, bool, list[complex]]]:
    interactions, point = resolved.source.interactions, resolved.point
    vertex, strong = interactions.vertices[use.vertex], math.sqrt(4 * math.pi * point.alpha_s)
    spins = [interactions.particles[pdg].spin for pdg in vertex.particles]
    operands = sorted(use.legs, key=spins.__getitem__)
    order = [3 - sum(operands), *operands]
    by_color: dict[object, list[tuple[Monomial, complex]]] = defaultdict(list)
    for term in vertex.terms:
        coupling = sum(value * strong**power for power, value in point.couplings[term.coupling].items())
        renamed = rename(normal_form(term.lorentz), [order.index(leg) for leg in range(3)])
        by_color[term.color] += [(monomial, weight * coupling) for monomial, weight in renamed]
    return [
        (
            VertexKind(tuple(spins[leg] for leg in order), tuple(monomial for monomial, _ in polynomial)),
            tuple(operands) != use.legs,
            [coefficient for _, coefficient in polynomial],
        )
        for polynomial in (collect(iter(own)) for own in by_color.values())
        if polynomial
    ]


def _line(resolved: Resolved, pdg: int, is_t_channel: bool) -> LineRow:
    particle, scheme = resolved.source.interactions.particles.get(pdg), resolved.source.widths
    if not particle or not (mass := resolved.point.masses.get(particle.mass or "", 0.0)):
        return LineRow(0.0, 0.0, 0.0, 0.0)
    width = resolved.point.masses.get(scheme.width(particle, is_t_channel) or "", 0.0)
    square = complex(mass * mass, -abs(mass) * width * scheme.complex_masses)
    term = math.copysign(1, mass) * cmath.sqrt(square) if particle.spin == FERMION else 1 / square
    return LineRow(mass, width, term.real, term.imag)
