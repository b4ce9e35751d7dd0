"""Finds the installed sets where LHAPDF looks for them.

A caller's name may come over HTTP. It is only ever compared with the listing of a folder, and no message
shows where the folders are.
"""

import os
import shutil
import sys
from pathlib import Path

from sigmakin.beams.info import DEFAULTS, PdfError, read_settings

INDEX = "pdfsets.index"


def own_folder() -> Path:
    """Where `sigmakin pdf install` puts a set if no variable names a folder."""
    return Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")) / "sigmakin/pdfs"


def named_folders() -> list[Path]:
    return [Path(os.path.expanduser(part)) for part in _variable().split(":") if part]


def search_path() -> list[Path]:
    """As in LHAPDF, a variable that ends in `::` keeps all other folders out."""
    if _variable().endswith("::"):
        return named_folders()
    prefixes = [Path(sys.prefix)]
    if program := shutil.which("lhapdf-config"):
        prefixes.insert(0, Path(program).resolve().parent.parent)
    return list(
        dict.fromkeys([*named_folders(), *(each / "share/LHAPDF" for each in prefixes), own_folder()])
    )


def installed(only: str | None = None) -> dict[str, Path]:
    """The folder of each set, or of `only` that one. Of two with one name, the earlier in the path counts."""
    found: dict[str, Path] = {}
    for folder in search_path():
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            continue
        for name in names:
            if only in (None, name) and name not in found and os.path.isfile(folder / name / f"{name}.info"):
                found[name] = folder / name
    return found


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise PdfError(f"cannot read {path.name}: {error.strerror}") from error


def inherited_settings() -> dict[str, str]:
    """What a set has unless it says otherwise."""
    return DEFAULTS | next((read_settings(read_text(path)) for path in _files("lhapdf.conf")), {})


def indexed_names() -> dict[int, str]:
    """By the id of its first member, each set that an index knows, whether it is installed or not."""
    names: dict[int, str] = {}
    for path in _files(INDEX):
        names = read_index(read_text(path)) | names
    return names


def read_index(text: str) -> dict[int, str]:
    rows = [line.split() for line in text.splitlines()]
    return {int(row[0]): row[1] for row in rows if len(row) > 1 and row[0].isdecimal()}


def _variable() -> str:
    return os.environ.get("LHAPDF_DATA_PATH", os.environ.get("LHAPATH", ""))


def _files(name: str) -> list[Path]:
    return [folder / name for folder in search_path() if os.path.isfile(folder / name)]
