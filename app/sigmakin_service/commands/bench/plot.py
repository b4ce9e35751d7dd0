"""`sigmakin bench plot`: draws the JSON results of one or several runs of `sigmakin bench`."""

import argparse
import json
from importlib.util import find_spec
from pathlib import Path

from sigmakin.errors import InputError
from sigmakin_service.bench.plot import draw
from sigmakin_service.commands import kernel_options

_FORMATS = (".pdf", ".png", ".svg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="+", type=Path, metavar="RESULTS.json")
    parser.add_argument("-o", "--output", type=plot_path, required=True, metavar="FILE")


def run(arguments: argparse.Namespace) -> int:
    try:
        draw([json.loads(path.read_bytes()) for path in arguments.results], arguments.output)
    except (ValueError, LookupError, TypeError) as error:
        names = ", ".join(map(str, arguments.results))
        raise InputError(f"cannot draw {names} ({error!r}); give files from `sigmakin bench -o`") from error
    return 0


def plot_path(text: str) -> Path:
    if not text.lower().endswith(_FORMATS):
        raise argparse.ArgumentTypeError(f"{text!r} does not end in {', '.join(_FORMATS)}")
    if not find_spec("matplotlib"):
        raise argparse.ArgumentTypeError("plots need matplotlib; install sigmakin's extra `plot`")
    return kernel_options.output_path(text)
