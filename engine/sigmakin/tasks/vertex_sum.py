"""The task that does nearly all the work: one step of the Berends–Giele recursion.

It adds up the vertices that make a current and applies the propagator. It does so for a tile of spin states
at once, so that an operand that is loaded serves several results; see `lowering.tiles`.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sigmakin.fields.algebra import (
    ONE,
    ZERO,
    Complex,
    Field,
    Reals,
    Sparsity,
    is_zero,
    pack,
    parts_of,
    unpack,
)
from sigmakin.fields.contraction import Contraction, identity_contraction
from sigmakin.fields.polarized_propagators import propagate_polarized
from sigmakin.fields.spins import COMPONENTS
from sigmakin.fields.wavefunctions import propagate
from sigmakin.kernel.fuse import fuse
from sigmakin.kernel.trace import Integer, Tracer, flip
from sigmakin.model.model import FERMION, SCALAR
from sigmakin.tasks.graph import Formula, Layout, TracedEvent
from sigmakin.tasks.kinematics import Denominator
from sigmakin.tasks.precision import Double

OperandAxes = tuple[tuple[int, ...], ...]  # for each operand, the axes of the tile that it depends on


class CoefficientKind(NamedTuple):
    """What the code must know of the coefficient of a Lorentz structure."""

    parts: int  # the reals that hold it; with none it is ±1, and its sign is an immediate
    imaginary: bool  # whether the stored number is to be multiplied by i


class TermKind(NamedTuple):
    """What the code must know of one vertex: its contraction, its coefficients and its operands."""

    contraction: Contraction
    coefficient_kinds: tuple[CoefficientKind, ...]
    sparsities: tuple[Sparsity, ...]

    @property
    def signs(self) -> int:
        """The number of coefficients that are ±1, each of which takes an immediate."""
        return sum(not coefficient.parts for coefficient in self.coefficient_kinds)


Term = tuple[TermKind, OperandAxes]


@dataclass(frozen=True)
class VertexSum(Formula):
    """A sum of vertices and a propagator, with an output for each spin state of a tile.

    For each term in turn, the inputs are the states of each operand, the momenta and the coefficients. The
    two outputs of the `Denominator` come last. The immediates are the signs of the coefficients that are ±1.
    """

    spin: int
    sparsity: Sparsity
    terms: tuple[Term, ...]
    tile: tuple[int, ...]  # the number of states along each axis
    pole: Denominator | None  # None for a current without a propagator

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        return [pack(field, self.sparsity) for field in self.fields(event, iter(inputs), iter(immediates))]

    def fields(
        self, event: TracedEvent, inputs: Iterator[Reals], immediates: Iterator[Integer]
    ) -> list[Field]:
        """The current in each spin state of the tile, with all its components."""
        totals = [[ZERO] * COMPONENTS[self.spin]] * math.prod(self.tile)
        for term in self.terms:
            totals = self.with_term(event, totals, term, inputs, immediates)
        return self.propagated(totals, inputs)

    @property
    def operations(self) -> int:
        """An estimate for one task, which spares tracing it."""
        unchanged = TermKind(
            identity_contraction(self.spin), (CoefficientKind(0, False),), (self.source_sparsity,)
        )
        of_pole = probe(unchanged, self.pole)[1] if self.pole else 0
        return (sum(probe(kind)[1] for kind, _ in self.terms) + of_pole) * math.prod(self.tile)

    @property
    def source_sparsity(self) -> Sparsity:
        """That of the sum of vertices, before the propagator acts on it."""
        return tuple(map(any, zip(*(probe(kind)[0] for kind, _ in self.terms), strict=True)))

    @property
    def all_input_lengths(self) -> tuple[int, ...]:
        of_terms = (length for term in self.terms for length in self.input_lengths(term))
        return (*of_terms, *((4, self.pole.length) if self.pole else ()))

    def input_lengths(self, term: Term) -> list[int]:
        """The reals in each input of one term."""
        kind, axes = term
        states = [math.prod(self.tile[axis] for axis in own) for own in axes]
        operands = zip(kind.sparsities, states, strict=True)
        lengths = [sum(sparsity) for sparsity, count in operands if sparsity != ONE for _ in range(count)]
        lengths += [4] * len(kind.contraction.momenta)
        return lengths + [coefficient.parts for coefficient in kind.coefficient_kinds if coefficient.parts]

    def with_term(
        self,
        event: TracedEvent,
        totals: list[Field],
        term: Term,
        inputs: Iterator[Reals],
        immediates: Iterator[Integer],
    ) -> list[Field]:
        """The totals of each spin state, plus one vertex."""
        (contraction, coefficient_kinds, sparsities), axes = term
        states, totals = list(itertools.product(*map(range, self.tile))), list(totals)
        operands = [
            {
                state: unpack(next(inputs) if sparsity != ONE else (), sparsity)
                for state in itertools.product(*(range(self.tile[axis]) for axis in own))
            }
            for sparsity, own in zip(sparsities, axes, strict=True)
        ]
        momenta = {vertex_leg: [Complex(part) for part in next(inputs)] for vertex_leg in contraction.momenta}
        # The coefficient multiplies the operand that has the fewest reals.
        smallest = min(range(len(operands)), key=lambda n: len(operands[n]) * sum(sparsities[n]))
        for structure, coefficient_kind in enumerate(coefficient_kinds):
            coefficient = next(inputs) if coefficient_kind.parts else next(immediates)
            scaled = list(operands)
            scaled[smallest] = _scaled(event, operands[smallest], coefficient_kind, coefficient)
            for n, state in enumerate(states):
                fields = [
                    operand[tuple(state[axis] for axis in own)]
                    for operand, own in zip(scaled, axes, strict=True)
                ]
                totals[n] = contraction.accumulate(totals[n], structure, fields, momenta)
        return totals

    def propagated(self, totals: list[Field], inputs: Iterator[Reals]) -> list[Field]:
        if self.pole is None:
            return totals
        momentum = [Complex(part) for part in next(inputs)]
        reals = next(inputs)
        denominator = Complex(*reals[: 1 + self.pole.damped])
        if self.pole.massive and self.pole.spin == SCALAR:  # no numerator, whatever the current's spin
            return [[part * denominator for part in total] for total in totals]
        if helicities := self.pole.helicities:
            frame = [Complex(part) for part in reals[1 + self.pole.damped :]]
            return [propagate_polarized(helicities, total, momentum, denominator, frame) for total in totals]
        mass_term = Complex(*parts) if (parts := reals[1 + self.pole.damped :]) else None
        return [propagate(self.spin, total, momentum, denominator, mass_term) for total in totals]


def _scaled(
    event: TracedEvent,
    operand: dict[tuple[int, ...], Field],
    coefficient_kind: CoefficientKind,
    coefficient: Reals | Integer,
) -> dict[tuple[int, ...], Field]:
    """Each state of an operand times a coefficient, which is given by its reals or by a sign bit."""

    def times(component: Complex) -> Complex:
        if isinstance(coefficient, Sequence):
            return component * Complex(*coefficient)
        parts = component.re, component.im
        return Complex(
            *(0 if is_zero(x) else flip(event.tracer.lift(x, event.layout.real), coefficient) for x in parts)
        )

    return {
        state: [times(x) * (1j if coefficient_kind.imaginary else 1) for x in field]
        for state, field in operand.items()
    }


@functools.lru_cache(maxsize=1 << 14)
def probe(kind: TermKind, pole: Denominator | None = None) -> tuple[Sparsity, int]:
    """Trace one term on its own, to find the sparsity of its result and the number of its operations."""
    tracer = Tracer()
    spin = kind.contraction.spins[0]
    memory = tracer.buffer("memory", writable=True)
    addresses = itertools.count()
    no_axes = ((),) * len(kind.sparsities)
    formula = VertexSum(spin, ONE, terms=((kind, no_axes),), tile=(), pole=pole)
    inputs = [[memory[next(addresses)] for _ in range(length)] for length in formula.all_input_lengths]
    event = TracedEvent(tracer, Layout(legs=0, incoming=0, subprocesses=1, order=(), precision=Double()))
    (field,) = formula.fields(event, iter(inputs), itertools.repeat(0))
    for part in parts_of(field):
        memory[next(addresses)] = part
    present = [not is_zero(part) for part in parts_of(field)]
    # Rounding up to whole Weyl spinors and whole real vectors keeps the kinds of task few.
    if spin == FERMION:
        present = [any(present[:4])] * 4 + [any(present[4:])] * 4
    else:
        present = [any(present[::2]), any(present[1::2])] * len(field)
    operations = fuse(tracer.finish("probe")).arithmetic
    copies = math.ceil(sum(present) / 2)  # a term without arithmetic still has to move its components
    return tuple(present), max(operations, copies)
