"""Unweighted events from phase space that is sampled on the device.

`cuts` maps a cut's name to its values, by particle name, label or PDG code, and by pair:

    {"pt_min": {"j": 20, "a": 10}, "eta_max": {"l+|l-": 2.5}, "delta_r_min": {"j j": 0.4},
     "mass_min": {"e+ e-": 50}}

The names are pt_min, pt_max, eta_max (on |η|), delta_r_min, mass_min and mass_max. A bare number, as in
{"pt_min": 20}, or the name `*`, means every quark up to the bottom, charged lepton, gluon and photon.

`mass_window` is how many widths a decay chain's resonance may lie from its mass: a number, "off", or those by
particle. `run_card` holds cuts under the names of MadGraph's run card.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sigmakin.api.results import Sample, fresh_seed
from sigmakin.api.samples import largest_weight
from sigmakin.api.steps import Progress, Steps, finish
from sigmakin.generation.adaptation import ADAPT_EVENTS, adapted_sampler
from sigmakin.generation.collector import Collector
from sigmakin.generation.event_range import EventRange, whole_number
from sigmakin.generation.integral import pose
from sigmakin.generation.local_bridge import LocalBridge
from sigmakin.generation.recent_samplers import recent_sampler
from sigmakin.generation.sampler import Sampler
from sigmakin.generation.stored import positive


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
    """Train the importance sampling on `events` events, and return it frozen, as JSON data.

    Pass the result to `generate` as `sampler`. It holds a suggested `max_weight`, and from a last run of
    the frozen sampler its `efficiency`, `cross_section` and `error`; and a screen, if one pays. By default
    `seed` is 0, and `events` grows with the size of the process. If they prove too few for a reliable
    cross section, training starts again with more.
    """
    seed = EventRange.checked(seed or 0, 0, 0).seed
    integral = pose(
        bridge, energy, cuts, subprocess, beams=beams, scales=scales, merging=merging, frame=frame
    )
    budget = None if events is None else whole_number("events", events, *ADAPT_EVENTS)
    return (yield from adapted_sampler(bridge, integral, seed, budget))
