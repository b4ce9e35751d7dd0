"""The same events as one shuffled batch, as one sorted batch, and as one call for each subprocess."""

import argparse
import time
from collections import defaultdict
from typing import Any

import numpy as np

import sigmakin
from sigmakin.errors import InputError
from sigmakin_service.bench import settings
from sigmakin_service.bench.events import Columns, Pool, batch_size
from sigmakin_service.bench.timing import mean_and_spread, plus_minus
from sigmakin_service.commands.options import positive_integer

_SECONDS = 0.06  # for the heaviest subprocess; most are much lighter
_CLOCKS = {"sigma_kin": "sigma_kin", "device": "all phases", "wall": "wall clock"}
_PROCESS = "p p > t t~ j j"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("process", nargs="?", default=_PROCESS, help=f"[{_PROCESS}]")
    parser.add_argument("--events", type=positive_integer, metavar="N", help="of all subprocesses together")
    parser.add_argument("--runs", type=positive_integer, default=10, help="of each measurement [10]")
    settings.add_energy_option(parser)
    settings.add_output_option(parser)
    settings.add_bridge_options(parser)


def run(arguments: argparse.Namespace) -> int:
    backend = settings.open_device(arguments)
    bridge = sigmakin.Bridge(settings.resolve(arguments.process, arguments), backend=backend)
    if len(bridge.subprocesses) == 1:
        raise InputError(f"{bridge.process} has one subprocess; give one with several, such as p p > t t~ j")
    events = arguments.events or batch_size(bridge, _SECONDS)
    batch = Pool(bridge, events, settings.energy(bridge, arguments), seed=1).take(events)
    rates = _measure(bridge, arrangements(bridge, batch), events, arguments.runs)
    report = {
        "device": backend.describe(),
        "process": bridge.process,
        "subprocesses": len(bridge.subprocesses),
        "kernels": len(bridge.tables.summed),
        "compile_seconds": bridge.counters.phases()["compile"][0],
        "events": events,
        "events_per_second": rates,
        "shuffled_over_separate": {
            clock: rates["shuffled"][clock]["mean"] / rates["separate"][clock]["mean"] for clock in _CLOCKS
        },
    }
    print(_table(report))
    settings.save(report, arguments.output)
    return 0


def arrangements(bridge: sigmakin.Bridge, batch: Columns) -> dict[str, list[Columns]]:
    subprocess = bridge.backend.to_host(batch["subprocess"])
    rows = np.random.default_rng(0).permutation(len(subprocess))
    separate = [rows[subprocess[rows] == number] for number in np.unique(subprocess)]

    def gather(rows: np.ndarray) -> Columns:
        index = bridge.backend.to_device(rows)
        return {name: column.take(index, axis=0) for name, column in batch.items()}

    return {
        "shuffled": [gather(rows)],
        "sorted": [gather(np.concatenate(separate))],
        "separate": list(map(gather, separate)),
    }


def _measure(
    bridge: sigmakin.Bridge, calls: dict[str, list[Columns]], events: int, runs: int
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
    return {
        name: {clock: mean_and_spread(own[clock][1:]) for clock in _CLOCKS} for name, own in rates.items()
    }


def _table(report: dict[str, Any]) -> str:
    rows = {"events/s": list(_CLOCKS.values())}
    rows |= {name: list(map(plus_minus, own.values())) for name, own in report["events_per_second"].items()}
    rows["shuffled/separate"] = [f"{ratio:.1%}" for ratio in report["shuffled_over_separate"].values()]
    title = (
        f"{report['process']}: {report['subprocesses']} subprocesses in {report['kernels']} kernels, "
        f"ready in {report['compile_seconds']:.1f} s; {report['events']} events; "
        f"{settings.device_name(report['device'])}"
    )
    return "\n".join(
        [title, *(f"{name:<18}" + "".join(f"{c:>20}" for c in row) for name, row in rows.items())]
    )
