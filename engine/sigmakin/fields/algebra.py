"""Complex numbers, four-vectors and spinors whose parts are plain numbers or traced values.

A field is the list of a particle's complex components. Spinors are in the chiral representation, with the
left-handed half first. A kernel stores only those parts of a field that its sparsity marks.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sigmakin.kernel.trace import Real, Value, apply

Sparsity = tuple[bool, ...]  # which real and imaginary parts of a field can differ from zero
Reals = Sequence[Real]  # the parts that a sparsity marks
ONE: Sparsity = ()  # the field of an external scalar, which needs no storage


class Complex:
    """A complex number. A part that is the plain number 0 leaves no instruction in a kernel."""

    __slots__ = ("im", "re")

    def __init__(self, re: Any, im: Any = 0) -> None:
        self.re, self.im = re, im

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.re - other.re, self.im - other.im)

    def __neg__(self) -> "Complex":
        return Complex(-self.re, -self.im)

    def __mul__(self, other: "Complex | complex | Value") -> "Complex":
        if isinstance(other, Value):
            return Complex(self.re * other, self.im * other)
        re, im = (other.re, other.im) if isinstance(other, Complex) else (other.real, other.imag)
        return Complex(self.re * re - self.im * im, self.re * im + self.im * re)

    def inverse(self) -> "Complex":
        size = self.re if is_zero(self.im) else self.re * self.re + self.im * self.im
        factor = apply("inverse", size) if isinstance(size, Value) else 1 / size
        return Complex(factor) if is_zero(self.im) else Complex(self.re * factor, -self.im * factor)


Field = list[Complex]  # see `fields.spins` for its components; vector indices are upper ones
ZERO = Complex(0)


def is_zero(value: Real) -> bool:
    """Whether the value is known to be zero while compiling."""
    return not isinstance(value, Value) and value == 0


def unpack(reals: Reals, sparsity: Sparsity) -> Field:
    """The field whose stored parts are `reals`. All its other parts are zero."""
    if sparsity == ONE:
        return [Complex(1)]
    remaining = iter(reals)
    parts = [next(remaining) if present else 0 for present in sparsity]
    return [Complex(re, im) for re, im in zip(parts[::2], parts[1::2], strict=True)]


def parts_of(field: Iterable[Complex]) -> list[Real]:
    return [part for component in field for part in (component.re, component.im)]


def pack(field: Iterable[Complex], sparsity: Sparsity) -> Reals:
    """The parts of a field that a kernel stores. Undoes `unpack`."""
    return [part for part, present in zip(parts_of(field), sparsity, strict=True) if present]


def add(first: Field, second: Field) -> Field:
    return [a + b for a, b in zip(first, second, strict=True)]


def scaled(field: Field, factor: Complex | complex) -> Field:
    return [part * factor for part in field]


def unit_vector(axis: int) -> Field:
    return [Complex(int(other == axis)) for other in range(4)]


def dot(a: Field, b: Field) -> Complex:
    """The Minkowski product, with the metric (+, −, −, −) and without complex conjugation."""
    return a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3]


def determinant(a: Field, b: Field, c: Field, d: Field) -> Complex:
    """The determinant of four vectors' components, by Laplace's expansion in 2 × 2 minors."""

    def minors(i: int, j: int, k: int, m: int) -> Complex:
        return (a[i] * b[j] - a[j] * b[i]) * (c[k] * d[m] - c[m] * d[k])

    even = minors(0, 1, 2, 3) + minors(0, 3, 1, 2) + minors(1, 2, 0, 3) + minors(2, 3, 0, 1)
    return even - minors(0, 2, 1, 3) - minors(1, 3, 0, 2)


def slash(v: Field, spinor: Field) -> Field:
    """The spinor γ^μ v_μ ψ."""
    plus, minus = v[0] + v[3], v[0] - v[3]
    lower, upper = v[1] + v[2] * 1j, v[1] - v[2] * 1j
    a, b, c, d = spinor
    return [minus * c - upper * d, plus * d - lower * c, plus * a + upper * b, lower * a + minus * b]


def bar(row: Field, column: Field) -> Complex:
    """The product ψ̄χ, where `row` is the charge conjugate of ψ and `column` is χ."""
    return (row[0] * column[1] - row[1] * column[0]) - (row[2] * column[3] - row[3] * column[2])
