"""Laurent polynomials in g_s. Evaluating a coupling on them gives its exact dependence on α_s."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from sigmakin.model.varied import Varied, varied_terms

_LAST_DIGITS = 1e-15  # a few roundings of a number near 1


class NotPolynomialError(TypeError):
    """The result is not a Laurent polynomial in g_s."""


class Laurent:
    """Σ value × g_s ** key, with no zero value. A result that is free of g_s is a plain number again.

    A value may be `Varied`, and then also holds its dependence on other parameters.
    """

    __slots__ = ("terms",)

    def __init__(self, terms: Mapping[int, complex]) -> None:
        self.terms = terms

    def __add__(self, other: Evaluated) -> Evaluated:
        total = dict(self.terms)
        for power, value in terms_of(other).items():
            total[power] = total.get(power, 0.0) + value
        return _simplest(total)

    def __mul__(self, other: Evaluated) -> Evaluated:
        product: dict[int, complex] = {}
        for right_power, right in terms_of(other).items():
            for left_power, left in self.terms.items():
                power = left_power + right_power
                product[power] = product.get(power, 0.0) + left * right
        return _simplest(product)

    __radd__ = __add__
    __rmul__ = __mul__

    def __pos__(self) -> Evaluated:
        return self

    def __neg__(self) -> Evaluated:
        return self._mapped(lambda value: -value)

    def __sub__(self, other: Evaluated) -> Evaluated:
        return self + -other

    def __rsub__(self, other: complex) -> Evaluated:
        return -self + other

    def __truediv__(self, other: Evaluated) -> Evaluated:
        return self * other**-1 if isinstance(other, Laurent) else self._mapped(lambda value: value / other)

    def __rtruediv__(self, other: complex) -> Evaluated:
        return self**-1 * other

    def __pow__(self, exponent: Evaluated) -> Evaluated:
        if not isinstance(exponent, int | float):
            raise NotPolynomialError
        if len(self.terms) == 1:
            ((power, value),) = self.terms.items()
            if (power * exponent) % 1:
                raise NotPolynomialError
            return _simplest({int(power * exponent): value**exponent})
        if exponent < 0 or exponent % 1:
            raise NotPolynomialError
        result: Evaluated = 1.0
        for _ in range(int(exponent)):
            result = self * result
        return result

    def __abs__(self) -> Evaluated:
        if len(self.terms) > 1:
            raise NotPolynomialError
        return self._mapped(abs)  # g_s is positive

    def conjugate(self) -> Evaluated:
        return self._mapped(lambda value: value.conjugate())

    @property
    def real(self) -> Evaluated:
        return self._mapped(lambda value: value.real)

    @property
    def imag(self) -> Evaluated:
        return self._mapped(lambda value: value.imag)

    def _refuse(self, *_: object) -> None:
        raise NotPolynomialError

    # Conversions let cmath's functions in, and comparisons choose a branch by the value of g_s.
    __complex__ = __float__ = __rpow__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse

    def _mapped(self, function: Callable[[complex], complex]) -> Evaluated:
        return _simplest({power: function(value) for power, value in self.terms.items()})


Evaluated = complex | Laurent


def terms_of(value: Evaluated) -> Mapping[int, complex]:
    return value.terms if isinstance(value, Laurent) else {0: value}


def numbers_in(value: Evaluated) -> list[complex]:
    """The coefficient of each power of g_s, and of each product of varied parameters."""
    if not isinstance(value, Laurent | Varied):
        return [value]
    return [number for term in terms_of(value).values() for number in varied_terms(term).values()]


def with_exact_g_s(value: Evaluated) -> Evaluated:
    """G = 2√(π aS) is g_s, whatever the rounding."""
    linear = terms_of(value).get(1)
    is_g_s = isinstance(linear, float | complex) and abs(linear - 1) < _LAST_DIGITS
    return Laurent({**terms_of(value), 1: 1.0}) if is_g_s else value


def _simplest(terms: Mapping[int, complex]) -> Evaluated:
    kept = {power: value for power, value in terms.items() if isinstance(value, Varied) or value}
    return Laurent(kept) if kept.keys() - {0} else kept.get(0, 0.0)
