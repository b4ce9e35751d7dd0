"""`sigmakin run`: the sample that a MadGraph script, its cards or a MadEvent folder describe."""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from tqdm import tqdm

from sigmakin.errors import InputError
from sigmakin_service.commands.options import (
    add_models_option,
    add_production_options,
    add_repeated,
    positive_integer,
)
from sigmakin_service.commands.reweight_options import add_reweight_options
from sigmakin_service.runs import Preparation, RunReport, each_preparation, each_run
from sigmakin_service.runs.producing import estimate, output_paths, quantity, summary
from sigmakin_service.text_table import format_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="SOURCE",
        help="a MadGraph script, a process card, a banner, a MadEvent folder, or a prepared run",
    )
    parser.add_argument("--events", type=positive_integer, metavar="N", help="to write [the card's nevents]")
    parser.add_argument("--seed", type=int, help="[the card's iseed, or a fresh one, which is reported]")
    parser.add_argument(
        "--prepare", type=Path, metavar="FILE", help="only train, and write the state that jobs start from"
    )
    add_production_options(parser)
    cards = parser.add_argument_group("cards")
    cards.add_argument("--run-card", type=Path, metavar="FILE", help="[MadGraph's default for the process]")
    cards.add_argument(
        "--param-card", type=Path, metavar="FILE", help="an SLHA card, a banner or an LHE file"
    )
    text = "as `set` in a script, and after those; may be repeated"
    add_repeated(cards, "--set", str, "settings", "NAME=VALUE", text)
    add_reweight_options(cards)
    add_models_option(cards)
    cards.add_argument("--precision", choices=("double", "single"), help="of the matrix element [double]")


def run(arguments: argparse.Namespace) -> int:
    for number, report in enumerate(_reports(arguments)):
        print(
            json.dumps(asdict(report)) if arguments.json else "\n" * bool(number) + _summary(report),
            flush=True,
        )
    return 0


def _reports(arguments: argparse.Namespace) -> Iterator[RunReport | Preparation]:
    names = ("run_card", "param_card", "settings", "models", "precision", "adapt_events", "backend", "url")
    options = {name: getattr(arguments, name) for name in (*names, "reweight_card", "polynomial")}
    options |= {"progress": True, "warn": _warn}
    outputs = output_paths(arguments.output, arguments.plot)
    if not arguments.prepare:
        return each_run(arguments.source, outputs, events=arguments.events, seed=arguments.seed, **options)
    if outputs or arguments.events or arguments.seed is not None:
        raise InputError("--prepare makes no events; give -o, --plot, --events and --seed to the jobs")
    return each_preparation(arguments.source, arguments.prepare, **options)


def _warn(text: str) -> None:
    tqdm.write(f"warning: {text}", file=sys.stderr)


def _summary(report: RunReport | Preparation) -> str:
    lines = {name: f"{value:g}" for name, value in report.scan_point.items()}
    for place, each in enumerate(report.processes, 1):
        share = f":  {estimate(each.cross_section, each.cross_section_error, report.unit)}"
        label = "process" if len(report.processes) == 1 else f"process {place}"
        lines[label] = each.process + share * (len(report.processes) > 1)
    lines["seconds"] = ", ".join(f"{seconds:.1f} to {stage}" for stage, seconds in report.seconds.items())
    lines |= {"files": ", ".join(report.files)} if report.files else {}
    if isinstance(report, RunReport):
        events = f"({report.effective_events:.0f} effective), at {report.events_per_second:.0f} a second"
        return summary(lines, report, report.unit, events)
    lines[quantity(report.unit)] = estimate(report.cross_section, report.cross_section_error, report.unit)
    return format_table(list(lines.items()), align="<")
