"""The numbers that a library takes from its parameter file, and how they follow from a parameter point.

The list is stored in the library, so that they can be computed for another card without any kernel.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from sigmakin.errors import CompilerError
from sigmakin.model.model import Interactions, ParameterPoint
from sigmakin.parameters.vector_masses import require_vector_masses
from sigmakin.process.rules import Coefficient, Mass, Symbol
from sigmakin.process.structure import SubprocessStructure
from sigmakin.runtime.point import constant_values, mass_tables, masses_of
from sigmakin.tasks.graph import Constant

MASSES = "masses"  # a table beside those of `mass_tables`


class StrongSquared(NamedTuple):
    """g_s² for events that bring no α_s."""


class OfParticle(NamedTuple):
    """A particle's entry in a table of masses."""

    table: str
    pdg: int


Quantity = StrongSquared | OfParticle | Constant


class ValueList:
    """Distinct quantities, each with its number. A constant's symbols are places in `symbols`."""

    def __init__(self) -> None:
        self.symbols: dict[Symbol | Mass, int] = {}
        self.quantities: dict[Quantity, int] = {}

    def number(self, quantity: Quantity) -> int:
        return self.quantities.setdefault(quantity, len(self.quantities))

    def symbol(self, symbol: Symbol | Mass) -> int:
        return self.symbols.setdefault(symbol, len(self.symbols))

    def constant(self, constant: Constant, subprocess: SubprocessStructure) -> int:
        """The number of a program's constant for one subprocess. Most are the same for many."""
        coefficient, part, scale, averaged = constant
        symbols = tuple(sorted(self.symbol(subprocess.symbols[n]) for n in coefficient.symbols))
        scale /= subprocess.denominator if averaged else 1
        return self.number(Constant(Coefficient(complex(coefficient.number), symbols), part, scale))

    def at(self, interactions: Interactions, point: ParameterPoint) -> np.ndarray:
        require_vector_masses(self.symbols, interactions, point)
        constants = [each for each in self.quantities if isinstance(each, Constant)]
        symbols = np.array([symbol.value(point) for symbol in self.symbols], complex)[:, None]
        values: dict[Hashable, float] = dict(
            zip(constants, constant_values(constants, symbols, [1])[:, 0], strict=True)
        )
        values[StrongSquared()] = 4 * math.pi * point.alpha_s
        for pdg in {each.pdg for each in self.quantities if isinstance(each, OfParticle)}:
            values[OfParticle(MASSES, pdg)] = masses_of([pdg], interactions, point)[0]
            for name, table in mass_tables([[pdg]], interactions, point).items():
                values[OfParticle(name, pdg)] = table.item()
        return np.array([values[each] for each in self.quantities])

    def describe(self) -> dict[str, Any]:
        """As JSON holds it."""
        return {
            "symbols": list(map(_describe, self.symbols)),
            "quantities": list(map(_describe, self.quantities)),
        }

    @classmethod
    def of(cls, description: Mapping[str, Any]) -> Self:
        values = cls()
        values.symbols = {_read(*each): n for n, each in enumerate(description["symbols"])}
        values.quantities = {_read(*each): n for n, each in enumerate(description["quantities"])}
        return values


def _describe(item: Symbol | Mass | Quantity) -> Sequence[object]:
    match item:
        case StrongSquared():
            return ["strong squared"]
        case OfParticle(table, pdg):
            return ["particle", table, pdg]
        case Constant(Coefficient(number, symbols), part, scale):
            return ["constant", number.real, number.imag, symbols, part, scale]
        case Mass(name):
            return ["mass", name]
        case Symbol(form, power, dimension, is_real):
            terms = [(name, weight.real, weight.imag) for name, weight in form]
            return ["coupling", terms, power, dimension, is_real]
    raise CompilerError(f"a library cannot describe the parameter {item!r}")


def _read(kind: str, *fields: Any) -> Any:
    match kind:
        case "strong squared":
            return StrongSquared()
        case "particle":
            return OfParticle(*fields)
        case "constant":
            real, imaginary, symbols, part, scale = fields
            return Constant(Coefficient(complex(real, imaginary), tuple(symbols)), part, scale)
        case "mass":
            return Mass(*fields)
    terms, *rest = fields
    return Symbol(tuple((name, complex(real, imaginary)) for name, real, imaginary in terms), *rest)
