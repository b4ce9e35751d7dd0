"""Rewrites a model so that its Lorentz structures have plain numbers as their coefficients.

Parameters in a structure join the coupling. A function of the momenta becomes the coupling's form factor. A
custom propagator becomes a vertex of two legs, with its denominator as the form factor.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sigmakin.model.expressions import names_in
from sigmakin.model.form_factors import form_factor
from sigmakin.model.model import TENSOR
from sigmakin.model.scalar_factors import structure_parts
from sigmakin.model.source import (
    ZERO,
    FormFactor,
    ModelSource,
    SourceCoupling,
    SourceParticle,
    SourcePropagator,
    SourceTerm,
    SourceVertex,
)
from sigmakin.model.structures import LORENTZ_TENSORS, UnsupportedStructureError, renumbered

_PROPAGATOR = "propagator"  # the name of the coupling i that goes with each
_USUAL_DENOMINATOR = "P(-1,id)*P(-1,id) - Mass(id)**2 + 1j*abs(Mass(id))*Width(id)"
_OF_A_LEG = re.compile(r"\b(Mass|Width|OverMass2)\(\s*(\d+)\s*\)")
# A propagator numbers a tensor's indices 1 and 51 at one end, and 2 and 52 at the other.
_TENSOR_INDICES = {1: 1001, 51: 2001, 2: 1002, 52: 2002}


def with_masses(text: str, legs: Sequence[SourceParticle]) -> str:
    """The structure with the parameters that UFO's Mass(n), Width(n) and OverMass2(n) stand for."""

    def parameter(call: re.Match[str]) -> str:
        if not 0 < int(call[2]) <= len(legs):
            return call[0]
        leg = legs[int(call[2]) - 1]
        inverse = f"(1/{leg.mass}**2 if {leg.mass} else 0)"
        return {"Mass": leg.mass, "Width": leg.width, "OverMass2": inverse}[call[1]]

    return _OF_A_LEG.sub(parameter, text)


def with_plain_structures(source: ModelSource) -> ModelSource:
    """A term that cannot be rewritten gets a coupling of its own, which `refused_couplings` explains."""
    rewriting = _Rewriting(source)
    vertices = tuple(map(rewriting.vertex, source.vertices))
    two_legs = {
        (particle.pdg, has_width): rewriting.vertex(_as_vertex(particle, propagator, has_width))
        for particle in source.particles
        if particle.pdg >= particle.anti and (propagator := source.propagators.get(particle.pdg))
        for has_width in (True, False)
    }
    return replace(
        source,
        vertices=vertices,
        couplings=rewriting.couplings,
        form_factors=rewriting.form_factors,
        propagator_vertices=two_legs,
        refused_couplings=rewriting.refused,
    )


def _as_vertex(particle: SourceParticle, propagator: SourcePropagator, has_width: bool) -> SourceVertex:
    """The particle leaves by leg 1. Its momentum is that of the numerator, as in p̸ + m."""
    text = f"({propagator.numerator})/({propagator.denominator or _USUAL_DENOMINATOR})"
    text = renumbered(
        text.replace("IdentityL(", "Metric("), _TENSOR_INDICES if particle.spin == TENSOR else {}
    )
    text = re.sub(r"\bid\b", "1", text)
    text = with_masses(text, [particle if has_width else particle._replace(width=ZERO)])
    return SourceVertex((particle.pdg, particle.anti), (SourceTerm("1", text, _PROPAGATOR),))


class _Rewriting:
    def __init__(self, source: ModelSource) -> None:
        self._functions = source.functions
        self.couplings = {**source.couplings, _PROPAGATOR: SourceCoupling("1j", {})}
        self.form_factors: dict[str, FormFactor] = {}
        self.refused: dict[str, str] = {}
        self._is_plain = functools.cache(_is_plain)

    def vertex(self, vertex: SourceVertex) -> SourceVertex:
        return vertex._replace(terms=tuple(new for term in vertex.terms for new in self._terms(term)))

    def _terms(self, term: SourceTerm) -> list[SourceTerm]:
        if self._is_plain(term.lorentz):
            return [term]
        try:
            return list(self._parts(term))
        except UnsupportedStructureError as feature:
            name = f"{term.coupling}*({term.lorentz})"
            self.couplings[name], self.refused[name] = self.couplings[term.coupling], str(feature)
            return [term._replace(coupling=name)]

    def _parts(self, term: SourceTerm) -> Iterator[SourceTerm]:
        coupling = self.couplings[term.coupling]
        for constant, varying, tensors in structure_parts(term.lorentz):
            name = "*".join(filter(None, (term.coupling, constant, varying)))
            self.couplings[name] = coupling._replace(expression=f"({coupling.expression})*{constant or 1}")
            if varying:
                self.form_factors[name] = form_factor(varying, self._functions)
            yield SourceTerm(term.color, tensors, name)


def _is_plain(text: str) -> bool:
    """Judged by its names and operators, since most structures of a large model are never expanded."""
    only_tensors = set(names_in(text)) <= LORENTZ_TENSORS.keys() | {"complex"}
    return only_tensors and not re.search(r"/(?!\s*[\d.]+(?![\d.]|\s*\*\*))|\*\*(?!\s*\d+(?![\d.]))", text)
