"""Checks a request's form on the host, and brings its arrays into the types that kernels read."""

import functools
import math
import numbers

import numpy as np

from sigmakin.api.arrays import Array, gpu_of, require_real, shareable
from sigmakin.api.columns import COLUMNS
from sigmakin.api.reading import ColumnReader, column_named, for_each_event
from sigmakin.api.results import PARAMETER_VERBS, Request
from sigmakin.backends.interface import Backend, address
from sigmakin.errors import BatchError
from sigmakin.observables import OUTPUTS
from sigmakin.runtime.projection import PROJECTION_COLUMNS
from sigmakin.runtime.recipes import check_combination

PARAMETER_COLUMNS = ("weight", "subprocess", "alpha_s", "gs", "helicity")
VERB_COLUMNS = {
    "sequence": tuple(COLUMNS),
    "unweight": tuple(name for name, column in COLUMNS.items() if column.in_unweight),
    **dict.fromkeys(PARAMETER_VERBS, PARAMETER_COLUMNS),
    "project": PROJECTION_COLUMNS,
}
_INT32 = np.iinfo(np.int32)
_REAL, _WHOLE = (float, numbers.Real), (int, np.integer)
_ALIGNMENT = 16  # bytes: a GPU loads two components of a momentum at once


def check_options(request: Request, subprocesses: int) -> None:
    request.check_form()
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
        if column_named(name).name not in VERB_COLUMNS[verb]:
            raise BatchError(f"{verb} does not take the column {name}; use sequence for that")
    for name in outputs:
        if name not in OUTPUTS:
            raise BatchError(f"unknown output {name[:80]!r}; the outputs are {', '.join(OUTPUTS)}")
        if verb != "sequence":
            raise BatchError(f"{verb} does not return {name}; use sequence for that")
    check_combination(columns, outputs)
    if "alpha_s" in columns and "gs" in columns:
        raise BatchError("give either alpha_s or gs, not both")
    if subprocesses > 1 and "subprocess" not in columns:
        raise BatchError(
            f"the column subprocess is required, since the bridge has {subprocesses} subprocesses"
        )


def input_arrays(
    request: Request, backend: Backend, legs: int, incoming: int = 2
) -> tuple[dict[str, Array], bool]:
    """The momenta and the columns, all where the momenta are, and whether that is on the device."""
    reader = ColumnReader.of(request, legs, incoming)
    resident = not backend.has_bus or gpu_of("momenta", request.momenta) is not None
    momenta = _numeric(request.momenta, "momenta", reader, backend, resident)
    particles = reader.count_particles(momenta.shape)
    real = np.float32 if momenta.dtype.kind == "f" and momenta.dtype.itemsize == 4 else np.float64
    arrays = {"momenta": _contiguous(momenta, real).reshape(-1, particles, 4)}
    for name, given in request.columns.items():
        column = _numeric(given, name, reader, backend, resident)
        column = for_each_event(name, column, len(momenta), backend.arrays if resident else np)
        if COLUMNS[name].is_index:
            arrays[name] = _indices(column, name, reader, backend)
        else:
            arrays[name] = _contiguous(column, np.float64)
    return arrays, resident


def _numeric(given: Array, name: str, reader: ColumnReader, backend: Backend, resident: bool) -> Array:
    gpu = gpu_of(name, given) if backend.has_bus and resident else None
    if gpu is None:
        array = reader.read(name, given)
        return backend.to_device(array).reshape(array.shape) if resident and backend.has_bus else array
    if gpu != backend.device:
        raise BatchError(f"{name} is on GPU {gpu}, but the bridge is on GPU {backend.device}")
    if not isinstance(given, backend.arrays.ndarray):
        # The framework makes CuPy's current stream wait for the array, and every launch follows that stream.
        try:
            given = backend.arrays.from_dlpack(shareable(given))
        except (TypeError, ValueError, BufferError) as error:
            raise BatchError(f"{name} cannot be shared through DLPack: {error}") from error
    require_real(name, given)
    return given


def _contiguous(array: Array, dtype: type) -> Array:
    array = array.astype(dtype, order="C", copy=False)
    aligned = array.flags.aligned if isinstance(array, np.ndarray) else address(array) % _ALIGNMENT == 0
    return array if aligned else array.copy()


def _indices(column: Array, name: str, reader: ColumnReader, backend: Backend) -> Array:
    """An index that is out of range stays so, and one that is no whole number becomes so."""
    if column.dtype != np.int32 and len(column) and (column.itemsize >= 4 or column.dtype.kind == "f"):
        whole = column.astype(np.float64).clip(_INT32.min, _INT32.max)
        if column.dtype.kind == "f" and (fractional := (whole != whole.round()).nonzero()[0]).size:
            rows = fractional if isinstance(fractional, np.ndarray) else backend.to_host(fractional)
            reader.refuse(name, rows, lambda n: f": {name} is {column[rows[n]]}; give a whole number")
            whole[fractional] = _INT32.min
        column = whole
    return _contiguous(column, np.int32)
