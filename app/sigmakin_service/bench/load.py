"""`unweight` over HTTP, from client processes to a service of its own on loopback."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.pool import Pool
from pathlib import Path
from typing import Any, Literal

import numpy as np

import sigmakin
from sigmakin_service.bench.events import ENERGY, bound_for_acceptance, training_events
from sigmakin_service.client.bridge import RemoteBridge
from sigmakin_service.client.client import Client
from sigmakin_service.errors import ServiceError
from sigmakin_service.local import LocalService

LARGE_BATCH = 65_536  # events; enough to hide the cost of a request
WARM_UP_SECONDS = 0.5


@dataclass(frozen=True)
class Load:
    process: str
    workers: int
    events: int
    reference: Literal["kernel", "in process"] = "kernel"
    on_cpu: bool = False
    screened: bool = False


LOADS = {
    "large": Load("g g > t t~ g g", 8, LARGE_BATCH),
    "heavy": Load("g g > t t~ g g g", 8, LARGE_BATCH),
    "screened": Load("g g > t t~ g g g", 8, LARGE_BATCH, screened=True),
    "small": Load("g g > t t~ g g", 32, 1000),
    "latency": Load("g g > t t~ g g", 1, 1024),
    "cpu": Load("g g > t t~ g g", 8, LARGE_BATCH, "in process", on_cpu=True),
}


@dataclass(frozen=True)
class LoadSettings:
    backend: str
    serve_flags: Sequence[str]
    unix_socket: bool
    runs: int
    seconds: float  # of one run


def measure_loads(
    loads: dict[str, Load], settings: LoadSettings, show: Callable[[str, dict[str, Any]], None]
) -> dict[str, Any]:
    """`show` gets each load's name and result as soon as it is measured."""
    backends = {name: "cpu" if load.on_cpu else settings.backend for name, load in loads.items()}
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        threads = stack.enter_context(ThreadPoolExecutor(len(loads)))

        def start(backend: str) -> Client:
            address = ["--unix-socket", str(folder / backend)] if settings.unix_socket else []
            return Client(
                stack.enter_context(LocalService("--backend", backend, *address, *settings.serve_flags)).url
            )

        starting = {backend: threads.submit(start, backend) for backend in dict.fromkeys(backends.values())}
        workers = stack.enter_context(context.Pool(max(load.workers for load in loads.values())))
        clients = {backend: client.result() for backend, client in starting.items()}
        bridges = list(threads.map(lambda name: clients[backends[name]].bridge(loads[name].process), loads))

        results = {}
        for (name, load), bridge in zip(loads.items(), bridges, strict=True):
            url = clients[backends[name]].url
            results[name] = _measure(load, bridge, url, workers, folder / "batch.npz", settings)
            show(name, results[name])
        return {
            "loads": results,
            "devices": {backend: client.device() for backend, client in clients.items()},
            "counters": {backend: client.counters() for backend, client in clients.items()},
        }


def _measure(
    load: Load, bridge: RemoteBridge, url: str, workers: Pool, path: Path, settings: LoadSettings
) -> dict[str, Any]:
    momenta, weight = bridge.flat_momenta(_batch_size(load, bridge, settings.seconds), ENERGY)
    bound = bound_for_acceptance(weight * bridge.sequence(momenta).me)
    options: dict[str, Any] = {"max_weight": bound, "seed": 1}
    call: dict[str, Any] = {"momenta": momenta, "weight": weight, **options}
    alone = [bridge.unweight(**call) for _ in range(3)]
    if load.reference == "kernel":
        reference = len(momenta) / float(np.median([sample.phases["sigma_kin"] for sample in alone]))
    else:
        reference = _in_process_rate(load.process, call, settings.runs * settings.seconds / 2)
    if load.screened:
        events = training_events(bridge.describe()["backend"], momenta.shape[1])
        others, other_weights = bridge.flat_momenta(events, ENERGY, 1)
        options["screen"] = bridge.train_screen(others, weight=other_weights)
    expected = bridge.unweight(**call | options)
    np.savez(path, momenta=momenta, weight=weight, accepted=expected.index)

    def work_until(stop: float) -> list[Any]:  # the monotonic clock is the same in every process
        return workers.starmap(_work, [(url, load.process, path, options, stop)] * load.workers, chunksize=1)

    work_until(time.monotonic() + WARM_UP_SECONDS)  # imports in the workers, buffers in the service
    edges = time.monotonic() + WARM_UP_SECONDS + settings.seconds * np.arange(settings.runs + 1)
    logs, phases = zip(*work_until(edges[-1] + settings.seconds / 3), strict=True)
    sent, answered = np.concatenate(logs).T
    rates, medians, lengths = _by_run(np.sort(answered), (answered - sent)[np.argsort(answered)], edges)
    return {
        "process": load.process,
        "backend": bridge.describe()["backend"],
        "workers": load.workers,
        "batch_events": len(momenta),
        "event_bytes": momenta[0].nbytes + weight.itemsize,
        "acceptance": len(expected.index) / len(momenta),
        "evaluated": expected.summary.evaluated / len(momenta),
        "events_per_second": _weighted_mean_and_spread(rates * len(momenta), lengths),
        "median_round_trip_seconds": _weighted_mean_and_spread(medians, lengths),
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
        if bridge.sequence(bridge.flat_momenta(events, ENERGY)[0]).phases["sigma_kin"] > seconds / 2:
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
    url: str, process: str, path: Path, options: dict[str, Any], stop: float
) -> tuple[np.ndarray, dict[str, float]]:
    """One worker, with one request in flight. Gives when each was sent and answered, and their phases."""
    with np.load(path) as batch:
        momenta, weight, accepted = batch["momenta"], batch["weight"], batch["accepted"]
    with Client(url) as client:
        bridge = client.bridge(process)
        times = []
        while (sent := time.monotonic()) < stop:
            sample = bridge.unweight(momenta, weight=weight, **options)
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


def _weighted_mean_and_spread(values: np.ndarray, lengths: np.ndarray) -> dict[str, Any]:
    """Weighted by the runs' lengths, or a burst of replies in a short run would flatter the mean."""
    mean = np.average(values, weights=lengths)
    spread = np.sqrt(np.average((values - mean) ** 2, weights=lengths))
    return {"mean": float(mean), "spread": float(spread), "runs": values.tolist()}
