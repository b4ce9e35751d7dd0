"""Turns the slots that an expansion or a scan has written into the caller's rows of results.

Each entry of a row is a weighted sum of slots, with weights that depend on the subprocess. `encode` makes the
tables on the host, and `combination` reads them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer, apply, select
from sigmakin.runtime.kernels.lookup import NONE, SlotTable

DENSE_TILE = 12  # where all entries read the same slots, so many are summed at once


class EntrySums(NamedTuple):
    """The entries of a row that some subprocesses fill."""

    subprocesses: Sequence[int]
    # Entries that read the same slots, with a weight for each slot and entry. All tiles are equally wide.
    tiles: Sequence[tuple[Sequence[int], Sequence[int], np.ndarray]]


def encode(everything: Sequence[EntrySums], subprocesses: int, width: int) -> dict[str, np.ndarray]:
    """`ranges` has the width and each subprocess's tiles. `tiles` has each one's slots and entries."""
    ranges = np.zeros((subprocesses, 2), np.int32)
    tiles: list[int] = []
    slots: list[int] = []
    weights, count = [np.zeros(0)], 0
    for own in everything:
        ranges[list(own.subprocesses)] = count, len(own.tiles)
        count += len(own.tiles)
        for entries, read, matrix in own.tiles:
            tiles += [len(slots), len(read), *entries]
            slots += read
            weights.append(matrix.ravel())
    return {  # with a spare number, so that none is empty
        "ranges": np.array([width, *ranges.ravel()], np.int32),
        "tiles": np.array([*tiles, 0], np.int32),
        "slots": np.array([*slots, 0], np.int32),
        "weights": np.concatenate([*weights, [0.0]]),
    }


def combination(tile: int, clears: bool) -> Module:
    """If it `clears`, it first sets the whole row to 0, as that of a skipped event stays."""
    tracer = Tracer()
    row, ranges, tiles = tracer.index, tracer.buffer("ranges", "i32"), tracer.buffer("tiles", "i32")
    result, start = tracer.buffer("result", writable=True), row * ranges[0]
    if clears:
        with tracer.loop(ranges[0]) as entry:
            result[start + entry] = 0.0
    with tracer.when(tracer.buffer("family", "i32")[row] >= 0):
        subprocess = tracer.buffer("subprocess", "i32").get(row, 0)
        first_tile, stride = ranges[subprocess * 2 + 1], tracer.buffer("stride", "i64")[0]
        with tracer.loop(ranges[subprocess * 2 + 2]) as number:
            record = (first_tile + number) * (2 + tile)
            first_slot, totals = tiles[record], [tracer.variable(0.0) for _ in range(tile)]
            with tracer.loop(tiles[record + 1]) as turn:
                place = first_slot + turn
                term = tracer.buffer("terms")[tracer.buffer("slots", "i32")[place] * stride + row]
                for n, total in enumerate(totals):
                    total.value = apply("fma", term, tracer.buffer("weights")[place * tile + n], total.value)
            for n, total in enumerate(totals):
                result[start + tiles[record + 2 + n]] = total.value
    return Module([tracer.finish("combine")])


def event_settings() -> Module:
    """Two steps that give each row what the matrix element's kernels read of it."""
    choice = Tracer()
    row = choice.index
    with choice.when(choice.buffer("family", "i32")[row] >= 0):
        wanted = choice.buffer("helicity", "i32")[row]
        numbers = SlotTable(choice, "helicity_numbers", choice.buffer("subprocess", "i32").get(row, 0))
        own = numbers[select(wanted >= 0, wanted, 0)]
        choice.buffer("chosen_helicity", "i32", writable=True)[row] = select(wanted >= 0, own, NONE)
    fill = Tracer()
    fill.buffer("strong_squared", writable=True)[fill.index] = fill.buffer("value")[0]
    return Module([choice.finish("choose_helicity"), fill.finish("set_strong_coupling")])
