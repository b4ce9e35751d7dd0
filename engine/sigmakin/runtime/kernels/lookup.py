"""Two forms of table that tell a kernel where each entry of an output lies in the buffer `terms`.

A family's kernel writes its terms in an order of its own, and only those that can differ from zero. These
tables link them to the indices that the caller knows. Each form has an encoder for the host and a reader
for kernels.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from sigmakin.kernel.trace import Integer, Tracer, Value, select
from sigmakin.tasks.choice import NONE

EMPTY = -1  # in place of a slot, for an entry that is always zero or does not exist


def term(tracer: Tracer, slot: Value, row: Value) -> Value:
    return tracer.buffer("terms")[slot * tracer.buffer("stride", "i64")[0] + row]


def encode_lists(lists: Sequence[ArrayLike]) -> np.ndarray:
    """Each list has rows of (index, slot). The table starts with the bounds of all the lists."""
    flat = [np.asarray(each, np.int32).ravel() for each in lists]
    bounds = np.cumsum([len(flat) + 1, *map(len, flat)])
    spare = [0, 0]  # a kernel reads the first entry even of an empty list
    return np.concatenate([bounds, *flat, spare], dtype=np.int32)


class EntryList:
    """One list of `encode_lists`, with the terms of one row. `factor` gives a weight for each index."""

    def __init__(
        self,
        tracer: Tracer,
        table: str,
        number: Value,
        row: Value,
        factor: Callable[[Value], Value] | None = None,
    ) -> None:
        self._factor = factor
        self._tracer, self._row, self._table = tracer, row, tracer.buffer(table, "i32")
        self._start = self._table[number]
        self._length = (self._table[number + 1] - self._start) >> 1

    def totals(self) -> tuple[Value, Value]:
        """The sum of the terms and that of their sizes, which differ only for an interference."""
        signed, unsigned = self._tracer.variable(0.0), self._tracer.variable(0.0)
        with self._tracer.loop(self._length, unroll=True) as item:
            own = self._term(item)
            signed.value += own
            unsigned.value += abs(own)
        return signed.value, unsigned.value

    def pick(self, chance: Value, total: Value) -> Value:
        """The index at which the running sum of sizes passes `chance` × `total`.

        It is never that of a term of zero, whatever the rounding, unless all are zero.
        """
        picked, passed = self._tracer.variable(0, "int"), self._tracer.variable(0.0)
        with self._tracer.loop(self._length, unroll=True) as item:
            size = abs(self._term(item))
            picked.value = select((size > 0.0) & (passed.value <= chance * total), item, picked.value)
            passed.value += size
        return select(total >= 0.0, select(self._length > 0, self._index(picked.value), 0), NONE)

    def term_at(self, index: Value) -> Value:
        """0 for an index that the list lacks."""
        found = self._tracer.variable(0.0)
        with self._tracer.loop(self._length) as item, self._tracer.when(self._index(item).equals(index)):
            found.value = self._term(item)
        return found.value

    def _index(self, item: Integer) -> Value:
        return self._table[self._start + item * 2]

    def _term(self, item: Value) -> Value:
        own = term(self._tracer, self._table[self._start + item * 2 + 1], self._row)
        return own * self._factor(self._index(item)) if self._factor else own


def encode_slots(lists: Sequence[np.ndarray], width: int) -> np.ndarray:
    """The same lists, one for each subprocess, with a place for every index. `width` comes first."""
    slots = np.full((len(lists), width), EMPTY, np.int32)
    for row, entries in zip(slots, lists, strict=True):
        row[entries[:, 0]] = entries[:, 1]
    return np.concatenate([[width], slots.ravel()], dtype=np.int32)


class SlotTable:
    """One subprocess's row of `encode_slots`."""

    def __init__(self, tracer: Tracer, table: str, subprocess: Integer) -> None:
        self._table = tracer.buffer(table, "i32")
        self.width = self._table[0]
        self._start = subprocess * self.width + 1

    def __getitem__(self, index: Value) -> Value:
        return self._table[self._start + index]
