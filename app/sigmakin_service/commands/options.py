"""Options that several commands share."""

import argparse
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import sigmakin
from sigmakin.model.complex_masses import FIXED, WIDTH_SCHEMES
from sigmakin.model.inputs import AUTO, is_auto
from sigmakin_service.madgraph.param_card import read_param_card

BACKENDS = ("auto", "cuda", "cpu")


class OptionGroup(Protocol):
    """A parser, or a group of its options."""

    def add_argument(self, *flags: str, **options: Any) -> argparse.Action: ...


def add_process_options(parser: argparse.ArgumentParser, zero_tchannel_width: bool = False) -> None:
    """Everything about a bridge except the process itself. `bridge_spec` reads them back."""
    group = parser.add_argument_group("model and parameters")
    group.add_argument("--model", default="sm", help="a built-in or UFO model, with an optional -restriction")
    add_models_option(group)
    group.add_argument(
        "--param-card", type=Path, metavar="FILE", help="an SLHA card, a banner or an LHE file"
    )
    add_set_option(group, "a parameter by its UFO name, applied after the card; a width may be Auto")
    add_define_option(group)
    group.add_argument("--precision", choices=("double", "single"), default="double")
    group.add_argument(
        "--zero-tchannel-width",
        action=argparse.BooleanOptionalAction,
        help="drop widths from t-channel propagators, as Fortran MadEvent does; "
        + ("on" if zero_tchannel_width else "off")
        + " by default, and off with complex masses",
    )
    group.add_argument(
        "--width-scheme",
        choices=WIDTH_SCHEMES,
        default=FIXED,
        help="complex_mass puts the widths into all masses and couplings, which keeps gauge invariance",
    )
    parser.set_defaults(usual_zero_tchannel_width=zero_tchannel_width)


def add_production_options(parser: argparse.ArgumentParser) -> None:
    """Where events are made and where they go."""
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="ends in .lhe, .lhe.gz or .parquet; may be repeated; without it, only the summary is printed",
    )
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="basic distributions, as .pdf, .png or .svg"
    )
    parser.add_argument("--adapt-events", type=positive_integer, metavar="N", help="to train the sampler on")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument(
        "--url", help="generate on this service, with the token in SIGMAKIN_TOKEN if it needs one"
    )
    add_backend_option(parser)


def add_models_option(group: OptionGroup) -> None:
    folder = os.environ.get("SIGMAKIN_MODELS") or None
    text = "the folder that holds UFO models [SIGMAKIN_MODELS]"
    group.add_argument("--models", type=Path, default=folder, metavar="DIR", help=text)


def add_set_option(group: OptionGroup, text: str) -> None:
    add_repeated(group, "--set", parameter_assignment, "parameters", "NAME=VALUE", text)


def add_define_option(group: OptionGroup) -> None:
    text = 'a multiparticle label, such as "q=u d s"; may be repeated'
    add_repeated(group, "--define", label_definition, "labels", "LABEL=PARTICLES", text)


def add_repeated(
    group: OptionGroup, flag: str, parse: Callable[[str], object], dest: str, metavar: str, text: str
) -> None:
    group.add_argument(flag, type=parse, action="append", default=[], dest=dest, metavar=metavar, help=text)


def add_backend_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend",
        type=backend_name,
        default=os.environ.get("SIGMAKIN_BACKEND") or "auto",
        metavar="{auto,cuda,cpu}",
        help="where to evaluate; cuda never falls back to the CPU [SIGMAKIN_BACKEND]",
    )


def bridge_spec(process: str, arguments: argparse.Namespace) -> sigmakin.BridgeSpec:
    """The bridge that the options of `add_process_options` describe."""
    zero_tchannel_width = arguments.zero_tchannel_width
    if zero_tchannel_width is None:
        zero_tchannel_width = arguments.usual_zero_tchannel_width and arguments.width_scheme == FIXED
    return sigmakin.BridgeSpec(
        process,
        model=arguments.model,
        param_card=read_param_card(arguments.param_card) if arguments.param_card else None,
        parameters=dict(arguments.parameters),
        precision=arguments.precision,
        zero_tchannel_width=zero_tchannel_width,
        labels=dict(arguments.labels),
        width_scheme=arguments.width_scheme,
    )


def backend_name(text: str) -> str:
    """A type and not `choices`, because argparse checks a default from the environment only by its type."""
    if text not in BACKENDS:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(BACKENDS)}")
    return text


def parameter_assignment(text: str) -> tuple[str, float | str]:
    name, _, value = text.partition("=")
    if name.strip() and is_auto(value):
        return name.strip(), AUTO
    number = _number(value)
    if not name.strip() or not math.isfinite(number):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=NUMBER, such as MT=172.5, or WT=Auto")
    return name.strip(), number


def label_definition(text: str) -> tuple[str, list[str]]:
    label, _, particles = text.partition("=")
    members = particles.replace(",", " ").split()
    if not label.strip() or not members:
        raise argparse.ArgumentTypeError(f'{text!r} is not LABEL=PARTICLES, such as "q=u d s"')
    return label.strip(), members


def positive_integer(text: str) -> int:
    """Counts are often written as 1e6."""
    number = _number(text)
    if not (number >= 1 and number.is_integer()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(number)


def positive_number(text: str) -> float:
    number = _number(text)
    if not 0 < number < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return number


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
