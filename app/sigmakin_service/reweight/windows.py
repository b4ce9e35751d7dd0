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


class Windows:
    def __init__(self, banner: Banner, old: Hypothesis, model: Model) -> None:
        point = parameter_point(model, old)
        self._limited: dict[int, tuple[Peak, float]] = {}  # each decayed particle's peak, and its window
        for line in old.processes:
            window_of = _windows(banner, Vocabulary(model, line.labels))
            for pdg in _decayed(parse_process(line.text, model, line.labels)):
                peak, widths = Peak.of(point, model.interactions.particles[pdg]), window_of(pdg)
                if peak.width and widths != math.inf:
                    self._limited[pdg] = peak, widths

    def check(self, new: Hypothesis, model: Model) -> None:
        if not self._limited:
            return
        point = parameter_point(model, new)
        for pdg, (before, widths) in self._limited.items():
            particle = model.interactions.particles.get(pdg)
            if particle is None or not (after := Peak.of(point, particle)).width:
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
