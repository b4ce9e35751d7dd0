"""Builds the particles and vertices that remain of a model after its restriction, in unitary gauge."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sigmakin.model.color_structures import REPRESENTATIONS, color_structure
from sigmakin.model.fermion_order import antifermions
from sigmakin.model.form_factors import scalar_products_in
from sigmakin.model.model import (
    SCALAR,
    SPINS,
    VECTOR,
    CouplingOrder,
    Interactions,
    Particle,
    Vertex,
    VertexTerm,
)
from sigmakin.model.names import particle_names
from sigmakin.model.source import ModelSource, SourceParticle, SourceTerm, SourceVertex
from sigmakin.model.structures import UnsupportedStructureError, fitting_structure
from sigmakin.model.survey import ModelSurvey

_NO_LIMIT = 99  # UFO's expansion_order for an order that may appear any number of times


def build_interactions(source: ModelSource, found: ModelSurvey, refused: Mapping[int, str]) -> Interactions:
    """`refused` gives, by PDG code, a feature for which that particle is not supported."""
    physical = [particle for particle in source.particles if not particle.unphysical]
    names = particle_names(physical)
    particles = {p.pdg: _particle(p, names[p.pdg], source, found, refused.get(p.pdg)) for p in physical}
    propagators = {
        (pdg, has_width): _propagator(vertex, source, found, particles[pdg])
        for (pdg, has_width), vertex in source.propagator_vertices.items()
        if pdg in particles and not particles[pdg].unsupported
    }
    for vertex in propagators.values():
        for pdg in vertex.particles if vertex.unsupported else ():
            feature = f"a custom propagator with {vertex.unsupported}"
            particles[pdg] = replace(particles[pdg], unsupported=feature)
    vertices = [
        part
        for vertex in source.vertices
        if all(pdg in particles for pdg in vertex.particles)
        for part in _split_by_orders(vertex, source, found, particles)
    ]
    orders = {
        name: CouplingOrder(
            order.hierarchy, order.expansion_order if 0 < order.expansion_order < _NO_LIMIT else None
        )
        for name, order in source.orders.items()
    }
    return Interactions(
        particles, tuple(vertices), orders, antifermions(source), source.form_factors, propagators
    )


def _particle(
    particle: SourceParticle, name: str, source: ModelSource, found: ModelSurvey, unsupported: str | None
) -> Particle:
    if particle.spin not in SPINS:
        unsupported = f"the spin 2s + 1 = {particle.spin}"
    elif particle.color not in REPRESENTATIONS:
        unsupported = f"the colour representation {particle.color}"
    elif not particle.propagating:
        unsupported = "a non-propagating field"
    elif particle.spin == VECTOR and particle.mass in found.masses and _lacks_goldstone(particle, source):
        unsupported = "a massive vector with no marked Goldstone boson in a model for Feynman gauge only"
    elif fault := found.faulty_masses.get(particle.mass) or found.faulty_masses.get(particle.width):
        kind = "a mass or width that runs" if fault.running else "a mass or width without a value"
        unsupported = f"{kind} ({fault.origin} {fault.reason})"
    mass, width = (name if name in found.masses else None for name in (particle.mass, particle.width))
    return Particle(
        name, particle.pdg, particle.anti, particle.spin, particle.color, mass, width, unsupported
    )


def _lacks_goldstone(vector: SourceParticle, source: ModelSource) -> bool:
    """A model for Feynman gauge holds in unitary gauge only once its Goldstone bosons are taken out."""
    return source.feynman_gauge_only and not any(
        p.unphysical and p.spin == SCALAR and (p.mass, p.charge) == (vector.mass, vector.charge)
        for p in source.particles
    )


def _split_by_orders(
    vertex: SourceVertex, source: ModelSource, found: ModelSurvey, particles: Mapping[int, Particle]
) -> Iterator[Vertex]:
    groups: dict[tuple[tuple[str, int], ...], list[SourceTerm]] = {}
    for term in _surviving(vertex, found):
        orders = sorted(item for item in source.couplings[term.coupling].orders.items() if item[1])
        groups.setdefault(tuple(orders), []).append(term)
    legs = [particles[pdg] for pdg in vertex.particles]
    for key, terms in groups.items():
        try:
            _check_legs(legs)
            expanded = _expanded(terms, legs, source, found)
        except UnsupportedStructureError as feature:
            yield Vertex(vertex.particles, (), key, str(feature))
        else:
            yield Vertex(vertex.particles, expanded, key)


def _propagator(vertex: SourceVertex, source: ModelSource, found: ModelSurvey, particle: Particle) -> Vertex:
    """It leaves colour as it is, and so has the colour structure of two singlets."""
    legs = [replace(particle, color=1)] * 2
    try:
        return Vertex(vertex.particles, _expanded(_surviving(vertex, found), legs, source, found), ())
    except UnsupportedStructureError as feature:
        return Vertex(vertex.particles, (), (), str(feature))


def _surviving(vertex: SourceVertex, found: ModelSurvey) -> list[SourceTerm]:
    return [t for t in vertex.terms if t.coupling in found.faulty_couplings or found.powers.get(t.coupling)]


def _check_legs(legs: Sequence[Particle]) -> None:
    for leg in legs:
        if leg.unsupported:
            raise UnsupportedStructureError(f"{leg.unsupported} ({leg.name})")
    if len(legs) < 3:
        raise UnsupportedStructureError("a vertex of fewer than three legs")


def _expanded(
    terms: Sequence[SourceTerm], legs: Sequence[Particle], source: ModelSource, found: ModelSurvey
) -> tuple[VertexTerm, ...]:
    spins, colors = tuple(leg.spin for leg in legs), tuple(leg.color for leg in legs)
    for term in terms:
        if feature := source.refused_couplings.get(term.coupling):
            raise UnsupportedStructureError(feature)
        if form_factor := source.form_factors.get(term.coupling):
            named = {leg for pair in scalar_products_in(form_factor.expression).values() for leg in pair}
            if not named <= set(range(len(legs))):
                raise UnsupportedStructureError(
                    "a form factor with the momentum of a leg that does not exist"
                )
        if fault := found.faulty_couplings.get(term.coupling):
            raise UnsupportedStructureError(f"a coupling in which {fault.origin} {fault.reason}")
    return tuple(
        VertexTerm(color_structure(term.color, colors), fitting_structure(term.lorentz, spins), term.coupling)
        for term in terms
    )
