"""`sigmakin hashes`: a hash of each generated kernel, to show that a change has left them as they were."""

import argparse

import sigmakin
from sigmakin.compiler.driver import Compilation
from sigmakin.compiler.fingerprint import TARGETS, fingerprint
from sigmakin.compiler.store import without_garbage_collection
from sigmakin.observables import OBSERVABLES
from sigmakin_service.commands import options
from sigmakin_service.text_table import format_table

# Between them, these take both forms of program, every kind of vertex of the Standard Model, mixed
# subprocesses, interferences, decays and polarisations.
_DOUBLE = (
    "e+ e- > mu+ mu-",
    "e+ e- > e+ e-",
    "e+ e- > w+ w-",
    "e+ e- > z h",
    "e+ e- > z h h",
    "e+ e- > mu+ mu- a",
    "e+ e- > u u~ g / z",
    "a a > w+ w-",
    "w+ w- > w+ w-",
    "g g > t t~",
    "g g > t t~ g",
    "g g > t t~ g g",
    "g g > g g g",
    "g g > t t~ h",
    "g u > t t~ u",
    "u u > u u g",
    "u u~ > d d~ g g",
    "u d~ > e+ ve g g",
    "u d > u d h",
    "p p > w+ j",
    "p p > j j QCD^2==2",
    "u u~ > t t~ g QCD^2==4",
    "t > b e+ ve",
    "h > e+ e- mu+ mu-",
    "u u~ > w+{0} w-{T}, w+ > e+ ve, w- > mu- vm~",
    "g g > t t~, t > b w+, t~ > b~ w-",
)
_SINGLE = ("g g > t t~", "g g > t t~ g", "u u~ > z g g")
_WIDTHS = (16, 10, 4, 8, 6)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("processes", nargs="*", metavar="PROCESS", help="by default, a varied list")
    options.add_process_options(parser)


def run(arguments: argparse.Namespace) -> int:
    jobs = [(process, arguments.precision) for process in arguments.processes or _DOUBLE]
    jobs += [] if arguments.processes else [(process, "single") for process in _SINGLE]
    for process, precision in jobs:
        spec = options.bridge_spec(process, argparse.Namespace(**vars(arguments) | {"precision": precision}))
        resolved = sigmakin.resolve(spec, arguments.models)
        with without_garbage_collection():
            print(format_table(_rows(resolved), "<><", _WIDTHS), flush=True)
    return 0


def _rows(resolved: sigmakin.Resolved) -> list[list[str]]:
    """For each module, the hash, the operations of its families, and what they are of."""
    source, rows = resolved.source, []
    compilations = [Compilation(source, unit) for unit in source.units()]
    for observable in OBSERVABLES.values():
        for name, target in TARGETS.items():
            for compilation in compilations:
                subject = [name, observable.name, resolved.spec.precision, resolved.process]
                try:
                    module, programs = compilation.lower(observable, target)
                except sigmakin.InputError:  # such as the spin correlations of a polarised gluon
                    rows.append(["refused", "", *subject])
                    continue
                operations = sum(program.operations for program in programs)
                rows.append([fingerprint(target, module, programs), str(operations), *subject])
    return rows
