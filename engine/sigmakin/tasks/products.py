"""The tasks that multiply different amplitudes with one another; see `lowering.gram`."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from sigmakin.color.matrix import Butterfly, SparseRow
from sigmakin.fields.algebra import ZERO, Complex, Reals, Sparsity, pack
from sigmakin.kernel.trace import Integer, Real, Value, apply, cast, select
from sigmakin.tasks.graph import Formula, TracedEvent
from sigmakin.tasks.squares import amplitudes_of, transformed

_WORD = 16  # the bits of an immediate


def table_immediates(table: int) -> tuple[int, int]:
    """The name of a table as two immediates, since these tables can outnumber what one holds."""
    return divmod(table, 1 << _WORD)


def _table(immediates: Sequence[Integer]) -> Integer:
    return immediates[0] * (1 << _WORD) + immediates[1]


@dataclass(frozen=True)
class Zero(Formula):
    """An amplitude of zero. It stands in for those that vanish, so that more tasks run the same code."""

    length: int

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        return [[0] * self.length]


@dataclass(frozen=True)
class Projection(Formula):
    """Linear combinations of the colour components of one spin state.

    `rows` holds the weights. If it is only their number, the first two immediates name a table of weights.

    With `chooses_helicity`, the buffer `chosen_helicity` says which helicity combination counts in each
    event, or −1 for all. The last two immediates are then the numbers of the state's own combination, and of
    the reverse that it also stands for if the amplitudes are `mirrored`.
    """

    sparsities: tuple[Sparsity, ...]
    butterflies: tuple[Butterfly, ...]
    rows: tuple[SparseRow, ...] | int
    result: Sparsity
    chooses_helicity: bool
    mirrored: bool

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        amplitudes = transformed(amplitudes_of(inputs, self.sparsities), self.butterflies)
        if isinstance(self.rows, int):
            sums = [ZERO] * self.rows
            for place, (amplitude, row) in enumerate(itertools.product(amplitudes, range(self.rows))):
                sums[row] += amplitude * event.number(_table(immediates), place)
        else:
            sums = [sum((amplitudes[n] * weight for n, weight in row), ZERO) for row in self.rows]
        if self.chooses_helicity:
            factor = Complex(cast(self._root_of_count(event, *immediates[-2:]), event.layout.real))
            sums = [each * factor for each in sums]
        return [pack([each], self.result) for each in sums]

    def _root_of_count(self, event: TracedEvent, own: Integer, reverse: Integer) -> Real:
        """A product of two such amplitudes then counts as often as the event asks for its helicities."""
        chosen = event.tracer.buffer("chosen_helicity", "i32")[event.row]
        is_own = (chosen < 0) | chosen.equals(own)
        if not self.mirrored:
            return select(is_own, 1.0, 0.0)
        is_reverse = (chosen < 0) | chosen.equals(reverse)
        return select(is_own & is_reverse, math.sqrt(2), select(is_own | is_reverse, 1.0, 0.0))


@dataclass(frozen=True)
class Products(Formula):
    """Sums Re(a conj(b)) over several terms, with an output for each of the `pairs` (a, b).

    The inputs are one amplitude for each of the `sparsities`, term after term.
    """

    sparsities: tuple[Sparsity, ...]
    pairs: tuple[tuple[int, int], ...]

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        count = len(self.sparsities)
        # Each amplitude has its own scale, since one of a rare coupling order may be far below the others.
        scales = [event.precision.scale(list(itertools.chain(*inputs[n::count]))) for n in range(count)]
        totals: list[Real] = [0] * len(self.pairs)
        for start in range(0, len(inputs), count):
            amplitudes = amplitudes_of(inputs[start : start + count], self.sparsities)
            scaled = [x * Complex(inverse) for x, (_, inverse) in zip(amplitudes, scales, strict=True)]
            for number, (a, b) in enumerate(self.pairs):
                totals[number] = totals[number] + scaled[a].re * scaled[b].re + scaled[a].im * scaled[b].im
        roots = [apply("sqrt", size) if isinstance(size, Value) else math.sqrt(size) for size, _ in scales]
        return [
            [event.precision.packed_square(total, roots[a] * roots[b])]
            for total, (a, b) in zip(totals, self.pairs, strict=True)
        ]


@dataclass(frozen=True)
class WeightedTotals(Formula):
    """Adds sums of products with the weights of a table, which the two immediates name."""

    rows: int

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        precision = event.precision
        size, inverse = precision.scale([partial for (partial,) in inputs])
        terms = [precision.unpacked_square(partial * inverse) for (partial,) in inputs]
        totals: list[Real] = [0] * self.rows
        for place, (term, row) in enumerate(itertools.product(terms, range(self.rows))):
            totals[row] = totals[row] + term * event.number(_table(immediates), place)
        return [[precision.packed_square(total, size)] for total in totals]
