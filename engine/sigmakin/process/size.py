"""Refuses what is too large to compile, before any diagram is drawn.

Sizes are those of the largest choice of flavours that conserves every charge, whether or not it has diagrams.
"""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from sigmakin.errors import ComplexityError, ProcessError
from sigmakin.model.model import FERMION, SCALAR, VECTOR, Interactions, Particle
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.flavours import (
    Charges,
    FlavouredLeg,
    Flavours,
    assignments,
    conserved_charges,
    decay_pools,
)

MAX_LEGS = 14
MAX_LEGS_PER_STEP = 10  # of the core process, or of one decay
MAX_COLORED_LEGS = 8
MAX_HELICITIES = 20_000
MAX_FINAL_STATES = 100_000
MAX_EFFORT = 900
MAX_FAMILY_EFFORT = 400  # cores can share the work of several families, but not that of one

# The *effort* of a process is roughly proportional to the work of compiling it, on any back end.
# These are the weights of `_features` in the logarithm of one family's effort, fitted to measured times.
_EXPONENTS = (-6.99, 0.727, -0.142, 0.13, 0.69, 0.605, 0.402, 0.7)
_GROWTH_PER_DECAY_PRODUCT = 1.06  # the factor by which each raises the effort of the process above
Particles = Mapping[int, Particle]


class ProcessSize(NamedTuple):
    """The size of a process, or of one of its final particles with all its decays."""

    legs: int
    helicities: int
    kernels: float  # the families of subprocesses, each weighted for the decay products that it carries
    effort: float
    largest_effort: float  # of one family


def check_size(interactions: Interactions, definition: ProcessDefinition) -> None:
    """Raise an error that names the limit, if the process exceeds one."""
    _check_steps(interactions, definition)
    if (count := _final_states(definition)) > MAX_FINAL_STATES:
        raise ComplexityError(
            f"the labels give {count} choices of final flavours; the limit is {MAX_FINAL_STATES}"
        )
    size = estimate(interactions, definition)
    if size.legs > MAX_LEGS:
        raise ComplexityError(
            f"the process has {size.legs} particles after its decays; the limit is {MAX_LEGS}"
        )
    if size.helicities > MAX_HELICITIES:
        raise ComplexityError(
            f"the process has {size.helicities} helicity combinations; the limit is {MAX_HELICITIES}"
        )
    if size.largest_effort > MAX_FAMILY_EFFORT:
        raise ComplexityError(
            f"one subprocess has a compile effort of {size.largest_effort:.0f}; "
            f"the limit is {MAX_FAMILY_EFFORT}. Ask for fewer particles"
        )
    if size.effort > MAX_EFFORT:
        raise ComplexityError(
            f"the process has a compile effort of {size.effort:.0f}; the limit is {MAX_EFFORT}. "
            "Ask for fewer particles, or split its labels over several bridges"
        )


def _check_steps(interactions: Interactions, definition: ProcessDefinition) -> None:
    if not definition.final or len(definition.initial) + len(definition.final) < 3:
        raise ProcessError("a process needs at least three particles")
    legs = (*definition.initial, *definition.final)
    if len(legs) > MAX_LEGS_PER_STEP:
        raise ComplexityError(
            f"the process has {len(legs)} particles; the limit is {MAX_LEGS_PER_STEP} before decays"
        )
    colored = sum(all(interactions.particles[pdg].color != 1 for pdg in leg.pdg_ids) for leg in legs)
    if colored > MAX_COLORED_LEGS:
        raise ComplexityError(
            f"the process has {colored} coloured particles; the limit is {MAX_COLORED_LEGS}"
        )
    for decay in definition.decays:
        _check_steps(interactions, decay)


def _final_states(definition: ProcessDefinition) -> int:
    """The choices of final flavours in the core process and its decays. They bound the time of `estimate`."""
    repeats = Counter(definition.final).items()
    own = math.prod(math.comb(len(leg.pdg_ids) + count - 1, count) for leg, count in repeats)
    return own + sum(map(_final_states, definition.decays))


def estimate(interactions: Interactions, definition: ProcessDefinition) -> ProcessSize:
    sizes = _sizes(interactions.particles, conserved_charges(interactions), definition, is_decay=False)
    return _any_of(list(sizes.values()))


def _sizes(
    particles: Particles, charges: Charges, definition: ProcessDefinition, is_decay: bool
) -> dict[int, ProcessSize]:
    """The size of a process or of a decay, by its first initial particle. A decay's parent is not a leg."""
    decays = [_sizes(particles, charges, decay, is_decay=True) for decay in definition.decays]
    # Particles that differ in nothing that costs time share a kind. Those with decays each have their own.
    named = {pdg for decay in decays for pdg in decay} | set(definition.initial[0].pdg_ids * is_decay)
    kinds = {
        pdg: (particle.spin, particle.color, particle.mass is None, pdg * (pdg in named))
        for pdg, particle in particles.items()
    }
    shapes = {_shape(flavours, kinds): flavours for flavours in assignments(definition, charges)}
    lowest = min((_weak_vertices(particles, flavours) for flavours in shapes.values()), default=0)
    found = defaultdict(list)
    for flavours in shapes.values():
        pools, _ = decay_pools(flavours, decays)
        parts = [
            _any_of([decays[number][leg.pdg] for number in pools[position]])
            if position in pools
            else _stable(particles, leg)
            for position, leg in enumerate(flavours.final)
        ]
        parts += [_stable(particles, leg) for leg in flavours.initial if not is_decay]
        is_kept = _weak_vertices(particles, flavours) == lowest
        kernels = math.prod(part.kernels for part in parts) * is_kept * _charge_patterns(particles, flavours)
        effort = _effort(particles, flavours) + sum(part.effort / max(part.kernels, 1) for part in parts)
        legs = sum(part.legs for part in parts)
        helicities = math.prod(part.helicities for part in parts)
        growth = _GROWTH_PER_DECAY_PRODUCT ** len(flavours.final)
        found[flavours.initial[0].pdg].append(
            ProcessSize(legs, helicities, kernels * growth, kernels * effort, effort * is_kept)
        )
    return {parent: _any_of(sizes) for parent, sizes in found.items()}


