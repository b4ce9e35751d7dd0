"""`sigmakin reweight`: weights for other parameters, processes or models, added to an LHE file."""

import argparse
import functools
import itertools
import re
import sys
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import sigmakin
import sigmakin_service
from sigmakin.errors import InputError, ParameterError
from sigmakin_service.commands import options
from sigmakin_service.commands.reweight_options import add_reweight_options
from sigmakin_service.lhe.banner import read_banner
from sigmakin_service.lhe.pieces import is_gzip
from sigmakin_service.lhe.reader import Block, open_lhe
from sigmakin_service.madgraph.param_card import read_param_card
from sigmakin_service.madgraph.reweight_card import ReweightCard, load_reweight_card
from sigmakin_service.reweight.blocks import reweight_blocks
from sigmakin_service.reweight.declarations import FileWeights
from sigmakin_service.reweight.hypothesis import NewWeight, OpenProcess, Treatment
from sigmakin_service.reweight.lhe_output import lhe_output
from sigmakin_service.reweight.matching import Events
from sigmakin_service.reweight.models import Models
from sigmakin_service.reweight.origin import Choices, Origin
from sigmakin_service.reweight.parquet_output import parquet_output
from sigmakin_service.reweight.planner import Planner
from sigmakin_service.reweight.points import Assignments, new_point
from sigmakin_service.reweight.reweighter import Reweighter
from sigmakin_service.reweight.totals import WeightSums
from sigmakin_service.text_table import format_table
from sigmakin_service.whole_file import whole_file

_RESONANCE = 2  # the status of one that an event lists
_SHOWN_CHARACTERS = 100  # of a weight's description
# Outputs with other names are LHE text, as `events.lhe.1` or `events.txt` would be.
_OTHER_FORMAT = re.compile(
    r"\.(parquet\.gz|pq|arrow|feather|root|h5|hdf5|hepmc3?|csv|json|npz|pdf|png|svg|bz2|xz|zst|zip)$",
    re.IGNORECASE,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help="an .lhe or .lhe.gz file")
    parser.add_argument("-o", "--output", type=Path, required=True, help="an .lhe, .lhe.gz or .parquet file")
    parser.add_argument("--url", help="evaluate on this service instead of here")
    options.add_backend_option(parser)
    options.add_models_option(parser)

    new = parser.add_argument_group("the new weights")
    add_reweight_options(new)
    options.add_set_option(
        new, "changes a parameter; all --set make one point, or apply to every --point and --param-card"
    )
    changes = "one more point, as changes to the file's own parameters"
    options.add_repeated(new, "--point", _assignments, "points", "NAME=VALUE,...", changes)
    options.add_repeated(new, "--param-card", Path, "points", "FILE", "one more point, as a card")
    options.add_repeated(new, "--process", str, "processes", "TEXT", "another process; may be repeated")
    new.add_argument("--model", help="another model, with an optional -restriction")
    options.add_define_option(new)
    new.add_argument(
        "--sum-helicities",
        action=argparse.BooleanOptionalAction,
        help="sum over helicities, instead of keeping each event's own",
    )
    new.add_argument(
        "--keep-widths", action="store_true", help="leave every width that a point does not set as it is"
    )
    new.add_argument(
        "--keep-windows",
        action="store_true",
        help="take a point whose resonances reach out of the file's mass windows, and leave that part out",
    )

    old = parser.add_argument_group("how the events were made (by default, what the file's header says)")
    options.add_repeated(old, "--old-process", str, "old_processes", "TEXT", "may be repeated")
    old.add_argument("--old-model", metavar="MODEL", help="the model that made the events")
    old.add_argument("--zero-tchannel-width", action=argparse.BooleanOptionalAction)
    card = old.add_mutually_exclusive_group()
    card.add_argument("--old-card", type=Path, metavar="FILE", help="the card that made the events")
    card.add_argument("--old-defaults", action="store_true", help="the model's defaults made the events")


