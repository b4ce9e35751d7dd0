"""Numbers that remember how they depend on some parameters.

Evaluating a model's formulas on them gives each coupling as an exact polynomial in those parameters, or with
its exact first derivatives. A result that is free of the parameters is a plain number again.
"""

from __future__ import annotations

import cmath
import math
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Self

NameProduct = tuple[str, ...]  # a product of parameters: their sorted names, each as often as its power
_ComplexFunction = Callable[[complex], complex]

_CANCELLED = 1e-14  # a sum that is this small beside one of its terms is only rounding
_MOST_PRODUCTS = 100_000  # of terms, in one multiplication; it bounds the time that a formula takes
_HIGHEST_EXPONENT = 32
_DERIVATIVES: dict[str, _ComplexFunction] = {
    "sqrt": lambda z: 0.5 / cmath.sqrt(z),
    "exp": cmath.exp,
    "log": lambda z: 1 / z,
    "log10": lambda z: 1 / (z * math.log(10)),
    "sin": cmath.cos,
    "cos": lambda z: -cmath.sin(z),
    "tan": lambda z: 1 / cmath.cos(z) ** 2,
    "asin": lambda z: 1 / cmath.cos(cmath.asin(z)) if z * z != 1 else math.inf,
    "acos": lambda z: -1 / cmath.sin(cmath.acos(z)) if z * z != 1 else math.inf,
    "atan": lambda z: 1 / (1 + z * z),
    "sinh": cmath.cosh,
    "cosh": cmath.sinh,
    "tanh": lambda z: 1 / cmath.cosh(z) ** 2,
    "asinh": lambda z: 1 / cmath.sqrt(1 + z * z),
    "acosh": lambda z: 1 / (cmath.sqrt(z - 1) * cmath.sqrt(z + 1)),
    "atanh": lambda z: 1 / (1 - z * z),
}


class DependenceError(ValueError):
    """A formula is not a polynomial, or has no derivative. The message names the parameters."""


class Varied:
    """Σ value × the product that is its key. The parameters are real.

    It is abstract, but no `ABC`: every formula of a model asks `isinstance`, which that makes slow.
    """

    __slots__ = ("terms",)

    def __init__(self, terms: Mapping[NameProduct, complex]) -> None:
        self.terms = terms

    @property
    def names(self) -> list[str]:
        return sorted({name for product in self.terms for name in product})

    @abstractmethod
    def composed(self, what: str, function: _ComplexFunction, derivative: _ComplexFunction) -> Self | complex:
        """`function` of this number. `what` names the function in an error."""

    @abstractmethod
    def _products(self, other: Mapping[NameProduct, complex]) -> Iterable[tuple[NameProduct, complex]]:
        """The terms of the product with a number of these terms."""

    @abstractmethod
    def _sign(self) -> float:
        """Of the real part, where a formula branches on it."""

    @abstractmethod
    def __abs__(self) -> Self | complex: ...

    def __add__(self, other: object) -> Self | complex:
        if not isinstance(other, Varied | complex | float | int):
            return NotImplemented
        return self._total([*self.terms.items(), *varied_terms(other).items()])

    def __mul__(self, other: object) -> Self | complex:
        if not isinstance(other, Varied | complex | float | int):
            return NotImplemented
        return self._total(self._products(varied_terms(other)))

    __radd__ = __add__
    __rmul__ = __mul__

    def __pos__(self) -> Self:
        return self

    def __neg__(self) -> Self | complex:
        return self._mapped(operator.neg)

    def __sub__(self, other: Varied | complex) -> Varied | complex:
        return self + -other

    def __rsub__(self, other: complex) -> Varied | complex:
        return -self + other

    def __truediv__(self, other: Varied | complex) -> Varied | complex:
        if isinstance(other, complex | float | int):
            return self._mapped(lambda value: value / other)
        return self * (1 / other)

    def __rtruediv__(self, other: complex) -> Varied | complex:
        return other * self.composed("a division", lambda z: 1 / z, lambda z: -1 / (z * z)) if other else 0.0

    def __pow__(self, exponent: Varied | complex) -> Varied | complex:
        if isinstance(exponent, Varied):
            return math.e ** (exponent * self.composed("a power", cmath.log, _DERIVATIVES["log"]))
        if exponent in range(_HIGHEST_EXPONENT + 1):
            return math.prod([self] * int(exponent.real), start=1.0)
        return self.composed(
            f"the power {exponent:g}", lambda z: z**exponent, lambda z: exponent * z ** (exponent - 1)
        )

    def __rpow__(self, base: complex) -> Varied | complex:
        return self.composed("an exponent", lambda z: base**z, lambda z: cmath.log(base) * base**z)

    def conjugate(self) -> Self | complex:
        return self._mapped(lambda value: value.conjugate())

    @property
    def real(self) -> Self | complex:
        return self._mapped(lambda value: value.real)

    @property
    def imag(self) -> Self | complex:
        return self._mapped(lambda value: value.imag)

    def __lt__(self, other: Varied | complex) -> bool:
        return _sign_of(self - other) < 0

    def __gt__(self, other: Varied | complex) -> bool:
        return _sign_of(self - other) > 0

    def __le__(self, other: Varied | complex) -> bool:
        return not self > other

    def __ge__(self, other: Varied | complex) -> bool:
        return not self < other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Varied | complex | float | int) and not self - other

    def __bool__(self) -> bool:
        return bool(self._sign())

    def __complex__(self) -> complex:
        """A conversion would let a function in that drops the dependence."""
        raise self._refusal("a function whose derivative is not known")

    __float__ = __complex__

    def _refusal(self, what: str) -> DependenceError:
        return DependenceError(f"takes {', '.join(self.names[:8])} through {what}")

    def _mapped(self, function: _ComplexFunction) -> Self | complex:
        return self._total((product, function(value)) for product, value in self.terms.items())

    def _total(self, terms: Iterable[tuple[NameProduct, complex]]) -> Self | complex:
        totals: dict[NameProduct, complex] = {}
        for product, value in terms:
            total = totals.get(product, 0.0) + value
            totals[product] = total if not product else _without_rounding(total, abs(value))
        kept = {product: value for product, value in totals.items() if value}
        return type(self)(kept) if kept.keys() - {()} else kept.get((), 0.0)


