"""Trains a phase space, tries it out, and gives it its bound and its screen."""

import math
from typing import Any, NamedTuple

import numpy as np

from sigmakin.api.results import Sample
from sigmakin.api.steps import Progress, Steps
from sigmakin.errors import InputError
from sigmakin.generation.cascade.training import cascade_training_events, train_cascade
from sigmakin.generation.errors import NoEventsError
from sigmakin.generation.event_range import EventRange
from sigmakin.generation.event_steps import EventSteps
from sigmakin.generation.integral import Integral
from sigmakin.generation.jets.state import JetState
from sigmakin.generation.jets.training import jet_training_events, train_jets
from sigmakin.generation.local_bridge import LocalBridge
from sigmakin.generation.phase_space import PhaseSpace
from sigmakin.generation.recent_samplers import phase_space_of
from sigmakin.generation.sampler import Sampler
from sigmakin.screening.automatic import screen_if_it_pays

ADAPT_EVENTS = 10_000, 1 << 26  # the fewest and the most

# At most 0.1% of the cross section is to lie in overweights. These are the shares that the bound and a
# screen's margin leave above them in training. The rest is for the tail that training has not seen.
EXCESS, _SCREEN_EXCESS = 4.5e-4, 1.5e-4
_OUTLIERS, _MOST_RATIO = 2, 2.0  # so many largest weights count as at most so many times the next

# A sampler that misses a region has a few weights far above the rest, and gives too low a cross section with
# too small an error. Its trial run then counts for few events, (Σ|w|)² / Σw².
_FEWEST_EFFECTIVE = 1000
_ATTEMPTS, _GROWTH = 4, 4

_FIRST_TRAINING_EVENT = 3 << 61  # past any event of `generate`, whose weights must not be trained on
_COPIES_OF_WEIGHTS = 5  # that are in memory at once while the bound is found


class _Trial(NamedTuple):
    """A run of the frozen sampler, on events that it was not trained on."""

    frozen: dict[str, Any]
    source: Sampler
    weights: np.ndarray

    @property
    def effective_events(self) -> float:
        sizes = np.abs(self.weights) / (np.abs(self.weights).max() or 1)
        return float(sizes.sum() ** 2 / (np.square(sizes).sum() or 1))


def adapted_sampler(
    bridge: LocalBridge, integral: Integral, seed: int, events: int | None
) -> Steps[dict[str, Any]]:
    frozen, source, weights = yield from _reliable_trial(bridge, integral, seed, events)
    bound = suggest_max_weight(weights)

    def draw(first: int, events: int, bound: float) -> Sample:
        first += _FIRST_TRAINING_EVENT + ADAPT_EVENTS[1]
        return source.unweight(EventRange(seed, first, events), bound, is_for_screen=True)

    screen = yield from screen_if_it_pays(
        bridge.evaluator, draw, source.chunk_events, weights, bound, seed, _SCREEN_EXCESS
    )
    return frozen | {
        "max_weight": bound,
        "efficiency": float(np.minimum(np.abs(weights) / bound, 1).mean()),
        "cross_section": float(weights.mean()),
        "error": float(weights.std() / math.sqrt(len(weights))),
        **({"screen": screen} if screen else {}),
    }


def suggest_max_weight(weights: np.ndarray) -> float:
    """The least bound for which the weights' parts above it sum to at most EXCESS of the whole.

    A lone outlier says little about its own frequency, and would otherwise slow down the whole production.
    """
    descending = np.sort(np.abs(weights[weights != 0]))[::-1]
    descending = np.minimum(descending, _MOST_RATIO * descending[: _OUTLIERS + 1][-1])
    running = np.cumsum(descending)
    return float(((running - EXCESS * running[-1]) / np.arange(1, len(running) + 1)).max())


def _reliable_trial(bridge: LocalBridge, integral: Integral, seed: int, events: int | None) -> Steps[_Trial]:
    steps, usual = EventSteps(bridge, integral), _default_events(bridge, integral)
    events = events or usual
    for attempt in range(1, _ATTEMPTS + 1):
        trial = yield from _trial(bridge, integral, steps, EventRange(seed, _FIRST_TRAINING_EVENT, events))
        if trial.effective_events >= _FEWEST_EFFECTIVE:
            return trial
        if attempt == _ATTEMPTS or events == ADAPT_EVENTS[1] or (events >= usual and not trial.weights.any()):
            break
        events = min(_GROWTH * events if trial.weights.any() else usual, ADAPT_EVENTS[1])
    if not trial.weights.any():
        raise NoEventsError(
            f"none of {len(trial.weights)} events passed the cuts with a matrix element other than 0; "
            "loosen the cuts, or adapt on more events"
        )
    raise InputError(
        f"after training on {events} events, {trial.effective_events:.0f} events of the trial run carry its "
        f"cross section, and {_FEWEST_EFFECTIVE} are needed to trust it; tighten the cuts if the process is "
        "close to a pole, or adapt on more events (--adapt-events)"
    )


def _trial(bridge: LocalBridge, integral: Integral, steps: EventSteps, whole: EventRange) -> Steps[_Trial]:
    def sampler_of(phase_space: PhaseSpace) -> Sampler:
        return Sampler(bridge.evaluator, integral, phase_space, steps)

    if integral.layout:
        state = JetState.initial(integral, integral.layout)
        state.compile_for_training(bridge.backend.target)
        frozen, used = yield from train_jets(state, sampler_of, whole)
    else:
        frozen, used = yield from train_cascade(integral, sampler_of, whole)
    source = sampler_of(phase_space_of(integral, frozen))
    last = EventRange(whole.seed, whole.first_event + used, whole.events - used)
    parts = []
    for chunk in last.split(source.chunk_events):
        yield Progress(held_bytes=8 * _COPIES_OF_WEIGHTS * last.events)
        parts.append(source.survey(chunk).weights)
    return _Trial(frozen, source, np.concatenate(parts))


def _default_events(bridge: LocalBridge, integral: Integral) -> int:
    if integral.layout:
        return jet_training_events(integral.layout, bridge.backend.operations_per_second / bridge.operations)
    return cascade_training_events(integral, bridge.operations)
