"""Links a MadEvent output, and at run time checks that the link still describes it."""

import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

from sigmakin.errors import InputError
from sigmakin.model.catalog import list_models
from sigmakin_service.link.madevent_cards import (
    UFO_FOLDER,
    read_model_name,
    read_parameters,
    read_zero_tchannel_width,
)
from sigmakin_service.madgraph.subprocess_tables import TABLE_FILES, read_tables

Subprocess = dict[str, Any]  # JSON: the `spec` of its bridge, and `pdg_ids` and `diagrams` from its tables


def read_output(output: Path) -> dict[str, dict[str, Subprocess]]:
    """Subprocesses by folder name, under the name of the library that their executables load."""
    folders = sorted(path for path in (output / "SubProcesses").glob("P*_*") if path.is_dir())
    if not folders:
        raise InputError(f"{output} has no SubProcesses/P* folder; give the folder that `output` wrote")
    libraries: dict[str, dict[str, Subprocess]] = defaultdict(dict)
    for folder in folders:
        # MadEvent's makefile keeps two words of the name, so that decay chains can share a library.
        library = f"libmg5amc_{'_'.join(folder.name.split('_')[-2:])}_cpp.so"
        libraries[library][folder.name] = _read_subprocess(folder)
    return dict(libraries)


def copy_model(output: Path, destination: Path) -> Path | None:
    """The models folder that the output's bridges need, or None for a built-in model."""
    name = read_model_name(output)
    if name in list_models():
        return None
    models = destination.resolve() / "models"
    shutil.copytree(
        output / UFO_FOLDER,
        models / name,
        ignore=shutil.ignore_patterns("__pycache__", "*.pkl"),
        dirs_exist_ok=True,
    )
    return models


def running_subprocess(linked: dict[str, Subprocess], working: Path) -> Subprocess:
    """The subprocess of a MadEvent that runs in `working`, with the parameters that its output has now."""
    folder = next((path for path in (working, working.parent) if path.parent.name == "SubProcesses"), None)
    if folder is None and len(linked) == 1:
        return next(iter(linked.values()))
    if folder is None or folder.name not in linked:
        raise InputError(
            f"this library serves {', '.join(linked)}, but the program runs in {working}; "
            "run it in one of those folders, or run sigmakin link on its output"
        )
    subprocess = linked[folder.name]
    if not all((folder / name).exists() for name in TABLE_FILES):  # a gridpack may drop its sources
        return subprocess | {"spec": subprocess["spec"] | read_parameters(folder.parents[1])}
    current = _read_subprocess(folder)
    if changed := [
        name for name, part in _fixed_parts(current).items() if part != _fixed_parts(subprocess)[name]
    ]:
        raise InputError(
            f"the tables of {folder} differ from those that were linked, in {', '.join(changed)}; "
            "run sigmakin link on this output again"
        )
    return current | {"spec": subprocess["spec"] | current["spec"]}


def _read_subprocess(folder: Path) -> Subprocess:
    output = folder.parents[1]
    tables = read_tables(folder)
    spec = {
        "process": tables.pop("process"),
        "numbering": tables.pop("numbering"),
        "model": read_model_name(output),
        "zero_tchannel_width": read_zero_tchannel_width(output),
    }
    return tables | {"spec": spec | read_parameters(output)}


def _fixed_parts(subprocess: Subprocess) -> dict[str, Any]:
    spec = subprocess["spec"]
    return {
        "process": spec["process"],
        "model": spec["model"],
        "particles": subprocess["pdg_ids"],
        "diagrams": subprocess["diagrams"],
        **spec["numbering"],
    }
