"""`sigmakin bench load` and `soak`: requests over HTTP, to a service of their own on loopback."""

import argparse
import dataclasses
import shlex
import sys
from typing import Any

from sigmakin_service.bench.load import LOADS, LoadSettings, measure_loads
from sigmakin_service.bench.soak import soak
from sigmakin_service.commands import kernel_options, options
from sigmakin_service.text_table import format_table

_COLUMNS = {
    "load": 8,
    "process": 16,
    "on": 4,
    "workers": 7,
    "batch": 5,
    "events/s": 19,
    "GB/s": 5,
    "median ms": 16,
    "of reference": 15,
}  # with their widths
_SOAK_PROCESS = "g g > t t~ g"
_FAULTS_SHOWN = 20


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
    kernel_options.add_output_option(parser)
    parser.add_argument(
        "--soak",
        type=options.positive_number,
        metavar="SECONDS",
        help="instead, send mixed good, bad and abandoned requests, and check the answers and the memory",
    )
    parser.add_argument(
        "--soak-rate", type=options.positive_number, default=200.0, metavar="N", help="requests per second"
    )


def run(arguments: argparse.Namespace) -> int:
    report = _run_soak(arguments) if arguments.soak else _run_loads(arguments)
    kernel_options.save(report, arguments.output)
    return 1 if report.get("faults") else 0


def _run_soak(arguments: argparse.Namespace) -> dict[str, Any]:
    process = arguments.process or _SOAK_PROCESS
    report = soak(process, arguments.backend, arguments.serve, arguments.soak, arguments.soak_rate)
    print(f"Sent: {dict(report['sent'])}\nStatuses: {dict(sorted(report['statuses'].items()))}")
    print(
        "Resident MiB by quarter:", *(f"{size / 2**20:.0f}" for size in report["resident_bytes_by_quarter"])
    )
    print("\n".join([f"{len(report['faults'])} faults", *report["faults"][:_FAULTS_SHOWN]]))
    return report


def _run_loads(arguments: argparse.Namespace) -> dict[str, Any]:
    loads = {
        name: dataclasses.replace(LOADS[name], process=arguments.process or LOADS[name].process)
        for name in arguments.only
    }
    settings = LoadSettings(
        arguments.backend, arguments.serve, arguments.unix_socket, arguments.runs, arguments.seconds
    )
    print("Starting and compiling ...", file=sys.stderr)
    _print_line(list(_COLUMNS))
    report = measure_loads(loads, settings, _print_result)
    for name, result in report["loads"].items():
        phases = " ".join(f"{phase} {1e6 * seconds:.0f}" for phase, seconds in result["phases"].items())
        print(f"{name}, µs per request: {phases}")
    for backend, counters in report["counters"].items():
        print(f"\nThe counters of the service with --backend {backend}:\n{counters}")
    return report


def _print_result(name: str, result: dict[str, Any]) -> None:
    rate, trip = result["events_per_second"], result["median_round_trip_seconds"]
    _print_line(
        [
            name,
            *(str(result[key]) for key in ("process", "backend", "workers", "batch_events")),
            f"{rate['mean']:.3e} ± {rate['spread']:.1e}",
            f"{rate['mean'] * result['event_bytes'] / 1e9:.2f}",
            f"{1e3 * trip['mean']:.3f} ± {1e3 * trip['spread']:.2f}",
            f"{rate['mean'] / result['reference_events_per_second']:.0%} {result['reference']}",
        ]
    )


def _print_line(cells: list[str]) -> None:
    print(format_table([cells], "<<<>", list(_COLUMNS.values())), flush=True)
