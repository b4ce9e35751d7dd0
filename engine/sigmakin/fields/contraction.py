"""Evaluates Lorentz polynomials on fields. Slot 0 is left open, and gives the result its indices."""

import functools
import hashlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sigmakin.fields.algebra import ZERO, Complex, Field, add, bar, determinant, dot, slash
from sigmakin.model.model import FERMION, SCALAR, VECTOR
from sigmakin.process import lorentz
from sigmakin.process.lorentz import LEFT, METRIC, RIGHT, Atom, Monomial, Polynomial, Vector
from sigmakin.process.rules import Coefficient, Rule

_OPEN: Vector = ("field", 0)
Nested = list[tuple[Any, Any]]  # a sum of (atom, Nested) products and (None, number) constants


class Contraction:
    """A vertex's blocks, each of which gets a coefficient of its own. Equal ones are one object."""

    def __init__(self, spins: tuple[int, ...], blocks: tuple[Polynomial, ...]) -> None:
        self.spins, self.blocks = spins, blocks
        # An order that no history affects.
        self.rank = hashlib.sha256(repr((spins, blocks)).encode()).digest()[:8]
        atoms = {atom for block in blocks for monomial, _ in block for atom in monomial}
        self.momenta = sorted(
            {slot for atom in atoms for kind, slot in lorentz.vectors_of(atom) if kind == "momentum"}
        )
        self.symmetries = [(tuple(range(len(spins) - 1)), 1)]
        self.symmetries += [
            (order, sign) for order in _orders(spins[1:])[1:] for sign in (1, -1) if self._keeps(order, sign)
        ]
        scalars = tuple(("scalar", slot) for slot, spin in enumerate(spins) if slot and spin == SCALAR)
        self._plans = [
            _plan([((*monomial, *scalars), c) for monomial, c in _merge_momenta(block)]) for block in blocks
        ]

    def _keeps(self, order: tuple[int, ...], sign: int) -> bool:
        names = [0, *(order.index(operand) + 1 for operand in range(len(order)))]
        return all(
            lorentz.rename(block, names) == tuple((m, sign * c) for m, c in block) for block in self.blocks
        )

    def accumulate(
        self, total: Field, block: int, fields: Sequence[Field], momenta: dict[int, Field]
    ) -> Field:
        """Add one block to `total`. `fields` starts at slot 1, and `momenta` is keyed by slot."""
        values = _Values(fields, momenta)
        for atom, factor in self._plans[block]:
            scale = values.nested(factor)
            total = add(total, [part * scale for part in values.opened(atom)])
        return total


contraction = functools.cache(Contraction)


@functools.cache
def copy_of(spin: int) -> Contraction:
    chains = [(("chain", 0, 1, chirality, ()),) for chirality in (LEFT, RIGHT)]
    by_spin: dict[int, list[Any]] = {FERMION: chains, VECTOR: [(("dot", _OPEN, ("field", 1)),)], SCALAR: [()]}
    return contraction((spin, spin), (tuple((monomial, 1 + 0j) for monomial in by_spin[spin]),))


class Applied(NamedTuple):
    contraction: Contraction
    coefficients: tuple[Coefficient, ...]
    order: tuple[int, ...]  # the part that each operand is


@functools.lru_cache(maxsize=1 << 15)
def apply_rule(
    rule: Rule,
    weights: tuple[complex, ...],
    slots: tuple[int, ...],
    chiralities: tuple[tuple[bool, bool], ...],
) -> Applied | None:
    """A rule with parts at `slots`, in a standard form so that like terms share code. None if it is zero."""
    allowed = dict(zip(slots, chiralities, strict=True))

    def survives(atom: Atom) -> bool:
        ends = ((atom[2], atom[3]), (atom[1], atom[3] ^ len(atom[4]) % 2)) if atom[0] == "chain" else ()
        return all(allowed[slot][chirality] for slot, chirality in ends if slot in allowed)

    grouped: dict[Coefficient, list[tuple[Monomial, complex]]] = defaultdict(list)
    for piece, weight in zip(rule.pieces, weights, strict=True):
        factor = weight * piece.coefficient.number
        grouped[piece.coefficient._replace(number=1)] += [
            (monomial, factor * c) for monomial, c in piece.lorentz if factor and all(map(survives, monomial))
        ]
    (open_slot,) = set(range(len(rule.spins))) - set(slots)
    options = []
    for order in _orders([rule.spins[slot] for slot in slots]):
        ordered = [open_slot, *(slots[part] for part in order)]
        blocks = []
        for coefficient, terms in grouped.items():
            if block := lorentz.rename(tuple(terms), [ordered.index(slot) for slot in range(len(ordered))]):
                unit = min((c for _, c in block), key=lambda c: float(f"{abs(c):.9e}"))
                blocks.append(
                    (tuple((m, lorentz.snap(c / unit) + 0) for m, c in block), coefficient.scaled(unit))
                )
        blocks.sort(key=lambda block: repr(block[0]))
        options.append(
            (repr([block for block, _ in blocks]), order, blocks, tuple(rule.spins[s] for s in ordered))
        )
    _, order, blocks, spins = min(options, key=lambda option: option[:2])
    if not blocks:
        return None
    return Applied(
        contraction(spins, tuple(block for block, _ in blocks)), tuple(c for _, c in blocks), order
    )