class Exact(Varied):
    """A polynomial in the parameters themselves."""

    @classmethod
    def of(cls, name: str) -> Exact:
        return cls({(name,): 1.0})

    def composed(self, what: str, function: _ComplexFunction, derivative: _ComplexFunction) -> complex:
        raise self._refusal(what)

    def _products(self, other: Mapping[NameProduct, complex]) -> Iterable[tuple[NameProduct, complex]]:
        if len(self.terms) * len(other) > _MOST_PRODUCTS:
            raise self._refusal(f"a product of more than {_MOST_PRODUCTS} terms")
        return ((tuple(sorted(a + b)), x * y) for a, x in self.terms.items() for b, y in other.items())

    def _sign(self) -> float:
        raise self._refusal("a comparison")

    def __abs__(self) -> complex:
        raise self._refusal("abs")


class FirstOrder(Varied):
    """A value, under the empty product, and its derivative by each parameter."""

    @classmethod
    def of(cls, name: str, value: float) -> FirstOrder:
        return cls({(): value, (name,): 1.0})

    def composed(self, what: str, function: _ComplexFunction, derivative: _ComplexFunction) -> Self | complex:
        value = self.terms.get((), 0.0)
        result = function(value)
        try:
            slope = derivative(value)
        except (ZeroDivisionError, ValueError):
            slope = math.inf
        if not cmath.isfinite(slope):
            raise self._refusal(f"{what} at {value:g}")
        return self._total([((), result), *((key, slope * x) for key, x in self.terms.items() if key)])

    def _products(self, other: Mapping[NameProduct, complex]) -> Iterable[tuple[NameProduct, complex]]:
        own, theirs = self.terms.get((), 0.0), other.get((), 0.0)
        yield from ((key, x * theirs) for key, x in self.terms.items())
        yield from ((key, own * y) for key, y in other.items() if key)

    def _sign(self) -> float:
        if not (value := self.terms.get((), 0.0)):
            raise self._refusal("a comparison of equal numbers")
        return math.copysign(1, value.real)

    def __abs__(self) -> Self | complex:
        result = self.composed("abs", abs, lambda z: z.conjugate() / abs(z))
        return result.real


def varied_terms(value: Varied | complex) -> Mapping[NameProduct, complex]:
    return value.terms if isinstance(value, Varied) else {(): value}


def for_varied(name: str, function: Callable[..., object]) -> Callable[..., object]:
    """The function of that name in `cmath` or `math`, made to take these numbers too."""
    if name not in _DERIVATIVES:
        return function

    def call(value: object, *more: object) -> object:
        if isinstance(value, Varied) and not more:
            return value.composed(name, getattr(cmath, name), _DERIVATIVES[name])
        return function(value, *more)

    return call


def _sign_of(value: Varied | complex) -> float:
    return value._sign() if isinstance(value, Varied) else value.real


def _without_rounding(total: complex, size: float) -> complex:
    """Couplings that cancel must do so exactly, or a kernel would compute amplitudes for the remainder."""
    real, imaginary = (part if abs(part) > _CANCELLED * size else 0.0 for part in (total.real, total.imag))
    return complex(real, imaginary) if imaginary else real
