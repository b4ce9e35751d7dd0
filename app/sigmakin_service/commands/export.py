"""`sigmakin export`: a library of matrix elements that needs no Python, or another parameter file for one."""

import argparse
import dataclasses
import sys
from collections.abc import Mapping
from pathlib import Path

import sigmakin
from sigmakin.compiler.resolution import Resolved
from sigmakin.errors import InputError
from sigmakin.model.catalog import load_model
from sigmakin_service.commands.options import add_process_options, bridge_spec
from sigmakin_service.export.library import SIGNATURE, SUFFIXES, export
from sigmakin_service.export.parameter_file import FIRST_WORD, Description
from sigmakin_service.whole_file import WholeFiles, whole_file

Settings = Mapping[str, float | str]

_WIDEST = 512
_KERNEL_OPTIONS = ("model", "precision", "zero_tchannel_width", "width_scheme")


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
    parser.set_defaults(**dict.fromkeys(_KERNEL_OPTIONS))  # with --parameters-for, they are the library's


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
    for suffix in SUFFIXES.keys() - {".so"}:  # the user has not named these, and may have such sources
        _refuse_to_replace(path.with_suffix(suffix), unless_it_holds=SIGNATURE)
    resolved = _resolve(_spec(sigmakin.BridgeSpec(arguments.process), arguments), arguments)
    path.parent.mkdir(parents=True, exist_ok=True)
    with WholeFiles() as files:
        streams = {suffix: files.open(path.with_suffix(suffix)) for suffix in SUFFIXES}
        exported = export(resolved, name, arguments.only, arguments.simd_bits or _WIDEST, _report)
        for suffix, stream in streams.items():
            stream.write(exported.files[suffix])
    for output, reason in exported.interface.left_out.items():
        print(f"sigmakin export: warning: {output} is left out: {reason}", file=sys.stderr)
    print(f"{resolved.process}: {', '.join(each.name for each in exported.interface.results)}")
    for suffix, content in SUFFIXES.items():
        print(f"{path.with_suffix(suffix)}: {content}")


def _report(instruction_set: str) -> None:
    print(f"Compiling for {instruction_set}", flush=True)


def _write_parameters(arguments: argparse.Namespace) -> None:
    if arguments.output.suffix.lower() == ".gz":
        raise InputError(f"-o {arguments.output}: a library cannot read a compressed parameter file")
    _refuse_to_replace(arguments.output, unless_it_holds=f"{FIRST_WORD} ")
    description = Description.read(arguments.parameters_for)
    built = description.spec
    given = _spec(built, arguments)
    changed = [key for key in _KERNEL_OPTIONS if getattr(given, key) != getattr(built, key)]
    changed += ["define"] * any(built.labels.get(label) != own for label, own in given.labels.items())
    changed += [key for key in ("name", "only", "simd_bits") if getattr(arguments, key) is not None]
    if changed:
        option = changed[0].replace("_", "-")
        raise InputError(
            f"--{option} is fixed when a library is built; export the process again to change it"
        )
    spec = dataclasses.replace(built, param_card=given.param_card, parameters=given.parameters)
    if given.param_card is None:  # the settings then change the point that the library was built with
        spec = _with_settings(built, given.parameters, arguments.models)
    content = description.parameter_file(_resolve(spec, arguments))
    with whole_file(arguments.output) as stream:
        stream.write(content)
    print(f"{arguments.output}: parameters for {arguments.parameters_for}")


def _refuse_to_replace(path: Path, unless_it_holds: str) -> None:
    if path.is_file() and (content := path.read_bytes()) and unless_it_holds.encode() not in content:
        raise InputError(f"{path} exists and is another kind of file; move it away, or choose another name")


def _spec(base: sigmakin.BridgeSpec, arguments: argparse.Namespace) -> sigmakin.BridgeSpec:
    """The process of `base`, and its value for each of the `_KERNEL_OPTIONS` that is not given."""
    absent = {key: getattr(base, key) for key in _KERNEL_OPTIONS if getattr(arguments, key) is None}
    return bridge_spec(base.process, argparse.Namespace(**vars(arguments) | absent))


def _with_settings(spec: sigmakin.BridgeSpec, settings: Settings, models: Path | None) -> sigmakin.BridgeSpec:
    """Each replaces the spec's own value of that parameter, however the two spell its name."""
    name_of = load_model(spec.model, models, spec.width_scheme).inputs.external_name
    replaced = set(map(name_of, settings))
    kept = {name: value for name, value in spec.parameters.items() if name_of(name) not in replaced}
    return dataclasses.replace(spec, parameters={**kept, **settings})


def _resolve(spec: sigmakin.BridgeSpec, arguments: argparse.Namespace) -> Resolved:
    resolved = sigmakin.resolve(spec, arguments.models)
    for warning in resolved.point.warnings:
        print(f"sigmakin export: warning: {warning}", file=sys.stderr)
    return resolved
