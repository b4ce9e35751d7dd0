"""Gives MadGraph's reading to the vertices whose meaning depends on the order of their fermions.

A UFO lists each pair of fermions as antiparticle, then particle. Where a particle comes first, or a Majorana
fermion precedes an antiparticle, MadGraph exchanges the two in the Lorentz structure. That turns a
left-handed vector coupling into a right-handed one. Models are validated with MadGraph, so its reading holds.
"""

import itertools
from collections.abc import Container, Sequence
from dataclasses import replace

from sigmakin.model.model import FERMION, is_fermion
from sigmakin.model.scalar_factors import structure_parts
from sigmakin.model.source import ModelSource, SourceVertex
from sigmakin.model.structures import (
    LORENTZ_TENSORS,
    UnsupportedStructureError,
    lorentz_structure,
    renumbered,
)


def antifermions(source: ModelSource) -> frozenset[int]:
    """The PDG codes that the model treats as antifermions.

    Those are the Dirac fermions that precede their own antiparticle in some vertex. For a fermion without
    such a vertex, it is the negative code.
    """
    fermions = {particle.pdg for particle in source.particles if is_fermion(particle.spin)}
    opening = {
        vertex.particles[first]
        for vertex in source.vertices
        for first, second in fermion_pairs(vertex.particles, fermions)
        if vertex.particles[first] == -vertex.particles[second]
    }
    return frozenset(-pdg if -pdg in opening else pdg for pdg in fermions if pdg < 0)


def with_madgraph_order(source: ModelSource) -> ModelSource:
    fermions = {p.pdg: p for p in source.particles if is_fermion(p.spin)}
    anti = antifermions(source)

    def is_backwards(first: int, second: int) -> bool:
        is_exchanged = first != second and first not in anti and (-first in anti or second in anti)
        return is_exchanged and fermions[first].spin == fermions[second].spin == FERMION

    def has_reading(vertex: SourceVertex, pairs: list[tuple[int, int]]) -> bool:
        """Whether MadGraph takes this vertex of four or more fermions. If not, it means what it says."""
        codes = vertex.particles
        if any(fermions[codes[leg]].anti == codes[leg] for pair in pairs for leg in pair):
            return False
        keeps_arrows = all((codes[a] in anti) != (codes[b] in anti) for a, b in pairs)
        return keeps_arrows or all(_joins(term.lorentz, pairs) for term in vertex.terms)

    def as_read(vertex: SourceVertex) -> SourceVertex:
        codes, pairs = vertex.particles, fermion_pairs(vertex.particles, fermions)
        backwards = [(a + 1, b + 1) for a, b in pairs if is_backwards(codes[a], codes[b])]
        if not backwards or (len(pairs) > 1 and not has_reading(vertex, pairs)):
            return vertex
        numbers = dict(backwards) | {b: a for a, b in backwards}
        terms = (term._replace(lorentz=renumbered(term.lorentz, numbers)) for term in vertex.terms)
        return vertex._replace(terms=tuple(terms))

    return replace(source, vertices=tuple(map(as_read, source.vertices)))


def fermion_pairs(particles: Sequence[int], fermions: Container[int]) -> list[tuple[int, int]]:
    """The legs of a vertex's fermions, two by two."""
    legs = [leg for leg, pdg in enumerate(particles) if pdg in fermions]
    return list(zip(legs[::2], legs[1::2], strict=False))


def _joins(text: str, pairs: list[tuple[int, int]]) -> bool:
    """Whether each fermion line of a Lorentz structure runs between the legs of one pair."""
    try:
        products = [each for part in structure_parts(text) for each in lorentz_structure(part.tensors)]
    except UnsupportedStructureError:
        return False
    for (_, factors), (first, second) in itertools.product(products, pairs):
        links = [set(own[-2:]) for name, own in factors if LORENTZ_TENSORS[name].endswith("ss")]
        reached = {first + 1}
        for _ in links:
            reached = reached.union(*(link for link in links if link & reached))
        if second + 1 not in reached:
            return False
    return True
