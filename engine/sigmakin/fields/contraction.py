"""Evaluates the Lorentz structures of a vertex on fields.

It takes a Feynman rule and the chiralities of the currents that meet there, and gives a `Contraction`, which
computes the field that leaves the vertex. In a contraction, the vertex's leg 0 is open and gives the result
its indices. The fields on the legs 1, 2, … are the operands.
"""

import functools
import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sigmakin.fields.algebra import (
    ZERO,
    Complex,
    Field,
    add,
    bar,
    determinant,
    dot,
    scaled,
    slash,
    unit_vector,
)
from sigmakin.fields.spins import ROWS, from_rows, rows_of
from sigmakin.model.model import FERMION, SCALAR, TENSOR, VECTOR, VECTOR_SPINOR
from sigmakin.process import lorentz
from sigmakin.process.lorentz import LEFT, METRIC, RIGHT, Atom, Monomial, Polynomial, SymbolicVector
from sigmakin.process.rules import Coefficient, FeynmanRule

_OPEN: SymbolicVector = ("field", 0)
_OPEN_ROW: SymbolicVector = ("index", 0)  # the extra index of a result of spin 3/2 or 2
_MOST_OPERANDS_TO_PERMUTE = 3  # larger vertices are rare, and the search through their orders is factorial
HornerForm = list[tuple[Any, Any]]  # a sum of (atom, HornerForm) products and (None, number) constants


class Contraction:
    """The Lorentz structures of a vertex, each of which is multiplied by a coefficient of its own.

    Make one with `contraction`, which returns the same object for equal arguments.
    """

    def __init__(self, spins: tuple[int, ...], structures: tuple[Polynomial, ...]) -> None:
        self.spins, self.structures = spins, structures
        # Sorts contractions in the same way, whatever was compiled before.
        self.rank = hashlib.sha256(repr((spins, structures)).encode()).digest()[:8]
        atoms = {atom for structure in structures for monomial, _ in structure for atom in monomial}
        # The legs whose momenta the vertex needs.
        vectors = {vector for atom in atoms for vector in lorentz.vectors_of(atom)}
        self.momenta = sorted(leg for kind, leg in vectors if kind == "momentum")
        # The orders of the operands that change the result by no more than a sign, each with that sign.
        self.symmetries = [(tuple(range(len(spins) - 1)), 1)]
        self.symmetries += [
            (order, sign)
            for order in _orders(spins[1:])[1:]
            for sign in (1, -1)
            if self._is_symmetric(order, sign)
        ]
        scalars = tuple(("scalar", leg) for leg, spin in enumerate(spins) if leg and spin == SCALAR)
        with_rows = [leg for leg, spin in enumerate(spins) if leg and spin in ROWS]
        self._horner_forms = [
            _by_open_atom(
                [
                    ((*on_rows, *scalars), c)
                    for monomial, c in _merge_momenta(_with_symmetric_tensors(structure, spins))
                    for on_rows in lorentz.on_rows(monomial, with_rows)
                ]
            )
            for structure in structures
        ]

    def _is_symmetric(self, order: tuple[int, ...], sign: int) -> bool:
        """Whether taking the operands in this order only multiplies every structure by `sign`."""
        names = [0, *(order.index(operand) + 1 for operand in range(len(order)))]
        return all(
            lorentz.rename(structure, names) == tuple((m, sign * c) for m, c in structure)
            for structure in self.structures
        )

    def accumulate(
        self, total: Field, structure: int, fields: Sequence[Field], momenta: dict[int, Field]
    ) -> Field:
        """Add the value of one structure to `total`.

        `fields` holds the operands, from leg 1 on, and `momenta` is keyed by the vertex's leg.
        """
        operands: dict[object, Field] = dict(enumerate(fields, 1))
        for leg, (spin, field) in enumerate(zip(self.spins[1:], fields, strict=True), 1):
            if spin in ROWS:
                operands |= {(leg, n): row for n, row in enumerate(rows_of(spin, field))}
        values = _AtomValues(operands, momenta)

        def added(total: Field) -> Field:
            for atom, factor in self._horner_forms[structure]:
                scale = values.nested(factor)
                total = add(total, scaled(values.opened(atom), scale))
            return total

        if self.spins[0] not in ROWS:
            return added(total)
        rows = rows_of(self.spins[0], total)
        for axis, row in enumerate(rows):
            values.choose_row(axis)
            rows[axis] = added(row)
        return from_rows(self.spins[0], rows)


contraction = functools.cache(Contraction)


