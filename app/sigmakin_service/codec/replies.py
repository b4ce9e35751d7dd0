"""The engine's results as Arrow replies, and back."""

import re
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json, to_json

from sigmakin.api.arrow import numbers
from sigmakin.api.parameter_results import Gradient, Polynomial, Scan
from sigmakin.api.results import Evaluation, Outcome, Projection, Sample, Summary, Verb
from sigmakin_service.codec import PARAMETERS_KEY, SUMMARY_KEY, framing
from sigmakin_service.codec.plain import view_columns
from sigmakin_service.codec.writer import GatheredRows, Part, write_stream

_SUMMARY_BYTES = 352  # padded to one size, so that replies share a schema message and its cached layout
_TIMING = re.compile(r"(\w+);dur=(\d+\.?\d*)")


def encode_result(result: Outcome, momenta: np.ndarray | None = None) -> list[Part | GatheredRows]:
    """`momenta` are the request's, for a sample that has none of its own."""
    if isinstance(result, Sample):
        sample: dict[str, Any] = dict.fromkeys(Sample.FIELDS) | result.columns()
        if momenta is not None:
            sample["momenta"] = GatheredRows(momenta, result.index)
        return write_stream(sample, (SUMMARY_KEY, to_json(vars(result.summary)).ljust(_SUMMARY_BYTES)))
    if isinstance(result, Evaluation):
        finite = np.isfinite(result.me)
        return write_stream(result.columns(), valid=None if finite.all() else {"me": finite})
    if isinstance(result, Projection):
        return write_stream(result.columns())
    others = {name: own for name, own in vars(result).items() if name not in (*result.FIELDS, "phases")}
    return write_stream(result.columns(), (PARAMETERS_KEY, to_json(others, fallback=np.ndarray.tolist)))


def decode_result(body: bytearray, phases: dict[str, float], verb: Verb) -> Outcome:
    columns, metadata = decode_columns(body)
    if verb == "sequence":
        return Evaluation.of(columns, phases)
    if verb == "project":
        return Projection(columns["momenta"], phases)
    told = from_json(metadata)
    if verb == "unweight":
        return Sample.of(columns, Summary(**told), phases)
    if verb == "scan":
        return Scan(columns["me"], phases, tuple(told["warnings"]))
    names = tuple(told["names"])
    if verb == "gradient":
        return Gradient(names, columns["me"], columns["gradient"], phases)
    return Polynomial(names, np.array(told["powers"], np.int32), columns["coefficients"], phases)


def decode_columns(body: bytearray) -> tuple[dict[str, np.ndarray], bytearray]:
    """What `write_stream` wrote, with NaN for a null, and the value of its metadata."""
    view = memoryview(body)
    start, end = span = framing.first_metadata(view)
    metadata = body[start:end]
    if plain := view_columns(view, sys.maxsize, span):
        return plain.columns, metadata
    batch = pa.ipc.open_stream(body).read_next_batch()
    columns = {}
    for name, array in zip(batch.schema.names, batch.columns, strict=True):
        shape = [batch.num_rows]
        while isinstance(array, pa.FixedSizeListArray):
            shape.append(array.type.list_size)
            array = array.values
        columns[name] = np.require(numbers(array)[0].reshape(shape), requirements="W")
    return columns, metadata


def encode_timing(phases: Mapping[str, float]) -> bytes:
    """The value of a Server-Timing header, which counts in milliseconds."""
    return _timing_template(tuple(phases)) % tuple([1e3 * seconds for seconds in phases.values()])


@cache
def _timing_template(names: tuple[str, ...]) -> bytes:
    return ", ".join(f"{name};dur=%.4f" for name in names).encode()


def decode_timing(header: bytes) -> dict[str, float]:
    return {name: float(value) / 1e3 for name, value in _TIMING.findall(header.decode("latin-1"))}
