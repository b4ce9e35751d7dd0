"""`sigmakin link`: shared libraries for compiled generators."""

import argparse
import dataclasses
import json
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any

from sigmakin.api.protocol import BridgeLike
from sigmakin.errors import InputError, ProcessError
from sigmakin.model.complex_masses import FIXED
from sigmakin_service.commands.options import add_process_options, bridge_spec
from sigmakin_service.link import installation, madevent, umami
from sigmakin_service.link.bridges import SharedBridges
from sigmakin_service.link.fbridge import open_subprocess
from sigmakin_service.link.library import NATIVE, build_library

_SERVICE_NOTE = "Set SIGMAKIN_URL to use a service. Without it, events are evaluated on this machine."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "madevent",
        nargs="?",
        type=Path,
        metavar="MADEVENT_DIR",
        help="a MadEvent output of the CUDACPP plugin",
    )
    source.add_argument("--umami", metavar="PROCESS", help="build a UMAMI library, as madspace loads them")
    source.add_argument("--fbridge", metavar="PROCESS", help="build a library for your own Fortran or C code")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        help="LIBRARY.so; for MADEVENT_DIR, an optional folder for copies of the libraries",
    )
    parser.add_argument("--undo", action="store_true", help="return MADEVENT_DIR to CUDACPP's libraries")
    add_process_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.undo:
        _undo(arguments)
        return 0
    if arguments.madevent:
        _link_madevent(arguments)
    else:
        _link_process(arguments)
    print(_SERVICE_NOTE)
    return 0


def _undo(arguments: argparse.Namespace) -> None:
    if not arguments.madevent or arguments.output:
        raise InputError("--undo takes a MadEvent output and nothing else")
    madevent.subprocess_folders(arguments.madevent)  # refuses any other folder
    if installation.uninstall(arguments.madevent):
        print(f"{arguments.madevent} runs on CUDACPP's libraries again.")
    else:
        print(f"{arguments.madevent} was not linked. Nothing has changed.")


def _link_madevent(arguments: argparse.Namespace) -> None:
    output: Path = arguments.madevent.resolve()
    copies: Path | None = arguments.output and arguments.output.resolve()
    from_output = ("param_card", "parameters", "labels", "zero_tchannel_width")
    has_own_model = arguments.model != "sm" or arguments.width_scheme != FIXED
    if has_own_model or any(getattr(arguments, option) for option in from_output):
        raise InputError("a MadEvent output brings its own model and card; only --precision goes with it")
    libraries = madevent.read_output(output)
    installation.check_makefiles(output)
    if copies and copies.is_relative_to(output / "lib"):
        raise InputError(f"{copies} holds MadEvent's own libraries; give another folder")
    if copies:
        copies.mkdir(parents=True, exist_ok=True)
    _compile_subprocesses(output, libraries, arguments.precision)

    (output / "lib").mkdir(exist_ok=True)
    models = madevent.copy_model(output, output / installation.MODELS)
    if copies:  # they outlast --undo, and so must their model
        models = madevent.copy_model(output, copies / "models")
    for name, subprocesses in libraries.items():
        path = installation.library_path(output, name)
        description = {"madevent": subprocesses, "output": str(output), "models": _text(models)}
        takes_igraph = all(subprocess["takes_igraph"] for subprocess in subprocesses.values())
        build_library(path, "fbridge", description, macros=[] if takes_igraph else ["WITHOUT_IGRAPH"])
        if copies:
            (copies / name).unlink(missing_ok=True)  # a program may have the old file loaded
            shutil.copy(path, copies / name)
    installation.install(output)
    print(
        "\nMadEvent now runs on sigmakin, unless the run card says cudacpp_backend = fortran.\n"
        f"To undo: sigmakin link --undo {shlex.quote(str(output))}"
    )
    if models:
        print(f"A service needs the model: sigmakin serve --models {shlex.quote(str(models))}")


def _compile_subprocesses(output: Path, libraries: madevent.Libraries, precision: str) -> None:
    """This comes first, so that an output with a subprocess that is refused stays as it was."""
    bridges = SharedBridges()
    with tempfile.TemporaryDirectory(prefix="sigmakin-") as folder:
        models = _text(madevent.copy_model(output, Path(folder)))
        for subprocesses in libraries.values():
            for name, subprocess in subprocesses.items():
                subprocess["spec"]["precision"] = precision
                try:
                    bridge = open_subprocess(bridges, subprocess, models)
                except InputError as error:
                    raise InputError(f"{name}: {error}") from error
                bridges.precompile(bridge)
                print(f"{name}: {bridge.process}", flush=True)


def _link_process(arguments: argparse.Namespace) -> None:
    path: Path | None = arguments.output
    if path is None:
        raise InputError("name the library to build, as in -o libprocess.so")
    if path.suffix != ".so" or path.is_dir():
        raise InputError(f"-o {path} does not name a library; give a file such as libprocess.so")
    spec = dataclasses.asdict(bridge_spec(arguments.umami or arguments.fbridge or "", arguments))
    models = _text(arguments.models)
    bridges = SharedBridges()
    bridge = bridges.open(spec, models)
    if arguments.fbridge and len(bridge.subprocesses) > 1:
        raise ProcessError(
            f"{bridge.process} has {len(bridge.subprocesses)} subprocesses, and the Fortran bridge serves "
            "one; name each particle, or use --umami"
        )
    bridges.precompile(bridge)
    path.parent.mkdir(parents=True, exist_ok=True)
    if arguments.umami:
        metadata = umami.metadata(bridge)
        build_library(path, "umami", {"spec": spec, "models": models, "metadata": metadata}, metadata)
        print(f"Load it with context.load_matrix_element({json.dumps(str(path.resolve()))}, param_card).")
    else:
        _build_fbridge(path, bridge, spec, models)
    tables = path.with_name(f"{path.name}.json")
    tables.write_text(json.dumps(_tables(bridge)) + "\n")
    print(f"{tables} has the tables that its indices refer to.")


def _build_fbridge(path: Path, bridge: BridgeLike, spec: dict[str, Any], models: str | None) -> None:
    diagrams = list(range(1, len(bridge.channels()[0]) + 1))
    subprocess = {"spec": spec, "pdg_ids": list(bridge.subprocesses[0].pdg_ids), "diagrams": diagrams}
    build_library(path, "fbridge", {"subprocess": subprocess, "models": models})
    for name in ("sigmakin.h", "sigmakin.f90"):
        shutil.copyfile(NATIVE / name, path.with_name(name))
    print(f"Link your program with {path}. Beside it, sigmakin.h and sigmakin.f90 declare its routines.")


def _tables(bridge: BridgeLike) -> dict[str, Any]:
    described = zip(bridge.describe()["subprocesses"], bridge.channels(), strict=True)
    return {
        "process": bridge.process,
        "subprocesses": [subprocess | {"channels": channels} for subprocess, channels in described],
    }


def _text(folder: Path | None) -> str | None:
    return str(folder.resolve()) if folder else None
