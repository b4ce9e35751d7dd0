"""The flags of `sigmakin generate` that spell its cuts."""

import argparse
import json
from typing import Any

from sigmakin.generation.cuts import LEG_CUTS, MASS_WINDOW, PAIR_CUTS
from sigmakin.generation.windows import DEFAULT_WIDTHS, OFF


def add_cut_options(parser: argparse.ArgumentParser) -> None:
    cuts = parser.add_argument_group(
        "cuts",
        "Each may be repeated, as in --pt-min j=20 --pt-min 'l+|l-=10' --delta-r-min j,j=0.4. "
        "A bare number is for all quarks up to b, charged leptons, gluons and photons.",
    )
    for name in LEG_CUTS + PAIR_CUTS:
        form = "[PARTICLE=]VALUE" if name in LEG_CUTS else "[ONE,OTHER=]VALUE"
        cuts.add_argument(f"--{name.replace('_', '-')}", type=_cut, action="append", default=[], metavar=form)
    cuts.add_argument(
        "--mass-window",
        type=_cut,
        action="append",
        default=[],
        metavar="[PARTICLE=]WIDTHS",
        help=f"how far a decay chain's resonances may be from their mass, or {OFF} [{DEFAULT_WIDTHS:g}]",
    )
    cuts.add_argument("--cuts", type=_json_object, default={}, metavar="JSON", help="the service's form")


def given_cuts(arguments: argparse.Namespace) -> dict[str, Any]:
    """Flags add to `--cuts`, and the last value for the same particles counts."""
    cuts = dict(arguments.cuts)
    for name in (*LEG_CUTS, *PAIR_CUTS, MASS_WINDOW):
        everyone = "* *" if name in PAIR_CUTS else "*"
        for particles, value in getattr(arguments, name):
            given = cuts.get(name, {})
            cuts[name] = (given if isinstance(given, dict) else {everyone: given}) | {
                particles or everyone: value
            }
    return cuts


def _cut(text: str) -> tuple[str | None, float | str]:
    particles, _, value = text.rpartition("=")
    try:
        return particles.replace(",", " ").strip() or None, OFF if value.strip() == OFF else float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number or PARTICLES=NUMBER, such as j=20"
        ) from None


def _json_object(text: str) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(text), dict):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"""{text!r} is not a JSON object, such as '{{"pt_min": {{"j": 20}}}}'"""
    )
