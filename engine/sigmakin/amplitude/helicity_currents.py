"""Helicity currents: the colour components of currents, for definite chiralities of the massless fermions.

They are the currents that a kernel computes; `amplitude.current_builder` makes them.

A leg is either free or fixed. Every current that holds a free leg is computed for each of that leg's spin
states. A configuration chooses one state for each fixed leg.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sigmakin.fields.algebra import Sparsity
from sigmakin.fields.contraction import Contraction
from sigmakin.fields.wavefunctions import SpinState, external_sparsity
from sigmakin.model.model import FERMION
from sigmakin.process.currents import members
from sigmakin.process.rules import Coefficient
from sigmakin.process.trees import Leg
from sigmakin.tasks.form_factors import FormFactorValue
from sigmakin.tasks.kinematics import Denominator
from sigmakin.tasks.vertex_sum import TermKind

Configuration = tuple[int, ...]  # the number of each leg's state; 0 for a free leg


class CurrentTerm(NamedTuple):
    """One vertex of a current, with a coefficient for each Lorentz structure of its contraction."""

    contraction: Contraction
    coefficients: tuple[Coefficient, ...]
    operands: tuple["HelicityCurrent", ...]


class CurrentPropagator(NamedTuple):
    pole: Denominator
    mass: int | None  # this and the width are numbers of the family's symbols
    width: int | None


class CurrentFormFactor(NamedTuple):
    formula: FormFactorValue
    legs: tuple[int, ...]  # the external legs whose momenta it takes
    symbols: tuple[int, ...]  # the family's numbers of its real numbers


@dataclass(eq=False)
class HelicityCurrent:
    """A sum of vertices times a propagator, the wavefunction of an external leg, or a form factor."""

    serial: int  # counts the currents as they are made, which gives terms a repeatable order
    legs: int  # a bit for each external leg
    spin: int
    sparsity: Sparsity
    terms: tuple[CurrentTerm, ...] = ()  # none for an external leg
    kinds: tuple[TermKind, ...] = ()
    propagator: CurrentPropagator | None = None
    operations: int = 0  # for one state
    state: int = 0  # of an external leg that is fixed
    form_factor: CurrentFormFactor | None = None  # such a current is a scalar without legs or terms


ScaledCurrent = tuple[HelicityCurrent, Coefficient]


@dataclass
class Amplitudes:
    """The colour components of the amplitude, for each configuration in which some do not vanish.

    A component that vanishes is None. All others are still to be multiplied by `factor`.
    """

    configurations: dict[Configuration, list[HelicityCurrent | None]] = field(default_factory=dict)
    factor: Coefficient = Coefficient(1)  # noqa: RUF009
    mirrored: bool = False  # each configuration also stands for the one with all helicities reversed


class HelicityAxes:
    """The spin states of each leg, and which legs are free.

    Massless fermions and `looped` legs are fixed. A current is an array with an axis for each of its free
    legs.
    """

    def __init__(
        self, legs: Sequence[Leg], states: Sequence[tuple[SpinState, ...]], looped: Iterable[int] = ()
    ) -> None:
        self.legs, self.states = legs, states
        self.everything = (1 << len(legs)) - 1
        self.fixed = sum(1 << n for n, leg in enumerate(legs) if is_chiral(leg) or n in looped)
        self.size = functools.cache(self._size)

    def of(self, legs: int) -> list[int]:
        """The free legs among `legs` that have more than one state."""
        return [leg for leg in members(legs & ~self.fixed) if len(self.states[leg]) > 1]

    def _size(self, legs: int) -> int:
        """The number of spin states of a current of those legs."""
        return math.prod(len(self.states[leg]) for leg in self.of(legs))

    def configurations(self) -> Iterable[Configuration]:
        counts = [len(states) if self.fixed >> leg & 1 else 1 for leg, states in enumerate(self.states)]
        return itertools.product(*map(range, counts))

    def external_sparsity(self, number: int, state: int) -> Sparsity:
        leg, states = self.legs[number], self.states[number]
        own = states[state : state + 1] if is_chiral(leg) else states
        return external_sparsity(leg.particle.spin, leg.particle.mass is not None, leg.incoming, own)


def is_chiral(leg: Leg) -> bool:
    """Whether the leg is a massless fermion, whose helicity fixes its chirality."""
    return leg.particle.spin == FERMION and leg.particle.mass is None


def needed(
    roots: Iterable[HelicityCurrent | None], available: Iterable[HelicityCurrent] = ()
) -> list[HelicityCurrent]:
    """The roots and the currents that they depend on, each after its operands.

    The operands of a current that is `available` are not needed for it.
    """
    seen: dict[HelicityCurrent, None] = {}
    stop = set(available)

    def visit(current: HelicityCurrent) -> None:
        for term in current.terms if current not in stop else ():
            for operand in term.operands:
                if operand not in seen:
                    visit(operand)
        seen[current] = None

    for root in filter(None, roots):
        visit(root)
    return list(seen)
