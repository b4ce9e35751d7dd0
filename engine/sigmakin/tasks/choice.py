"""Chooses a helicity and a colour flow in the kernel that computes their terms.

The terms of a small process take longer to pass through memory to `runtime.kernels.selection.choose` than to
compute. This makes the same choice while they are in registers. Those cannot be indexed by the caller's
table, so the choice is a bisection over each term's rank in that table.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sigmakin.fields.algebra import Reals
from sigmakin.kernel.trace import Integer, Value, is_finite, select
from sigmakin.tasks.graph import Formula, TracedEvent
from sigmakin.tasks.squares import Write

NONE = -1  # the choice for a row that is skipped or has no finite result


@dataclass(frozen=True)
class WriteOrChoose(Formula):
    """Does the work of all a kernel's `Write` tasks if `out` is present, and chooses if `total` is.

    The inputs are `counts` partial sums for each slot, and the immediates are the slots' constants.
    """

    write: Write
    counts: tuple[int, ...]
    helicity_slots: tuple[int, ...]  # one for each entry, in ascending order
    flow_slots: tuple[int, ...]

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        tracer, row = event.tracer, event.row
        bounds = itertools.pairwise(itertools.accumulate(self.counts, initial=0))
        terms = [
            tracer.lift(self.write.normalised(event, inputs[start:stop], constant), "f64")
            for (start, stop), constant in zip(bounds, immediates, strict=True)
        ]
        with tracer.when(tracer.buffer("out", writable=True).present):
            for slot, term in enumerate(terms):
                self.write.write(event, slot, term)
        with tracer.when((total := tracer.buffer("total", writable=True)).present):
            helicities, flows = ([terms[n] for n in own] for own in (self.helicity_slots, self.flow_slots))
            me = sum(helicities[1:], helicities[0])
            total[row] = select(is_finite(me), me, math.nan)
            for name, own, chance in (("helicity", helicities, "rndhel"), ("color", flows, "rndcol")):
                chosen = _pick(event, f"{name}_ranks", own, chance)
                tracer.buffer(f"{name}_index", "i32", writable=True)[row] = chosen
        return []


def _pick(event: TracedEvent, table: str, terms: Sequence[Value], chances: str) -> Value:
    """The index, in the caller's order, at which the running sum of sizes passes the event's chance."""
    sizes = [abs(term) for term in terms]
    total = sum(sizes[1:], sizes[0])
    ranks = [event.of_subprocess(table, 2 * number, "i32") for number in range(len(sizes))]
    found: Integer = 0
    for bit in reversed(range((len(sizes) - 1).bit_length())):
        tried = found + (1 << bit)
        chance = event.tracer.buffer(chances).get(event.row, 0.0)
        before = sum(select(rank < tried, size, 0.0) for rank, size in zip(ranks, sizes, strict=True))
        found = select((before <= chance * total) & (before < total), tried, found)
    return select(is_finite(total), event.of_subprocess(table, 2 * found + 1, "i32"), NONE)


def encode_ranks(lists: Sequence[np.ndarray]) -> np.ndarray:
    """The table that `_pick` reads. Each subprocess has a list of (index, slot), sorted by index.

    Row 2n of the table holds the rank of the entry that is nth by its slot, and row 2n + 1 the nth index.
    """
    table = np.zeros((max(map(len, lists)), 2, len(lists)), np.int32)
    for subprocess, entries in enumerate(lists):
        table[: len(entries), 0, subprocess] = np.argsort(entries[:, 1], kind="stable")
        table[: len(entries), 1, subprocess] = entries[:, 0]
    return table.ravel()
