"""Checks a request's form on the host, and brings its arrays into the types that kernels read."""

import math
import numbers
import secrets
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sigmakin.api.arrays import host_array, require_real
from sigmakin.api.columns import COLUMNS
from sigmakin.backends.interface import Backend, address
from sigmakin.errors import BatchError
from sigmakin.results import INDEX_COLUMNS, REAL_COLUMNS, Array, Request
from sigmakin.runtime.kernels.control import Report
from sigmakin.runtime.shape import Shape

_DIAGRAM_COLUMNS = ("channel", "color_channel", "rnddiagram")
_INT32 = np.iinfo(np.int32)


def needs_diagrams(request: Request) -> bool:
    return request.amp2 or any(name in request.columns for name in _DIAGRAM_COLUMNS)


class Part(NamedTuple):
    """What one launch returned for an unweighting."""

    report: Report
    columns: dict[str, Array]


@dataclass(eq=False, slots=True)
class Batch:
    """A request on its way through the device."""

    request: Request
    arrays: dict[str, Array]  # `momenta` and the columns, contiguous
    rows: int
    shape: Shape
    seed: int
    max_weight: float | None
    outputs: dict[str, Array] = field(default_factory=dict)
    parts: list[Part] = field(default_factory=list)
    phases: dict[str, float] = field(default_factory=dict)
    error: BatchError | None = None
    kept_me: Array | None = None  # on the device, between finding the largest weight and using it


class Piece(NamedTuple):
    """The rows of a batch that are one segment of a launch."""

    batch: Batch
    start: int
    stop: int
    offset: int = 0  # within the launch


def admit(request: Request, backend: Backend, legs: int, subprocesses: int) -> Batch:
    _check_options(request, subprocesses)
    resident = backend.arrays is np or isinstance(request.momenta, backend.arrays.ndarray)
    momenta = _numeric(request.momenta, "momenta", backend, resident)
    if momenta.shape[1:] not in ((legs, 4), (4 * legs,)) and momenta.shape != (0,):
        raise BatchError(
            f"momenta has shape {momenta.shape}; "
            f"this process takes {legs} particles of 4 numbers for each event"
        )
    real = np.float32 if momenta.dtype.kind == "f" and momenta.dtype.itemsize == 4 else np.float64
    arrays = {"momenta": _plain(momenta, real).reshape(-1, legs, 4)}
    for name, given in request.columns.items():
        column = _numeric(given, name, backend, resident)
        if not column.ndim:
            column = (backend.arrays if resident else np).broadcast_to(column, len(momenta))
        if column.shape != (len(momenta),):
            raise BatchError(
                f"{name} has shape {column.shape}; give one number for each of the {len(momenta)} events"
            )
        arrays[name] = _indices(column, name) if name in INDEX_COLUMNS else _plain(column, np.float64)
    # 53 bits survive any JSON reader.
    seed = secrets.randbits(53) if request.seed is None else int(request.seed)
    bound = None if request.max_weight is None else float(request.max_weight)
    unweight, narrow = request.verb == "unweight", real is np.float32
    shape = Shape(
        unweight,
        frozenset(request.columns),
        narrow,
        request.amp2,
        unweight and bound is None,
        False,
        resident,
    )
    return Batch(request, arrays, len(momenta), shape, seed, bound)


def _check_options(request: Request, subprocesses: int) -> None:
    for name in request.columns:
        if name not in REAL_COLUMNS and name not in INDEX_COLUMNS:
            raise BatchError(
                f"unknown column {name!r}; the columns are momenta, {', '.join(REAL_COLUMNS + INDEX_COLUMNS)}"
            )
    if request.verb == "unweight" and ("rnddiagram" in request.columns or request.amp2):
        raise BatchError("unweight returns neither amp2 nor a diagram (rnddiagram); use sequence for those")
    if request.verb == "unweight" and (refused := [n for n in request.columns if not COLUMNS[n].in_unweight]):
        raise BatchError(f"unweight does not take the column {refused[0]}; use sequence for that")
    if "alpha_s" in request.columns and "gs" in request.columns:
        raise BatchError("give either alpha_s or gs, not both")
    if subprocesses > 1 and "subprocess" not in request.columns:
        raise BatchError(
            f"the column subprocess is required, since the bridge has {subprocesses} subprocesses"
        )
    bound = request.max_weight
    if bound is not None and not (isinstance(bound, float | numbers.Real) and 0 < bound < math.inf):
        raise BatchError(f"max_weight is {bound!r}; give a finite number above 0")
    for name, value, bits in (("seed", request.seed, 64), ("first_event", request.first_event, 63)):
        if (value is not None or name != "seed") and not (
            isinstance(value, int | np.integer) and 0 <= int(value) < 1 << bits
        ):
            raise BatchError(f"{name} is {value!r}; give a whole number from 0 to 2^{bits} - 1")


def _numeric(given: Array, name: str, backend: Backend, resident: bool) -> Array:
    is_on_gpu = backend.arrays is not np and isinstance(given, backend.arrays.ndarray)
    array: Array = given if is_on_gpu else host_array(name, given)
    require_real(name, array)
    if is_on_gpu and array.device.id != backend.device:
        raise BatchError(f"{name} is on GPU {array.device.id}, but the bridge is on GPU {backend.device}")
    if is_on_gpu == resident or backend.arrays is np:
        return array
    return backend.to_device(array).reshape(array.shape) if resident else backend.to_host(array)


def _plain(array: Array, dtype: type) -> Array:
    array = array.astype(dtype, order="C", copy=False)
    aligned = array.flags.aligned if isinstance(array, np.ndarray) else address(array) % 16 == 0
    return array if aligned else array.copy()


def _indices(column: Array, name: str) -> Array:
    if column.dtype != np.int32 and len(column):
        if column.dtype.kind == "f" and (fractional := (column != column.round()).nonzero()[0]).size:
            raise BatchError(
                f"row {int(fractional[0])}: {name} is {column[fractional[0]]}; give a whole number"
            )
        if column.dtype.itemsize >= 4:  # an index that is out of range must stay so
            column = column.astype(np.float64).clip(_INT32.min, _INT32.max)
    return _plain(column, np.int32)
