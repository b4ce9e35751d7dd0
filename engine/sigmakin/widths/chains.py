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
from sigmakin.model.model import ParameterPoint, is_fermion
from sigmakin.model.restricted import Model
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.diagrams import propagators
from sigmakin.process.flavours import expand
from sigmakin.process.selection import Selection
from sigmakin.widths.diagrams import DecayDiagram, DecayProducts, Theory, decay_diagrams
from sigmakin.widths.quadrature import ESTIMATE, PRECISE, Resolution, partial_width
from sigmakin.widths.stale import TOLERATED_RATIO

REFUSED_RATIO = 2.0
# Evaluated for one decay, by its number of products. Its other flavours could only raise the partial width.
MOST_DIAGRAMS = {2: 2000, 3: 200, 4: 40}
_UNCLEAR = 0.5, 4.0  # an estimated branching ratio in this range is computed again, more precisely
_SECOND_LOOK = {**PRECISE, 4: Resolution(5, 3)}  # resonances make four-body decays slow to integrate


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
    theory = Theory(model, point, point.alpha_s)
    found = []
    try:
        for parent, channels in _open_channels(theory, decay).items():
            total = theory.width(theory.particles[parent])
            for resolutions in (ESTIMATE, _SECOND_LOOK):
                partial = sum(partial_width(theory, parent, *each, resolutions) for each in channels)
                if len(decay.final) == 2 or not _UNCLEAR[0] * total < partial < _UNCLEAR[1] * total:
                    break
            if partial > TOLERATED_RATIO * total:
                found.append(_excess(theory, point, parent, decay, partial, abs(parent) in auto))
    except ProcessError:  # no diagram, or one that is not supported: compiling the process says so
        return ()
    return tuple(found)


def _open_channels(
    theory: Theory, decay: ProcessDefinition
) -> dict[int, list[tuple[DecayProducts, list[DecayDiagram]]]]:
    """By parent, the flavours of a decay that are open and have a finite width without cuts."""
    channels = defaultdict(list)
    seen, count = set(), 0
    for flavours in expand(theory.index, decay):
        parent, products = flavours.initial[0].pdg, tuple(sorted(slot.pdg for slot in flavours.final))
        if (parent, products) in seen or theory.threshold(products) >= theory.masses[parent]:
            continue
        seen.add((parent, products))  # other polarisations may repeat it, and all are summed here
        selection = Selection(theory.index.interactions, decay, 0, flavours.lowest)
        diagrams = decay_diagrams(theory, parent, products, selection)
        is_finite = not any(_is_singular(theory, parent, products, each) for each in diagrams)
        if is_finite and 0 < len(diagrams) <= MOST_DIAGRAMS[len(products)] - count:
            count += len(diagrams)
            channels[parent].append((products, diagrams))
    return channels


def _is_singular(theory: Theory, parent: int, products: DecayProducts, diagram: DecayDiagram) -> bool:
    """Whether a soft or collinear particle, or a resonance without a width, can make it infinite."""
    currents = propagators(diagram)
    if currents and any(not theory.masses[p] and not is_fermion(theory.particles[p].spin) for p in products):
        return True
    for current in currents:
        least, greatest = theory.mass_range(parent, products, current.legs)
        if least <= theory.masses[current.particle.pdg] <= greatest and not theory.width(current.particle):
            return True
    return False


def _excess(
    theory: Theory,
    point: ParameterPoint,
    parent: int,
    decay: ProcessDefinition,
    partial: float,
    is_auto: bool,
) -> Excess:
    particle = theory.particles[parent]
    name, total = particle.width, theory.width(particle)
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
