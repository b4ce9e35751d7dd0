"""The task that computes a form factor, once for each event and in double precision."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

from sigmakin.fields.algebra import Complex, Reals, dot, is_zero
from sigmakin.kernel.trace import Integer, Real, Tracer, Value, apply, select
from sigmakin.model.expressions import evaluate
from sigmakin.model.form_factors import scalar_products_in
from sigmakin.tasks.graph import Formula, TracedEvent

_HUGE = 1e300  # a larger number counts as one that has overflowed


@dataclass(frozen=True)
class FormFactorValue(Formula):
    """The inputs are the momenta of the external legs behind each leg of the vertex in turn.

    The vertex's open leg has none, and balances the others. The immediates are the numbers of the constants
    that hold the real and the imaginary part of each of the expression's constants.
    """

    expression: str  # see `FormFactor`
    dimension: int  # of mass
    legs_behind: tuple[int, ...]  # how many, for each leg of the vertex

    def apply(
        self, event: TracedEvent, inputs: Sequence[Reals], immediates: Sequence[Integer]
    ) -> list[Reals]:
        unit = 1 / event.inverse_unit  # the model's formulas are in GeV
        external = event.precision.joined_momenta(inputs)
        remaining = iter(external)
        momenta = []
        for count in self.legs_behind:
            behind, factor = (itertools.islice(remaining, count), unit) if count else (external, -unit)
            momenta.append([Complex(sum(parts) * factor) for parts in zip(*behind, strict=True)])
        constants = [event.constant(number) for number in immediates]
        scope = {"__builtins__": {}, **_Functions(event.tracer).by_name()}
        scope |= {f"c{n}": _Number(*constants[2 * n : 2 * n + 2]) for n in range(len(constants) // 2)}
        for name, (first, second) in scalar_products_in(self.expression).items():
            scope[name] = _Number(dot(momenta[first], momenta[second]).re)
        value = cast(_Number, evaluate(self.expression, scope)) * _Number(unit) ** -self.dimension
        return [event.precision.rounded([value.re, value.im])]


class _Number(Complex):
    """A traced complex number with all of Python's arithmetic."""

    def __add__(self, other: Complex | complex) -> _Number:
        return _number(Complex.__add__(self, _number(other)))

    def __mul__(self, other: Complex | complex | Value) -> _Number:
        return _number(Complex.__mul__(self, other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> _Number:
        return self * -1

    def __sub__(self, other: Complex | complex) -> _Number:
        return self + -other

    def __rsub__(self, other: complex) -> _Number:
        return -self + other

    def __truediv__(self, other: Complex | complex) -> _Number:
        return self * _number(other).inverse()

    def __rtruediv__(self, other: complex) -> _Number:
        return _number(self.inverse()) * other

    def inverse(self) -> Complex:
        """It is 0 for a number that has overflowed, as in the cut-off 1 / (1 + exp(x))."""
        if not isinstance(self.re, Value) and not isinstance(self.im, Value):
            return Complex.inverse(self)
        size = apply("max", abs(self.re), abs(self.im))
        inverse = Complex(self.re / size, self.im / size).inverse() * (1 / size)
        return Complex(*(select(size > _HUGE, 0.0, part) for part in (inverse.re, inverse.im)))

    def __pow__(self, exponent: float) -> _Number:
        base = self if exponent >= 0 else self.inverse()
        return functools.reduce(_Number.__mul__, [base] * int(abs(exponent)), _Number(1))


def _number(value: Complex | complex) -> _Number:
    return _Number(value.re, value.im) if isinstance(value, Complex) else _Number(value.real, value.imag)


class _Functions:
    """The functions of a form factor. On a branch cut they take the value from above it, as Fortran does."""

    def __init__(self, tracer: Tracer) -> None:
        self._lift = functools.partial(tracer.lift, type="f64")

    def by_name(self) -> dict[str, object]:
        functions: dict[str, Callable[..., _Number]] = {
            "re": lambda z: _Number(z.re),
            "im": lambda z: _Number(z.im),
            "abs": lambda z: _Number(self._modulus(z)),
            "less": lambda a, b: _Number(select(self._lift(a.re - b.re) < 0.0, 1.0, 0.0)),
            "sqrt": self._sqrt,
            "exp": self._exp,
            "log": self._log,
            "where": self._where,
        }
        return {
            name: lambda *arguments, own=own: own(*map(_number, arguments)) for name, own in functions.items()
        }

    def _modulus(self, z: Complex) -> Value:
        return (
            abs(self._lift(z.re)) if is_zero(z.im) else apply("sqrt", self._lift(z.re * z.re + z.im * z.im))
        )

    def _with_sign_of(self, part: Real, size: Value) -> Value:
        return size if is_zero(part) else select(self._lift(part) < 0.0, -size, size)

    def _sqrt(self, z: _Number) -> _Number:
        real = self._lift(z.re)
        large = apply("sqrt", 0.5 * (self._modulus(z) + abs(real)))
        small = select(large > 0.0, abs(self._lift(z.im)) / (large + large), 0.0)
        return _Number(
            select(real < 0.0, small, large), self._with_sign_of(z.im, select(real < 0.0, large, small))
        )

    def _exp(self, z: _Number) -> _Number:
        size = apply("exp", self._lift(z.re))
        if is_zero(z.im):
            return _Number(size)
        phase = self._lift(z.im)
        imaginary = select(abs(phase) > 0.0, size * apply("sin", phase), 0.0)  # also if the size overflows
        return _Number(size * apply("cos", phase), imaginary)

    def _log(self, z: _Number) -> _Number:
        angle = apply("atan2", abs(self._lift(z.im)), z.re)
        return _Number(apply("log", self._modulus(z)), self._with_sign_of(z.im, angle))

    def _where(self, test: _Number, first: _Number, second: _Number) -> _Number:
        holds = self._modulus(test) > 0.0
        return _Number(
            select(holds, self._lift(first.re), second.re), select(holds, self._lift(first.im), second.im)
        )
