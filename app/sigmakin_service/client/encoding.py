"""A call's arguments in the forms that are sent: plain arrays, query strings and JSON."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import numpy as np
from pydantic_core import PydanticSerializationError, to_json

from sigmakin.api.arrays import Array
from sigmakin.api.parameter_results import Point
from sigmakin.api.reading import ColumnReader, for_each_event
from sigmakin.api.results import Request, fresh_seed
from sigmakin.api.spec import plain_number
from sigmakin.errors import BatchError, InputError, ParameterError


def with_plain_arrays(request: Request, legs: int, incoming: int) -> Request:
    """As the writer needs them. Their values are the service's to judge."""
    reader = ColumnReader.of(request, legs, incoming)
    momenta = None if request.momenta is None else _numbers(reader, "momenta", request.momenta)
    if momenta is None or not momenta.ndim:
        raise BatchError("a batch needs the column 'momenta', with one row per event")
    particles = reader.count_particles(momenta.shape)
    if not len(momenta):  # an empty list has no shape
        momenta = momenta.reshape(0, particles, 4)
    columns, is_same = {}, momenta is request.momenta
    for name, given in request.columns.items():
        if given is not None:
            columns[name] = for_each_event(name, _numbers(reader, name, given), len(momenta))
        is_same &= name in columns and columns[name] is given
    return request if is_same else replace(request, momenta=momenta, columns=columns)


def options_query(request: Request) -> str:
    outputs = ",".join(sorted(request.all_outputs)) or None
    if request.verb == "unweight":
        seed = seed_or_fresh(request.seed)
        return query_string(
            max_weight=request.max_weight, seed=seed, first_event=request.first_event, outputs=outputs
        )
    for name in request.names:
        if not name.isidentifier():  # a comma or a space would make other names of it
            raise ParameterError(f"unknown parameter {name[:80]!r}")
    return query_string(
        **({"amp2": True} if outputs == "amp2" else {"outputs": outputs}),  # every service knows the first
        names=",".join(request.names) if request.verb in ("polynomial", "gradient") else None,
        invalid=request.invalid if request.invalid != "refuse" else None,
        first_row=request.first_row or None,
    )


def _numbers(reader: ColumnReader, name: str, column: Array) -> np.ndarray:
    array = reader.read(name, column)
    if array.itemsize > 8:
        raise BatchError(f"the column {name!r} has type {array.dtype}; give real numbers of up to 64 bits")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def seed_or_fresh(seed: int | None) -> int:
    """Drawn here and not by the service, so that a retry gives the same events."""
    return fresh_seed() if seed is None else seed


def query_string(**values: Any) -> str:
    return "&".join([f"{name}={_query_value(value)}" for name, value in values.items() if value is not None])


def _query_value(value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()  # a float32 would print with too few digits to mean the same float64
    return repr(value) if type(value) in (int, float) else quote(str(value))


def points_json(points: Sequence[Point]) -> bytes:
    """Several times as fast as `json_body`, whose time would exceed that of a small scan."""
    plain = [
        {name: value if type(value) is float else plain_number(value) for name, value in point.items()}
        for point in points
    ]
    try:
        return to_json(plain)
    except PydanticSerializationError as error:
        raise ParameterError(f"the points cannot be sent as JSON: {error}") from error


def json_body(value: Any) -> bytes:
    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic):
            return item.tolist()
        hint = "; param_card is the card's text, not its path" if isinstance(item, os.PathLike) else ""
        raise InputError(f"{item!r} cannot be sent as JSON{hint}")

    return json.dumps(value, default=plain).encode()
