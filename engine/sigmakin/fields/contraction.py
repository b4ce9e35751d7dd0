"""Evaluates the Lorentz structures of a vertex on fields.

It takes a Feynman rule and the chiralities of the currents that meet there, and gives a `Contraction`, which
computes the field that leaves the vertex. In a contraction, the vertex's leg 0 is open and gives the result
its indices. The fields on the legs 1, 2, … are the operands.
"""

import functools
import hashlib
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sigmakin.fields.algebra import (
    Field,
    add,
    scaled,
)
from sigmakin.fields.atom_values import AtomValues
from sigmakin.fields.horner import OPEN, OPEN_ROW, horner_form
from sigmakin.fields.spins import ROWS, from_rows, rows_of
from sigmakin.model.model import FERMION, SCALAR, TENSOR, VECTOR, VECTOR_SPINOR
from sigmakin.process import lorentz
from sigmakin.process.lorentz import LEFT, RIGHT, Atom, Monomial, Polynomial
from sigmakin.process.rules import Coefficient, FeynmanRule

_MOST_OPERANDS_TO_PERMUTE = 3  # larger vertices are rare, and the search through their orders is factorial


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
        self._horner_forms = [horner_form(structure, spins) for structure in structures]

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
        values = AtomValues(self.spins, fields, momenta)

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
    vector, extra = ("dot", OPEN, ("field", 1)), ("dot", OPEN_ROW, ("index", 1))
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
