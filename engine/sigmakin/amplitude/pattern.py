"""What the kernel of an expansion knows of how a family depends on some parameters.

Each symbol is its *base* value plus Σ shift × variable. A *variable* is a real number that stands for the
parameters which act alike on a subprocess, so an expansion computes one amplitude for all of them. Like every
kernel, this one depends on which bases and shifts are zero, real or imaginary, and never on a value.
"""

import itertools
import json
from collections import defaultdict
from typing import NamedTuple

from sigmakin.errors import ComplexityError
from sigmakin.process.skeleton import Skeleton

VariableProduct = tuple[int, ...]  # the sorted numbers of variables, each as often as its power
REAL, IMAGINARY = 1, 2  # bits, for the parts of a number that can differ from zero
MAX_AMPLITUDES = 400  # of one family; its kernel adds up the products of all pairs

_PREFIX = "expansion:"


class FamilyPattern(NamedTuple):
    without_base: tuple[int, ...] = ()  # the couplings whose base is zero
    shifts: tuple[tuple[tuple[int, int], ...], ...] = ()  # for each variable, its symbols with their parts
    strong: bool = False  # whether there is one more variable, which is ln g_s

    def by_symbol(self) -> dict[int, dict[VariableProduct, int]]:
        """For each symbol that is zero or varies, the parts of its shifts. A base counts as `()`."""
        found: dict[int, dict[VariableProduct, int]] = defaultdict(dict, {n: {} for n in self.without_base})
        for variable, shifts in enumerate(self.shifts):
            for symbol, parts in shifts:
                found[symbol][variable,] = parts
        return {n: own if n in self.without_base else {(): 0, **own} for n, own in found.items()}

    def amplitudes(self, skeleton: Skeleton) -> int:
        """At most how many products of variables have an amplitude, in an expansion to all orders."""
        shifts = self.by_symbol()
        currents: list[set[VariableProduct]] = []
        for bones in skeleton.currents:
            currents.append(set())
            for symbols, parts in bones:
                products = {key for symbol in symbols for key in shifts.get(symbol, [()])}
                for part in parts:
                    pairs = itertools.product(products, currents[part])
                    products = _bounded({tuple(sorted(a + b)) for a, b in pairs})
                currents[-1] = _bounded(currents[-1] | products)
        return len(currents[-1])


class Pattern(NamedTuple):
    """Of a whole process. Its text is the name of the part that a bridge compiles for it."""

    families: tuple[FamilyPattern, ...]
    first_order: bool  # for derivatives; if not, the expansion is exact and no mass varies
    one_helicity: bool  # whether each event may choose a helicity combination

    @property
    def part(self) -> str:
        return _PREFIX + json.dumps(self, separators=(",", ":"))

    @classmethod
    def of_part(cls, part: str) -> "Pattern":
        families, first_order, one_helicity = json.loads(part.removeprefix(_PREFIX))
        own = (
            FamilyPattern(tuple(zero), tuple(tuple(map(tuple, each)) for each in shifts), strong)
            for zero, shifts, strong in families
        )
        return cls(tuple(own), first_order, one_helicity)


def is_expansion(part: str) -> bool:
    return part.startswith(_PREFIX)


def _bounded(products: set[VariableProduct]) -> set[VariableProduct]:
    if len(products) > MAX_AMPLITUDES:
        raise ComplexityError(
            f"a subprocess needs more than {MAX_AMPLITUDES} amplitudes for these parameters; "
            "name fewer, or allow fewer insertions with a coupling order such as NP=1"
        )
    return products
