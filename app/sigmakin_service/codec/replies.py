"""The engine's results as Arrow replies, and back."""

import json
import re
import sys
from collections.abc import Mapping
from functools import cache

import numpy as np
import pyarrow as pa

from sigmakin.results import Evaluation, Sample, Summary
from sigmakin_service.codec import SUMMARY_KEY
from sigmakin_service.codec.columns import numbers
from sigmakin_service.codec.plain import view_columns
from sigmakin_service.codec.writer import Part, write_stream

_EVALUATION_COLUMNS = ("me", "helicity_index", "color_index", "diagram_index", "amp2")
SAMPLE_COLUMNS = ("index", "momenta", "subprocess", "me", "weight", "helicity_index", "color_index")
_TIMING = re.compile(r"(\w+);dur=(\d+\.?\d*)")


def encode_result(result: Evaluation | Sample) -> list[Part]:
    if isinstance(result, Sample):
        columns = {name: np.ascontiguousarray(getattr(result, name)) for name in SAMPLE_COLUMNS}
        return write_stream(columns, (SUMMARY_KEY, json.dumps(vars(result.summary)).encode()))
    present = ((name, getattr(result, name)) for name in _EVALUATION_COLUMNS)
    columns = {name: np.ascontiguousarray(array) for name, array in present if array is not None}
    finite = np.isfinite(result.me)
    return write_stream(columns, valid=None if finite.all() else {"me": finite})


def decode_result(body: bytearray, phases: dict[str, float]) -> Evaluation | Sample:
    columns, metadata = decode_columns(body)
    if SUMMARY_KEY in metadata:
        return Sample(**columns, summary=Summary(**json.loads(metadata[SUMMARY_KEY])), phases=phases)
    return Evaluation(**columns, phases=phases)


def decode_columns(body: bytearray) -> tuple[dict[str, np.ndarray], Mapping[bytes, bytes]]:
    """What `write_stream` wrote, with NaN for a null, and its metadata."""
    reader = pa.ipc.open_stream(body)
    metadata = reader.schema.metadata or {}
    if plain := view_columns(memoryview(body), sys.maxsize, metadata.get(SUMMARY_KEY, b"")):
        return plain.columns, metadata
    batch = reader.read_next_batch()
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
