"""The relative error of single precision, against double precision on the same momenta."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

import sigmakin
from sigmakin.backends.interface import Backend
from sigmakin_service.bench import settings
from sigmakin_service.bench.regions import Regions
from sigmakin_service.commands.options import positive_integer, positive_number

_PROCESSES = ("g g > t t~ g g",)
_QUANTILES = {"median": 0.5, "90%": 0.9, "99%": 0.99, "99.9%": 0.999, "largest": 1.0}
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
    settings.add_energy_option(parser)
    settings.add_output_option(parser)
    settings.add_bridge_options(parser)


def run(arguments: argparse.Namespace) -> int:
    backend = settings.open_device(arguments)
    report: dict[str, Any] = {"device": backend.describe(), "events": arguments.events, "regions": []}
    print(f"Relative error of single precision on {settings.device_name(report['device'])}.\n{_LEGEND}")
    for text in arguments.processes or _PROCESSES:
        print(
            f"\n{text}\n{'region':<12}{'scale':>7}{''.join(f'{name:>10}' for name in _QUANTILES)}{'lost':>7}"
        )
        for region in _measure(text, backend, arguments):
            report["regions"].append(region)
            scale = format(region["scale"], ".0e") if region["scale"] else "-"
            errors = "".join(f"{error:>10.1e}" for error in region["relative_error"].values())
            print(f"{region['region']:<12}{scale:>7}{errors:>50}{region['lost']:>7}", flush=True)
    settings.save(report, arguments.output)
    return 0


def _measure(text: str, backend: Backend, arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    double, single = (
        sigmakin.Bridge(settings.resolve(text, arguments, precision=precision), backend=backend)
        for precision in ("double", "single")
    )
    masses, incoming = double.subprocesses[0].masses, double.tables.layout.incoming
    regions = Regions(backend, masses, incoming, settings.energy(double, arguments), arguments.events)
    for name, scale, momenta in regions.all(arguments.scales):
        exact, rounded = (bridge.sequence(momenta, subprocess=0).me for bridge in (double, single))
        is_normal, is_kept = (np.isfinite(me) & (me != 0) for me in (exact, rounded))
        errors = np.abs(rounded[is_normal & is_kept] / exact[is_normal & is_kept] - 1)
        yield {
            "process": double.process,
            "region": name,
            "scale": scale,
            "relative_error": {
                label: float(np.quantile(errors, share)) for label, share in _QUANTILES.items() if len(errors)
            },
            "lost": int((is_normal & ~is_kept).sum()),
        }


def _scales(text: str) -> list[float]:
    scales = [positive_number(word) for word in text.split(",")]
    if max(scales) >= 0.5:
        raise argparse.ArgumentTypeError(f"{text!r} holds a scale that is not below 0.5")
    return scales
