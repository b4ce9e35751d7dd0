"""`sigmakin generate`: adapt, then write exactly the wanted number of unweighted events."""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import sigmakin
from sigmakin.api.results import fresh_seed
from sigmakin.api.subprocess import Subprocess
from sigmakin.errors import InputError
from sigmakin.generation.collision import Collision
from sigmakin.generation.windows import DEFAULT_WIDTHS
from sigmakin_service.commands.cut_options import add_cut_options, given_cuts
from sigmakin_service.commands.options import (
    add_process_options,
    add_production_options,
    bridge_spec,
    positive_integer,
    positive_number,
)
from sigmakin_service.lhe import Process, Run
from sigmakin_service.outputs.files import EventFiles
from sigmakin_service.production import Production, TrainedBridge
from sigmakin_service.runs.producing import (
    OVERWEIGHT_ADVICE,
    Meter,
    bridge_opener,
    check_adapt_events,
    check_outputs,
    output_paths,
    summary,
)

_PROTON, _PARTONS = 2212, frozenset((1, 2, 3, 4, 5, 21, 22))
_RECORDED_OPTIONS = (
    "events",
    "adapt_events",
    "scale",
    "proton_energy",
)  # besides those of `BridgeLike.generate`


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("process", metavar="PROCESS", help='in MadGraph syntax, such as "g g > t t~ g"')
    parser.add_argument(
        "--energy", type=positive_number, metavar="GEV", help="centre-of-mass; none for a decay"
    )
    parser.add_argument(
        "--events", type=positive_integer, default=10_000, metavar="N", help="to write [10000]"
    )
    add_production_options(parser)
    parser.add_argument("--seed", type=int, help="by default a fresh one, which is reported")
    parser.add_argument(
        "--subprocess", type=int, metavar="INDEX", help="only this one; by default all are summed"
    )
    parser.add_argument(
        "--scale", type=positive_number, metavar="GEV", help="where showers start [the energy]"
    )
    parser.add_argument(
        "--proton-energy",
        type=positive_number,
        metavar="GEV",
        help="name protons of this energy each as the beams of incoming partons, as Pythia requires",
    )
    add_cut_options(parser)
    add_process_options(parser, zero_tchannel_width=True)


def run(arguments: argparse.Namespace) -> int:
    check_adapt_events(arguments.adapt_events)
    start = time.perf_counter()
    resolved = sigmakin.resolve(bridge_spec(arguments.process, arguments), models=arguments.models)
    paths = output_paths(arguments.output, arguments.plot)
    check_outputs(paths, list(filter(None, [arguments.param_card])))
    seed = fresh_seed() if arguments.seed is None else arguments.seed
    options = {"energy": arguments.energy, "cuts": given_cuts(arguments), "subprocess": arguments.subprocess}
    with bridge_opener(arguments.backend, arguments.url) as open_bridge:
        bridge = open_bridge(resolved)
        for warning in bridge.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        bridge.generate(events=0, seed=seed, **options)  # refuses bad settings before any file or training
        description = _describe_run(resolved, bridge.subprocesses, options | {"seed": seed}, arguments)
        files = EventFiles(paths, description, [Process(1, bridge.subprocesses, resolved, bridge)])
        with Meter(arguments.events, is_shown=True) as meter:
            with meter.stage("train"):
                sampler = bridge.adapt(events=arguments.adapt_events, seed=seed, **options)
            production = Production([TrainedBridge(bridge, options, sampler)], arguments.events, seed)
            totals = meter.produce(production, files, arguments.scale)
    seconds = time.perf_counter() - start
    if arguments.json:
        report = {"process": resolved.process, **asdict(totals), "error": totals.cross_section_error}
        print(json.dumps(report | {"unit": description.unit, "seconds": seconds}))
    else:
        print(summary({"process": resolved.process}, totals, description.unit, f"in {seconds:.1f} s"))
    if totals.has_large_overweights:
        print(f"warning: {OVERWEIGHT_ADVICE}", file=sys.stderr)
    return 0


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
