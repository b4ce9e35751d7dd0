"""`sigmakin export`: a library of matrix elements that needs no Python, or another parameter file for one."""

import argparse
import dataclasses
import sys
from collections.abc import Mapping
from pathlib import Path

import sigmakin
from sigmakin.compiler.resolution import Resolved
from sigmakin.errors import InputError
from sigmakin_service.commands.options import add_process_options, bridge_spec
from sigmakin_service.export.library import SUFFIXES, export
from sigmakin_service.export.parameter_file import Description
from sigmakin_service.whole_file import WholeFiles, whole_file

Settings = Mapping[str, float | str]

_WIDEST = 512
_POINT_FIELDS = ("process", "param_card", "parameters")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("process", nargs="?", metavar="PROCESS", help='such as "p p > t t~ j"')
    source.add_argument(
        "--parameters-for",
        type=Path,
        metavar="LIBRARY",
        help="write only a parameter file for this library, with --param-card and --set",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="libNAME.so, or the parameter file"
    )
    parser.add_argument("--name", help="what the names of the functions start with [the NAME of libNAME.so]")
    parser.add_argument(
        "--only",
        type=lambda text: text.replace(",", " ").split(),
        action="extend",
        metavar="NAMES",
        help="the outputs and columns to include beside me, such as color_correlated,rndcol [all]",
    )
    parser.add_argument(
        "--simd-bits",
        type=int,
        choices=(128, 256, _WIDEST),
        help=f"leave out the kernels for wider vectors than this [{_WIDEST}]",
    )
    add_process_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.parameters_for:
        _write_parameters(arguments)
    else:
        _write_library(arguments)
    return 0


def _write_library(arguments: argparse.Namespace) -> None:
    path: Path = arguments.output
    if path.suffix != ".so":
        raise InputError(f"-o {path} does not name a library; give a file such as libme.so")
    name = path.stem.removeprefix("lib") if arguments.name is None else arguments.name
    resolved = _resolve(bridge_spec(arguments.process, arguments), arguments)
    path.parent.mkdir(parents=True, exist_ok=True)
    with WholeFiles() as files:
        streams = {suffix: files.open(path.with_suffix(suffix)) for suffix in SUFFIXES}
        exported = export(resolved, name, arguments.only, arguments.simd_bits or _WIDEST)
        for suffix, stream in streams.items():
            stream.write(exported.files[suffix])
    for output, reason in exported.interface.left_out.items():
        print(f"sigmakin export: warning: {output} is left out: {reason}", file=sys.stderr)
    print(f"{resolved.process}: {', '.join(each.name for each in exported.interface.results)}")
    for suffix, content in SUFFIXES.items():
        print(f"{path.with_suffix(suffix)}: {content}")


def _write_parameters(arguments: argparse.Namespace) -> None:
    given = bridge_spec("", arguments)
    defaults = dataclasses.asdict(sigmakin.BridgeSpec(""))
    changed = [key for key, value in dataclasses.asdict(given).items() if value != defaults[key]]
    changed += [key for key in ("name", "only", "simd_bits") if getattr(arguments, key) is not None]
    if fixed := [key for key in changed if key not in _POINT_FIELDS]:
        option = "define" if fixed[0] == "labels" else fixed[0].replace("_", "-")
        raise InputError(
            f"--{option} is fixed when a library is built, and does not go with --parameters-for"
        )
    if arguments.output.suffix in SUFFIXES.keys() - {".parameters"} | {".gz"}:
        raise InputError(
            f"-o {arguments.output} does not name a parameter file; give one such as other.parameters"
        )
    description = Description.read(arguments.parameters_for)
    spec = dataclasses.replace(description.spec, param_card=given.param_card, parameters=given.parameters)
    if given.param_card is None:  # the settings then change the point that the library was built with
        earlier = description.spec
        spec = dataclasses.replace(earlier, parameters=_merged(earlier.parameters, given.parameters))
    content = description.parameter_file(_resolve(spec, arguments))
    with whole_file(arguments.output) as stream:
        stream.write(content)
    print(f"{arguments.output}: parameters for {arguments.parameters_for}")


def _merged(earlier: Settings, later: Settings) -> Settings:
    """The names of parameters may be written in any case."""
    replaced = {name.lower() for name in later}
    return {**{name: value for name, value in earlier.items() if name.lower() not in replaced}, **later}


def _resolve(spec: sigmakin.BridgeSpec, arguments: argparse.Namespace) -> Resolved:
    resolved = sigmakin.resolve(spec, arguments.models)
    for warning in resolved.point.warnings:
        print(f"sigmakin export: warning: {warning}", file=sys.stderr)
    return resolved
