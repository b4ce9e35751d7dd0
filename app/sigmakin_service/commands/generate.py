"""`sigmakin generate`: adapt, then write exactly the wanted number of unweighted events."""

import argparse
import json
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tqdm import tqdm

import sigmakin
import sigmakin_service
from sigmakin.errors import InputError
from sigmakin.generation.collision import Collision
from sigmakin.generation.cuts import LEG_CUTS, PAIR_CUTS
from sigmakin_service.commands.options import (
    add_backend_option,
    add_process_options,
    bridge_spec,
    positive_integer,
    positive_number,
)
from sigmakin_service.lhe import LheWriter, Run
from sigmakin_service.outputs.plots import PlotOutput
from sigmakin_service.production import Production
from sigmakin_service.samples import fresh_seed
from sigmakin_service.text_table import format_table

_PROTON, _PARTONS = 2212, frozenset((1, 2, 3, 4, 5, 21, 22))
_WORRYING_SHARE = 0.02  # of the cross section in overweights: twenty times what adaptation aims for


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
    cuts = parser.add_argument_group(
        "cuts",
        "Each may be repeated, as in --pt-min j=20 --pt-min 'l+|l-=10' --delta-r-min j,j=0.4. "
        "A bare number is for all quarks up to b, charged leptons, gluons and photons.",
    )
    for name in LEG_CUTS + PAIR_CUTS:
        form = "[PARTICLE=]VALUE" if name in LEG_CUTS else "[ONE,OTHER=]VALUE"
        cuts.add_argument(f"--{name.replace('_', '-')}", type=_cut, action="append", default=[], metavar=form)
    cuts.add_argument("--cuts", type=_json_object, default={}, metavar="JSON", help="the service's form")
    add_process_options(parser)


def run(arguments: argparse.Namespace) -> int:
    start = time.perf_counter()
    resolved = sigmakin.resolve(bridge_spec(arguments.process, arguments), models=arguments.models)
    _check_paths(arguments)
    seed = fresh_seed() if arguments.seed is None else arguments.seed
    settings = {
        "energy": arguments.energy,
        "cuts": _cuts(arguments),
        "seed": seed,
        "subprocess": arguments.subprocess,
    }
    with ExitStack() as stack:
        bridge = _bridge(resolved, arguments, stack)
        for warning in bridge.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        bridge.generate(events=0, **settings)  # refuses bad settings before any file or training
        description = _describe_run(resolved, bridge, settings, arguments.proton_energy)
        outputs = [stack.enter_context(each) for each in _outputs(arguments, description, resolved, bridge)]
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
            for output in outputs:
                output.write(sample, **({"scale": arguments.scale} if isinstance(output, LheWriter) else {}))
            progress.update(len(sample.weight))
        progress.set_description_str("writing")
        report = production.report()
        for output in outputs:
            output.set_cross_section(report["cross_section"], report["error"])
    unit = "pb" if description.incoming == 2 else "GeV"
    report = {"process": resolved.process, **report, "unit": unit, "seconds": time.perf_counter() - start}
    print(json.dumps(report) if arguments.json else _summary(report))
    if report["overweight_share"] > _WORRYING_SHARE:
        advice = "raise --adapt-events, or tighten the cuts if the process is close to a pole"
        print(f"warning: overweights are large, so the error may be too low; {advice}", file=sys.stderr)
    return 0


def _cut(text: str) -> tuple[str | None, float]:
    particles, _, value = text.rpartition("=")
    try:
        return particles.replace(",", " ").strip() or None, float(value)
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


def _cuts(arguments: argparse.Namespace) -> dict[str, Any]:
    """Flags add to `--cuts`, and the last value for the same particles counts."""
    cuts = dict(arguments.cuts)
    for name in LEG_CUTS + PAIR_CUTS:
        everyone = "*" if name in LEG_CUTS else "* *"
        for particles, value in getattr(arguments, name):
            given = cuts.get(name, {})
            cuts[name] = (given if isinstance(given, dict) else {everyone: given}) | {
                particles or everyone: value
            }
    return cuts


def _check_paths(arguments: argparse.Namespace) -> None:
    for path in arguments.output:
        if not path.name.lower().endswith((".lhe", ".lhe.gz", ".parquet")):
            raise InputError(f"cannot tell the format of {path}; end it in .lhe, .lhe.gz or .parquet")
        if arguments.param_card and path.exists() and path.samefile(arguments.param_card):
            raise InputError(
                f"the output {path} is the file that the param card is read from; choose another"
            )


def _bridge(resolved: Any, arguments: argparse.Namespace, stack: ExitStack) -> Any:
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


def _describe_run(resolved: Any, bridge: Any, settings: dict[str, Any], proton_energy: float | None) -> Run:
    subprocess, incoming = (
        bridge.subprocesses[settings["subprocess"] or 0],
        len(resolved.source.definition.initial),
    )
    energies = Collision.of(subprocess.masses[:incoming], settings["energy"]).beams[:, 0].tolist()
    beams = subprocess.pdg_ids[0], subprocess.pdg_ids[1] if incoming == 2 else 0
    if proton_energy:
        if not _PARTONS.issuperset(map(abs, beams)) or proton_energy <= max(energies):
            raise InputError(
                "--proton-energy needs two incoming gluons, photons or quarks up to b, "
                f"and must be above their energy of {max(energies):g} GeV"
            )
        beams, energies = (_PROTON, _PROTON), [proton_energy] * 2
    return Run.of(resolved, beams, (energies[0], sum(energies[1:])), settings=settings)


def _outputs(arguments: argparse.Namespace, description: Run, resolved: Any, bridge: Any) -> list[Any]:
    outputs: list[Any] = []
    for path in arguments.output:
        if path.suffix.lower() == ".parquet":
            from sigmakin_service.outputs.parquet import ParquetOutput  # pyarrow is slow to import

            outputs.append(ParquetOutput(path, description, bridge.subprocesses))
        else:
            outputs.append(LheWriter(path, description, bridge.subprocesses))
    if arguments.plot:
        chosen = (
            bridge.subprocesses
            if arguments.subprocess is None
            else [bridge.subprocesses[arguments.subprocess]]
        )
        particles = resolved.model.interactions.particles
        legs = list(zip(*(each.pdg_ids for each in chosen), strict=True))[description.incoming :]
        names = [particles[pdgs[0]].name if len(set(pdgs)) == 1 else "leg" for pdgs in legs]
        names = [name if names.count(name) == 1 else f"{name} #{leg}" for leg, name in enumerate(names, 1)]
        outputs.append(PlotOutput(arguments.plot, description, bridge.subprocesses, names))
    return outputs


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
