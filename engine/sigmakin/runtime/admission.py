"""Checks a request's form on the host, and brings its arrays into the types that kernels read."""

import functools
import math
import numbers

import numpy as np

from sigmakin.api.arrays import Array, host_array, require_real
from sigmakin.api.columns import COLUMNS
from sigmakin.api.results import Request
from sigmakin.backends.interface import Backend, address
from sigmakin.errors import BatchError
from sigmakin.observables import OUTPUTS

_INT32 = np.iinfo(np.int32)
_REAL, _WHOLE = (float, numbers.Real), (int, np.integer)
_ALIGNMENT = 16  # bytes: a GPU loads two components of a momentum at once


def check_options(request: Request, subprocesses: int) -> None:
    _check_names(request.verb, tuple(request.columns), request.all_outputs, subprocesses)
    bound, seed, first_event = request.max_weight, request.seed, request.first_event
    if bound is not None and not (isinstance(bound, _REAL) and 0 < bound < math.inf):
        raise BatchError(f"max_weight is {bound!r}; give a finite number above 0")
    if request.screen is not None and (request.verb != "unweight" or bound is None):
        raise BatchError(
            "a screen needs `unweight` with a max_weight, since the largest weight is not known unless "
            "every row is evaluated; take max_weight_seen from a call without the screen"
        )
    if seed is not None and not (isinstance(seed, _WHOLE) and 0 <= int(seed) < 1 << 64):
        raise BatchError(f"seed is {seed!r}; give a whole number from 0 to 2^64 - 1")
    if not (isinstance(first_event, _WHOLE) and 0 <= int(first_event) < 1 << 63):
        raise BatchError(f"first_event is {first_event!r}; give a whole number from 0 to 2^63 - 1")


@functools.lru_cache(maxsize=256)  # it remembers only the names that pass
def _check_names(verb: str, columns: tuple[str, ...], outputs: frozenset[str], subprocesses: int) -> None:
    for name in columns:
        if name not in COLUMNS:
            raise BatchError(f"unknown column {name!r}; the columns are momenta, {', '.join(COLUMNS)}")
        if verb == "unweight" and not COLUMNS[name].in_unweight:
            raise BatchError(f"unweight does not take the column {name}; use sequence for that")
    for name in outputs:
        if name not in OUTPUTS:
            raise BatchError(f"unknown output {name[:80]!r}; the outputs are {', '.join(OUTPUTS)}")
        if verb == "unweight":
            raise BatchError(f"unweight does not return {name}; use sequence for that")
    if "alpha_s" in columns and "gs" in columns:
        raise BatchError("give either alpha_s or gs, not both")
    if subprocesses > 1 and "subprocess" not in columns:
        raise BatchError(
            f"the column subprocess is required, since the bridge has {subprocesses} subprocesses"
        )


def input_arrays(request: Request, backend: Backend, legs: int) -> tuple[dict[str, Array], bool]:
    """The momenta and the columns, all where the momenta are, and whether that is on the device."""
    resident = not backend.has_bus or isinstance(request.momenta, backend.arrays.ndarray)
    momenta = _numeric(request.momenta, "momenta", backend, resident)
    if momenta.shape[1:] not in ((legs, 4), (4 * legs,)) and momenta.shape != (0,):
        raise BatchError(
            f"momenta has shape {momenta.shape}; "
            f"this process takes {legs} particles of 4 numbers for each event"
        )
    real = np.float32 if momenta.dtype.kind == "f" and momenta.dtype.itemsize == 4 else np.float64
    arrays = {"momenta": _contiguous(momenta, real).reshape(-1, legs, 4)}
    for name, given in request.columns.items():
        column = _numeric(given, name, backend, resident)
        if not column.ndim:
            column = (backend.arrays if resident else np).broadcast_to(column, len(momenta))
        if column.shape != (len(momenta),):
            raise BatchError(
                f"{name} has shape {column.shape}; give one number for each of the {len(momenta)} events"
            )
        arrays[name] = _indices(column, name) if COLUMNS[name].is_index else _contiguous(column, np.float64)
    return arrays, resident


def _numeric(given: Array, name: str, backend: Backend, resident: bool) -> Array:
    if not (backend.has_bus and isinstance(given, backend.arrays.ndarray)):
        array = host_array(name, given)
        return backend.to_device(array).reshape(array.shape) if resident and backend.has_bus else array
    require_real(name, given)
    if given.device.id != backend.device:
        raise BatchError(f"{name} is on GPU {given.device.id}, but the bridge is on GPU {backend.device}")
    return given if resident else backend.to_host(given)


def _contiguous(array: Array, dtype: type) -> Array:
    array = array.astype(dtype, order="C", copy=False)
    aligned = array.flags.aligned if isinstance(array, np.ndarray) else address(array) % _ALIGNMENT == 0
    return array if aligned else array.copy()


def _indices(column: Array, name: str) -> Array:
    if column.dtype != np.int32 and len(column):
        if column.dtype.kind == "f" and (fractional := (column != column.round()).nonzero()[0]).size:
            raise BatchError(
                f"row {int(fractional[0])}: {name} is {column[fractional[0]]}; give a whole number"
            )
        if column.dtype.itemsize >= 4:  # an index that is out of range must stay so
            column = column.astype(np.float64).clip(_INT32.min, _INT32.max)
    return _contiguous(column, np.int32)
