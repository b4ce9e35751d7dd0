"""Reads a caller's columns as NumPy arrays, whichever library holds them."""

import functools
import math
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from sigmakin.api.arrays import Array, on_host, require_real
from sigmakin.api.columns import COLUMNS, Column
from sigmakin.api.records import component_fields, four_vectors, has_components
from sigmakin.api.results import Request
from sigmakin.errors import BatchError

_Shapes = tuple[tuple[int, ...], ...]  # that a row may have


class ColumnReader(NamedTuple):
    """A gap is a null, a masked entry or a list of the wrong length. A row with one is refused or is NaN."""

    legs: int
    incoming: int
    weight: Array | None = None  # the batch's column, as it was given
    refuses: bool = True  # gaps, in rows that have a weight
    takes_outgoing: bool = False  # `momenta` may lack the incoming particles
    first_row: int = 0  # as in a request

    @classmethod
    def of(cls, request: Request, legs: int, incoming: int) -> "ColumnReader":
        weight = request.columns.get("weight")
        return cls(
            legs, incoming, weight, request.invalid == "refuse", request.verb == "project", request.first_row
        )

    @property
    def particles(self) -> tuple[int, ...]:
        """How many an event may have."""
        return (self.legs, self.legs - self.incoming) if self.takes_outgoing else (self.legs,)

    def count_particles(self, shape: tuple[int, ...]) -> int:
        """Of momenta with this shape."""
        for count in self.particles:
            if shape[1:] in ((count, 4), (4 * count,)) or shape == (0,):
                return count
        wanted = f"{self.legs} particles of 4 numbers for each event"
        if self.takes_outgoing:
            wanted += f", or the {self.legs - self.incoming} outgoing ones"
        elif shape[1:] == (self.legs - self.incoming, 4):
            wanted += "; `project` adds the incoming ones"
        raise BatchError(f"momenta has shape {shape}; this process takes {wanted}")

    def read(self, name: str, given: Array) -> np.ndarray:
        """A view where the layout allows one. The caller checks the shape."""
        if type(given) is np.ndarray and given.dtype.kind in "fiu":
            return given
        if name == "momenta":
            shapes: _Shapes = tuple((count, 4) for count in self.particles)
        else:
            shapes = (column_named(name).shape,)
        try:
            array = self._read(name, given, shapes)
        except BatchError:
            raise
        except (TypeError, ValueError, OverflowError, BufferError, RuntimeError) as error:
            raise BatchError(f"{name} is not an array of numbers: {error}") from error
        require_real(name, array)
        return array

    def refuse(self, name: str, rows: np.ndarray, fault: Callable[[int], str]) -> None:
        """Raise an error for the first of these rows that must be in order. `fault(n)` describes the nth."""
        if not self.refuses or not len(rows):
            return
        is_needed = np.ones(len(rows), bool)
        if self.weight is not None and name != "weight":
            weight = self.read("weight", self.weight)
            if weight.size == 1 or (weight.ndim == 1 and len(weight) > rows.max()):
                is_needed &= (weight.flat[0] if weight.size == 1 else weight[rows]) != 0
        if is_needed.any():
            first = int(is_needed.argmax())
            raise BatchError(f"row {self.first_row + rows[first]}{fault(first)}")

    def _on_gap(self, name: str, rows: np.ndarray, found: Callable[[int], str]) -> None:
        if name == "spin_vector":  # only rows that name a spin_leg need it, which validation sees to
            return
        advice = "only a row of weight 0 may"
        self.refuse(name, rows, lambda n: f" of the column {name!r} holds {found(n)}; {advice}")

    def _read(self, name: str, given: Any, shapes: _Shapes) -> np.ndarray:
        given = _unwrapped(on_host(name, given))
        if _library(given) == "pyarrow":
            return self._from_arrow(name, given, shapes)
        if (fields := _fields(given)) is not None:
            return self._from_records(
                name, fields, shapes, lambda field, own: self._field(name, given, field, own)
            )
        if np.ma.is_masked(given):
            mask = np.atleast_1d(given.mask)
            self._on_gap(
                name, np.flatnonzero(mask.reshape(len(mask), -1).any(axis=1)), lambda _: "a masked entry"
            )
            return np.ma.where(given.mask, np.nan, given).data
        array = _regular(given)
        if array is None:
            return self._from_arrow(name, given, shapes)
        return self._read(name, array, shapes) if array.dtype.names else array

    def _field(self, name: str, records: Any, field: str, shapes: _Shapes) -> np.ndarray:
        column = records[field]
        if _library(column) == "pandas" and column.index.nlevels == 2 and column.dtype.kind in "fiu":
            # The frame has a row for each particle, and its outer index tells the event.
            column = _arrow().grouped(column.to_numpy(), column.index.codes[0])
        return self._read(name, column, shapes)

    def _from_records(
        self, name: str, fields: list[Any], shapes: _Shapes, read: Callable[[str, _Shapes], np.ndarray]
    ) -> np.ndarray:
        if shapes[0][-1:] != (4,):
            raise BatchError(f"{name} holds records; give one number for each event")
        own = tuple(shape[:-1] for shape in shapes)
        components = {role: read(field, own) for role, field in component_fields(name, fields).items()}
        for component in components.values():
            require_real(name, component)
        shape = np.broadcast_shapes(*(each.shape for each in components.values()))
        if name == "momenta" and len(shape) != 2 and shape != (0,):
            raise BatchError(f"the records of momenta have shape {shape}; give (events, particles)")
        has_beams = name == "momenta" and shape[1:] == (self.legs,)
        return four_vectors(components, self.incoming if has_beams else 0)

    def _from_arrow(self, name: str, given: Any, shapes: _Shapes, field: str | None = None) -> np.ndarray:
        arrow = _arrow()
        array = arrow.as_arrow(given)
        if not len(array):
            return np.empty((0, *shapes[0]))
        if field is None and (fields := arrow.record_fields(array.type)) is not None:
            return self._from_records(
                name, fields, shapes, lambda own, rows: self._from_arrow(name, array, rows, own)
            )
        depth, leaf = arrow.layout(array.type, field)
        if depth == 1:
            shapes = tuple((math.prod(shape),) if shape else () for shape in shapes)
        is_all_null = not depth and arrow.number_type(leaf) is None
        if not arrow.holds_numbers(leaf) or not (depth == len(shapes[0]) or is_all_null):
            wanted = "lists of numbers" if shapes[0] else "one number per row"
            raise BatchError(f"the column {name!r} has type {str(array.type)[:200]}; it must hold {wanted}")
        shape = shapes[0]
        if depth:
            shape = (arrow.usual_length(array, [own[0] for own in shapes], field), *shape[1:])
        values = arrow.read(array, shape, functools.partial(self._on_gap, name), field)
        if tensor := arrow.tensor_axes(array.type):
            stored, axes = tensor
            values = values.reshape(len(values), *stored).transpose(0, *(1 + axis for axis in axes))
            return np.ascontiguousarray(values)
        return values


