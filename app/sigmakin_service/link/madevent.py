"""Reads a MadEvent output for linking, and at run time checks that the link still describes it."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sigmakin.errors import InputError
from sigmakin.model.catalog import list_models
from sigmakin.model.complex_masses import FIXED
from sigmakin_service.link.madevent_cards import (
    UFO_FOLDER,
    read_model_name,
    read_parameters,
    read_widths,
)
from sigmakin_service.madgraph.subprocess_tables import TABLE_FILES, read_tables

SubprocessFolder = dict[str, Any]  # JSON: its bridge's `spec`, and `pdg_ids`, `diagrams` and `takes_igraph`
Libraries = dict[
    str, dict[str, SubprocessFolder]
]  # by the name of CUDACPP's library, and then by folder name


def subprocess_folders(output: Path) -> list[Path]:
    folders = sorted(path for path in (output / "SubProcesses").glob("P*_*") if path.is_dir())
    if not folders:
        raise InputError(f"{output} has no SubProcesses/P* folder; give the folder that `output` wrote")
    return folders


def read_output(output: Path) -> Libraries:
    libraries: Libraries = defaultdict(dict)
    for folder in subprocess_folders(output):
        # MadEvent's makefile keeps two words of the name, so that decay chains can share a library.
        library = f"libmg5amc_{'_'.join(folder.name.split('_')[-2:])}_cpp.so"
        libraries[library][folder.name] = _read_subprocess(folder)
    return dict(libraries)


def copy_model(output: Path, models: Path) -> Path | None:
    """Fills and returns the folder `models`, unless the output's model is built in."""
    name = read_model_name(output)
    if name in list_models():
        return None
    shutil.copytree(
        output / UFO_FOLDER,
        models / name,
        ignore=shutil.ignore_patterns("__pycache__", "*.pkl"),
        dirs_exist_ok=True,
    )
    return models


def running_folder(description: dict[str, Any], places: Sequence[Path]) -> Path | None:
    """The subprocess folder of a job, from the first of `places` that is such a folder or lies in one.

    A job that runs outside every output belongs to the output that was linked. Libraries of format 1 do not
    record that, and then the answer is None.
    """
    linked = description["madevent"]
    folders = [
        path for place in places for path in (place, place.parent) if path.parent.name == "SubProcesses"
    ]
    if folders and folders[0].name in linked:
        return folders[0]
    if folders or len(linked) > 1:
        raise InputError(
            f"this library serves {', '.join(linked)}, but the program runs in {(folders or places)[-1]}; "
            "run it in one of those folders, or run sigmakin link on its output"
        )
    return Path(description["output"], "SubProcesses", *linked) if "output" in description else None


def running_subprocess(linked: dict[str, SubprocessFolder], folder: Path | None) -> SubprocessFolder:
    """The subprocess of `running_folder`, with the parameters that its output has now."""
    if folder is None:
        return next(iter(linked.values()))
    subprocess = linked[folder.name]
    if not all((folder / name).exists() for name in TABLE_FILES):  # a gridpack may drop its sources
        spec = subprocess["spec"]
        width_scheme = spec.get("width_scheme", FIXED)  # earlier libraries know no other
        return subprocess | {"spec": spec | read_parameters(folder.parents[1], width_scheme)}
    current = _read_subprocess(folder)
    if changed := [
        name for name, part in _fixed_parts(current).items() if part != _fixed_parts(subprocess)[name]
    ]:
        raise InputError(
            f"the tables of {folder} differ from those that were linked, in {', '.join(changed)}; "
            "run sigmakin link on this output again"
        )
    return current | {"spec": subprocess["spec"] | current["spec"]}


def _read_subprocess(folder: Path) -> SubprocessFolder:
    output = folder.parents[1]
    tables = read_tables(folder)
    spec = {
        "process": tables.pop("process"),
        "numbering": tables.pop("numbering"),
        "model": read_model_name(output),
        **read_widths(output),
    }
    return tables | {"spec": spec | read_parameters(output, spec["width_scheme"])}


def _fixed_parts(subprocess: SubprocessFolder) -> dict[str, Any]:
    spec = subprocess["spec"]
    return {
        "process": spec["process"],
        "model": spec["model"],
        "the arguments of the bridge": subprocess.get("takes_igraph", True),  # format 1 has no other kind
        "particles": subprocess["pdg_ids"],
        "diagrams": subprocess["diagrams"],
        **spec["numbering"],
    }
