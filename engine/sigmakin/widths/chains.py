"""Compares each decay of a chain with its parent's total width.

A resonance contributes its partial width over its total width, whatever the two are. A total that is too
small therefore inflates the cross section, with no other sign.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from sigmakin.errors import ParameterError, ProcessError
from sigmakin.model.inputs import AUTO
from sigmakin.model.model import FERMION, ParameterPoint
from sigmakin.model.restricted import Model
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.diagrams import propagators
from sigmakin.process.flavours import Flavours, expand
from sigmakin.process.selection import Selection
from sigmakin.widths.diagrams import Diagram, Physics, Products, decay_diagrams
from sigmakin.widths.quadrature import ESTIMATE, PRECISE, partial_width
from sigmakin.widths.stale import TOLERATED_RATIO

REFUSED_RATIO = 2.0
# Evaluated for one decay, by its number of products. Its other flavours could only raise the partial width.
MOST_DIAGRAMS = {2: 2000, 3: 200, 4: 40}
_UNCLEAR = 0.5, 4.0  # an estimated branching ratio in this range is computed again, precisely


class Excess(NamedTuple):
    message: str
    is_refused: bool


def check_chain(model: Model, point: ParameterPoint, definition: ProcessDefinition) -> list[str]:
    """Refuses a decay whose partial width is over twice the total one. Returns warnings of lesser ones."""
    found = excesses(model, point, definition)
    if refused := [excess.message for excess in found if excess.is_refused]:
        raise ParameterError(refused[0])
    return [excess.message for excess in found]


def excesses(model: Model, point: ParameterPoint, definition: ProcessDefinition) -> list[Excess]:
    """One for each decay, at any depth, whose branching ratio is clearly above one."""
    values, auto = tuple(point.external.items()), frozenset(point.decay_tables)
    return list(
        dict.fromkeys(e for decay in _decays(definition) for e in _excesses(model, values, auto, decay))
    )


def _decays(definition: ProcessDefinition) -> Iterator[ProcessDefinition]:
    for decay in definition.decays:
        yield replace(decay, decays=(), text=decay.text.partition(",")[0])
        yield from _decays(decay)


@functools.lru_cache(maxsize=256)
def _excesses(
    model: Model, values: tuple[tuple[str, float], ...], auto: frozenset[int], decay: ProcessDefinition
) -> tuple[Excess, ...]:
    if len(decay.final) not in MOST_DIAGRAMS:
        return ()
    point = model.derive(dict(values))
    physics = Physics(model, point, point.alpha_s)
    found = []
    try:
        for parent, channels in _open_channels(physics, decay).items():
            total = physics.width(physics.particles[parent])
            for resolutions in (ESTIMATE, PRECISE):
                partial = sum(partial_width(physics, parent, *each, resolutions) for each in channels)
                if len(decay.final) == 2 or not _UNCLEAR[0] * total < partial < _UNCLEAR[1] * total:
                    break
            if partial > TOLERATED_RATIO * total:
                found.append(_excess(physics, point, parent, decay, partial, abs(parent) in auto))
    except ProcessError:  # no diagram, or one that is not supported: compiling the process says so
        return ()
    return tuple(found)


def _open_channels(
    physics: Physics, decay: ProcessDefinition
) -> dict[int, list[tuple[Products, list[Diagram]]]]:
    """By parent, the flavours of a decay that are open and have a finite width without cuts."""
    channels = defaultdict(list)
    seen, count = set(), 0
    subprocesses: list[Flavours] = expand(physics.index, decay)
    for flavours in subprocesses:
        parent, products = flavours.initial[0].pdg, tuple(sorted(slot.pdg for slot in flavours.final))
        if (parent, products) in seen or physics.threshold(products) >= physics.masses[parent]:
            continue
        seen.add((parent, products))  # other polarisations may repeat it, and all are summed here
        selection = Selection(physics.index.interactions, decay, 0, flavours.lowest)
        diagrams = decay_diagrams(physics, parent, products, selection)
        if (count := count + len(diagrams)) > MOST_DIAGRAMS[len(products)]:
            break
        if diagrams and not any(_is_singular(physics, parent, products, each) for each in diagrams):
            channels[parent].append((products, diagrams))
    return channels


def _is_singular(physics: Physics, parent: int, products: Products, diagram: Diagram) -> bool:
    """Whether a soft or collinear particle, or a resonance without a width, can make it infinite."""
    currents = propagators(diagram)
    if currents and any(not physics.masses[p] and physics.particles[p].spin != FERMION for p in products):
        return True
    for current in currents:
        least, greatest = physics.mass_range(parent, products, current.legs)
        if least <= physics.masses[current.particle.pdg] <= greatest and not physics.width(current.particle):
            return True
    return False


def _excess(
    physics: Physics,
    point: ParameterPoint,
    parent: int,
    decay: ProcessDefinition,
    partial: float,
    is_auto: bool,
) -> Excess:
    particle = physics.particles[parent]
    name, total = particle.width, physics.width(particle)
    if name not in point.external:
        advice = "the model fixes that width, so take a restriction that leaves it free, such as -full"
    elif is_auto:
        advice = (
            f"{name} is {AUTO}, which takes α_s at the particle's mass and leaves out some decays, so "
            "give it in GeV instead"
        )
    else:
        advice = f"set {name}={AUTO}, or give the width that belongs to these parameters"
    ratio = f", a branching ratio of {partial / total:,.2f}" if total else ""
    return Excess(
        f"the decay {decay.text} has a partial width of about {partial:.3g} GeV, but the total width of "
        f"{particle.name} is {total:.4g} GeV{ratio}; {advice}",
        partial > REFUSED_RATIO * total,
    )