def _stable(particles: Particles, leg: FlavouredLeg) -> ProcessSize:
    return ProcessSize(1, len(leg.helicities or particles[leg.pdg].helicities), 1, 0, 0)


def _any_of(sizes: Sequence[ProcessSize]) -> ProcessSize:
    """The size of a set of alternatives: each event is one of them, but all must be compiled."""
    legs, helicities, kernels, effort, largest = zip(ProcessSize(0, 0, 0, 0, 0), *sizes, strict=True)
    return ProcessSize(max(legs), max(helicities), sum(kernels), sum(effort), max(largest))


def _shape(flavours: Flavours, kinds: Mapping[int, Hashable]) -> Hashable:
    """Equal for subprocesses that differ by a renaming of flavours, and so probably are of one family."""
    parts_played = defaultdict(list)
    for is_final, legs in enumerate((flavours.initial, flavours.final)):
        for leg in legs:
            parts_played[abs(leg.pdg)].append((is_final, leg.pdg > 0, leg.helicities or (), kinds[leg.pdg]))
    return frozenset(Counter(frozenset(Counter(own).items()) for own in parts_played.values()).items())


def _outgoing(particles: Particles, flavours: Flavours) -> list[Particle]:
    crossed = [particles[particles[leg.pdg].anti] for leg in flavours.initial]
    return crossed + [particles[leg.pdg] for leg in flavours.final]


def _has_lowest_order(flavours: Flavours) -> bool:
    limits = flavours.definition.amplitude_orders
    return flavours.lowest or any(limit.value == 0 and limit.name == "QED" for limit in limits)


def _unpaired(legs: Sequence[Particle]) -> int:
    """How many of these outgoing particles lack their antiparticle among the others."""
    return (Counter(leg.pdg for leg in legs) - Counter(leg.anti for leg in legs)).total()


def _weak_vertices(particles: Particles, flavours: Flavours) -> int:
    """About how many a subprocess needs. At the lowest order, only those that need fewest are kept.

    Each colourless particle takes one. Quarks that change flavour more than those explain exchange a W.
    """
    definition, legs = flavours.definition, _outgoing(particles, flavours)
    if not _has_lowest_order(flavours) or definition.forbidden or definition.required_s_channels:
        return 0
    colorless = [leg for leg in legs if leg.color == 1]
    explained = _unpaired([leg for leg in colorless if leg.spin == FERMION])
    explained += 2 * sum(leg.spin != FERMION and leg.pdg != leg.anti for leg in colorless)
    return len(colorless) + 2 * (_unpaired([leg for leg in legs if leg.color != 1]) > explained)


def _charge_patterns(particles: Particles, flavours: Flavours) -> int:
    """The families of one shape. To a photon or a Z it matters which quark lines have the same charge."""
    legs = _outgoing(particles, flavours)
    if _has_lowest_order(flavours) and all(leg.color != 1 or leg.spin == SCALAR for leg in legs):
        return 1
    quarks = [leg for leg in legs if abs(leg.color) == 3 and leg.mass is None]
    return 2 ** max(len({abs(leg.pdg) for leg in quarks}) - _unpaired(quarks) - 1, 0)


def _features(particles: Particles, flavours: Flavours) -> list[float]:
    """The properties of a subprocess from which its effort is estimated."""
    legs = _outgoing(particles, flavours)
    gluons = sum(leg.color == 8 for leg in legs)
    lines = sum(abs(leg.color) == 3 for leg in legs) // 2
    # Without a quark line, a flow and its reflection cost as much as one.
    log_flows = max(math.lgamma(max(gluons + lines, 1)) + math.log(lines or 0.5), 0)
    pairs = Counter(abs(leg.pdg) for leg in legs if leg.spin == FERMION).values()
    log_pairings = sum(math.lgamma(count // 2 + 1) for count in pairs)
    heavy_vectors = sum(leg.spin == VECTOR and leg.mass is not None for leg in legs)
    # A second and a third massless quark line each double the helicity configurations, and the routines.
    massless_lines = sum(abs(leg.color) == 3 and leg.mass is None for leg in legs) // 2
    chiral = min(max(massless_lines - 1, 0), 2)
    mixed_lines = 0 if _has_lowest_order(flavours) else lines
    return [1, len(legs), log_flows, log_flows**2, log_pairings, min(heavy_vectors, 2), mixed_lines, chiral]


def family_effort(interactions: Interactions, flavours: Flavours) -> float:
    """The effort to compile one subprocess with its decays."""
    decays = [leg.decay for leg in flavours.final if leg.decay]
    growth = _GROWTH_PER_DECAY_PRODUCT ** sum(len(decay.stable) for decay in decays)
    own = _effort(interactions.particles, flavours)
    return growth * (own + sum(family_effort(interactions, decay) for decay in decays))


def _effort(particles: Particles, flavours: Flavours) -> float:
    return math.exp(sum(map(operator.mul, _EXPONENTS, _features(particles, flavours))))
