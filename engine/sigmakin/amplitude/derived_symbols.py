"""The symbols that an expansion adds to a family's own, and their values."""

import functools
from typing import NamedTuple

import numpy as np

from sigmakin.amplitude.pattern import VariableProduct


class SymbolValues(NamedTuple):
    """The last axis of each array runs over subprocesses."""

    bases: np.ndarray  # a row for each of the family's symbols
    shifts: np.ndarray  # by symbol and variable


class Share(NamedTuple):
    """What multiplies a product of variables in a product of symbols, divided by `phase`."""

    symbols: tuple[int, ...]
    variables: VariableProduct
    phase: complex
    dimension: int
    is_real: bool

    def values(self, of: SymbolValues) -> np.ndarray:
        @functools.cache
        def share(count: int, variables: VariableProduct) -> np.ndarray | int:
            """In the product of the first `count` symbols."""
            if not count or len(variables) > count:
                return int(not variables)
            last = self.symbols[count - 1]
            total = of.bases[last] * share(count - 1, variables)
            for variable in set(variables):
                place = variables.index(variable)
                others = variables[:place] + variables[place + 1 :]
                total = total + of.shifts[last, variable] * share(count - 1, others)
            return total

        return np.asarray(share(len(self.symbols), self.variables)) / self.phase


class MassDerivative(NamedTuple):
    """The derivative of μ ** `dimension` by one variable.

    μ² is m² − i|m|Γ, and the real part of μ has the sign of m. Without a width, μ is m.
    """

    mass: int
    width: int | None
    variable: int
    dimension: int

    @property
    def is_real(self) -> bool:
        return self.width is None

    def values(self, of: SymbolValues) -> np.ndarray:
        mass, by_mass = of.bases[self.mass].real, of.shifts[self.mass, self.variable].real
        if self.width is None:
            return self.dimension * mass ** (self.dimension - 1) * by_mass
        width, by_width = of.bases[self.width].real, of.shifts[self.width, self.variable].real
        of_square = 2 * mass * by_mass - 1j * (np.sign(mass) * by_mass * width + abs(mass) * by_width)
        complex_mass = np.sign(mass) * np.sqrt(mass * mass - 1j * abs(mass) * width)
        return self.dimension / 2 * complex_mass ** (self.dimension - 2) * of_square


DerivedSymbol = Share | MassDerivative
