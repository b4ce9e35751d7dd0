"""Reads tables and constants from the fixed-form Fortran that MadGraph writes."""

import re
from pathlib import Path

from sigmakin.errors import InputError

_CONTINUATION = re.compile(r"\n {5}[^\s0]")
_COMMENT = re.compile(r"^[Cc*!].*\n?", re.MULTILINE)
_LOGICALS = {".TRUE.": 1, ".FALSE.": 0}

FortranArray = dict[tuple[int, ...], list[int]]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {path}, a file of every MadEvent output: {error.strerror}") from error


class FortranSource:
    def __init__(self, path: Path) -> None:
        self.path = path
        joined = _CONTINUATION.sub("", _COMMENT.sub("", read_text(path)))
        self.statements = re.sub(r"[ \t]", "", joined).upper()

    def table(self, name: str) -> FortranArray:
        """The rows of `DATA (NAME(I,2,1),I=1,4)/.../` or `DATA NAME(2,1)/.../`, by their fixed indices."""
        pattern = rf"^DATA\(?{name}(?:\(([^)]*)\))?(?:,I=[^)]*\))?/([^/]*)/"
        try:
            rows = {
                tuple(int(index) for index in indices.split(",") if index not in ("I", "")): [
                    _LOGICALS[value] if value in _LOGICALS else int(value) for value in values.split(",")
                ]
                for indices, values in re.findall(pattern, self.statements, re.MULTILINE)
            }
        except ValueError as error:
            raise InputError(f"the table {name} in {self.path} is damaged: {error}") from error
        if not rows:
            raise InputError(f"{self.path} has no table {name}; expected the file as MadGraph 3 writes it")
        return rows

    def find(self, pattern: str) -> str | None:
        """The pattern's group at its first match. Each statement is a line, in capitals, without blanks."""
        found = re.search(pattern, self.statements, re.MULTILINE)
        return found[1] if found else None

    def mentions(self, name: str) -> bool:
        return name in self.statements

    def constants(self) -> dict[str, float]:
        """Every `NAME = number`."""
        found = re.findall(r"^(\w+)=([-+]?\d+\.?\d*(?:[DE][-+]?\d+)?)$", self.statements, re.MULTILINE)
        return {name: float(value.replace("D", "E")) for name, value in found}