def run(arguments: argparse.Namespace) -> int:
    card, card_files = load_reweight_card(arguments.reweight_card) if arguments.reweight_card else (None, [])
    _check_arguments(arguments, card_files)
    with ExitStack() as stack:
        source = stack.enter_context(open_lhe(arguments.input))
        file = stack.enter_context(whole_file(arguments.output))
        blocks = stack.enter_context(source.blocks_read_ahead())
        first = next(blocks, None)
        declarations = FileWeights(source.header, first.texts[0] if first else b"")
        reweighter = _reweighter(arguments, card, source.header, first, declarations.taken, stack)
        as_lhe = functools.partial(lhe_output, compress=is_gzip(arguments.output))
        output = parquet_output if arguments.output.suffix.lower() == ".parquet" else as_lhe
        write = stack.enter_context(output(file, source, declarations, reweighter))
        totals = reweight_blocks(itertools.chain([first] if first else [], blocks), reweighter, write)
    _report(arguments.output, totals, reweighter)
    return 0


def _check_arguments(arguments: argparse.Namespace, card_files: Sequence[Path]) -> None:
    output = arguments.output
    for path in [arguments.input, arguments.old_card, *arguments.points, *card_files]:
        if isinstance(path, Path) and output.exists() and output.samefile(path):
            raise InputError(f"the output would overwrite the input {path}; give another name")
    if _OTHER_FORMAT.search(output.name):
        raise InputError(f"cannot write {output}; give a name that ends in .lhe, .lhe.gz or .parquet")
    if arguments.input.suffix.lower() == ".parquet":
        raise InputError(f"cannot reweight the Parquet file {arguments.input}; give an LHE file")
    if card_files and (arguments.points or arguments.parameters):
        raise InputError("--reweight-card has all the points; leave out --set, --point and --param-card")


def _reweighter(
    arguments: argparse.Namespace,
    card: ReweightCard | None,
    header: bytes,
    first: Block | None,
    earlier: Collection[str],
    stack: ExitStack,
) -> Reweighter:
    banner, warn = read_banner(header), functools.cache(_warn)  # each warning once
    client = stack.enter_context(sigmakin_service.Client(arguments.url)) if arguments.url else None
    models = Models([arguments.models], banner.width_scheme, client)
    open_bridge: OpenProcess = (
        client.bridge
        if client
        else models.opener(functools.partial(sigmakin.Bridge, backend=arguments.backend))
    )
    choices = Choices(
        arguments.processes,
        arguments.model,
        dict(arguments.labels),
        arguments.old_processes,
        arguments.old_model,
        read_param_card(arguments.old_card) if arguments.old_card else None,
        arguments.old_defaults,
        arguments.zero_tchannel_width,
    )
    old, changed = Origin(banner, choices, open_bridge, models, warn).hypotheses(
        Events.of(first) if first else None
    )
    listed = np.abs(first.particles["pdg"][first.particles["status"] == _RESONANCE]) if first else ()
    planner = Planner(
        banner,
        old,
        models,
        open_bridge,
        warn,
        earlier,
        set(listed),
        arguments.keep_widths,
        arguments.keep_windows,
    )
    if card:
        return planner.for_card(card, changed, arguments.polynomial, arguments.sum_helicities)
    points = [
        new_point(old, changed, given, arguments.parameters, warn) for given in arguments.points or [[]]
    ]
    if not points[0].name and arguments.polynomial is None:
        raise ParameterError(
            "there is no new parameter point; "
            "give --set, --point, --param-card, --reweight-card or --polynomial"
        )
    weights = [NewWeight(each, Treatment(arguments.sum_helicities), each.name) for each in points]
    return planner.for_points(weights, arguments.polynomial)


def _assignments(text: str) -> Assignments:
    words = re.sub(r"\s*=\s*", "=", text).replace(",", " ").split()
    return [options.parameter_assignment(word) for word in words or [text]]


def _report(output: Path, totals: WeightSums, reweighter: Reweighter) -> None:
    print(f"{totals.events:,} events written to {output}")
    for own in dict.fromkeys(each.events_at_helicities for each in reweighter.ratios):
        print(f"{own:,} reweighted at their own helicities, {totals.events - own:,} summed over them")
    rows = [["weight", "σ new / σ old", "effective events", "term" if reweighter.polynomial else "point"]]
    effective = totals.effective_events()
    for index, weight in enumerate(reweighter.weights, 1):
        ratio = f"{totals.sums[index] / totals.sums[0]:.7g}" if totals.sums[0] else "-"
        rows.append([weight.id, ratio, f"{effective[index]:,.0f}", weight.description[:_SHOWN_CHARACTERS]])
    for warning in reweighter.warnings(totals):
        _warn(warning)
    print(format_table(rows, "<>><"))


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
