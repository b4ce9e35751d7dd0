"""Generation's rate against the kernel's, and its gain over flat sampling."""

import time
from collections import Counter
from typing import Any

import numpy as np

import sigmakin
from sigmakin.api.samples import merged
from sigmakin.generation.adaptation import suggest_max_weight
from sigmakin.generation.generate import adapt, generate
from sigmakin_service.samples import mean_and_error

_CALL = 1 << 24  # the most events to try in one call
_MOST_SURVEYED = 4_000_000  # events from which the bound of flat sampling is found; all come to the host
_ACCEPTS_ALL = 1e-280


def measure_generation(
    bridge: sigmakin.Bridge, energy: float, cuts: dict[str, Any], seconds: float, adapt_events: int | None
) -> dict[str, Any]:
    """Each measurement lasts about `seconds`."""
    settings = {"energy": energy, "cuts": cuts, "seed": 1}
    kernel_rate = _kernel_rate(bridge, energy, seconds)
    events = max(int(kernel_rate * seconds), 1000)
    generate(bridge, events=1000, **settings)  # compiles
    start = time.perf_counter()
    sampler = adapt(bridge, events=adapt_events, **settings)
    adapt_seconds = time.perf_counter() - start

    # Flat sampling's bound follows the same rule as the adapted one: equal overweight shares.
    survey = {**settings, "seed": 2, "sampler": "flat", "max_weight": _ACCEPTS_ALL}
    flat_bound = suggest_max_weight(generate(bridge, events=min(events, _MOST_SURVEYED), **survey).weight)
    adapted = _measure(bridge, events, sampler=sampler, **settings)
    plain = _measure(bridge, events, sampler="flat", max_weight=flat_bound, **settings)
    return {
        "process": bridge.process,
        "backend": bridge.backend.name,
        "kernel_events_per_second": kernel_rate,
        "adapt_seconds": adapt_seconds,
        "tried_over_kernel": adapted["tried_per_second"] / kernel_rate,
        "unweighted_over_flat": adapted["unweighted_per_second"] / (plain["unweighted_per_second"] or np.nan),
        "adapted": adapted,
        "flat": plain,
    }


def _kernel_rate(bridge: sigmakin.Bridge, energy: float, seconds: float) -> float:
    """The `sigma_kin` phase alone, on events that are all evaluated."""
    in_time = int(seconds / 4 * bridge.backend.operations_per_second / bridge.operations)
    momenta, _ = bridge.flat_momenta(min(max(in_time, 256), 1 << 20), energy)
    return len(momenta) / min(bridge.sequence(momenta).phases["sigma_kin"] for _ in range(3))


def _measure(bridge: sigmakin.Bridge, events: int, **settings: Any) -> dict[str, Any]:
    """By the wall clock, from the call to the accepted rows on the host."""
    generate(bridge, events=min(events // 4, _CALL), **settings)  # fills the memory pools
    summaries, phases, seconds, kept = [], Counter[str](), 0.0, 0.0
    for first in range(0, events, _CALL):
        start = time.perf_counter()
        sample = generate(bridge, events=min(_CALL, events - first), first_event=first, **settings)
        seconds += time.perf_counter() - start
        summaries.append(sample.summary)
        phases.update(sample.phases)
        kept += float(np.abs(sample.weight).sum())
    summary = merged(summaries)
    mean, error = mean_and_error(summary)
    return {
        "tried": events,
        "tried_per_second": events / seconds,
        "unweighted_per_second": summary.accepted / seconds,
        "efficiency": summary.accepted / events,
        "overweight_share": 1 - summary.accepted * summary.max_weight / kept if kept else 0.0,
        "cross_section": mean,
        "error": error,
        "share_of_time": {phase: spent / seconds for phase, spent in phases.items()},
    }
