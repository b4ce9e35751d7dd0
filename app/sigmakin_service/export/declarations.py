"""Writes a library's C header and Fortran module, from the templates in `native/`."""

import hashlib
import re
import string
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from sigmakin.errors import InputError
from sigmakin_service.export.interface import EventArray, Interface, Status
from sigmakin_service.export.recording import Recording

NATIVE = Path(__file__).with_name("native")
_LONGEST_NAME = 24  # Fortran allows 63 letters in a name and 132 in a line
_WIDTH = 110


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or len(name) > _LONGEST_NAME:
        raise InputError(
            f"{name!r} cannot start the names of C and Fortran functions; give --name a letter, "
            f"and then up to {_LONGEST_NAME - 1} letters, digits and underscores"
        )


class Declarations:
    """Both files declare the same things, with `name` at the start of each."""

    def __init__(self, interface: Interface, recording: Recording, process: str) -> None:
        self._interface, self._process = interface, process
        structure, subprocesses = recording.code.structure, recording.subprocesses
        self._sizes = {
            "particles": structure.legs,
            "incoming": structure.incoming,
            "subprocesses": len(subprocesses),
            "orders": len(recording.squared_orders),
            "most_helicities": max(len(each.helicities) for each in subprocesses),
            "most_color_flows": max(len(each.color_flows) for each in subprocesses),
            **{f"{each.name}_size": each.width for each in interface.results if each.dtype.shape},
        }
        arrays = [(each.name, each.dtype.base.str, each.dtype.shape) for each in self._arrays]
        self._id = hashlib.sha256(repr([self._sizes, arrays]).encode()).hexdigest()[:16]

    @property
    def _arrays(self) -> list[EventArray]:
        return [*self._interface.columns, *self._interface.results]

    def header(self, name: str) -> str:
        prefix = name.upper()
        statuses = (f"  {prefix}_{each.name} = {n}, /* {each.value} */" for n, each in enumerate(Status))
        fields = {
            "NAME": prefix,
            "process": _c_comment(ascii(self._process)),
            "sizes": "\n".join(f"#define {prefix}_{key.upper()} {size}" for key, size in self._sizes.items()),
            "statuses": "\n".join(statuses),
            "columns": _members(self._interface.columns, "const "),
            "results": _members(self._interface.results, ""),
        }
        return self._filled("interface.h.in", name, fields)

    def fortran_module(self, name: str) -> str:
        columns, results = self._interface.columns, self._interface.results
        constants = self._sizes | {each.name.lower(): n for n, each in enumerate(Status)}
        addresses = [f"type(c_ptr) :: columns({len(columns)}), results({len(results)})"]
        for kind, arrays in (("columns", columns), ("results", results)):
            addresses.append(f"{kind} = c_null_ptr")
            addresses += (
                f"if (present({a.name})) {kind}({n}) = c_loc({a.name})" for n, a in enumerate(arrays, 1)
            )
        arguments = textwrap.wrap(", ".join(each.name for each in self._arrays), _WIDTH)
        title = f"The matrix elements of {self._process!a}."
        fields = {
            "process": "\n".join(f"! {line}" for line in textwrap.wrap(title, _WIDTH)),
            "particles": f"{name}_particles",
            "constants": "\n".join(
                f"  integer, parameter, public :: {name}_{key} = {value}" for key, value in constants.items()
            ),
            "arguments": " &\n".join(f"      {line}" for line in arguments),
            "of_events": self._dummies(["events"]),
            "of_one_event": self._dummies([]),
            "addresses": "\n".join(f"    {line}" for line in addresses),
        }
        return self._filled("interface.f90.in", name, fields)

    def _dummies(self, last_axis: Sequence[str]) -> str:
        lines = []
        for intent, arrays in (("in", self._interface.columns), ("out", self._interface.results)):
            for each in arrays:
                kind = "integer(c_int)" if each.is_index else "real(c_double)"
                axes = ", ".join([*map(str, reversed(each.dtype.shape)), *last_axis])
                shape = f"({axes})" if axes else ""
                lines.append(f"    {kind}, intent({intent}), optional, target :: {each.name}{shape}")
        return "\n".join(lines)

    def _filled(self, template: str, name: str, fields: Mapping[str, object]) -> str:
        text = (NATIVE / template).read_text(encoding="utf-8")
        return string.Template(text).substitute(fields, name=name, interface=self._id)


def _members(arrays: Sequence[EventArray], qualifier: str) -> str:
    lines = []
    for each in arrays:
        axes = "".join(f"[{size}]" for size in each.dtype.shape)
        comment = textwrap.wrap(_c_comment(f"[event]{axes} {each.description}"), _WIDTH - 8)
        lines.append("  /* " + "\n   * ".join(comment) + " */")
        lines.append(f"  {qualifier}{'int' if each.is_index else 'double'} *{each.name};")
    return "\n".join(lines)


def _c_comment(text: str) -> str:
    """A particle's name may hold any character, and must not end the comment."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)", " ", text)
