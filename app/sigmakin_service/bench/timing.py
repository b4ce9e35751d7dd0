"""Repeated runs of a call, by the device's timers and by the wall clock."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sigmakin import Evaluation, Sample
from sigmakin_service.bench.events import DeviceColumns

_MOST_CALLS = 32  # in one run


class _Run(NamedTuple):
    phases: Counter[str]
    wall: float
    events: int
    returned: int
    evaluated: int


def mean_and_spread(values: Sequence[float] | np.ndarray) -> dict[str, float]:
    """The spread is the standard deviation of a single value."""
    return {"mean": float(np.mean(values)), "spread": float(np.std(values, ddof=min(len(values) - 1, 1)))}


def plus_minus(rate: dict[str, float]) -> str:
    return f"{rate['mean']:.3e} ±{rate['spread'] / rate['mean']:6.1%}"


def time_runs(
    call: Callable[..., Evaluation | Sample],
    next_batch: Callable[[], DeviceColumns],
    runs: int,
    seconds: float,
    counted: str | None = None,
) -> dict[str, Any]:
    """Events per second of the phase `counted`, or else of all phases. A run lasts about `seconds`."""
    _, *timed = (_run(call, next_batch, seconds) for _ in range(1 + runs))  # the first prepares the launch
    rates = [run.events / (run.phases[counted] if counted else sum(run.phases.values())) for run in timed]
    events = sum(run.events for run in timed)
    return {
        "events_per_second": mean_and_spread(rates),
        "wall_events_per_second": mean_and_spread([run.events / run.wall for run in timed]),
        "seconds_per_event": {
            name: sum(run.phases[name] for run in timed) / events for name in timed[0].phases
        },
        "acceptance": sum(run.returned for run in timed) / events,
        "evaluated": sum(run.evaluated for run in timed) / events,
    }


def _run(
    call: Callable[..., Evaluation | Sample], next_batch: Callable[[], DeviceColumns], seconds: float
) -> _Run:
    phases, wall, events, returned, evaluated = Counter[str](), 0.0, 0, 0, 0
    for _ in range(_MOST_CALLS):
        batch = next_batch()
        start = time.perf_counter()
        result = call(**batch)
        wall += time.perf_counter() - start
        phases.update(result.phases)
        events += len(batch["momenta"])
        returned += len(result.me)
        evaluated += result.summary.evaluated if isinstance(result, Sample) else len(result.me)
        if wall >= seconds:
            break
    return _Run(phases, wall, events, returned, evaluated)