def for_each_event(name: str, column: Array, events: int, arrays: ModuleType = np) -> Array:
    """A column other than `momenta`, with a row for each event even if it was given once for all."""
    shape = column_named(name).shape
    if column.shape == shape:
        return arrays.broadcast_to(column, (events, *shape))
    if column.shape != (events, *shape):
        wanted = f"{shape[0]} numbers" if shape else "one number"
        raise BatchError(f"{name} has shape {column.shape}; give {wanted} for each of the {events} events")
    return column


def column_named(name: str) -> Column:
    if name not in COLUMNS:
        raise BatchError(f"unknown column {name[:80]!r}; the columns are momenta, {', '.join(COLUMNS)}")
    return COLUMNS[name]


def _arrow() -> Any:
    return import_module("sigmakin.api.arrow")


def _library(given: object) -> str:
    return type(given).__module__.partition(".")[0]


def _is_awkward(given: object) -> bool:
    """`vector` and coffea derive their own types from it."""
    return isinstance(given, getattr(sys.modules.get("awkward"), "Array", ()))


def _unwrapped(given: Any) -> Any:
    """The Arrow data inside the containers of awkward, polars and pandas."""
    if _is_awkward(given) and not given.fields:  # of records, only the four fields that are needed are read
        awkward = sys.modules["awkward"]
        return awkward.to_arrow(awkward.to_packed(given), extensionarray=False)
    library = _library(given)
    if library == "polars" and (not hasattr(given, "columns") or has_components(given.columns)):
        return given.to_arrow()
    if library == "pandas" and hasattr(getattr(given, "array", None), "__arrow_array__"):
        return given.array.__arrow_array__()
    return given


def _fields(given: Any) -> list[Any] | None:
    """The names of a mapping's entries, of the fields of records, or of a data frame's columns."""
    if isinstance(given, Mapping):
        return list(given)
    if isinstance(given, np.ndarray):
        return list(given.dtype.names) if given.dtype.names else None
    if _is_awkward(given):
        return given.fields
    columns = getattr(given, "columns", ())
    return list(columns) if has_components(columns) else None


def _regular(given: Any) -> np.ndarray | None:
    """None for what Arrow reads better: jagged lists, and columns of lists or of records."""
    try:
        array = np.asarray(given)
        if array.dtype == object and (
            array.ndim > 1 or any(getattr(row, "ndim", 0) > 1 for row in array.flat[:1])
        ):
            array = np.array(array.tolist())  # Arrow reads no matrices
    except ValueError:
        return None
    return None if array.dtype == object else array
