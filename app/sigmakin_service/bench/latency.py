"""What a caller waits for besides the kernels: small batches, the timers, and the start of a bridge."""

import dataclasses
import functools
import itertools
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import sigmakin
from sigmakin.api.arrays import Array
from sigmakin.backends.interface import Backend
from sigmakin.runtime.clock import Mark, PhaseClock
from sigmakin_service.bench.events import EventPool, bound_for_batch, collision_energy

_BATCHES = 8  # that take turns
_WARM_UP_CALLS, _FEWEST_CALLS = 3, 10  # a launch is recorded as a graph at its second use
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024

Call = Callable[[], sigmakin.Sample]


class Start(NamedTuple):
    """How to start a bridge. It goes to a new process, so the functions must pickle."""

    open_device: Callable[[], Backend]
    resolve: Callable[[], sigmakin.Resolved]
    models: Path | None
    energy: float | None
    new_point: tuple[str, float]  # a parameter to change afterwards


def measure_start(start: Start) -> dict[str, Any]:
    """In a new process, with an empty kernel cache, and then in another with the cache that it left."""
    report = {}
    with tempfile.TemporaryDirectory(prefix="sigmakin-") as folder:
        for cache in ("empty", "filled"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
                report[cache] = child.submit(_start, start, folder).result()
    return report


def _start(start: Start, cache_folder: str) -> dict[str, Any]:
    for variable in ("SIGMAKIN_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"):
        os.environ[variable] = os.path.join(cache_folder, variable)
    backend, device_seconds = _timed(start.open_device)
    bridge, bridge_seconds = _timed(lambda: sigmakin.Bridge(start.resolve(), backend=backend))
    momenta, _ = bridge.flat_momenta(1, collision_energy(bridge, start.energy))
    _, call_seconds = _timed(lambda: bridge.unweight(momenta, subprocess=0))
    spec = bridge.resolved.spec
    changed = dataclasses.replace(spec, parameters=dict([*spec.parameters.items(), start.new_point]))
    _, point_seconds = _timed(
        lambda: sigmakin.Bridge(sigmakin.resolve(changed, start.models), backend=backend)
    )
    return {
        "process": bridge.process,
        "device_init_seconds": device_seconds,
        "bridge_seconds": bridge_seconds,
        "first_call_seconds": call_seconds,
        "new_point_seconds": point_seconds,
        "peak_memory_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MAXRSS_BYTES,
    }


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def _host_calls(bridge: sigmakin.Bridge, events: int, energy: float | None, pinned: bool = False) -> Call:
    """Unweights at 1% acceptance, with host arrays in and out."""
    backend, pool = (
        bridge.backend,
        EventPool(bridge, _BATCHES * events, collision_energy(bridge, energy), seed=1),
    )

    def on_host(column: Array) -> Array:
        array = backend.to_host(column)
        if not pinned:
            return array
        result = backend.host_buffer(array.nbytes).view(array.dtype).reshape(array.shape)
        result[...] = array
        return result

    bound = bound_for_batch(bridge, pool.take(_BATCHES * events))
    batches = [{name: on_host(column) for name, column in pool.take(events).items()} for _ in range(_BATCHES)]
    calls = itertools.cycle(
        [functools.partial(bridge.unweight, max_weight=bound, seed=1, **batch) for batch in batches]
    )
    for call in itertools.islice(calls, _WARM_UP_CALLS):
        call()
    return lambda: next(calls)()


def _repeat(seconds: float, turn: Callable[[int], Any]) -> list[Any]:
    deadline, results = time.perf_counter() + seconds, list[Any]()
    while len(results) < _FEWEST_CALLS or time.perf_counter() < deadline:
        results.append(turn(len(results)))
    return results


def measure_small_batch(
    bridge: sigmakin.Bridge, events: int, energy: float | None, seconds: float
) -> dict[str, Any]:
    def measure(pinned: bool) -> dict[str, Any]:
        call = _host_calls(bridge, events, energy, pinned)
        results = _repeat(seconds / 2, lambda _: _timed(call))
        low, median, high = np.quantile([seconds for _, seconds in results], (0.1, 0.5, 0.9)).tolist()
        phases = Counter[str]()
        for sample, _ in results:
            phases.update(sample.phases)
        return {
            "process": bridge.process,
            "events": events,
            "calls": len(results),
            "median_seconds": median,
            "deciles": [low, high],
            "phases": {phase: seconds / len(results) for phase, seconds in phases.items()},
        }

    return {"pageable": measure(False)} | ({} if bridge.backend.arrays is np else {"pinned": measure(True)})


class _IdleCounters(sigmakin.Counters):
    def add(self, phases: Mapping[str, float], events: int = 0, fewer: object = None) -> None:
        return

    def add_transfers(self, to_device: int = 0, to_host: int = 0) -> None:
        return


class _StoppedClock(PhaseClock):
    def open_phase(self, number: int) -> None:
        return

    def close(self) -> None:
        return

    def mark(self, mark: Mark) -> None:
        return

    def seconds_until(self, mark: Mark, early: bool = False) -> float:
        return 0.0

    def phase_seconds(self) -> dict[str, float]:
        return {}


def untimed_bridge(resolved: sigmakin.Resolved, backend: Backend) -> sigmakin.Bridge:
    """Its launches take no times, and its counters count nothing."""
    bridge = sigmakin.Bridge(resolved, backend=backend, counters=_IdleCounters())
    bridge.evaluator.executor.clock_type = _StoppedClock
    return bridge


def measure_timers(
    resolved: sigmakin.Resolved, backend: Backend, events: int, energy: float | None, seconds: float
) -> dict[str, Any]:
    """Pairs of calls on the same events, in alternating order, so that drifts cancel."""
    bridges = sigmakin.Bridge(resolved, backend=backend), untimed_bridge(resolved, backend)
    calls = [_host_calls(b, events, energy, True) for b in bridges]

    def pair(turn: int) -> list[float]:
        order = 1 if turn % 2 else -1
        return [_timed(call)[1] for call in calls[::order]][::order]

    timed, untimed = np.array(_repeat(seconds, pair)).T
    low, cost, high = np.quantile(timed - untimed, (0.25, 0.5, 0.75)).tolist()
    return {
        "process": resolved.process,
        "events": events,
        "pairs": len(timed),
        "median_seconds": float(np.median(timed)),
        "cost_seconds": cost,
        "cost_error_seconds": 0.93 * (high - low) / len(timed) ** 0.5,  # of the median of a normal sample
        "share": cost / float(np.median(timed)),
    }
