"""`sigmakin generate`: adapt, then write exactly the wanted number of unweighted events."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from tqdm import tqdm

import sigmakin
import sigmakin_service
from sigmakin.api.results import fresh_seed
from sigmakin.api.subprocess import Subprocess
from sigmakin.errors import InputError
from sigmakin.generation.collision import Collision
from sigmakin.generation.windows import DEFAULT_WIDTHS
from sigmakin_service.commands.cut_options import add_cut_options, given_cuts
from sigmakin_service.commands.options import (
    add_backend_option,
    add_process_options,
    bridge_spec,
    positive_integer,
    positive_number,
)
from sigmakin_service.events.resonances import ResonanceChooser
from sigmakin_service.events.store import EventStore
from sigmakin_service.lhe import Run
from sigmakin_service.lhe.event_text import write_lhe
from sigmakin_service.outputs.plots import Plot
from sigmakin_service.production import Production
from sigmakin_service.text_table import format_table
from sigmakin_service.whole_file import WholeFiles, scratch_file

_PROTON, _PARTONS = 2212, frozenset((1, 2, 3, 4, 5, 21, 22))
_RECORDED_OPTIONS = (
    "events",
    "adapt_events",
    "scale",
    "proton_energy",
)  # besides those of `BridgeLike.generate`
_WORRYING_SHARE = 0.02  # of the cross section in overweights: twenty times what adaptation aims for

Format = Callable[[BinaryIO, Run, EventStore], None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("process", metavar="PROCESS", help='in MadGraph syntax, such as "g g > t t~ g"')
    parser.add_argument(
        "--energy", type=positive_number, metavar="GEV", help="centre-of-mass; none for a decay"
    )
    parser.add_argument(
        "--events", type=positive_integer, default=10_000, metavar="N", help="to write [10000]"
    )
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
    parser.add_argument("--seed", type=int, help="by default a fresh one, which is reported")
    parser.add_argument(
        "--subprocess", type=int, metavar="INDEX", help="only this one; by default all are summed"
    )
    parser.add_argument("--adapt-events", type=positive_integer, metavar="N", help="to train the sampler on")
    parser.add_argument(
        "--scale", type=positive_number, metavar="GEV", help="where showers start [the energy]"
    )
    parser.add_argument(
        "--proton-energy",
        type=positive_number,
        metavar="GEV",
        help="name protons of this energy each as the beams of incoming partons, as Pythia requires",
    )
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument(
        "--url", help="generate on this service, with the token in SIGMAKIN_TOKEN if it needs one"
    )
    add_backend_option(parser)
    add_cut_options(parser)
    add_process_options(parser, zero_tchannel_width=True)


def run(arguments: argparse.Namespace) -> int:
    start = time.perf_counter()
    resolved = sigmakin.resolve(bridge_spec(arguments.process, arguments), models=arguments.models)
    _check_paths(arguments)
    seed = fresh_seed() if arguments.seed is None else arguments.seed
    settings = {
        "energy": arguments.energy,
        "cuts": given_cuts(arguments),
        "seed": seed,
        "subprocess": arguments.subprocess,
    }
    with ExitStack() as stack:
        bridge = _bridge(resolved, arguments, stack)
        for warning in bridge.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        bridge.generate(events=0, **settings)  # refuses bad settings before any file or training
        description = _describe_run(resolved, bridge.subprocesses, settings, arguments)
        formats = _formats(arguments, resolved, bridge.subprocesses)
        files = stack.enter_context(WholeFiles())
        outputs = [(files.open(path), write) for path, write in formats]
        store = None
        if formats:
            chooser = ResonanceChooser(resolved, bridge.subprocesses, bridge) if arguments.output else None
            scratch = stack.enter_context(scratch_file(formats[0][0]))
            store = EventStore(scratch, bridge.subprocesses, description.incoming, chooser)
        progress = stack.enter_context(
            tqdm(
                total=arguments.events,
                desc="adapting",
                unit=" events",
                unit_scale=True,
                disable=None,
                leave=False,
            )
        )
        sampler = bridge.adapt(events=arguments.adapt_events, **settings)
        progress.set_description_str("generating")
        progress.reset()
        production = Production(
            bridge, arguments.events, sampler["efficiency"], settings | {"sampler": sampler}
        )
        for sample in production:
            if store is not None:
                store.add(sample, alpha_s=description.alpha_s, scale=arguments.scale)
            progress.update(len(sample.weight))
        progress.set_description_str("writing")
        report = production.report()
        if store is not None:
            store.set_cross_section(report["cross_section"], report["error"])
            for file, write in outputs:
                write(file, description, store)
    seconds = time.perf_counter() - start
    report = {"process": resolved.process, **report, "unit": description.unit, "seconds": seconds}
    print(json.dumps(report) if arguments.json else _summary(report))
    if report["overweight_share"] > _WORRYING_SHARE:
        advice = "raise --adapt-events, or tighten the cuts if the process is close to a pole"
        print(f"warning: overweights are large, so the error may be too low; {advice}", file=sys.stderr)
    return 0


def _check_paths(arguments: argparse.Namespace) -> None:
    for path in arguments.output:
        if not path.name.lower().endswith((".lhe", ".lhe.gz", ".parquet")):
            raise InputError(f"cannot tell the format of {path}; end it in .lhe, .lhe.gz or .parquet")
        if arguments.param_card and path.exists() and path.samefile(arguments.param_card):
            raise InputError(
                f"the output {path} is the file that the param card is read from; choose another"
            )


def _bridge(resolved: sigmakin.Resolved, arguments: argparse.Namespace, stack: ExitStack) -> Any:
    if not arguments.url:
        return sigmakin.Bridge(resolved, backend=arguments.backend)
    client = stack.enter_context(sigmakin_service.Client(arguments.url))
    bridge = client.bridge(resolved.spec)
    if bridge.id != resolved.id:  # the file's header is written from the model on this side
        raise InputError(
            f"the service's model {resolved.spec.model!r} differs from the one here; "
            "use the same version of sigmakin, and of the model under --models"
        )
    return bridge


def _describe_run(
    resolved: sigmakin.Resolved,
    subprocesses: Sequence[Subprocess],
    settings: dict[str, Any],
    arguments: argparse.Namespace,
) -> Run:
    subprocess, incoming = subprocesses[arguments.subprocess or 0], len(resolved.source.definition.initial)
    energies = Collision.of(subprocess.masses[:incoming], settings["energy"]).beams[:, 0].tolist()
    beams = subprocess.pdg_ids[0], subprocess.pdg_ids[1] if incoming == 2 else 0
    if proton_energy := arguments.proton_energy:
        if not _PARTONS.issuperset(map(abs, beams)) or proton_energy <= max(energies):
            raise InputError(
                "--proton-energy needs two incoming gluons, photons or quarks up to b, "
                f"and must be above their energy of {max(energies):g} GeV"
            )
        beams, energies = (_PROTON, _PROTON), [proton_energy] * 2
    recorded = settings | {name: getattr(arguments, name) for name in _RECORDED_OPTIONS}
    recorded["default_mass_window"] = DEFAULT_WIDTHS
    return Run.of(resolved, beams, (energies[0], sum(energies[1:])), settings=recorded)


def _formats(
    arguments: argparse.Namespace, resolved: sigmakin.Resolved, subprocesses: Sequence[Subprocess]
) -> list[tuple[Path, Format]]:
    formats: list[tuple[Path, Format]] = []
    for path in arguments.output:
        if path.suffix.lower() == ".parquet":
            from sigmakin_service.outputs.parquet import write_parquet  # pyarrow is slow to import

            formats.append((path, write_parquet))
        else:
            formats.append((path, write_lhe))
    if arguments.plot:
        chosen = subprocesses if arguments.subprocess is None else [subprocesses[arguments.subprocess]]
        formats.append((arguments.plot, Plot(arguments.plot, _final_names(resolved, chosen)).write))
    return formats


def _final_names(resolved: sigmakin.Resolved, subprocesses: Sequence[Subprocess]) -> list[str]:
    """A leg has its particle's name if all subprocesses agree on it, and a number if the name is shared."""
    particles, incoming = resolved.model.interactions.particles, len(resolved.source.definition.initial)
    legs = list(zip(*(each.pdg_ids for each in subprocesses), strict=True))[incoming:]
    names = [particles[pdgs[0]].name if len(set(pdgs)) == 1 else "leg" for pdgs in legs]
    return [name if names.count(name) == 1 else f"{name} #{leg}" for leg, name in enumerate(names, 1)]


def _summary(report: dict[str, Any]) -> str:
    total = f"{report['cross_section']:.6g} ± {report['error']:.3g} {report['unit']}"
    lines = {
        "process": report["process"],
        "cross section" if report["unit"] == "pb" else "width": total,
        "events": f"{report['events']} in {report['seconds']:.1f} s",
        "efficiency": f"{report['efficiency']:.2%} of {report['tried']} tried",
        "overweights": f"{report['overweight_events']} events, with {report['overweight_share']:.2%} of the "
        f"total above the bound; the largest is {report['largest_overweight']:.2f} times it",
        "abnormal": str(report["abnormal"]),
        "seed": str(report["seed"]),
    }
    return format_table(list(lines.items()), align="<")
