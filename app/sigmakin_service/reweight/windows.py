"""Refuses a point whose resonances reach out of the mass windows within which the events were made.

No event could carry that part of the cross section, and the weights of the others give no sign of it.
"""

import math
from collections.abc import Callable, Iterator

from sigmakin.errors import ParameterError
from sigmakin.generation.windows import DEFAULT_WIDTHS, MassWindows
from sigmakin.model.catalog import Model
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.syntax import parse_process
from sigmakin.process.syntax_legs import Vocabulary
from sigmakin_service.lhe.banner import Banner
from sigmakin_service.reweight.hypothesis import Hypothesis
from sigmakin_service.reweight.widths import Peak, parameter_point

_LARGEST_LOSS = 0.01  # of a resonance's events; a window of 15 widths itself leaves out twice as much


def check_windows(banner: Banner, old: Hypothesis, old_model: Model, new: Hypothesis, model: Model) -> None:
    old_point, point = parameter_point(old_model, old), parameter_point(model, new)
    for line in old.processes:
        window_of = _windows(banner, Vocabulary(old_model, line.labels))
        for pdg in _decayed(parse_process(line.text, old_model, line.labels)):
            particle, widths = model.interactions.particles.get(pdg), window_of(pdg)
            if particle is None or widths == math.inf:
                continue
            before, after = (
                Peak.of(old_point, old_model.interactions.particles[pdg]),
                Peak.of(point, particle),
            )
            if not (before.width and after.width):
                continue
            loss = 1 - _share(after, _window(before, widths)) / _share(after, _window(after, widths))
            if loss > _LARGEST_LOSS:
                low, high = _window(before, widths)
                raise ParameterError(
                    f"{new.name} puts {loss:.1%} of the decays of {particle.name} outside the masses that "
                    f"the file has, {low:.6g} to {high:.6g} GeV; generate events with a wider mass window, "
                    "or give --keep-windows for the cross section within these masses"
                )


def _windows(banner: Banner, vocabulary: Vocabulary) -> Callable[[int], float]:
    """For each particle that a process line decays, the widths by which it may be off its mass."""
    if banner.run_card.values or banner.process_card.processes:
        return lambda _: banner.run_card.number("bwcutoff", DEFAULT_WIDTHS)
    chosen = MassWindows.parse(banner.settings.get("cuts"), vocabulary)
    return lambda pdg: chosen.given(pdg) or banner.settings.get("default_mass_window", math.inf)


def _decayed(process: ProcessDefinition) -> Iterator[int]:
    for decay in process.decays:
        yield from decay.initial[0].pdg_ids
        yield from _decayed(decay)


def _window(peak: Peak, widths: float) -> tuple[float, float]:
    return max(peak.mass - widths * peak.width, 0.0), peak.mass + widths * peak.width


def _share(peak: Peak, masses: tuple[float, float]) -> float:
    """The integral of the peak's Breit-Wigner distribution between two masses."""
    low, high = (math.atan((mass**2 - peak.mass**2) / (peak.mass * peak.width)) for mass in masses)
    return (high - low) / math.pi
