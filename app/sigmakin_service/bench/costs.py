"""What a call costs, counted in plain calls of `sequence` on the same events."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import sigmakin
from sigmakin.api.rows import RowResult
from sigmakin.kernel.ir import GROUP
from sigmakin_service.bench.events import DeviceColumns, EventPool, batch_size
from sigmakin_service.bench.timing import mean_and_spread

PLAIN = "me"
Call = Callable[..., RowResult]  # takes a batch's columns
_RESULT_BYTES = {"cpu": 1 << 27, "cuda": 1 << 31}  # of one call


def measure_costs(
    bridge: sigmakin.Bridge,
    calls: Mapping[str, Call],
    *,
    events: int | None,
    seconds: float,
    runs: int,
    energy: float | None,
) -> dict[str, Any]:
    """By default the batch takes the plain call about `seconds`, if the results fit in memory."""
    calls = {PLAIN: bridge.sequence, **calls}
    rows = {
        name: _first_call(call, EventPool(bridge, GROUP, energy, 1).take(GROUP))
        for name, call in calls.items()
    }
    fitting = _RESULT_BYTES[bridge.backend.name] // (8 * max(row["entries"] for row in rows.values()))
    events = events or min(batch_size(bridge, seconds), max(fitting, GROUP))
    batch = EventPool(bridge, events, energy, seed=1).take(events)
    # The calls take turns, so that drifts cancel. The first round prepares the launches.
    _, *rounds = ({name: _seconds(call, batch) for name, call in calls.items()} for _ in range(1 + runs))
    for name, row in rows.items():
        for clock in rounds[0][name]:
            own, plain = (np.array([each[which][clock] for each in rounds]) for which in (name, PLAIN))
            row[clock] = {
                "events_per_second": mean_and_spread(events / own),
                "cost": float(np.median(own / plain)),
            }
    return {"process": bridge.process, "model": bridge.resolved.model.name, "events": events, "calls": rows}


def _first_call(call: Call, batch: DeviceColumns) -> dict[str, Any]:
    """It compiles whatever the cache lacks."""
    start = time.perf_counter()
    columns = call(**batch).columns().values()
    seconds = time.perf_counter() - start
    return {"entries": sum(column.size for column in columns) // GROUP, "first_call_seconds": seconds}


def _seconds(call: Call, batch: DeviceColumns) -> dict[str, float]:
    start = time.perf_counter()
    phases = call(**batch).phases
    return {"sigma_kin": phases["sigma_kin"], "wall": time.perf_counter() - start}
