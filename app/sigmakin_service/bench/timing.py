"""Repeated runs of a call, by the device's timers and by the wall clock."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sigmakin import Evaluation, Sample
from sigmakin_service.bench.events import Columns

_MOST_CALLS = 32  # in one run


def mean_and_spread(values: Sequence[float]) -> dict[str, float]:
    """The spread is the standard deviation of a single value."""
    return {"mean": float(np.mean(values)), "spread": float(np.std(values, ddof=min(len(values) - 1, 1)))}


def plus_minus(rate: dict[str, float]) -> str:
    return f"{rate['mean']:.3e} ±{rate['spread'] / rate['mean']:6.1%}"


def time_runs(
    call: Callable[..., Evaluation | Sample],
    next_batch: Callable[[], Columns],
    runs: int,
    seconds: float,
    counted: str | None = None,
) -> dict[str, Any]:
    """Events per second of the phase `counted`, or else of all phases. A run is as many calls as fit in `seconds`."""
    call(**next_batch())  # prepares the launch, and may compile
    rates, wall_rates, phases, accepted, total = [], [], Counter[str](), 0, 0
    for _ in range(runs):
        spent, wall, events = Counter[str](), 0.0, 0
        for _ in range(_MOST_CALLS):
            batch = next_batch()
            start = time.perf_counter()
            result = call(**batch)
            wall += time.perf_counter() - start
            spent.update(result.phases)
            events += len(batch["momenta"])
            accepted += len(result.me)
            if wall >= seconds:
                break
        rates.append(events / (spent[counted] if counted else sum(spent.values())))
        wall_rates.append(events / wall)
        phases.update(spent)
        total += events
    return {
        "events_per_second": mean_and_spread(rates),
        "wall_events_per_second": mean_and_spread(wall_rates),
        "seconds_per_event": {phase: spent / total for phase, spent in phases.items()},
        "acceptance": accepted / total,
    }
