"""The task that does nearly all the work: a sum of vertices and a propagator, for a tile of helicities."""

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
from sigmakin.fields.contraction import Contraction
from sigmakin.fields.polarized_propagators import propagate_polarized
from sigmakin.fields.wavefunctions import propagate
from sigmakin.kernel.fuse import fuse
from sigmakin.kernel.trace import Integer, Tracer, flip
from sigmakin.model.model import FERMION, SCALAR
from sigmakin.tasks.graph import Formula, Layout, TracedEvent
from sigmakin.tasks.kinematics import Denominator
from sigmakin.tasks.precision import Double


class CoefficientKind(NamedTuple):
    """The kind of a block's coefficient."""

    parts: int  # the reals that hold it; with none it is ±1, and its sign is a immediate
    imaginary: bool  # times i


class TermKind(NamedTuple):
    contraction: Contraction
    scales: tuple[CoefficientKind, ...]
    sparsities: tuple[Sparsity, ...]


@dataclass(frozen=True)
class VertexSum(Formula):
    """Inputs, for each term: each operand's states, the momenta, the coefficients.

    Then the Denominator's two values.
    """

    spin: int
    sparsity: Sparsity
    terms: tuple[
        tuple[TermKind, tuple[tuple[int, ...], ...]], ...
    ]  # with the axes of the tile that each operand has
    tile: tuple[int, ...]  # the states along each axis
    pole: Denominator | None

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        return [pack(field, self.sparsity) for field in self.fields(event, iter(inputs), iter(immediates))]

    def fields(
        self, event: TracedEvent, inputs: Iterator[Reals], immediates: Iterator[Integer]
    ) -> list[Field]:
        states = list(itertools.product(*map(range, self.tile)))
        totals = [[ZERO] * (1 if self.spin == SCALAR else 4) for _ in states]
        for (contraction, scales, sparsities), axes in self.terms:
            operands = [
                {
                    state: unpack(next(inputs) if sparsity != ONE else (), sparsity)
                    for state in itertools.product(*(range(self.tile[axis]) for axis in own))
                }
                for sparsity, own in zip(sparsities, axes, strict=True)
            ]
            momenta = {slot: [Complex(part) for part in next(inputs)] for slot in contraction.momenta}
            smallest = min(range(len(operands)), key=lambda n: len(operands[n]) * sum(sparsities[n]))
            for block, scale in enumerate(scales):
                scaled = list(operands)
                scaled[smallest] = _scaled(
                    event, operands[smallest], scale, next(inputs) if scale.parts else next(immediates)
                )
                for n, state in enumerate(states):
                    fields = [
                        operand[tuple(state[axis] for axis in own)]
                        for operand, own in zip(scaled, axes, strict=True)
                    ]
                    totals[n] = contraction.accumulate(totals[n], block, fields, momenta)
        if self.pole is None:
            return totals
        momentum, reals = [Complex(part) for part in next(inputs)], next(inputs)
        denominator = Complex(*reals[: 1 + self.pole.damped])
        if helicities := self.pole.helicities:
            frame = [Complex(part) for part in reals[1 + self.pole.damped :]]
            return [propagate_polarized(helicities, total, momentum, denominator, frame) for total in totals]
        mass_term = reals[-1] if self.pole.massive else None
        return [propagate(self.spin, total, momentum, denominator, mass_term) for total in totals]


def _scaled(
    event: TracedEvent,
    operand: dict[tuple[int, ...], Field],
    scale: CoefficientKind,
    coefficient: Reals | Integer,
) -> dict[tuple[int, ...], Field]:
    def times(component: Complex) -> Complex:
        if isinstance(coefficient, Sequence):
            return component * Complex(*coefficient)
        parts = component.re, component.im
        return Complex(
            *(0 if is_zero(x) else flip(event.tracer.lift(x, event.layout.real), coefficient) for x in parts)
        )

    return {
        state: [times(x) * (1j if scale.imaginary else 1) for x in field] for state, field in operand.items()
    }


@functools.lru_cache(maxsize=1 << 14)
def probe(kind: TermKind, pole: Denominator | None = None) -> tuple[Sparsity, int]:
    """Which parts of one term can differ from zero, and how many operations it takes."""
    tracer, spin = Tracer(), kind.contraction.spins[0]
    memory, numbers = tracer.buffer("memory", writable=True), itertools.count()
    lengths = [sum(sparsity) for sparsity in kind.sparsities if sparsity != ONE] + [4] * len(
        kind.contraction.momenta
    )
    lengths += [scale.parts for scale in kind.scales if scale.parts] + ([4, pole.length] if pole else [])
    inputs = [[memory[next(numbers)] for _ in range(width)] for width in lengths]
    formula = VertexSum(spin, ONE, ((kind, ((),) * len(kind.sparsities)),), (), pole)
    (field,) = formula.fields(
        TracedEvent(tracer, Layout(0, 0, 1, (), Double())), iter(inputs), itertools.repeat(0)
    )
    for part in parts_of(field):
        memory[next(numbers)] = part
    present = [not is_zero(part) for part in parts_of(field)]
    # Rounding up to whole Weyl spinors and whole real vectors keeps the kinds of task few.
    if spin == FERMION:
        present = [any(present[:4])] * 4 + [any(present[4:])] * 4
    else:
        present = [any(present[::2]), any(present[1::2])] * len(field)
    return tuple(present), max(fuse(tracer.finish("probe")).arithmetic, math.ceil(sum(present) / 2))
