"""`sigmakin reweight`: weights for other parameters, processes or models, added to an LHE file."""

import argparse
import itertools
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import sigmakin
import sigmakin_service
from sigmakin.errors import InputError
from sigmakin.model.catalog import Model, list_models, load_model
from sigmakin_service.commands import options
from sigmakin_service.lhe.banner import Banner, read_banner
from sigmakin_service.lhe.reader import Block, LheReader, open_lhe
from sigmakin_service.madgraph.param_card import read_param_card
from sigmakin_service.reweight.declarations import Declarations
from sigmakin_service.reweight.hypothesis import Hypothesis, OpenBridge
from sigmakin_service.reweight.lhe_output import lhe_output
from sigmakin_service.reweight.matching import Events
from sigmakin_service.reweight.origin import Choices, Origin
from sigmakin_service.reweight.parquet_output import parquet_output
from sigmakin_service.reweight.points import Assignments, new_point
from sigmakin_service.reweight.ratios import Ratios
from sigmakin_service.reweight.totals import Totals
from sigmakin_service.reweight.widths import Widths
from sigmakin_service.reweight.windows import check_windows
from sigmakin_service.text_table import format_table
from sigmakin_service.whole_file import whole_file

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
    _check_files(arguments)
    with ExitStack() as stack:
        source = stack.enter_context(open_lhe(arguments.input))
        file = stack.enter_context(whole_file(arguments.output))
        blocks = stack.enter_context(source.blocks_read_ahead())
        first = next(blocks, None)
        ratios, names = _prepare(arguments, source, first, stack)
        declarations = Declarations(source.header, first.texts[0] if first else b"", len(names))
        output = parquet_output if arguments.output.suffix.lower() == ".parquet" else lhe_output
        write = stack.enter_context(output(file, source, declarations, names))
        totals = Totals(len(names))
        for block in itertools.chain([first] if first else [], blocks):
            weights = ratios.of(block) * block.events["weight"][:, None]
            write(block, weights)
            totals.add(block.events["weight"], weights)
    _report(arguments.output, totals, ratios, declarations.ids, names)
    return 0


def _check_files(arguments: argparse.Namespace) -> None:
    output = arguments.output
    for path in [arguments.input, arguments.old_card, *arguments.points]:
        if isinstance(path, Path) and output.exists() and output.samefile(path):
            raise InputError(f"the output would overwrite the input {path}; give another name")
    if _OTHER_FORMAT.search(output.name):
        raise InputError(f"cannot write {output}; give a name that ends in .lhe, .lhe.gz or .parquet")
    if arguments.input.suffix.lower() == ".parquet":
        raise InputError(f"cannot reweight the Parquet file {arguments.input}; give an LHE file")


def _prepare(
    arguments: argparse.Namespace, source: LheReader, first: Block | None, stack: ExitStack
) -> tuple[Ratios, list[str]]:
    """The ratios to compute, and a description of each."""
    open_bridge: OpenBridge
    if arguments.url:
        open_bridge = stack.enter_context(sigmakin_service.Client(arguments.url)).bridge
    else:
        open_bridge = partial(sigmakin.Bridge, backend=arguments.backend, models=arguments.models)
    banner = read_banner(source.header)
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
    origin = Origin(banner, choices, open_bridge, partial(_vocabulary, arguments.models), _warn)
    old, changed = origin.hypotheses(Events.of(first) if first else None)
    new = [new_point(old, changed, given, arguments.parameters, _warn) for given in arguments.points or [[]]]
    if first:
        new = _with_widths(arguments, old, new, first, open_bridge, banner)
    ratios = Ratios(banner, old, new, open_bridge, arguments.sum_helicities, _warn)
    return ratios, [hypothesis.name for hypothesis in new]


def _with_widths(
    arguments: argparse.Namespace,
    old: Hypothesis,
    new: list[Hypothesis],
    first: Block,
    open_bridge: OpenBridge,
    banner: Banner,
) -> list[Hypothesis]:
    """Widths are computed here even if a service evaluates the events."""
    if arguments.url and not {old.model, new[0].model} <= set(list_models(arguments.models)):
        if not arguments.keep_widths:
            _warn(
                "widths stay as they are, since only the service has the model; give --models to follow them"
            )
        return new
    old_model, model = (load_model(each.model, arguments.models) for each in (old, new[0]))
    widths = Widths(old, old_model, first, open_bridge, banner.narrowest_width())
    if not arguments.keep_widths:
        new = [widths.updated(each, model, _warn) for each in new]
    for each in new:
        widths.check_narrow(each, model)
        if not arguments.keep_windows:
            check_windows(banner, old, old_model, each, model)
    return new


def _vocabulary(models: Path | None, name: str) -> Model:
    """A service may have a model that is not here. Nearly all name the Standard Model's particles alike."""
    return load_model(name, models) if name in list_models(models) else load_model()


def _assignments(text: str) -> Assignments:
    words = re.sub(r"\s*=\s*", "=", text).replace(",", " ").split()
    return [options.parameter_assignment(word) for word in words or [text]]


def _report(output: Path, totals: Totals, ratios: Ratios, ids: Sequence[str], names: Sequence[str]) -> None:
    print(f"{totals.events:,} events written to {output}")
    summed = totals.events - ratios.events_at_helicities
    print(f"{ratios.events_at_helicities:,} reweighted at their own helicities, {summed:,} summed over them")
    effective, badly_covered = totals.effective_events(), totals.badly_covered()
    rows = [["weight", "σ new / σ old", "effective events", "point"]]
    for index, (weight_id, name) in enumerate(zip(ids, names, strict=True), 1):
        ratio = f"{totals.sums[index] / totals.sums[0]:.7g}" if totals.sums[0] else "-"
        rows.append([weight_id, ratio, f"{effective[index]:,.0f}", name])
        if badly_covered[index]:
            _warn(
                f"{weight_id} ({name}) has only {effective[index]:,.0f} effective events of "
                f"{totals.events:,}; the file covers this point too badly to trust its cross section"
            )
    if ratios.unmatched_events:
        _warn(f"{ratios.unmatched_events:,} events fit no new subprocess, so their new weights are 0")
    print(format_table(rows, "<>><"))


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
