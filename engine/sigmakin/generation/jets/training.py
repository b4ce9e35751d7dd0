"""Adapts the networks and the subprocesses' shares, in rounds.

Each round draws events with the state so far, keeps some in proportion to their weights, and fits the
networks to those of the last few rounds. Early on, a few events hold most of the weight, and are clipped.
"""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sigmakin.api.steps import Progress, Steps
from sigmakin.generation.event_range import EventRange
from sigmakin.generation.jet_layout import JetLayout
from sigmakin.generation.jets.fitting import Fit, Stack, batches_of
from sigmakin.generation.jets.kernel import network_shapes
from sigmakin.generation.jets.state import JetState, hidden_units
from sigmakin.generation.phase_space import PhaseSpace
from sigmakin.generation.sampler import Sampler, TriedEvents
from sigmakin.screening.threads import on_one_thread, training_threads


class _Round(NamedTuple):
    percent: int  # of the events; those that no round takes find the bound
    clipped: float  # the share of its events whose weights are clipped
    rate: float  # of learning, at its start
    emphasis: float = 0.0  # on large weights


_ROUNDS = (
    _Round(2, 3e-2, 1e-2),
    _Round(2, 2e-2, 1e-2),
    _Round(3, 1e-2, 1e-2),
    _Round(4, 3e-3, 1e-2, 1),
    _Round(6, 1e-3, 1e-2, 1),
    _Round(10, 3e-4, 8e-3, 1),
    _Round(18, 1e-4, 6e-3, 1),
    _Round(30, 3e-5, 4e-3, 1),
)
_MOST_EMPHASIS = 10
_FEWEST_CLIPPED = 100
_REMEMBERED = 3  # rounds
_MOST_KEPT = 1 << 18  # events of a round
_BATCH, _BATCHES_PER_STEP = 512, 16
_EPOCHS = 4  # of a round
# The weights decay by this over the effective number of examples. Networks would otherwise learn a few
# examples by heart, and never again draw the rest of phase space.
_DECAY, _MOST_DECAY = 3000.0, 30.0
_BATCHES_PER_PERCENT = 2.5  # at most, times the squared number of final legs
_UNIFORM = 0.02  # mixed into the subprocesses' shares
_DOUBT = 3.0  # events' worth of belief that a share is right as it is

_EVENTS_FOR_ONE_LEG, _GROWTH_PER_LEG = 50_000, 2.7
_FEWEST_EVENTS, _MOST_EVENTS, _MOST_SECONDS = 100_000, 30_000_000, 40.0


class _Examples(NamedTuple):
    paths: np.ndarray
    weights: np.ndarray  # they add up to the effective number of events


def jet_training_events(layout: JetLayout, events_per_second: float) -> int:
    wanted = _EVENTS_FOR_ONE_LEG * _GROWTH_PER_LEG ** (layout.outgoing - 1)
    return int(max(_FEWEST_EVENTS, min(wanted, _MOST_EVENTS, _MOST_SECONDS * events_per_second)))


