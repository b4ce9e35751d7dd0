"""What a launch does to a batch: its buffers, and its kernels in order."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sigmakin.backends.interface import Kernel
from sigmakin.kernel.ir import GROUP
from sigmakin.results import INDEX_COLUMNS
from sigmakin.runtime.kernels.control import Header, segment_word
from sigmakin.runtime.kernels.unweighting import SAMPLE_COLUMNS
from sigmakin.runtime.tables import Evaluator, Tables

MOST_SEGMENTS = 64
_DTYPES: dict[str, np.dtype] = {
    "f64": np.dtype(np.float64),
    "i64": np.dtype(np.int64),
    "i32": np.dtype(np.int32),
}
_SELECTED = {"rndhel": "helicity_index", "rndcol": "color_index", "rnddiagram": "diagram_index"}


class Shape(NamedTuple):
    """Batches of one shape can share a launch."""

    unweight: bool
    columns: frozenset[str]
    narrow: bool  # float32 momenta
    amp2: bool
    finds_bound: bool
    is_evaluated: bool  # `me` is there already
    resident: bool

    @property
    def squares_diagrams(self) -> bool:
        return (
            self.amp2 or "channel" in self.columns or "rnddiagram" in self.columns
        ) and not self.is_evaluated

    @property
    def selects(self) -> bool:
        return self.unweight or not self.columns.isdisjoint(("rndhel", "rndcol", "helicity"))

    def results(self, tables: Tables) -> dict[str, np.dtype]:
        """The type of one row of each result."""
        if self.unweight:
            return {f"sample_{name}": _DTYPES[storage] for name, storage in SAMPLE_COLUMNS.items()}
        selected = {name: _DTYPES["i32"] for column, name in _SELECTED.items() if column in self.columns}
        return {
            "me": _DTYPES["f64"],
            **selected,
            **({"amp2": np.dtype((float, (tables.channels,)))} if self.amp2 else {}),
        }

    def row_bytes(self, tables: Tables) -> dict[str, int]:
        """Of each buffer on the device."""
        components = 4 * tables.layout.legs
        evaluators = (tables.resolved if self.selects else []) + (
            tables.diagrams if self.squares_diagrams else []
        )
        sizes = {
            "me": 8,
            "strong_squared": 8,
            "family": 4,
            "lists": 4 * len(tables.summed),
            **dict.fromkeys(_SELECTED.values(), 4),
        }
        sizes["shares"] = 8 * max((evaluator.outputs for evaluator in evaluators), default=0)
        if self.narrow or not self.resident:
            sizes["momenta"] = 8 * components
        if not self.resident:
            sizes |= {name: 4 if name in INDEX_COLUMNS else 8 for name in sorted(self.columns)}
            sizes |= {"narrow_momenta": 4 * components * self.narrow}
        if self.unweight:
            sizes |= {"rank": 4, "accepted_rows": 4, "group_counts": 1, "group_sums": 1, "group_offsets": 1}
        if self.resident == self.unweight:  # the others go to the host, or straight into the caller's result
            sizes |= {name: dtype.itemsize for name, dtype in self.results(tables).items()}
        return {name: size for name, size in sizes.items() if size}


class Call(NamedTuple):
    kernel: Kernel
    count_word: int  # of the control block
    bound: int
    renamed: Mapping[str, str | int]  # buffers that take another's address, or a given one


class Steps:
    """After its segments, the control block holds two counts for each family: of rows, and of accepted
    rows.
    """

    def __init__(self, tables: Tables, shape: Shape, capacity: int, merged: bool) -> None:
        self._tables, self._shape, self._capacity, self._merged = tables, shape, capacity, merged
        self._segments = MOST_SEGMENTS if merged else 1
        self.first_count = segment_word(self._segments, 0)
        self.end_of_counts = self.first_count + 2 * len(tables.summed)

    def phases(self, addresses: Mapping[str, int]) -> dict[str, list[Call]]:
        tables, shape, glue = self._tables, self._shape, self._glue
        layout = (
            glue("widen", Header.COMPONENTS, 4 * tables.layout.legs * self._capacity) if shape.narrow else []
        )
        layout += glue("prepare", Header.PADDED_ROWS)
        rows = [(int(Header.ROWS), 0)]
        if len(tables.masses) > 1 or self._merged or "weight" in shape.columns:
            enlist, rows = self._lists(addresses, self.first_count, Header.ROWS)
            layout += [] if shape.is_evaluated else enlist
        if shape.selects and not shape.unweight:
            sigma_kin = self._evaluate(tables.resolved, "shares", rows) + glue("choose", summed="me")
        else:
            sigma_kin = [] if shape.is_evaluated else self._evaluate(tables.summed, "me", rows)
        if shape.squares_diagrams:
            sigma_kin += self._evaluate(tables.diagrams, "shares", rows) + glue("enhance")
        phases = {"layout": layout} | ({"sigma_kin": sigma_kin} if sigma_kin else {})
        return phases | (self._unweighting(addresses) if shape.unweight else {"copy_out": []})

    def _unweighting(self, addresses: Mapping[str, int]) -> dict[str, list[Call]]:
        glue, chosen, families = self._glue, addresses["accepted_rows"], len(self._tables.summed)
        accept = glue("accept", Header.PADDED_ROWS) + glue(
            "summarize", Header.SEGMENT_INDICES, self._segments * GROUP
        )
        select: list[Call] = []
        rows = [(int(Header.ACCEPTED), chosen)]
        if families > 1:
            select, rows = self._lists(addresses, self.first_count + families, Header.ACCEPTED, chosen)
        select += self._evaluate(self._tables.resolved, "shares", rows)
        return {
            "unweight": accept * (1 + self._shape.finds_bound) + glue("compact", chosen=chosen),
            "select": select + glue("choose", Header.ACCEPTED, chosen=chosen),
            "copy_out": glue("deliver", Header.ACCEPTED, chosen=chosen),
        }

    def _glue(
        self, name: str, count_word: int = Header.ROWS, bound: int = 0, **renamed: str | int
    ) -> list[Call]:
        return [Call(self._tables.glue(name), count_word, bound or self._capacity, renamed)]

    def _lists(
        self, addresses: Mapping[str, int], first_count: int, count_word: int, chosen: int = 0
    ) -> tuple[list[Call], list[tuple[int, int]]]:
        """The call that sorts rows by family, and where it leaves each family's count and rows."""
        call = self._glue("enlist", count_word, counts=addresses["control"] + 8 * first_count, chosen=chosen)
        families = range(len(self._tables.summed))
        return call, [(first_count + n, addresses["lists"] + 4 * self._capacity * n) for n in families]

    def _evaluate(self, evaluators: list[Evaluator], out: str, rows: list[tuple[int, int]]) -> list[Call]:
        return [
            Call(evaluator.kernel, count_word, self._capacity, {**evaluator.buffers, "out": out, "rows": own})
            for evaluator, (count_word, own) in zip(evaluators, rows, strict=True)
        ]
