"""The same events as one shuffled batch, as one sorted batch, and as one call for each subprocess."""

import time
from collections import defaultdict
from typing import Any

import numpy as np

import sigmakin
from sigmakin.errors import InputError
from sigmakin_service.bench.events import DeviceColumns, EventPool, batch_size
from sigmakin_service.bench.timing import mean_and_spread

_SECONDS = 0.06  # for the heaviest subprocess; most are much lighter
CLOCKS = {"sigma_kin": "sigma_kin", "device": "all phases", "wall": "wall clock"}


def measure_mixed(
    bridge: sigmakin.Bridge, events: int | None, energy: float | None, runs: int
) -> dict[str, Any]:
    if len(bridge.subprocesses) == 1:
        raise InputError(f"{bridge.process} has one subprocess; give one with several, such as p p > t t~ j")
    events = events or batch_size(bridge, _SECONDS)
    batch = EventPool(bridge, events, energy, seed=1).take(events)
    rates = _measure(bridge, arrangements(bridge, batch), events, runs)
    return {
        "device": bridge.backend.describe(),
        "process": bridge.process,
        "subprocesses": len(bridge.subprocesses),
        "kernels": len(bridge.structure.families),
        "compile_seconds": bridge.counters.phases()["compile"][0],
        "events": events,
        "events_per_second": rates,
        "shuffled_over_separate": {
            clock: rates["shuffled"][clock]["mean"] / rates["separate"][clock]["mean"] for clock in CLOCKS
        },
    }


def arrangements(bridge: sigmakin.Bridge, batch: DeviceColumns) -> dict[str, list[DeviceColumns]]:
    subprocess = bridge.backend.to_host(batch["subprocess"])
    rows = np.random.default_rng(0).permutation(len(subprocess))
    separate = [rows[subprocess[rows] == number] for number in np.unique(subprocess)]

    def gather(rows: np.ndarray) -> DeviceColumns:
        index = bridge.backend.to_device(rows)
        return {name: column.take(index, axis=0) for name, column in batch.items()}

    return {
        "shuffled": [gather(rows)],
        "sorted": [gather(np.concatenate(separate))],
        "separate": list(map(gather, separate)),
    }


def _measure(
    bridge: sigmakin.Bridge, calls: dict[str, list[DeviceColumns]], events: int, runs: int
) -> dict[str, Any]:
    """The arrangements take turns, so that drifts cancel. The first round warms up."""
    rates: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in calls}
    for _ in range(1 + runs):
        for name, batches in calls.items():
            start = time.perf_counter()
            phases = [bridge.sequence(**batch).phases for batch in batches]
            rates[name]["wall"].append(events / (time.perf_counter() - start))
            rates[name]["device"].append(events / sum(sum(each.values()) for each in phases))
            rates[name]["sigma_kin"].append(events / sum(each["sigma_kin"] for each in phases))
    return {name: {clock: mean_and_spread(own[clock][1:]) for clock in CLOCKS} for name, own in rates.items()}
