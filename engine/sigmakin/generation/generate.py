"""Unweighted events from phase space that is sampled on the device.

`cuts` maps a cut's name to its values, by particle name, label or PDG code, and by pair:

    {"pt_min": {"j": 20, "a": 10}, "eta_max": {"l+|l-": 2.5}, "delta_r_min": {"j j": 0.4},
     "mass_min": {"e+ e-": 50}}

The names are pt_min, pt_max, eta_max (on |η|), delta_r_min, mass_min and mass_max. A bare number, as in
{"pt_min": 20}, or the name `*`, means every quark up to the bottom, charged lepton, gluon and photon.

`mass_window` is how many widths a decay chain's resonance may lie from its mass: a number, "off", or those by
particle.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from sigmakin.api.results import Sample, fresh_seed
from sigmakin.api.samples import largest_weight
from sigmakin.errors import InputError
from sigmakin.generation.collector import Collector
from sigmakin.generation.event_range import EventRange, whole_number
from sigmakin.generation.local_bridge import LocalBridge
from sigmakin.generation.problem import Integral, pose
from sigmakin.generation.sampler import Sampler
from sigmakin.generation.state import SamplerState, positive
from sigmakin.generation.steps import Progress, Steps, finish
from sigmakin.generation.training import suggest_max_weight, training_round

ADAPT_EVENTS = 10_000, 1 << 24  # the fewest and the most

_FIRST_TRAINING_EVENT = 3 << 61  # past any event of `generate`, whose weights must not be trained on
_ROUNDS = (2, 2, 2, 3, 3, 4, 5, 6, 8, 10, 12, 15)  # percent of the events; the rest find the bound
_COPIES_OF_WEIGHTS = 5  # that are in memory at once while the bound is found

# By default, training takes enough events to fill the bins of every grid, within a few seconds of a CPU.
_EVENTS_PER_GRID = 25_000
_DEFAULT_EVENTS = 100_000, 2_000_000
_DEFAULT_OPERATIONS = 1e11


def generate(bridge: LocalBridge, **options: Any) -> Sample:
    """`generation_steps`, run to the end."""
    return finish(generation_steps(bridge, **options))


def adapt(bridge: LocalBridge, **options: Any) -> dict[str, Any]:
    """`adaptation_steps`, run to the end."""
    return finish(adaptation_steps(bridge, **options))


def generation_steps(
    bridge: LocalBridge,
    *,
    energy: float | None = None,
    events: int,
    cuts: Mapping[str, Any] | None = None,
    seed: int | None = None,
    first_event: int = 0,
    max_weight: float | None = None,
    sampler: Mapping[str, Any] | str | None = None,
    subprocess: int | None = None,
) -> Steps[Sample]:
    """Try `events` events and return the accepted ones, as NumPy arrays, as `unweight` would.

    Weights are in pb (GeV for a decay), so `sum_weights / events` is the cross section. An event depends
    only on the arguments and on `first_event` + its `index`, however a run is split into calls.

    energy:      the centre-of-mass energy in GeV; a decay takes none.
    sampler:     what `adapt` returned for the same energy, cuts and subprocess; or "flat"; or nothing, to
                 follow the propagators without adaptation.
    max_weight:  by default the sampler's; without one, the largest weight of this call.
    subprocess:  one index; by default all are summed, which needs them to share their initial state.
    """
    whole = EventRange.checked(fresh_seed() if seed is None else seed, first_event, events)
    bound = positive("max_weight", max_weight)
    problem = pose(bridge, energy, cuts, subprocess)
    state = _state(problem, sampler)
    bound = bound or (state.max_weight if state else None)
    source = Sampler(bridge.evaluator, problem, state)
    phases: Counter[str] = Counter()

    def unweight(span: EventRange, bound: float | None) -> Sample:
        sample = source.unweight(span, bound)
        phases.update(sample.phases)
        return sample

    yield Progress()
    if bound is None and whole.events > source.chunk_events:  # it must be known before any row is accepted
        summaries = []
        for span in whole.split(source.chunk_events):
            summaries.append(unweight(span, None).summary)
            yield Progress()
        bound = largest_weight(summaries)
    tried = held = 0
    with Collector(bridge.backend, bridge.counters, whole.events) as collector:
        for span in whole.split(source.chunk_events):
            sample = unweight(span, bound)
            tried += span.events
            held += sum(column.nbytes for column in sample.columns().values())
            yield Progress(held, result_bytes=held * whole.events // max(tried, 1))
            collector.add(sample)
        return collector.sample(phases)


def adaptation_steps(
    bridge: LocalBridge,
    *,
    energy: float | None = None,
    cuts: Mapping[str, Any] | None = None,
    seed: int | None = None,
    events: int | None = None,
    subprocess: int | None = None,
) -> Steps[dict[str, Any]]:
    """Train the importance sampling on `events` events in all, and return it frozen, as JSON data.

    Pass the result to `generate` as `sampler`. It holds a suggested `max_weight`, and from a last run of
    the frozen sampler its `efficiency`, `cross_section` and `error`. By default `seed` is 0, and `events`
    grows with the number of channels.
    """
    seed = EventRange.checked(seed or 0, 0, 0).seed
    problem = pose(bridge, energy, cuts, subprocess)
    budget = (
        _default_events(bridge, problem) if events is None else whole_number("events", events, *ADAPT_EVENTS)
    )
    state, used = SamplerState.initial(problem), 0
    for percent in _ROUNDS:
        source = Sampler(bridge.evaluator, problem, state)
        yield Progress()
        span = EventRange(seed, _FIRST_TRAINING_EVENT + used, budget * percent // 100)
        state = yield from training_round(source, span, state, problem.tables)
        used += span.events
    frozen = state.to_json(problem)
    source = Sampler(bridge.evaluator, problem, SamplerState.from_json(frozen, problem))
    last = EventRange(seed, _FIRST_TRAINING_EVENT + used, budget - used)
    parts = []
    for span in last.split(source.chunk_events):
        yield Progress(held_bytes=8 * _COPIES_OF_WEIGHTS * last.events)
        parts.append(source.survey(span).weights)
    weights = np.concatenate(parts)
    if not weights.any():
        raise InputError(
            f"none of {last.events} events passed the cuts with a matrix element other than 0; "
            "loosen the cuts, or adapt on more events"
        )
    bound = suggest_max_weight(weights)
    return frozen | {
        "max_weight": bound,
        "efficiency": float(np.minimum(np.abs(weights) / bound, 1).mean()),
        "cross_section": float(weights.mean()),
        "error": float(weights.std() / math.sqrt(len(weights))),
    }


def _state(problem: Integral, sampler: object) -> SamplerState | None:
    if sampler is None:
        return SamplerState.initial(problem)
    return None if sampler == "flat" else SamplerState.from_json(sampler, problem)


def _default_events(bridge: LocalBridge, problem: Integral) -> int:
    fewest, most = _DEFAULT_EVENTS
    wanted = _EVENTS_PER_GRID * int(problem.tables.shaped.sum())
    return max(fewest, min(wanted, most, int(_DEFAULT_OPERATIONS / max(bridge.operations, 1))))
