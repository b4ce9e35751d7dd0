"""`sigmakin bench precision`: the error of single precision on flat, soft and collinear points."""

import argparse
from typing import Any

import sigmakin
from sigmakin_service.bench.device import device_name
from sigmakin_service.bench.precision import QUANTILES, measure_errors
from sigmakin_service.commands import kernel_options
from sigmakin_service.commands.options import (
    positive_integer,
    positive_number,
)
from sigmakin_service.text_table import format_table

_PROCESSES = ("g g > t t~ g g",)
_LEGEND = """\
The scale is a soft particle's energy, or a close pair's mass, over the most energy that the particle
can have; near a beam it is the angle. Lost events are finite and not 0 only in double precision."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "processes", nargs="*", metavar="PROCESS", help=f"its first subprocess is measured [{_PROCESSES[0]}]"
    )
    parser.add_argument("--events", type=positive_integer, default=20_000, help="in each region [20000]")
    parser.add_argument(
        "--scales", type=_scales, default="1e-2,1e-4", metavar="X,X", help="of the regions [%(default)s]"
    )
    kernel_options.add_energy_option(parser)
    kernel_options.add_output_option(parser)
    kernel_options.add_bridge_options(parser)


def run(arguments: argparse.Namespace) -> int:
    backend = kernel_options.open_device(arguments)
    report: dict[str, Any] = {"device": backend.describe(), "events": arguments.events, "regions": []}
    print(f"Relative error of single precision on {device_name(report['device'])}.\n{_LEGEND}")
    for text in arguments.processes or _PROCESSES:
        print(f"\n{text}\n{_line('region', 'scale', list(QUANTILES), 'lost')}")
        double, single = (
            sigmakin.Bridge(kernel_options.resolve(text, arguments, precision=precision), backend=backend)
            for precision in ("double", "single")
        )
        energy = kernel_options.energy(double, arguments)
        for region in measure_errors(double, single, energy, arguments.events, arguments.scales):
            report["regions"].append(region)
            scale = format(region["scale"], ".0e") if region["scale"] else "-"
            errors = [f"{error:.1e}" for error in region["relative_error"].values()] or ["-"] * len(QUANTILES)
            print(_line(region["region"], scale, errors, str(region["lost"])), flush=True)
    kernel_options.save(report, arguments.output)
    return 0


def _line(region: str, scale: str, errors: list[str], lost: str) -> str:
    return format_table([[region, scale, *errors, lost]], widths=(12, 5, *[8] * len(errors), 5))


def _scales(text: str) -> list[float]:
    scales = [positive_number(word) for word in text.split(",")]
    if max(scales) >= 0.5:
        raise argparse.ArgumentTypeError(f"{text!r} holds a scale that is not below 0.5")
    return scales
