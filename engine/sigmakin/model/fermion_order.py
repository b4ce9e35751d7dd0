"""Gives MadGraph's reading to the vertices whose meaning depends on the order of their fermions.

A UFO lists each pair of fermions as antiparticle, then particle. Where a particle comes first, or a Majorana
fermion precedes an antiparticle, MadGraph exchanges the two in the Lorentz structure. That turns a
left-handed vector coupling into a right-handed one. Models are validated with MadGraph, so its reading holds.
"""

from dataclasses import replace

from sigmakin.model.model import FERMION, is_fermion
from sigmakin.model.source import ModelSource, SourceVertex
from sigmakin.model.structures import renumbered


def with_madgraph_order(source: ModelSource) -> ModelSource:
    spins = {particle.pdg: particle.spin for particle in source.particles}
    majoranas = {p.pdg for p in source.particles if p.pdg == p.anti}

    def pairs(vertex: SourceVertex) -> list[tuple[int, int]]:
        """The legs of its fermions, two by two."""
        legs = [leg for leg, pdg in enumerate(vertex.particles) if is_fermion(spins.get(pdg, 1))]
        return list(zip(legs[::2], legs[1::2], strict=False))

    # An antifermion is what precedes its own antiparticle in some vertex, or else has a negative code.
    opening = {
        vertex.particles[first]
        for vertex in source.vertices
        for first, second in pairs(vertex)
        if vertex.particles[first] == -vertex.particles[second]
    }
    anti = {-pdg if -pdg in opening else pdg for pdg in spins if pdg < 0}

    def is_backwards(first: int, second: int) -> bool:
        is_exchanged = first != second and first not in anti and (-first in anti or second in anti)
        return is_exchanged and spins[first] == spins[second] == FERMION

    def as_read(vertex: SourceVertex) -> SourceVertex:
        own = pairs(vertex)
        if len(own) > 1 and any(vertex.particles[leg] in majoranas for pair in own for leg in pair):
            return vertex  # MadGraph has no reading of it, so it means what it says
        backwards = [(a + 1, b + 1) for a, b in own if is_backwards(vertex.particles[a], vertex.particles[b])]
        if not (numbers := {**dict(backwards), **{b: a for a, b in backwards}}):
            return vertex
        terms = (term._replace(lorentz=renumbered(term.lorentz, numbers)) for term in vertex.terms)
        return vertex._replace(terms=tuple(terms))

    return replace(source, vertices=tuple(map(as_read, source.vertices)))
