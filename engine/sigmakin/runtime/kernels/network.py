"""The kernel that runs one network of a screen, in single precision, with one row for each lane.

It depends only on the number of legs and on the network's width; all else is in tables. The sums of a layer
stay in registers, and all lanes load the same weights, four at a time.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from sigmakin.api.screen import BIASES, COUPLING, ORDER, TERMS_OF_WIDTH, Network
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Buffer, Tracer, Value, Variable, apply, cast, select

_TOGETHER = 4  # numbers in one load; also the partial sums that keep a dot product from waiting for itself
_ROWS_AT_ONCE = 4  # of a layer; a CPU has too few registers, and so loads and stores each sum once for these
_TableRow = Callable[[int], Value]  # gives the number in a column
_Numbers = TypeVar("_Numbers", Value, np.ndarray)


def leg_pairs(legs: int) -> list[tuple[int, int]]:
    """The invariants of an event are p·q for each of these pairs, and then the squared strong coupling."""
    return list(itertools.combinations(range(legs), 2))


def input_coefficients(input_legs: np.ndarray, legs: int, incoming: int) -> np.ndarray:
    """For each input, the multiples of the invariants that make up its s, apart from the legs' masses."""
    signs = (input_legs[:, None] >> np.arange(legs) & 1) * np.where(np.arange(legs) < incoming, -1, 1)
    first, second = np.transpose(leg_pairs(legs))
    return np.column_stack([2 * signs[:, first] * signs[:, second], input_legs == COUPLING])


def gate(x: _Numbers, inverse_root: Callable[[_Numbers], _Numbers]) -> _Numbers:
    """A smooth step from 0 to 1. A hidden unit gives x × gate(x), which is much like GELU but cheaper."""
    return x * inverse_root(x * x + 1.0) * 0.5 + 0.5


def network_tables(network: Network, incoming: int) -> dict[str, np.ndarray]:
    def padded(*parts: np.ndarray) -> np.ndarray:
        rows = np.hstack(parts, dtype=np.float32)
        return np.pad(rows, ((0, 0), (0, -rows.shape[1] % _TOGETHER)))

    coefficients = input_coefficients(network.input_legs, len(network.alike), incoming)
    first_layer = padded(network.first_layer, network.poles, coefficients)
    idle = np.zeros((-len(first_layer) % _ROWS_AT_ONCE, first_layer.shape[1]), np.float32)
    idle[:, network.first_layer.shape[1]] = 1  # as the offset, so that the input is log 1
    first_layer = np.vstack([first_layer, idle])
    return {
        "layout": np.array([len(first_layer) // _ROWS_AT_ONCE, *network.alike], np.int32),
        "first_layer": first_layer,
        "biases": padded(network.biases),
        "second_layer": padded(network.second_layer),
    }


def network_kernel(legs: int, width: int) -> Module:
    tracer, outputs = Tracer(), width + TERMS_OF_WIDTH[width]
    row = tracer.buffer("rows", "i32")[tracer.index]
    case = _row_of(tracer.buffer("cases", "i32"), tracer.buffer("case", "i32")[row] * (ORDER + legs))
    layout = tracer.buffer("layout", "i32")
    invariants = _invariants(tracer, row, [case(ORDER + leg) for leg in range(legs)], layout)

    def table_row(name: str, number: Value, length: int) -> _TableRow:
        return _row_of(tracer.buffer(name, "f32", aligned=True), number * (length + -length % _TOGETHER))

    def table_rows(name: str, turn: Value, length: int) -> list[_TableRow]:
        return [table_row(name, turn * _ROWS_AT_ONCE + place, length) for place in range(_ROWS_AT_ONCE)]

    bias = table_row("biases", case(BIASES), outputs)
    sums = [tracer.variable(bias(unit), "f32") for unit in range(outputs)]
    with tracer.loop(layout[0]) as turn:
        rows = table_rows("first_layer", turn, outputs + 2 + len(invariants))
        denominators = [_dot(invariants, number, outputs + 2, number(outputs)) for number in rows]
        squares = [
            apply("fma", own, own, number(outputs + 1))
            for own, number in zip(denominators, rows, strict=True)
        ]
        _accumulate(sums, [apply("log", square) for square in squares], rows, 0)
    hidden, terms = [_activation(each.value) for each in sums[:width]], sums[width:]
    with tracer.loop(width // _ROWS_AT_ONCE) as turn:
        rows = table_rows("second_layer", turn, outputs + 1)
        _accumulate(
            terms, [_activation(_dot(hidden, number, 0, number(outputs))) for number in rows], rows, width
        )

    exponents = [term.value for term in terms]
    largest = exponents[0]
    for exponent in exponents[1:]:
        largest = apply("max", largest, exponent)
    total = sum(apply("exp", exponent - largest) for exponent in exponents)
    estimate = cast(total, "f64") * apply("exp", cast(largest, "f64"))  # it may be beyond a float's range
    tracer.buffer("estimate", writable=True)[row] = estimate
    return Module([tracer.finish("estimate", lanes=True)], real="f32")


def _row_of(buffer: Buffer, start: Value) -> _TableRow:
    return lambda column: buffer[start + column]


def _invariants(tracer: Tracer, row: Value, places: list[Value], layout: Buffer) -> list[Value]:
    """`places` say where the caller lists each leg. Products are rounded only after their cancellation."""
    legs, buffer = len(places), tracer.buffer("momenta", aligned=True)

    def component(place: Value, axis: int) -> Value:
        return buffer[(row * legs + place) * 4 + axis]

    transverse = [[component(place, axis) for axis in (1, 2)] for place in places]
    hardness = [cast(px * px + py * py, "f32") for px, py in transverse]
    for first, second in leg_pairs(legs):  # a selection sort, which leaves unlike legs where they are
        swaps = layout[1 + first].equals(layout[1 + second]) & (hardness[first] < hardness[second])
        for values in (hardness, places):
            one, other = values[first], values[second]
            values[first], values[second] = select(swaps, other, one), select(swaps, one, other)
    momenta = [[component(place, axis) for axis in range(4)] for place in places]
    products = []
    for first, second in leg_pairs(legs):
        product = momenta[first][0] * momenta[second][0]
        for axis in (1, 2, 3):
            product = apply("fma", -momenta[first][axis], momenta[second][axis], product)
        products.append(product)
    return [cast(each, "f32") for each in (*products, tracer.buffer("strong_squared")[row])]


def _dot(values: Sequence[Value], number: _TableRow, first: int, start: Value) -> Value:
    partial = [value * number(first + place) for place, value in enumerate(values[:_TOGETHER])]
    for place, value in enumerate(values[_TOGETHER:], _TOGETHER):
        partial[place % _TOGETHER] = apply("fma", value, number(first + place), partial[place % _TOGETHER])
    return sum(partial, start)


def _accumulate(
    sums: Sequence[Variable], values: Sequence[Value], rows: Sequence[_TableRow], first: int
) -> None:
    for place, variable in enumerate(sums, first):
        total = variable.value
        for value, number in zip(values, rows, strict=True):
            total = apply("fma", value, number(place), total)
        variable.value = total


def _activation(x: Value) -> Value:
    return x * gate(x, lambda square: apply("inverse_root", square))
