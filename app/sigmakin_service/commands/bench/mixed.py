"""`sigmakin bench mixed`: a shuffled batch of subprocesses against one subprocess at a time."""

import argparse
from typing import Any

import sigmakin
from sigmakin_service.bench.device import device_name
from sigmakin_service.bench.mixed import CLOCKS, measure_mixed
from sigmakin_service.bench.timing import plus_minus
from sigmakin_service.commands import kernel_options
from sigmakin_service.commands.options import (
    positive_integer,
)
from sigmakin_service.text_table import format_table

_PROCESS = "p p > t t~ j j"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("process", nargs="?", default=_PROCESS, help=f"[{_PROCESS}]")
    parser.add_argument("--events", type=positive_integer, metavar="N", help="of all subprocesses together")
    parser.add_argument("--runs", type=positive_integer, default=10, help="of each measurement [10]")
    kernel_options.add_energy_option(parser)
    kernel_options.add_output_option(parser)
    kernel_options.add_bridge_options(parser)


def run(arguments: argparse.Namespace) -> int:
    backend = kernel_options.open_device(arguments)
    bridge = sigmakin.Bridge(kernel_options.resolve(arguments.process, arguments), backend=backend)
    report = measure_mixed(bridge, arguments.events, kernel_options.energy(bridge, arguments), arguments.runs)
    print(_table(report))
    kernel_options.save(report, arguments.output)
    return 0


def _table(report: dict[str, Any]) -> str:
    rows = {"events/s": list(CLOCKS.values())}
    rows |= {name: list(map(plus_minus, own.values())) for name, own in report["events_per_second"].items()}
    rows["shuffled/separate"] = [f"{ratio:.1%}" for ratio in report["shuffled_over_separate"].values()]
    title = (
        f"{report['process']}: {report['subprocesses']} subprocesses in {report['kernels']} kernels, "
        f"ready in {report['compile_seconds']:.1f} s; {report['events']} events; "
        f"{device_name(report['device'])}"
    )
    return f"{title}\n{format_table([[name, *row] for name, row in rows.items()])}"