def _orders(spins: Sequence[int]) -> list[tuple[int, ...]]:
    """The orders of the operands that sort their spins. Large vertices are rare, and not worth the search."""
    first = tuple(sorted(range(len(spins)), key=spins.__getitem__))
    others = itertools.permutations(first) if len(spins) <= 3 else [first]
    return [order for order in others if [spins[n] for n in order] == sorted(spins)]


def _merge_momenta(polynomial: Polynomial) -> list[tuple[Monomial, complex]]:
    """a·p + 2 a·q becomes a·(p + 2q), whose sum all helicities share."""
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
        slot, phase = vectors[position][1], 1 if coefficient.real else 1j
        vectors[position] = ("sum", ())
        groups[tuple(others), lorentz.with_vectors(atom, vectors), position, phase].append(
            (slot, (coefficient / phase).real)
        )
    for (rest, atom, position, phase), weights in groups.items():
        vectors, sign = list(lorentz.vectors_of(atom)), -1 if weights[0][1] < 0 else 1
        vectors[position] = ("sum", tuple((slot, sign * weight) for slot, weight in weights))
        merged.append(((*rest, lorentz.with_vectors(atom, vectors)), sign * phase))
    return merged


def _is_open(atom: Atom) -> bool:
    return atom[0] != "scalar" and (
        _OPEN in lorentz.vectors_of(atom) or (atom[0] == "chain" and atom[1] == 0)
    )


def _plan(terms: list[tuple[Monomial, complex]]) -> Nested:
    """Gather what multiplies each open atom, so that the open indices are touched once."""
    groups: dict[Atom | None, list[tuple[Monomial, complex]]] = defaultdict(list)
    for monomial, coefficient in terms:
        opened = next(filter(_is_open, monomial), None)
        groups[opened].append((tuple(atom for atom in monomial if atom != opened), coefficient))
    return [(opened, _horner(rest)) for opened, rest in groups.items()]


def _horner(terms: list[tuple[Monomial, complex]]) -> Nested:
    nested: Nested = [(None, coefficient) for monomial, coefficient in terms if not monomial]
    while terms := [term for term in terms if term[0]]:
        counts = Counter(atom for monomial, _ in terms for atom in dict.fromkeys(monomial))
        common = max(counts, key=counts.__getitem__)
        inside = [(m[: m.index(common)] + m[m.index(common) + 1 :], c) for m, c in terms if common in m]
        nested.append((common, _horner(inside)))
        terms = [term for term in terms if common not in term[0]]
    return nested


class _Values:
    def __init__(self, fields: Sequence[Field], momenta: dict[int, Field]) -> None:
        self._fields, self._momenta = [[], *fields], momenta
        self._closed: dict[Atom, Complex] = {}

    def nested(self, terms: Nested) -> Complex:
        products = (
            Complex(1) * rest if atom is None else self.closed(atom) * self.nested(rest)
            for atom, rest in terms
        )
        return sum(products, ZERO)

    def vector(self, vector: Vector) -> Field:
        kind, which = vector
        if kind == "axis":
            return [Complex(int(axis == which)) for axis in range(4)]
        if kind == "sum":
            return [
                sum((self._momenta[slot][axis] * weight for slot, weight in which), ZERO) for axis in range(4)
            ]
        return self._fields[which] if kind == "field" else self._momenta[which]

    def closed(self, atom: Atom) -> Complex:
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
        if atom is None:
            return [Complex(1)]
        vectors = lorentz.vectors_of(atom)
        if _OPEN not in vectors:
            return self._spinor(atom)
        if atom[0] == "dot":
            return self.vector(vectors[vectors[0] == _OPEN])
        along = [
            lorentz.with_vectors(atom, [("axis", axis) if v == _OPEN else v for v in vectors])
            for axis in range(4)
        ]
        return [self.closed(part) * sign for part, sign in zip(along, METRIC, strict=True)]
