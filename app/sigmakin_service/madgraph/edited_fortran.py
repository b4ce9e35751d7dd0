"""Finds Fortran in a MadEvent folder that is no longer as MadGraph wrote it, such as cuts of the user's own.

There are two witnesses: the templates of the MadGraph that made the folder, and the files' dates.
"""

import re
import statistics
from collections.abc import Callable
from pathlib import Path

from sigmakin.errors import InputError
from sigmakin_service.madgraph.fortran_source import FortranSource, read_text

_FOLDERS = ("SubProcesses", "SubProcesses/P*", "Source", "Source/[DMP]*", "Source/BIAS/dummy")
_WRITTEN_BY_A_RUN = re.compile(r"matrix\d*_optim\.f|eepdf\.f|gridpdfaux\.f")
_OUTPUT_ENDS = 3.0  # seconds after the process card is written, by when all Fortran is
_TEMPLATES_AGE = 60.0  # seconds; copies of templates that are younger than this have lost their dates
_ADVICE = (
    "Fortran is not run. To generate without these edits, give the folder's Cards/proc_card_mg5.dat, "
    "with --run-card and --param-card"
)


def check_fortran(folder: Path, warn: Callable[[str], None]) -> None:
    files = [
        path for each in _FOLDERS for path in sorted(folder.glob(f"{each}/*.f")) if not path.is_symlink()
    ]
    files = [path for path in files if not _WRITTEN_BY_A_RUN.fullmatch(path.name)]
    templates, made = _templates(folder), _time_of_output(folder, files)

    def is_edited(path: Path) -> bool:
        if path.name == "dummy_fct.f" and _has_cuts(path):
            return True
        if made is not None and path.stat().st_mtime <= made:
            return False  # a plugin may have changed it during the output
        place = re.sub(r"^SubProcesses/P[^/]*/", "SubProcesses/", path.relative_to(folder).as_posix())
        if templates and (templates / place).is_file():
            return FortranSource(path).statements != FortranSource(templates / place).statements
        return made is not None

    if edited := [str(path.relative_to(folder)) for path in files if is_edited(path)]:
        names = ", ".join(edited[:5]) + ", ..." * (len(edited) > 5)
        raise InputError(f"{folder} has Fortran that was edited after MadGraph wrote it ({names}); {_ADVICE}")
    if files and made is None and templates is None:
        warn(
            f"edits to the Fortran in {folder} cannot be seen, and would have no effect: its files have lost "
            "their dates, and mg5_path in Cards/me5_configuration.txt names no MadGraph of its version"
        )


def _has_cuts(hooks: Path) -> bool:
    """As MadGraph ships it, the function for cuts of the user's own passes every event."""
    return FortranSource(hooks).find(r"DUMMY_CUTS=(?!\.TRUE\.)(.)") is not None


def _templates(folder: Path) -> Path | None:
    settings, version = folder / "Cards" / "me5_configuration.txt", folder / "MGMEVersion.txt"
    if not settings.is_file() or not version.is_file():
        return None
    for name in re.findall(r"(?m)^\s*mg5_path\s*=\s*([^#\n]*)", read_text(settings)):
        installed = folder / name.strip() / "VERSION"
        release = re.search(r"version\s*=\s*(\S+)", read_text(installed)) if installed.is_file() else None
        if release and release[1] == read_text(version).strip():
            return installed.parent / "Template" / "LO"
    return None


def _time_of_output(folder: Path, files: list[Path]) -> float | None:
    """None if the files have been copied without their dates. MadGraph keeps those of its templates."""
    made = (folder / "Cards" / "proc_card_mg5.dat").stat().st_mtime
    for name in ("SubProcesses", "Source"):
        dates = [path.stat().st_mtime for path in files if path.parent == folder / name]
        if not dates or statistics.median(dates) > made - _TEMPLATES_AGE:
            return None
    return made + _OUTPUT_ENDS
