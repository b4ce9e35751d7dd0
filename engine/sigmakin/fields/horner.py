"""Factorises a Lorentz polynomial, so that evaluating it takes few multiplications.

The vertex's leg 0 is open, and gives the result its indices.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from sigmakin.fields.spins import ROWS
from sigmakin.model.model import SCALAR, TENSOR
from sigmakin.process import lorentz
from sigmakin.process.lorentz import Atom, Monomial, Polynomial, SymbolicVector

OPEN: SymbolicVector = ("field", 0)
OPEN_ROW: SymbolicVector = ("index", 0)  # the extra index of a result of spin 3/2 or 2
HornerForm = list[tuple[Any, Any]]  # a sum of (atom, HornerForm) products and (None, number) constants


def horner_form(structure: Polynomial, spins: Sequence[int]) -> HornerForm:
    """Its outermost atoms are the open ones. Scalar operands and the rows of higher spins are written out."""
    scalars = tuple(("scalar", leg) for leg, spin in enumerate(spins) if leg and spin == SCALAR)
    with_rows = [leg for leg, spin in enumerate(spins) if leg and spin in ROWS]
    terms = [
        ((*atoms, *scalars), coefficient)
        for monomial, coefficient in _merge_momenta(_with_symmetric_tensors(structure, spins))
        for atoms in lorentz.on_rows(monomial, with_rows)
    ]
    return _by_open_atom(terms)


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
    return atom[0] != "scalar" and (OPEN in lorentz.vectors_of(atom) or (atom[0] == "chain" and atom[1] == 0))


def varies_by_row(atom: Atom) -> bool:
    return atom[0] != "scalar" and OPEN_ROW in lorentz.vectors_of(atom)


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
        common = max(counts, key=lambda atom: (varies_by_row(atom), counts[atom]))
        inside = [(_without(monomial, common), c) for monomial, c in terms if common in monomial]
        nested.append((common, _horner(inside)))
        terms = [term for term in terms if common not in term[0]]
    return nested


def _without(monomial: Monomial, atom: Atom) -> Monomial:
    """The monomial with one power of the atom fewer."""
    position = monomial.index(atom)
    return monomial[:position] + monomial[position + 1 :]