@functools.cache
def identity_contraction(spin: int) -> Contraction:
    """The vertex that passes its one operand on unchanged. A sum of currents is built from these."""
    chains = [(("chain", 0, 1, chirality, ()),) for chirality in (LEFT, RIGHT)]
    vector, extra = ("dot", _OPEN, ("field", 1)), ("dot", _OPEN_ROW, ("index", 1))
    by_spin: dict[int, list[Any]] = {
        SCALAR: [()],
        FERMION: chains,
        VECTOR: [(vector,)],
        VECTOR_SPINOR: [(*chain, extra) for chain in chains],
        TENSOR: [(vector, extra)],
    }
    return contraction((spin, spin), (tuple((monomial, 1 + 0j) for monomial in by_spin[spin]),))


@functools.cache
def times_scalar(own: Contraction) -> Contraction:
    """The contraction with one more operand in front of the others: a scalar, such as a form factor."""
    names = [0, *range(2, len(own.spins) + 1)]
    structures = tuple(lorentz.rename(structure, names) for structure in own.structures)
    return contraction((own.spins[0], SCALAR, *own.spins[1:]), structures)


class AppliedRule(NamedTuple):
    """A Feynman rule for given currents: a contraction, and the coefficient of each of its structures."""

    contraction: Contraction
    coefficients: tuple[Coefficient, ...]
    order: tuple[int, ...]  # for each operand, which of the given currents it is


@functools.lru_cache(maxsize=1 << 15)
def apply_rule(
    rule: FeynmanRule,
    weights: tuple[complex, ...],
    vertex_legs: tuple[int, ...],
    chiralities: tuple[tuple[bool, bool], ...],
) -> AppliedRule | None:
    """Specialise a rule to currents on `vertex_legs`. Returns None if the result vanishes.

    `weights` gives the colour factor of each of the rule's pieces, and `chiralities` says whether each
    current has a left-handed and a right-handed half. The operands are put in a standard order, so that
    vertices that differ only in the order of their legs run the same code.
    """
    allowed = dict(zip(vertex_legs, chiralities, strict=True))

    def survives(atom: Atom) -> bool:
        if atom[0] != "chain":
            return True
        _, row, column, column_chirality, vectors = atom
        row_chirality = column_chirality ^ (len(vectors) % 2)  # each γ matrix reverses the chirality
        ends = (column, column_chirality), (row, row_chirality)
        return all(allowed[end][chirality] for end, chirality in ends if end in allowed)

    grouped: dict[Coefficient, list[tuple[Monomial, complex]]] = defaultdict(list)
    for piece, weight in zip(rule.pieces, weights, strict=True):
        factor = weight * piece.coefficient.number
        grouped[piece.coefficient._replace(number=1)] += [
            (monomial, factor * c) for monomial, c in piece.lorentz if factor and all(map(survives, monomial))
        ]
    (open_leg,) = set(range(len(rule.spins))) - set(vertex_legs)
    options = []
    for order in _orders([rule.spins[leg] for leg in vertex_legs]):
        ordered = [open_leg, *(vertex_legs[part] for part in order)]
        names = [ordered.index(leg) for leg in range(len(ordered))]
        renamed = {coefficient: lorentz.rename(tuple(terms), names) for coefficient, terms in grouped.items()}
        pairs = [_normalized(terms, coefficient) for coefficient, terms in renamed.items() if terms]
        pairs.sort(key=lambda pair: repr(pair[0]))
        structures = [structure for structure, _ in pairs]
        coefficients = tuple(coefficient for _, coefficient in pairs)
        spins = tuple(rule.spins[leg] for leg in ordered)
        options.append((repr(structures), order, spins, structures, coefficients))
    _, order, spins, structures, coefficients = min(options, key=lambda option: option[:2])
    if not structures:
        return None
    return AppliedRule(contraction(spins, tuple(structures)), coefficients, order)


def _normalized(structure: Polynomial, coefficient: Coefficient) -> tuple[Polynomial, Coefficient]:
    """Move the structure's smallest number into the coefficient. Ties within rounding go to the first."""
    unit = min((number for _, number in structure), key=lambda number: float(f"{abs(number):.9e}"))
    # Adding 0 turns −0.0 into 0.0, which has another `repr`.
    terms = tuple((monomial, lorentz.snap(number / unit) + 0) for monomial, number in structure)
    return terms, coefficient.scaled(unit)


def _orders(spins: Sequence[int]) -> list[tuple[int, ...]]:
    """The orders of the operands in which their spins ascend."""
    first = tuple(sorted(range(len(spins)), key=spins.__getitem__))
    others = itertools.permutations(first) if len(spins) <= _MOST_OPERANDS_TO_PERMUTE else [first]
    return [order for order in others if [spins[n] for n in order] == sorted(spins)]