def train_jets(
    state: JetState, sampler_of: Callable[[PhaseSpace], Sampler], whole: EventRange
) -> Steps[tuple[dict[str, Any], int]]:
    """The adapted state as JSON, and how many of the events that took."""
    random, used = np.random.default_rng(whole.seed), 0
    fit = Fit(network_shapes(state.layout)[0], hidden_units(state.layout), random)
    examples: list[_Examples] = []
    for plan in _ROUNDS:
        sampler = sampler_of(state)
        events = EventRange(whole.seed, whole.first_event + used, whole.events * plan.percent // 100)
        used += events.events
        held = Progress(held_bytes=40 * events.events + 2 * sum(each.paths.nbytes for each in examples))
        parts = []
        for chunk in events.split(sampler.chunk_events):
            yield held
            parts.append(sampler.survey(chunk))
        tried = TriedEvents.joined(parts)
        if not (sizes := _clipped(np.abs(tried.weights), plan.clipped)).any():
            continue
        kept, weights = _thinned(_emphasised(sizes, plan.emphasis), random)
        paths = np.empty((len(kept), network_shapes(state.layout)[1]), np.float16)
        for start in range(0, len(kept), step := min(sampler.chunk_events, 1 << 16)):
            yield held
            paths[start : start + step] = sampler.paths(
                whole.seed, events.first_event + kept[start : start + step]
            )
        examples = [
            *examples[1 - _REMEMBERED :],
            _Examples(paths, weights * weights.sum() / np.square(weights).sum()),
        ]
        most = _BATCHES_PER_PERCENT * max(plan.percent, 5) * max(state.layout.outgoing, 3) ** 2
        yield from on_one_thread(_fitting(fit, examples, plan.rate, most, random, held))
        shares = _improved_shares(state.subprocesses, tried.subprocesses, sizes)
        state = replace(state, subprocesses=shares, networks=fit.table())
    return state.to_json(), used


def _clipped(sizes: np.ndarray, share: float) -> np.ndarray:
    """Relative to the ceiling."""
    passed = sizes[sizes > 0]
    if not len(passed):
        return sizes
    count = min(max(int(share * len(sizes)), _FEWEST_CLIPPED), len(passed) // 4 + 1)
    return np.minimum(sizes / np.partition(passed, -count)[-count], 1)


def _emphasised(sizes: np.ndarray, emphasis: float) -> np.ndarray:
    """Unweighting pays for the largest weights, so those count for more than their share."""
    relative = sizes * (sizes.sum() / np.square(sizes).sum())
    return sizes * (1 + emphasis * np.minimum(relative, _MOST_EMPHASIS))


def _thinned(sizes: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The places and the weights of those that a partial unweighting keeps."""
    total = sizes.sum()
    bound = max(total / _MOST_KEPT, np.square(sizes).sum() / total / 4)
    kept = np.flatnonzero(random.random(len(sizes)) * bound < sizes)
    return kept, np.maximum(sizes[kept], bound)


def _fitting(
    fit: Fit,
    examples: list[_Examples],
    rate: float,
    most_batches: float,
    random: np.random.Generator,
    held: Progress,
) -> Steps[None]:
    """Pauses after every few batches. The rate of learning falls to 0."""
    paths, weights = map(np.concatenate, zip(*examples, strict=True))
    running = np.cumsum(weights)
    count = math.ceil(min(_EPOCHS * running[-1] / _BATCH, most_batches))
    rates, decay = rate * (1 - np.arange(count) / count), min(_DECAY / running[-1], _MOST_DECAY)

    def batches_from(first: int) -> list[tuple[np.ndarray, float]]:
        own = rates[first : first + _BATCHES_PER_STEP].tolist()
        drawn = np.searchsorted(running, np.sort(random.random((len(own), _BATCH))) * running[-1])
        return list(zip(batches_of(paths[drawn]), own, strict=True))

    def learn(batches: list[tuple[np.ndarray, float]], stack: Stack) -> None:
        for batch, own_rate in batches:
            stack.step(batch, own_rate, float(decay))

    with ThreadPoolExecutor(training_threads(), "sigmakin-fit") as threads:
        batches = batches_from(0)
        for first in range(0, count, _BATCHES_PER_STEP):
            yield held
            learnt = threads.map(functools.partial(learn, batches), fit.stacks)
            batches = batches_from(first + _BATCHES_PER_STEP)
            list(learnt)


def _improved_shares(shares: np.ndarray, drawn: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Towards equal mean squared weights in all subprocesses, as far as the statistics warrant."""
    shares, votes = shares / shares.sum(), np.square(sizes)
    doubt = _DOUBT * np.square(votes).sum() / votes.sum()
    shares = shares * np.sqrt(
        (np.bincount(drawn, votes, len(shares)) + doubt) / (votes.sum() * shares + doubt)
    )
    return (1 - _UNIFORM) * shares / shares.sum() + _UNIFORM / len(shares)
