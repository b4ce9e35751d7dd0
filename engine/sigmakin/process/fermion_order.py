"""Finds the vertices whose meaning depends on how a program reads the order of their fermions.

A UFO lists each fermion line as antiparticle, then particle. Where a particle comes first, or a Majorana
fermion precedes an antiparticle, MadGraph reads the line's Dirac matrices backwards, and so exchanges left
and right in a vector coupling. A model does not say which reading its author meant.
"""

from sigmakin.model.model import FERMION, Interactions, Vertex
from sigmakin.process.lorentz import normal_form, rename


def antifermions(interactions: Interactions) -> frozenset[int]:
    """The PDG codes that the model treats as antifermions.

    Those are the Dirac fermions that come first in a vertex with their own antiparticle. For a fermion
    without such a vertex, it is the negative code.
    """
    particles = interactions.particles
    opening = set()
    for vertex in interactions.vertices:
        fermions = [pdg for pdg in vertex.particles if particles[pdg].spin == FERMION]
        if len(fermions) == 2 and fermions[0] == -fermions[1]:
            opening.add(fermions[0])
    negative = (pdg for pdg, particle in particles.items() if particle.spin == FERMION and pdg < 0)
    return frozenset(-pdg if -pdg in opening else pdg for pdg in negative)


def is_ambiguous(vertex: Vertex, anti: frozenset[int]) -> bool:
    """Whether MadGraph would read a fermion line of this vertex backwards, and that changes the vertex."""
    legs = range(len(vertex.particles))
    for term in vertex.terms:
        polynomial = normal_form(term.lorentz)
        chains = {atom[1:3] for monomial, _ in polynomial for atom in monomial if atom[0] == "chain"}
        for row, column in chains:
            first, second = vertex.particles[column], vertex.particles[row]
            if first != second and first not in anti and (-first in anti or second in anti):
                exchanged = rename(polynomial, [{row: column, column: row}.get(leg, leg) for leg in legs])
                if exchanged != tuple((monomial, -number) for monomial, number in rename(polynomial, legs)):
                    return True
    return False
