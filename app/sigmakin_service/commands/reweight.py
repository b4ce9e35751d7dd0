"""`sigmakin reweight`: weights for other parameter points, added to an LHE file."""

import argparse
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import sigmakin
import sigmakin_service
from sigmakin.errors import InputError, ParameterError
from sigmakin_service.commands import options
from sigmakin_service.lhe.banner import Banner, ProcessLine, read_banner
from sigmakin_service.lhe.reader import open_lhe
from sigmakin_service.reweight.ratios import Point, Ratios
from sigmakin_service.reweight.weights import Totals, add_weights
from sigmakin_service.whole_file import whole_file

Assignments = list[tuple[str, float]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help="an .lhe or .lhe.gz file")
    parser.add_argument("-o", "--output", type=Path, required=True, help="gzipped if it ends in .gz")
    parser.add_argument("--url", help="evaluate on this service instead of here")
    options.add_backend_option(parser)
    options.add_models_option(parser)

    new = parser.add_argument_group("new parameters")
    options.add_set_option(
        new, "changes a parameter; all --set make one point, or apply to every --point and --param-card"
    )
    changes = "one more point, as changes to the file's own parameters"
    options.add_repeated(new, "--point", _assignments, "points", "NAME=VALUE,...", changes)
    options.add_repeated(new, "--param-card", Path, "points", "FILE", "one more point, as a card")

    old = parser.add_argument_group("how the events were made (by default, what the file's header says)")
    old.add_argument("--process", action="append", help="repeat it for a file of several processes")
    old.add_argument("--model", help="a built-in or UFO model, with an optional -restriction")
    options.add_define_option(old)
    old.add_argument("--zero-tchannel-width", action=argparse.BooleanOptionalAction)
    card = old.add_mutually_exclusive_group()
    card.add_argument("--old-card", type=Path, metavar="FILE", help="the card that made the events")
    card.add_argument("--old-defaults", action="store_true", help="the model's defaults made the events")


def run(arguments: argparse.Namespace) -> int:
    points = [_point(given, arguments.parameters) for given in arguments.points or [[]]]
    for path in filter(None, [arguments.input, arguments.old_card, *arguments.points]):
        if isinstance(path, Path) and arguments.output.exists() and arguments.output.samefile(path):
            raise InputError(f"the output would overwrite the input {path}; give another name")
    names = [point.name for point in points]
    with open_lhe(arguments.input) as source, whole_file(arguments.output) as output:
        banner = _overridden(read_banner(source.header), arguments)
        with _bridges(arguments) as open_bridge:
            ratios = Ratios(banner, points, open_bridge)
            for warning in ratios.warnings():
                print(f"warning: {warning}", file=sys.stderr)
            totals = add_weights(source, output, ratios, names)
    print(f"{totals.events:,} events written to {arguments.output}")
    if totals.old_sum:
        print(_table(totals, names))
    return 0


def _assignments(text: str) -> Assignments:
    words = re.sub(r"\s*=\s*", "=", text).replace(",", " ").split()
    return [options.parameter_assignment(word) for word in words or [text]]


def _point(given: Path | Assignments, common: Assignments) -> Point:
    card, own = (given, []) if isinstance(given, Path) else (None, given)
    assignments = [*own, *common]
    if not card and not assignments:
        raise ParameterError("there is no new parameter point; give --set, --point or --param-card")
    names = [name for name, _ in assignments]
    for name in names:
        if names.count(name) > 1:
            raise ParameterError(f"{name} is set twice in one point; give each point its own --point")
        if name.lower() == "as":
            raise ParameterError(f"{name} cannot be changed: each event keeps the α_s that the file gives it")
    words = [str(card)] * bool(card) + [f"{name}={value:.15g}" for name, value in assignments]
    return Point(" ".join(words), options.read_card(card) if card else None, dict(assignments))


def _overridden(banner: Banner, arguments: argparse.Namespace) -> Banner:
    if arguments.process:
        known = {label: members for line in banner.processes for label, members in line.labels.items()}
        banner.processes = [ProcessLine(text, known) for text in arguments.process]
    if not banner.processes:
        raise InputError('the file\'s header names no process; give one, as in --process "p p > t t~"')
    banner.processes = [
        replace(line, labels=line.labels | dict(arguments.labels)) for line in banner.processes
    ]
    banner.model = arguments.model or banner.model
    if arguments.zero_tchannel_width is not None:
        banner.zero_tchannel_width = arguments.zero_tchannel_width
    if arguments.old_card or arguments.old_defaults:
        banner.param_card = options.read_card(arguments.old_card) if arguments.old_card else None
    elif banner.param_card is None:
        raise InputError("the file's header has no <slha> param card; give --old-card FILE or --old-defaults")
    return banner


@contextmanager
def _bridges(arguments: argparse.Namespace) -> Iterator[Callable[..., Any]]:
    if arguments.url:
        with sigmakin_service.Client(arguments.url) as client:
            yield client.bridge
    else:
        yield partial(sigmakin.Bridge, backend=arguments.backend, models=arguments.models)


def _table(totals: Totals, names: Sequence[str]) -> str:
    """Few effective events, (Σw)²/Σw², mean that the file covers the new point badly."""
    lines = [f"{'weight':<10} {'σ new / σ old':>14} {'effective events':>17}  point"]
    for weight_id, total, square, name in zip(totals.ids, totals.sums, totals.squares, names, strict=True):
        effective = total**2 / square if square else 0
        lines.append(f"{weight_id:<10} {total / totals.old_sum:>14.7g} {effective:>17,.0f}  {name}")
    return "\n".join(lines)
