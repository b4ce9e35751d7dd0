"""What a caller waits for besides the kernels: small batches, the timers, and the start of a bridge."""

import argparse
import copy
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
from typing import Any

import numpy as np

import sigmakin
from sigmakin.backends.interface import Backend, Stream
from sigmakin.results import Array
from sigmakin_service.bench import settings
from sigmakin_service.bench.events import Pool, bound_for_batch
from sigmakin_service.commands.options import parameter_assignment, positive_integer, positive_number

_PARTS = ("start", "batch", "timers")
_BATCHES = 8  # that take turns
_WARM_UP_CALLS, _FEWEST_CALLS = 3, 10  # a launch is recorded as a graph at its second use
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024

Call = Callable[[], sigmakin.Sample]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS, help="the parts to run")
    parser.add_argument("--process", default="g g > t t~ g g", help="of batch and timers [%(default)s]")
    parser.add_argument("--events", type=positive_integer, default=1024, help="of batch [1024]")
    parser.add_argument("--timer-events", type=positive_integer, default=16384, help="of timers [16384]")
    parser.add_argument("--seconds", type=positive_number, default=1.0, help="of batch and of timers [1]")
    parser.add_argument("--start-process", default="g g > t t~ g g g", help="of start [%(default)s]")
    parser.add_argument(
        "--new-point",
        type=parameter_assignment,
        default="MT=172.5",
        metavar="NAME=VALUE",
        help="the parameter that start changes [%(default)s]",
    )
    settings.add_energy_option(parser)
    settings.add_output_option(parser)
    settings.add_bridge_options(parser)


def run(arguments: argparse.Namespace) -> int:
    report: dict[str, Any] = {}
    if "start" in arguments.only:  # first, since a child's peak memory is never less than its parent's
        with tempfile.TemporaryDirectory(prefix="sigmakin-") as folder:
            report["start"] = {cache: _in_fresh_process(arguments, folder) for cache in ("empty", "filled")}
        for cache, start in report["start"].items():
            print(
                f"{start['process']}, {cache} cache: a bridge in {start['bridge_seconds']:.3f} s "
                f"(device {start['device_init_seconds']:.3f} s, "
                f"first call {start['first_call_seconds']:.3f} s), "
                f"peak memory {start['peak_memory_bytes'] / 1e6:.0f} MB, "
                f"a new parameter point in {1e3 * start['new_point_seconds']:.1f} ms"
            )
    backend = settings.open_device(arguments)
    report["device"] = backend.describe()
    resolved = settings.resolve(arguments.process, arguments)
    if "batch" in arguments.only:
        report["batch"] = _small_batch(sigmakin.Bridge(resolved, backend=backend), arguments)
        for memory, batch in report["batch"].items():
            low, high = (1e6 * seconds for seconds in batch["deciles"])
            print(
                f"{resolved.process}, unweight of {arguments.events} events in {memory} host memory: median "
                f"{1e6 * batch['median_seconds']:.1f} µs (10% to 90%: {low:.1f} to {high:.1f}); mean phases: "
                + ", ".join(f"{phase} {1e6 * seconds:.1f}" for phase, seconds in batch["phases"].items())
            )
    if "timers" in arguments.only:
        report["timers"] = timers = _timers(resolved, backend, arguments)
        print(
            f"{resolved.process}, unweight of {arguments.timer_events} events: timers and counters take "
            f"{1e6 * timers['cost_seconds']:.1f} ± {1e6 * timers['cost_error_seconds']:.1f} µs "
            f"of {1e6 * timers['median_seconds']:.1f} µs, or {timers['share']:.2%}"
        )
    print(settings.device_name(report["device"]))
    settings.save(report, arguments.output)
    return 0


def _in_fresh_process(arguments: argparse.Namespace, cache_folder: str) -> dict[str, Any]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(_start, arguments, cache_folder).result()


def _start(arguments: argparse.Namespace, cache_folder: str) -> dict[str, Any]:
    for variable in ("SIGMAKIN_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"):
        os.environ[variable] = os.path.join(cache_folder, variable)
    backend, device_seconds = _timed(lambda: settings.open_device(arguments))
    bridge, bridge_seconds = _timed(
        lambda: sigmakin.Bridge(settings.resolve(arguments.start_process, arguments), backend=backend)
    )
    momenta, _ = bridge.flat_momenta(1, settings.energy(bridge, arguments))
    _, call_seconds = _timed(lambda: bridge.unweight(momenta, subprocess=0))
    spec = bridge.resolved.spec
    changed = dataclasses.replace(spec, parameters=dict([*spec.parameters.items(), arguments.new_point]))
    _, point_seconds = _timed(
        lambda: sigmakin.Bridge(sigmakin.resolve(changed, arguments.models), backend=backend)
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
    backend, pool = bridge.backend, Pool(bridge, _BATCHES * events, energy, seed=1)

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


def _small_batch(bridge: sigmakin.Bridge, arguments: argparse.Namespace) -> dict[str, Any]:
    def measure(pinned: bool) -> dict[str, Any]:
        call = _host_calls(bridge, arguments.events, settings.energy(bridge, arguments), pinned)
        results = _repeat(arguments.seconds / 2, lambda _: _timed(call))
        low, median, high = np.quantile([seconds for _, seconds in results], (0.1, 0.5, 0.9)).tolist()
        phases = Counter[str]()
        for sample, _ in results:
            phases.update(sample.phases)
        return {
            "process": bridge.process,
            "events": arguments.events,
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


def untimed_bridge(resolved: sigmakin.Resolved, backend: Backend) -> sigmakin.Bridge:
    """Its streams take no time stamps, and its counters count nothing."""

    def stream() -> Stream:
        result = backend.stream()  # methods are replaced in place, so the others pay for no wrapper
        vars(result).update(mark=lambda number, opens="": None, seconds=lambda first, second: 0.0)
        return result

    twin = copy.copy(backend)
    vars(twin).update(stream=stream)
    return sigmakin.Bridge(resolved, backend=twin, counters=_IdleCounters())


def _timers(resolved: sigmakin.Resolved, backend: Backend, arguments: argparse.Namespace) -> dict[str, Any]:
    """Pairs of calls on the same events, in alternating order, so that drifts cancel."""
    bridges = sigmakin.Bridge(resolved, backend=backend), untimed_bridge(resolved, backend)
    calls = [_host_calls(b, arguments.timer_events, settings.energy(b, arguments), True) for b in bridges]

    def pair(turn: int) -> list[float]:
        order = 1 if turn % 2 else -1
        return [_timed(call)[1] for call in calls[::order]][::order]

    timed, untimed = np.array(_repeat(arguments.seconds, pair)).T
    low, cost, high = np.quantile(timed - untimed, (0.25, 0.5, 0.75)).tolist()
    return {
        "process": resolved.process,
        "events": arguments.timer_events,
        "pairs": len(timed),
        "median_seconds": float(np.median(timed)),
        "cost_seconds": cost,
        "cost_error_seconds": 0.93 * (high - low) / len(timed) ** 0.5,  # of the median of a normal sample
        "share": cost / float(np.median(timed)),
    }
