"""`sigmakin bench load`: `unweight` over HTTP, from client processes to a service of its own on loopback."""

import argparse
import multiprocessing
import shlex
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from multiprocessing.pool import Pool
from pathlib import Path
from typing import Any, Literal

import numpy as np

import sigmakin
from sigmakin_service.bench import settings, soak
from sigmakin_service.bench.events import bound_for_acceptance
from sigmakin_service.client.bridge import RemoteBridge
from sigmakin_service.client.client import Client
from sigmakin_service.commands import options
from sigmakin_service.errors import ServiceError
from sigmakin_service.local import LocalService

LARGE_BATCH = 65_536
WARM_UP_SECONDS = 0.5


@dataclass(frozen=True)
class Load:
    process: str
    workers: int
    events: int
    reference: Literal["kernel", "in process"] = "kernel"
    on_cpu: bool = False


LOADS = {
    "large": Load("g g > t t~ g g", 8, LARGE_BATCH),
    "heavy": Load("g g > t t~ g g g", 8, LARGE_BATCH),
    "small": Load("g g > t t~ g g", 32, 1000),
    "latency": Load("g g > t t~ g g", 1, 1024),
    "cpu": Load("g g > t t~ g g", 8, LARGE_BATCH, "in process", on_cpu=True),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_backend_option(parser)
    parser.add_argument("--only", nargs="+", choices=LOADS, default=list(LOADS), help="the loads to run")
    parser.add_argument("--process", help="use this process in every load")
    parser.add_argument("--runs", type=options.positive_integer, default=10)
    parser.add_argument("--seconds", type=options.positive_number, default=0.3, help="the length of one run")
    parser.add_argument("--unix-socket", action="store_true", help="instead of TCP")
    parser.add_argument(
        "--serve", type=shlex.split, default=[], metavar="FLAGS", help='for the service: --serve="--lanes 3"'
    )
    settings.add_output_option(parser)
    soak.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    report = soak.run(arguments) if arguments.soak else _run_loads(arguments)
    settings.save(report, arguments.output)
    return 1 if report.get("faults") else 0


def _run_loads(arguments: argparse.Namespace) -> dict[str, Any]:
    loads = {
        name: replace(LOADS[name], process=arguments.process or LOADS[name].process)
        for name in arguments.only
    }
    backends = {name: "cpu" if load.on_cpu else arguments.backend for name, load in loads.items()}
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        threads = stack.enter_context(ThreadPoolExecutor(len(loads)))

        def start(backend: str) -> Client:
            address = ["--unix-socket", str(folder / backend)] if arguments.unix_socket else []
            return Client(
                stack.enter_context(LocalService("--backend", backend, *address, *arguments.serve)).url
            )

        print("Starting and compiling ...", file=sys.stderr)
        starting = {backend: threads.submit(start, backend) for backend in dict.fromkeys(backends.values())}
        workers = stack.enter_context(context.Pool(max(load.workers for load in loads.values())))
        clients = {backend: client.result() for backend, client in starting.items()}
        bridges = list(threads.map(lambda name: clients[backends[name]].bridge(loads[name].process), loads))

        print(
            f"{'load':<9}{'process':<18}{'on':<5}{'workers':>8}{'batch':>7}{'events/s':>21}{'GB/s':>7}",
            end="",
        )
        print(f"{'median ms':>18}{'of reference':>20}")
        results = {}
        for (name, load), bridge in zip(loads.items(), bridges, strict=True):
            url = clients[backends[name]].url
            results[name] = _measure(load, bridge, url, workers, folder / "batch.npz", arguments)
            print(_row(name, results[name]), flush=True)
        for name, result in results.items():
            phases = " ".join(f"{phase} {1e6 * seconds:.0f}" for phase, seconds in result["phases"].items())
            print(f"{name}, µs per request: {phases}")
        for backend, client in clients.items():
            print(f"\nThe counters of the service with --backend {backend}:\n{client.counters()}")
        return {
            "loads": results,
            "devices": {backend: client.device() for backend, client in clients.items()},
        }


def _measure(
    load: Load, bridge: RemoteBridge, url: str, workers: Pool, path: Path, arguments: argparse.Namespace
) -> dict[str, Any]:
    momenta, weight = bridge.flat_momenta(_batch_size(load, bridge, arguments.seconds), settings.ENERGY)
    bound = bound_for_acceptance(weight * bridge.sequence(momenta).me)
    call: dict[str, Any] = {"momenta": momenta, "weight": weight, "max_weight": bound, "seed": 1}
    alone = [bridge.unweight(**call) for _ in range(3)]
    if load.reference == "kernel":
        reference = len(momenta) / float(np.median([sample.phases["sigma_kin"] for sample in alone]))
    else:
        reference = _in_process_rate(load.process, call, arguments.runs * arguments.seconds / 2)
    np.savez(path, momenta=momenta, weight=weight, accepted=alone[0].index)

    def work_until(stop: float) -> list[Any]:  # the monotonic clock is the same in every process
        return workers.starmap(_work, [(url, load.process, path, bound, stop)] * load.workers, chunksize=1)

    work_until(time.monotonic() + WARM_UP_SECONDS)  # imports in the workers, buffers in the service
    edges = time.monotonic() + WARM_UP_SECONDS + arguments.seconds * np.arange(arguments.runs + 1)
    logs, phases = zip(*work_until(edges[-1] + arguments.seconds / 3), strict=True)
    sent, answered = np.concatenate(logs).T
    rates, medians, lengths = _by_run(np.sort(answered), (answered - sent)[np.argsort(answered)], edges)
    return {
        "process": load.process,
        "backend": bridge.describe()["backend"],
        "workers": load.workers,
        "batch_events": len(momenta),
        "event_bytes": momenta[0].nbytes + weight.itemsize,
        "acceptance": len(alone[0].index) / len(momenta),
        "events_per_second": _mean_and_spread(rates * len(momenta), lengths),
        "median_round_trip_seconds": _mean_and_spread(medians, lengths),
        "reference": load.reference,
        "reference_events_per_second": reference,
        "phases": {name: sum(each.get(name, 0) for each in phases) / len(answered) for name in phases[0]},
    }


def _batch_size(load: Load, bridge: RemoteBridge, seconds: float) -> int:
    """A large batch is cut down where the device is too slow to finish several in one run."""
    if load.events < LARGE_BATCH:
        return load.events
    events = 256
    while events < load.events:
        if bridge.sequence(bridge.flat_momenta(events, settings.ENERGY)[0]).phases["sigma_kin"] > seconds / 2:
            break
        events *= 2
    return events


def _in_process_rate(process: str, call: dict[str, Any], seconds: float) -> float:
    bridge = sigmakin.Bridge(process, backend="cpu")
    bridge.unweight(**call)
    start, events = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        events += bridge.unweight(**call).summary.events
    return events / (time.perf_counter() - start)


def _work(
    url: str, process: str, path: Path, bound: float, stop: float
) -> tuple[np.ndarray, dict[str, float]]:
    """One worker, with one request in flight. Gives when each was sent and answered, and their phases."""
    with np.load(path) as batch:
        momenta, weight, accepted = batch["momenta"], batch["weight"], batch["accepted"]
    with Client(url) as client:
        bridge = client.bridge(process)
        times = []
        while (sent := time.monotonic()) < stop:
            sample = bridge.unweight(momenta, weight=weight, max_weight=bound, seed=1)
            times.append((sent, time.monotonic()))
            if not np.array_equal(sample.index, accepted):
                raise ServiceError("under load the service accepted other events than for a lone request")
    return np.reshape(times, (-1, 2)), {
        name: seconds for name, (seconds, _) in bridge.counters.phases().items()
    }


def _by_run(answered: np.ndarray, round_trips: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each run's requests per second, median round trip and length. Runs begin and end at replies."""
    cuts = np.unique(np.minimum(np.searchsorted(answered, edges), len(answered) - 1))
    if len(cuts) < 2:
        raise ServiceError("too few requests were answered for a measurement; raise --seconds")
    medians = [np.median(trips) for trips in np.split(round_trips, cuts + 1)[1:-1]]
    lengths = np.diff(answered[cuts])
    return np.diff(cuts) / lengths, np.array(medians), lengths


def _mean_and_spread(values: np.ndarray, lengths: np.ndarray) -> dict[str, Any]:
    """Weighted by the runs' lengths, or a burst of replies in a short run would flatter the mean."""
    mean = np.average(values, weights=lengths)
    spread = np.sqrt(np.average((values - mean) ** 2, weights=lengths))
    return {"mean": float(mean), "spread": float(spread), "runs": values.tolist()}


def _row(name: str, result: dict[str, Any]) -> str:
    rate, trip = result["events_per_second"], result["median_round_trip_seconds"]
    share = rate["mean"] / result["reference_events_per_second"]
    return (
        f"{name:<9}{result['process']:<18}{result['backend']:<5}{result['workers']:>8}{result['batch_events']:>7}"
        f"{rate['mean']:>11.3e} ± {rate['spread']:.1e}{rate['mean'] * result['event_bytes'] / 1e9:>7.2f}"
        f"{1e3 * trip['mean']:>10.3f} ± {1e3 * trip['spread']:5.2f}{share:>9.0%} {result['reference']}"
    )
