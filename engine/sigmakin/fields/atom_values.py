"""Evaluates the scalar products, determinants and spinor chains of a Horner form on fields."""

from collections.abc import Sequence

from sigmakin.fields.algebra import (
    ZERO,
    Complex,
    Field,
    bar,
    determinant,
    dot,
    scaled,
    slash,
    unit_vector,
)
from sigmakin.fields.horner import OPEN, OPEN_ROW, HornerForm, varies_by_row
from sigmakin.fields.spins import ROWS, rows_of
from sigmakin.process import lorentz
from sigmakin.process.lorentz import METRIC, Atom, SymbolicVector


class AtomValues:
    """The values of atoms for given operands and momenta."""

    def __init__(self, spins: Sequence[int], fields: Sequence[Field], momenta: dict[int, Field]) -> None:
        """`spins` has all the vertex's legs, and `fields` those from leg 1 on."""
        self._fields: dict[object, Field] = dict(enumerate(fields, 1))
        for leg, (spin, field) in enumerate(zip(spins[1:], fields, strict=True), 1):
            if spin in ROWS:
                self._fields |= {(leg, n): row for n, row in enumerate(rows_of(spin, field))}
        self._momenta = momenta
        self._closed: dict[Atom, Complex] = {}
        self._open_row: Field = []

    def choose_row(self, axis: int) -> None:
        """From now on, give that row of a result of spin 3/2 or 2."""
        self._open_row = scaled(unit_vector(axis), METRIC[axis])
        self._closed = {atom: value for atom, value in self._closed.items() if not varies_by_row(atom)}

    def nested(self, terms: HornerForm) -> Complex:
        products = (
            Complex(1) * rest if atom is None else self.closed(atom) * self.nested(rest)
            for atom, rest in terms
        )
        return sum(products, ZERO)

    def vector(self, vector: SymbolicVector) -> Field:
        kind, which = vector
        if kind == "axis":
            return unit_vector(which)
        if vector == OPEN_ROW:
            return self._open_row
        if kind == "sum":
            return [
                sum((self._momenta[leg][axis] * weight for leg, weight in which), ZERO) for axis in range(4)
            ]
        return self._fields[which] if kind == "field" else self._momenta[which]

    def closed(self, atom: Atom) -> Complex:
        """The value of an atom that has no open index."""
        if atom not in self._closed:
            if atom[0] == "scalar":
                value = self._fields[atom[1]][0]
            elif atom[0] == "chain":
                value = bar(self._fields[atom[1]], self._spinor(atom))
            elif atom[0] == "dot":
                value = dot(*map(self.vector, atom[1:]))
            else:
                value = determinant(*map(self.vector, atom[1:]))  # ε^{0123} = −1, as in ALOHA
            self._closed[atom] = value
        return self._closed[atom]

    def _spinor(self, chain: Atom) -> Field:
        _, _, column, chirality, vectors = chain
        spinor = [part if n // 2 == chirality else ZERO for n, part in enumerate(self._fields[column])]
        for vector in reversed(vectors):
            spinor = slash(self.vector(vector), spinor)
        return spinor

    def opened(self, atom: Atom | None) -> Field:
        """The field that an atom with the open index stands for. A scalar result has no such atom."""
        if atom is None:
            return [Complex(1)]
        vectors = lorentz.vectors_of(atom)
        if OPEN not in vectors:
            return self._spinor(atom)
        if atom[0] == "dot":
            first, second = vectors
            return self.vector(second if first == OPEN else first)
        along = [
            lorentz.with_vectors(atom, [("axis", axis) if v == OPEN else v for v in vectors])
            for axis in range(4)
        ]
        return [self.closed(part) * sign for part, sign in zip(along, METRIC, strict=True)]
