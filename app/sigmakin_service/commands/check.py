"""`sigmakin check`: one process on flat phase space, with the time of each phase."""

import argparse
import json
import math
from typing import Any

import numpy as np

import sigmakin
from sigmakin.api.arrays import Array
from sigmakin_service.bench.device import device_name
from sigmakin_service.bench.events import batch_size, flat_events
from sigmakin_service.commands import kernel_options
from sigmakin_service.commands.options import positive_integer
from sigmakin_service.text_table import format_table

_SECONDS, _BATCH_SECONDS = 1.0, 0.25
_OPERATIONS_PER_LEG = 4000  # what phase space, validation and statistics cost, in the kernel's operations
_SET_UP = ("device_init", "compile")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("process", metavar="PROCESS", help=kernel_options.PROCESS_HELP)
    kernel_options.add_energy_option(parser)
    parser.add_argument("--events", type=positive_integer, metavar="N", help="[about a second of work]")
    parser.add_argument("--seed", type=int, default=0, help="of the phase space [0]")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    kernel_options.add_bridge_options(parser)


def run(arguments: argparse.Namespace) -> int:
    backend = kernel_options.open_device(arguments)
    bridge = sigmakin.Bridge(kernel_options.resolve(arguments.process, arguments), backend=backend)
    energy, largest = kernel_options.energy(bridge, arguments), batch_size(bridge, _BATCH_SECONDS)
    events = arguments.events or _default_events(bridge, largest)

    def evaluate(first_event: int, counters: sigmakin.Counters) -> np.ndarray:
        rows = min(largest, events - first_event)
        batch = flat_events(bridge, rows, energy, arguments.seed, first_event, counters)
        weight = batch.pop("weight")
        evaluation = bridge.sequence(**batch)
        counters.add(evaluation.phases, rows)
        with counters.timing("statistics", rows):
            return _sums(bridge, evaluation.me, weight)

    counters = sigmakin.Counters()
    counters.add({name: bridge.counters.phases()[name][0] for name in _SET_UP})
    evaluate(0, sigmakin.Counters())  # loads kernels, fills the memory pools and raises the clocks
    sums = sum((evaluate(first, counters) for first in range(0, events, largest)), np.zeros(1))
    phases = counters.phases()
    report = {
        "process": bridge.process,
        "model": bridge.resolved.model.name,
        "backend": backend.name,
        "device": backend.describe(),
        "precision": arguments.precision,
        "energy": energy,
        "subprocesses": len(bridge.subprocesses),
        "operations": bridge.operations,
        "events": events,
        "events_per_second": events / phases["sigma_kin"][0],
        **_statistics(sums, events),
        "phases": {name: seconds for name, (seconds, _) in phases.items()},
        "warnings": bridge.warnings,
    }
    print(json.dumps(report) if arguments.json else f"{counters.table()}\n\n{_summary(report)}")
    return 0


def _default_events(bridge: sigmakin.Bridge, largest: int) -> int:
    operations = bridge.operations + _OPERATIONS_PER_LEG * bridge.structure.legs
    return largest * math.ceil(_SECONDS * bridge.backend.operations_per_second / operations / largest)


def _sums(bridge: sigmakin.Bridge, me: Array, weight: Array) -> np.ndarray:
    """Over the normal events, on the device: of 1, w, w², w·me, w²·me and w²·me²."""
    arrays = bridge.backend.arrays
    is_normal = arrays.isfinite(me)
    weight = weight * is_normal
    product = weight * arrays.where(is_normal, me, 0.0)
    terms = is_normal, weight, weight * weight, product, weight * product, product * product
    return np.array([float(term.sum()) for term in terms])


def _statistics(sums: np.ndarray, events: int) -> dict[str, Any]:
    """The mean is weighted, since with masses the points are only nearly flat."""
    normal, weights, squared_weights, products, weighted_products, squared_products = sums.tolist()
    mean = error = None
    if weights:
        mean = products / weights
        scatter = squared_products - 2 * mean * weighted_products + mean**2 * squared_weights
        error = math.sqrt(max(scatter, 0)) / weights
    return {"mean_me": mean, "mean_me_error": error, "abnormal": events - int(normal)}


def _summary(report: dict[str, Any]) -> str:
    where = f"at {report['energy']:g} GeV" if report["energy"] else "at rest"
    mean, error = report["mean_me"], report["mean_me_error"]
    lines = [
        ("process", f"{report['process']} ({report['model']}) {where}"),
        ("subprocesses", str(report["subprocesses"])),
        ("device", f"{device_name(report['device'])}; {report['precision']} precision"),
        ("events", f"{report['events']}, of which {report['abnormal']} abnormal"),
        ("mean |M|²", "-" if mean is None else f"{mean:.6e} ± {error:.2e}"),
        ("sigma_kin", f"{report['events_per_second']:.3e} events/s"),
        *(("warning", warning) for warning in report["warnings"]),
    ]
    return format_table(lines, align="<")
