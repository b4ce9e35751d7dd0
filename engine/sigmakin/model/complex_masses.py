"""The complex-mass scheme (Denner et al., Nucl. Phys. B560 (1999) 33), with MadGraph's conventions.

An unstable particle's mass becomes μ = √(m² − imΓ) in every coupling, as it does in the propagator. That
is an analytic continuation of the theory, so gauge invariance survives the widths.

The scheme is a change to a model's source. Each parameter that depends on such a mass gets a complex twin,
and the couplings are written in terms of the twins.
"""

import functools
import math
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import NamedTuple

from sigmakin.model.derivation import Derivation, FormulaFault
from sigmakin.model.expressions import in_order_of_use, names_in, substituted
from sigmakin.model.inputs import Inputs
from sigmakin.model.source import ZERO, ExternalParameter, InternalParameter, ModelSource
from sigmakin.model.structures import LORENTZ_TENSORS

FIXED, COMPLEX_MASS = WIDTH_SCHEMES = ("fixed", "complex_mass")

_W = 24
_UNRESTRICTED_W_MASS = 80.385  # MadGraph's default where no restriction card gives it numbers to start from
_W_MASS = "cmath.sqrt(MZ**2/2 + cmath.sqrt(MZ**4/4 - aEW*cmath.pi*MZ**2/(Gf*cmath.sqrt(2))))"
_FERMI_CONSTANT = "aEW*cmath.pi*MZ**2/(cmath.sqrt(2)*{w}**2*(MZ**2 - {w}**2))"

CardValues = Mapping[str, float | None]  # of every external parameter, with None for a width that is Auto


class ComplexMasses(NamedTuple):
    """What the scheme has made of a model, beside its couplings."""

    real: Inputs  # the same parameters with real masses in the couplings, from which widths are computed
    derived_widths: tuple[str, ...]  # of the particles whose mass is a formula
    refused: Mapping[int, str]  # by PDG code, the feature to name when a process needs that particle


def with_masses_as_inputs(
    source: ModelSource, card: CardValues | None
) -> tuple[ModelSource, CardValues | None]:
    """Frees the W mass in place of the Fermi constant, and makes each Yukawa mass its particle's mass.

    `card` is the restriction, which is returned with the W mass in it.
    """
    masses = {particle.pdg: particle.mass for particle in source.particles}
    external = list(source.external)
    internal = list(source.internal)
    values = {p.name: p.default for p in external} | {name: v or 0.0 for name, v in (card or {}).items()}
    if w_mass := _w_mass_from_fermi_constant(source, masses.get(_W, ZERO), values):
        external = [p for p in external if p.name != "Gf"]
        external.append(ExternalParameter(masses[_W], _UNRESTRICTED_W_MASS, "MASS", (_W,)))
        internal = [p for p in internal if p.name != masses[_W]]
        internal.append(InternalParameter("Gf", _FERMI_CONSTANT.format(w=masses[_W])))
        card = card and {**card, masses[_W]: w_mass}
    yukawas = [p for p in external if p.block == "YUKAWA" and len(p.code) == 1 and p.code[0] in masses]
    internal += [InternalParameter(p.name, masses[p.code[0]]) for p in yukawas]
    kept = tuple(p for p in external if p not in yukawas)
    return replace(source, external=kept, internal=in_order_of_use(internal)), card


def _w_mass_from_fermi_constant(source: ModelSource, name: str, values: Mapping[str, float]) -> float | None:
    """The W mass, if the model derives it from α, G_F and the Z mass as the Standard Model does."""
    if name == ZERO or name in values or "Gf" not in values:
        return None
    # A correction that vanishes at the model's defaults does not at the second point.
    elsewhere = {key: value * 1.001 or 1e-3 for key, value in values.items()}
    masses = []
    for point in (values, elsewhere):
        derivation = Derivation(source, point)
        own, standard = derivation.mass(name), derivation.mass(_W_MASS)
        if isinstance(own, FormulaFault) or isinstance(standard, FormulaFault):
            return None
        if not math.isclose(own, standard, rel_tol=1e-12):
            return None
        masses.append(own)
    return masses[0]


def with_complex_masses(inputs: Inputs) -> tuple[Inputs, ComplexMasses]:
    """Puts the complex masses into the couplings. `inputs` comes from `with_masses_as_inputs`."""
    source = inputs.source
    formulas = {p.name: p for p in source.internal}
    vanishing = {ZERO, *(name for name, value in inputs.fixed.items() if value == 0)}
    widths = {
        p.mass: p.width
        for p in reversed(source.particles)
        if not p.unphysical and vanishing.isdisjoint((p.mass, p.width))
    }
    twins = {
        mass: f"cmath.sqrt({mass}**2 - 1j*abs({mass})*{width})*{_sign(mass)}"
        for mass, width in widths.items()
        if mass not in formulas
    }
    # The masses of stable particles and all widths are real, whatever they depend on.
    stay_real = {name for p in source.particles for name in (p.mass, p.width)} - widths.keys()
    for name, expression, _ in source.internal:
        if name not in stay_real and not twins.keys().isdisjoint(names_in(expression)):
            twins[name] = _with_twins(expression, twins)

    # Gauge invariance ties a derived mass to its formula, so the formula gives the width too.
    derived = {mass: width for mass, width in widths.items() if mass in formulas and mass in twins}
    for mass, width in derived.items():
        formulas[mass] = InternalParameter(mass, f"cmath.sqrt(re({_twin(mass)}**2))*{_sign(_twin(mass))}")
        formulas[width] = InternalParameter(width, f"-im({_twin(mass)}**2)/abs({mass})")
    formulas |= {_twin(name): InternalParameter(_twin(name), text, False) for name, text in twins.items()}
    lost = set(derived.values())
    real = replace(
        inputs,
        source=replace(
            source,
            external=tuple(p for p in source.external if p.name not in lost),
            internal=in_order_of_use(list(formulas.values())),
        ),
        defaults={name: value for name, value in inputs.defaults.items() if name not in lost},
    )
    couplings = {
        name: coupling._replace(expression=_with_twins(coupling.expression, twins))
        for name, coupling in source.couplings.items()
    }
    scalars = twins.keys() - LORENTZ_TENSORS.keys()
    structure = functools.cache(lambda text: _with_twins(text, scalars))
    vertices = tuple(
        vertex._replace(terms=tuple(term._replace(lorentz=structure(term.lorentz)) for term in vertex.terms))
        for vertex in source.vertices
    )
    refused = {}
    for particle in (p for p in source.particles if p.mass in widths):
        if particle.mass not in twins:
            refused[particle.pdg] = f"a complex mass that is derived from real inputs ({particle.mass})"
        elif particle.custom_propagator:
            refused[particle.pdg] = "a custom propagator with a complex mass"
    scheme = ComplexMasses(real, tuple(derived.values()), refused)
    return replace(real, source=replace(real.source, couplings=couplings, vertices=vertices)), scheme


def _twin(name: str) -> str:
    return f"complex_{name}"


def _sign(name: str) -> str:
    """A Majorana fermion's mass may be negative."""
    return f"(-1 if re({name}) < 0 else 1)"


def _with_twins(expression: str, names: Container[str]) -> str:
    return substituted(expression, lambda name: _twin(name) if name in names else name)
