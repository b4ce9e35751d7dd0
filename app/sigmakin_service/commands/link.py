"""`sigmakin link`: shared libraries for compiled generators."""

import argparse
import dataclasses
import json
import shlex
import shutil
from pathlib import Path
from typing import Any

from sigmakin.errors import InputError, ProcessError
from sigmakin_service.commands.options import add_process_options, bridge_spec
from sigmakin_service.link import madevent, umami
from sigmakin_service.link.bridges import Bridges
from sigmakin_service.link.fbridge import open_subprocess
from sigmakin_service.link.library import NATIVE, build_library

_SERVICE_NOTE = "Set SIGMAKIN_URL to use a service. Without it, events are evaluated on this machine."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "madevent", nargs="?", type=Path, metavar="MADEVENT_DIR", help="a MadEvent output, which is only read"
    )
    source.add_argument("--umami", metavar="PROCESS", help="build a UMAMI library, as madspace loads them")
    source.add_argument("--fbridge", metavar="PROCESS", help="build a library for your own Fortran or C code")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="a folder for MADEVENT_DIR, otherwise LIBRARY.so"
    )
    add_process_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.madevent:
        _link_madevent(arguments)
    else:
        _link_process(arguments)
    print(_SERVICE_NOTE)
    return 0


def _link_madevent(arguments: argparse.Namespace) -> None:
    output, folder = arguments.madevent.resolve(), arguments.output.resolve()
    from_output = ("param_card", "parameters", "labels", "zero_tchannel_width")
    if arguments.model != "sm" or any(getattr(arguments, option) for option in from_output):
        raise InputError("a MadEvent output brings its own model and card; only --precision goes with it")
    libraries = madevent.read_output(output)
    if folder.is_relative_to(output / "lib"):
        raise InputError(f"{folder} holds MadEvent's own libraries; give another folder")
    folder.mkdir(parents=True, exist_ok=True)
    models = madevent.copy_model(output, folder)
    bridges = Bridges()
    for library, subprocesses in libraries.items():
        for name, subprocess in subprocesses.items():
            subprocess["spec"]["precision"] = arguments.precision
            try:
                bridge = open_subprocess(bridges, subprocess, _text(models))
            except InputError as error:
                raise InputError(f"{name}: {error}") from error
            bridges.precompile(bridge)
            print(f"{name}: {bridge.process} -> {library}", flush=True)
        build_library(folder / library, "fbridge", {"madevent": subprocesses, "models": _text(models)})
    print(
        "\nTo use them, run MadEvent with a C++ back end (madevent_cpp) after\n"
        f"    export LD_LIBRARY_PATH={shlex.quote(str(folder))}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}\n"
        "To undo, take that folder off LD_LIBRARY_PATH or delete it. Nothing else has changed."
    )
    if models:
        print(f"A service needs the model: sigmakin serve --models {shlex.quote(str(models))}")


def _link_process(arguments: argparse.Namespace) -> None:
    path: Path = arguments.output
    if path.suffix != ".so" or path.is_dir():
        raise InputError(f"-o {path} does not name a library; give a file such as libprocess.so")
    spec = dataclasses.asdict(bridge_spec(arguments.umami or arguments.fbridge or "", arguments))
    models = _text(arguments.models)
    bridges = Bridges()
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


def _build_fbridge(path: Path, bridge: Any, spec: dict[str, Any], models: str | None) -> None:
    diagrams = list(range(1, len(bridge.channels()[0]) + 1))
    subprocess = {"spec": spec, "pdg_ids": list(bridge.subprocesses[0].pdg_ids), "diagrams": diagrams}
    build_library(path, "fbridge", {"subprocess": subprocess, "models": models})
    for name in ("sigmakin.h", "sigmakin.f90"):
        shutil.copyfile(NATIVE / name, path.with_name(name))
    print(f"Link your program with {path}. Beside it, sigmakin.h and sigmakin.f90 declare its routines.")


def _tables(bridge: Any) -> dict[str, Any]:
    described = zip(bridge.describe()["subprocesses"], bridge.channels(), strict=True)
    return {
        "process": bridge.process,
        "subprocesses": [subprocess | {"channels": channels} for subprocess, channels in described],
    }


def _text(folder: Path | None) -> str | None:
    return str(folder.resolve()) if folder else None
