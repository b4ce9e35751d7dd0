"""`sigmakin bench generate`: generation's rate against the kernel's, and its gain over flat sampling."""

import argparse
import json
from typing import Any

import sigmakin
from sigmakin_service.bench.events import ENERGY
from sigmakin_service.bench.generation import measure_generation
from sigmakin_service.commands.options import (
    add_backend_option,
    positive_integer,
    positive_number,
)
from sigmakin_service.text_table import format_table

_CUTS = {"pt_min": {"j": 20}, "eta_max": {"j": 5}, "delta_r_min": {"j j": 0.4}}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--process", default="g g > t t~ g g")
    parser.add_argument("--energy", type=positive_number, default=ENERGY, metavar="GEV")
    parser.add_argument(
        "--cuts", type=json.loads, default=_CUTS, metavar="JSON", help=f"[{json.dumps(_CUTS)}]"
    )
    parser.add_argument("--seconds", type=positive_number, default=1.0, help="for each measurement")
    parser.add_argument("--adapt-events", type=positive_integer, metavar="N")
    parser.add_argument("--json", action="store_true")
    add_backend_option(parser)


def run(arguments: argparse.Namespace) -> int:
    bridge = sigmakin.Bridge(arguments.process, backend=arguments.backend)
    report = measure_generation(
        bridge, arguments.energy, arguments.cuts, arguments.seconds, arguments.adapt_events
    )
    print(json.dumps(report) if arguments.json else format_table(_rows(report), "<"))
    return 0


def _rows(report: dict[str, Any], indent: str = "") -> list[list[str]]:
    rows = []
    for name, value in report.items():
        if isinstance(value, dict):
            rows += [[indent + name], *_rows(value, indent + "  ")]
        else:
            rows.append([indent + name, format(value, ".5g" if isinstance(value, float) else "")])
    return rows
