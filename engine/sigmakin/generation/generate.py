"""Unweighted events from phase space that is sampled on the device.

`cuts` maps a cut's name to its values, by particle name, label or PDG code, and by pair:

    {"pt_min": {"j": 20, "a": 10}, "eta_max": {"l+|l-": 2.5}, "delta_r_min": {"j j": 0.4},
     "mass_min": {"e+ e-": 50}}

The names are pt_min, pt_max, eta_max (on |η|), delta_r_min, mass_min and mass_max. A bare number, as in
{"pt_min": 20}, or the name `*`, means every quark up to the bottom, charged lepton, gluon and photon.

`mass_window` is how many widths a decay chain's resonance may lie from its mass: a number, "off", or those by
particle. `run_card` holds cuts under the names of MadGraph's run card.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sigmakin.api.results import Sample, fresh_seed
from sigmakin.api.samples import largest_weight
from sigmakin.api.steps import Progress, Steps, finish
from sigmakin.generation.cascade.training import cascade_training_events, train_cascade
from sigmakin.generation.collector import Collector
from sigmakin.generation.errors import NoEventsError
from sigmakin.generation.event_range import EventRange, whole_number
from sigmakin.generation.event_steps import EventSteps
from sigmakin.generation.integral import Integral, pose
from sigmakin.generation.jets.state import JetState
from sigmakin.generation.jets.training import jet_training_events, train_jets
from sigmakin.generation.local_bridge import LocalBridge
from sigmakin.generation.phase_space import PhaseSpace
from sigmakin.generation.recent_samplers import phase_space_of, recent_sampler
from sigmakin.generation.sampler import Sampler
from sigmakin.generation.stored import positive
from sigmakin.screening.automatic import screen_if_it_pays

ADAPT_EVENTS = 10_000, 1 << 26  # the fewest and the most
EXCESS = 1e-3  # the share of the cross section that the suggested bound leaves above it

_FIRST_TRAINING_EVENT = 3 << 61  # past any event of `generate`, whose weights must not be trained on
_COPIES_OF_WEIGHTS = 5  # that are in memory at once while the bound is found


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
    beams: Sequence[Mapping[str, Any]] | None = None,
    scales: Mapping[str, Any] | None = None,
    merging: Mapping[str, Any] | None = None,
    frame: Sequence[int] | None = None,
    variations: Mapping[str, Any] | None = None,
) -> Steps[Sample]:
    """Try `events` events and return the accepted ones, as NumPy arrays, as `unweight` would.

    Weights are in pb (GeV for a decay), so `sum_weights / events` is the cross section. An event depends
    only on the arguments and on `first_event` + its `index`, however a run is split into calls.

    energy:      the centre-of-mass energy in GeV; a decay takes none, and `beams` take its place.
    sampler:     what `adapt` returned for the same options; or "flat"; or nothing, for no adaptation.
    max_weight:  by default the sampler's; without one, the largest weight of this call.
    subprocess:  one index; by default all that the beams hold are summed.
    beams:       two objects with `energy`, and perhaps `particle`, `pdf` and `polarization`.
    scales:      `dynamical`, `factor`, `renormalization` and `factorization`.
    merging:     the run card's settings for MLM and CKKW-L.
    frame:       the legs, counted from 1, in whose rest frame helicities are defined.
    variations:  the scales and densities for which each event gets `variation_ratios`.
    """
    whole = EventRange.checked(fresh_seed() if seed is None else seed, first_event, events)
    bound = positive("max_weight", max_weight)
    integral = pose(
        bridge, energy, cuts, subprocess, beams=beams, scales=scales, merging=merging, frame=frame
    )
    if isinstance(sampler, Mapping):
        bound = bound or positive("the sampler's max_weight", sampler.get("max_weight"))
    with recent_sampler(bridge, integral, sampler, variations, bound) as source:
        yield Progress()
        return (yield from _unweighted(bridge, source, whole, bound))


def _unweighted(
    bridge: LocalBridge, source: Sampler, whole: EventRange, bound: float | None
) -> Steps[Sample]:
    phases: Counter[str] = Counter()

    def unweight(chunk: EventRange, bound: float | None) -> Sample:
        sample = source.unweight(chunk, bound)
        phases.update(sample.phases)
        return sample

    if bound is None and whole.events > source.chunk_events:  # it must be known before any row is accepted
        summaries = []
        for chunk in whole.split(source.chunk_events):
            summaries.append(unweight(chunk, None).summary)
            yield Progress()
        bound = largest_weight(summaries)
    tried = held = 0
    with Collector(bridge.backend, bridge.counters, whole.events) as collector:
        for chunk in whole.split(source.chunk_events):
            sample = unweight(chunk, bound)
            tried += chunk.events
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
    beams: Sequence[Mapping[str, Any]] | None = None,
    scales: Mapping[str, Any] | None = None,
    merging: Mapping[str, Any] | None = None,
    frame: Sequence[int] | None = None,
) -> Steps[dict[str, Any]]:
    """Train the importance sampling on `events` events in all, and return it frozen, as JSON data.

    Pass the result to `generate` as `sampler`. It holds a suggested `max_weight`, and from a last run of
    the frozen sampler its `efficiency`, `cross_section` and `error`; and a screen, if one pays. By default
    `seed` is 0, and `events` grows with the size of the process.
    """
    seed = EventRange.checked(seed or 0, 0, 0).seed
    integral = pose(
        bridge, energy, cuts, subprocess, beams=beams, scales=scales, merging=merging, frame=frame
    )
    budget = (
        _default_events(bridge, integral) if events is None else whole_number("events", events, *ADAPT_EVENTS)
    )
    steps, whole = EventSteps(bridge, integral), EventRange(seed, _FIRST_TRAINING_EVENT, budget)

    def sampler_of(phase_space: PhaseSpace) -> Sampler:
        return Sampler(bridge.evaluator, integral, phase_space, steps)

    if integral.layout:
        frozen, used = yield from train_jets(JetState.initial(integral, integral.layout), sampler_of, whole)
    else:
        frozen, used = yield from train_cascade(integral, sampler_of, whole)
    source = sampler_of(phase_space_of(integral, frozen))
    last = EventRange(seed, _FIRST_TRAINING_EVENT + used, budget - used)
    parts = []
    for chunk in last.split(source.chunk_events):
        yield Progress(held_bytes=8 * _COPIES_OF_WEIGHTS * last.events)
        parts.append(source.survey(chunk).weights)
    weights = np.concatenate(parts)
    if not weights.any():
        raise NoEventsError(
            f"none of {last.events} events passed the cuts with a matrix element other than 0; "
            "loosen the cuts, or adapt on more events"
        )
    bound = suggest_max_weight(weights)

    def draw(first: int, events: int, bound: float) -> Sample:
        return source.unweight(
            EventRange(seed, _FIRST_TRAINING_EVENT + budget + first, events), bound, is_for_screen=True
        )

    screen = yield from screen_if_it_pays(bridge.evaluator, draw, source.chunk_events, weights, bound, seed)
    return frozen | {
        "max_weight": bound,
        "efficiency": float(np.minimum(np.abs(weights) / bound, 1).mean()),
        "cross_section": float(weights.mean()),
        "error": float(weights.std() / math.sqrt(len(weights))),
        **({"screen": screen} if screen else {}),
    }


def suggest_max_weight(weights: np.ndarray) -> float:
    """The least bound for which the weights' parts above it sum to at most EXCESS of the whole."""
    descending = np.sort(np.abs(weights))[::-1]
    running = np.cumsum(descending)
    return float(((running - EXCESS * running[-1]) / np.arange(1, len(running) + 1)).max())


def _default_events(bridge: LocalBridge, integral: Integral) -> int:
    if integral.layout:
        return jet_training_events(integral.layout, bridge.backend.operations_per_second / bridge.operations)
    return cascade_training_events(integral, bridge.operations)