def _with_symmetric_tensors(polynomial: Polynomial, spins: Sequence[int]) -> Polynomial:
    """The symmetric part of a tensor result. An operand is symmetric, so one order of indices serves."""
    for leg in (leg for leg, spin in enumerate(spins) if spin == TENSOR):
        terms = []
        for monomial, coefficient in polynomial:
            other, sign = lorentz.transposed(monomial, leg)
            both = [(monomial, coefficient), (other, sign * coefficient)]
            if leg and other != monomial:
                terms.append(min(both, key=lambda term: term[0]))
            else:
                terms += [(each, number / 2) for each, number in both]
        polynomial = lorentz.collect(iter(terms))
    return polynomial


def _merge_momenta(polynomial: Polynomial) -> list[tuple[Monomial, complex]]:
    """Rewrite a·p + 2 a·q as a·(p + 2q). The sum of momenta is then computed once for all helicities."""
    merged = []
    groups: dict[tuple[Monomial, Atom, int, complex], list[tuple[int, float]]] = defaultdict(list)
    for monomial, coefficient in polynomial:
        places = [
            (atom, n)
            for atom in monomial
            for n, v in enumerate(lorentz.vectors_of(atom))
            if v[0] == "momentum"
        ]
        if not places or (coefficient.real and coefficient.imag):
            merged.append((monomial, coefficient))
            continue
        atom, position = places[0]
        others, vectors = list(monomial), list(lorentz.vectors_of(atom))
        others.remove(atom)
        _, leg = vectors[position]
        phase = 1 if coefficient.real else 1j
        vectors[position] = ("sum", ())
        groups[tuple(others), lorentz.with_vectors(atom, vectors), position, phase].append(
            (leg, (coefficient / phase).real)
        )
    for (rest, atom, position, phase), weights in groups.items():
        vectors = list(lorentz.vectors_of(atom))
        sign = -1 if weights[0][1] < 0 else 1
        vectors[position] = ("sum", tuple((leg, sign * weight) for leg, weight in weights))
        merged.append(((*rest, lorentz.with_vectors(atom, vectors)), sign * phase))
    return merged


def _is_open(atom: Atom) -> bool:
    """Whether the atom carries the index of the result."""
    return atom[0] != "scalar" and (
        _OPEN in lorentz.vectors_of(atom) or (atom[0] == "chain" and atom[1] == 0)
    )


def _varies_by_row(atom: Atom) -> bool:
    return atom[0] != "scalar" and _OPEN_ROW in lorentz.vectors_of(atom)


def _by_open_atom(terms: list[tuple[Monomial, complex]]) -> HornerForm:
    """Gather what multiplies each open atom, so that the open indices are touched once."""
    groups: dict[Atom | None, list[tuple[Monomial, complex]]] = defaultdict(list)
    for monomial, coefficient in terms:
        opened = next(filter(_is_open, monomial), None)
        groups[opened].append((tuple(atom for atom in monomial if atom != opened), coefficient))
    return [(opened, _horner(rest)) for opened, rest in groups.items()]


def _horner(terms: list[tuple[Monomial, complex]]) -> HornerForm:
    """Factorise a polynomial by Horner's scheme, taking out the most frequent atom first.

    An atom that differs between the rows of the result goes before all, so that the rows share the rest.
    """
    nested: HornerForm = [(None, coefficient) for monomial, coefficient in terms if not monomial]
    while terms := [term for term in terms if term[0]]:
        counts = Counter(atom for monomial, _ in terms for atom in dict.fromkeys(monomial))
        common = max(counts, key=lambda atom: (_varies_by_row(atom), counts[atom]))
        inside = [(_without(monomial, common), c) for monomial, c in terms if common in monomial]
        nested.append((common, _horner(inside)))
        terms = [term for term in terms if common not in term[0]]
    return nested


def _without(monomial: Monomial, atom: Atom) -> Monomial:
    """The monomial with one power of the atom fewer."""
    position = monomial.index(atom)
    return monomial[:position] + monomial[position + 1 :]


class _AtomValues:
    """The values of atoms for given operands and momenta."""

    def __init__(self, fields: dict[object, Field], momenta: dict[int, Field]) -> None:
        self._fields = fields
        self._momenta = momenta
        self._closed: dict[Atom, Complex] = {}
        self._open_row: Field = []

    def choose_row(self, axis: int) -> None:
        """From now on, give that row of a result of spin 3/2 or 2."""
        self._open_row = scaled(unit_vector(axis), METRIC[axis])
        self._closed = {atom: value for atom, value in self._closed.items() if not _varies_by_row(atom)}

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
        if vector == _OPEN_ROW:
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
        if _OPEN not in vectors:
            return self._spinor(atom)
        if atom[0] == "dot":
            first, second = vectors
            return self.vector(second if first == _OPEN else first)
        along = [
            lorentz.with_vectors(atom, [("axis", axis) if v == _OPEN else v for v in vectors])
            for axis in range(4)
        ]
        return [self.closed(part) * sign for part, sign in zip(along, METRIC, strict=True)]
