"""Finds what holds for any value of a model's free parameters, by evaluating it at generic points."""

import cmath
import random
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from sigmakin.model.derivation import Derivation, FormulaFault
from sigmakin.model.inputs import Inputs
from sigmakin.model.running import running_parameters
from sigmakin.model.source import ZERO

ROUND_OFF = 1e-10  # the most that is left of a coupling whose terms cancel

_GENERIC_POINTS = 3  # round-off can be exactly zero at one point, but hardly at three
# Relative distances from the defaults. The largest at which the model's formulas hold is taken.
_SPREADS = (0.05, 5e-3, 5e-4, 5e-5)
# A relative change of the parameters this small redraws round-off, and leaves a true coupling the same
# to within _SMOOTH.
_NUDGE = 1e-10
_SMOOTH = 1e-3

_Terms = Mapping[int, complex]


@dataclass(frozen=True)
class ModelSurvey:
    masses: tuple[str, ...]  # masses and widths that are not zero, and the numbers of form factors
    powers: Mapping[str, tuple[int, ...]]  # of g_s in each coupling: empty if zero, absent if it cancels
    faulty_masses: Mapping[str, FormulaFault]
    faulty_couplings: Mapping[str, FormulaFault]
    not_real: frozenset[str]  # declared real, yet complex: MadGraph takes the real part


def generic_values(inputs: Inputs) -> list[dict[str, float]]:
    """Seeded, unrelated, non-zero values of the free parameters, near their defaults."""
    points = []
    for seed in range(_GENERIC_POINTS):
        candidates = []
        for spread in _SPREADS:
            rng = random.Random(seed)
            values = {
                name: value * (1 + spread * rng.uniform(-1, 1)) if value else spread * rng.uniform(2, 8)
                for name, value in inputs.defaults.items()
            }
            invalid = Derivation(inputs.source, inputs.complete(values)).invalid_parameters()
            candidates.append((len(invalid), values))
            if not invalid:
                break
        points.append(min(candidates, key=lambda candidate: candidate[0])[1])
    return points


def survey(inputs: Inputs, points: Sequence[Mapping[str, float]]) -> ModelSurvey:
    """Which masses and couplings are zero, which cannot be computed, and how each depends on g_s."""
    source = inputs.source
    running = running_parameters(inputs)
    derivations = [Derivation(source, inputs.complete(point), withheld=running) for point in points]
    physical = {particle.pdg: particle for particle in source.particles if not particle.unphysical}

    masses, faulty_masses = [], {}
    for name in sorted({name for p in physical.values() for name in (p.mass, p.width)} - {ZERO}):
        values = [derivation.mass(name) for derivation in derivations]
        if faults := [value for value in values if isinstance(value, FormulaFault)]:
            faulty_masses[name] = faults[0]
        elif any(values):
            masses.append(name)

    nudged = [Derivation(source, inputs.complete(_nudged(point))) for point in points]
    at_one_scale = Derivation(source, _after_running(inputs.complete(points[0]), running), running=False)
    every_vertex = (*source.vertices, *source.propagator_vertices.values())
    vertices = [vertex for vertex in every_vertex if all(pdg in physical for pdg in vertex.particles)]
    powers, faulty_couplings = {}, {}
    for name in sorted({term.coupling for vertex in vertices for term in vertex.terms}):
        results = [derivation.coupling(name) for derivation in derivations]
        samples = [terms for terms in results if not isinstance(terms, FormulaFault)]
        if faults := [terms for terms in results if isinstance(terms, FormulaFault)]:
            if at_one_scale.coupling(name) != {0: 0}:  # a restriction may remove what we cannot handle
                faulty_couplings[name] = faults[0]
        elif not _is_round_off(name, samples, nudged):
            powers[name] = tuple(sorted({power for terms in samples for power in terms if terms[power]}))
    for name, form_factor in source.form_factors.items():
        for number in form_factor.real_numbers if powers.get(name) else ():
            values = [derivation.mass(number) for derivation in derivations]
            if faults := [value for value in values if isinstance(value, FormulaFault)]:
                faulty_couplings[name] = faults[0]
            elif number not in masses:
                masses.append(number)
    not_real = frozenset.intersection(*(frozenset(derivation.not_real) for derivation in derivations))
    return ModelSurvey(tuple(masses), powers, faulty_masses, faulty_couplings, not_real)


def _after_running(external: Mapping[str, float], running: Container[str]) -> dict[str, float]:
    """Running moves a parameter even if the restriction fixes it at zero."""
    rng = random.Random(0)
    return {name: value + rng.random() * (name in running) for name, value in external.items()}


def _nudged(point: Mapping[str, float]) -> dict[str, float]:
    rng = random.Random(0)
    return {name: value * (1 + _NUDGE * rng.random()) for name, value in point.items()}


def _is_round_off(name: str, samples: Sequence[_Terms], nudged: Sequence[Derivation]) -> bool:
    """Whether the coupling's terms cancel, so that its value is only round-off.

    Size alone does not tell, since a coupling suppressed by 1/Λ⁴ is as small. But that one varies smoothly
    with the parameters, and round-off does not.
    """
    if any(abs(value) > ROUND_OFF for terms in samples for value in terms.values()):
        return False
    if len({any(terms.values()) for terms in samples}) > 1:
        return True
    for terms, derivation in zip(samples, nudged, strict=True):
        nearby = derivation.coupling(name)
        if not isinstance(nearby, FormulaFault) and not cmath.isclose(
            sum(terms.values()), sum(nearby.values()), rel_tol=_SMOOTH
        ):
            return True
    return False
