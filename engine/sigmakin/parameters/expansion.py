"""Finds the variables of an expansion, and how its results give terms in the caller's parameters.

A product of parameters, such as one Wilson coefficient, shifts some symbols of a subprocess. Those whose
shifts are combinations of others' need no amplitude of their own: `cQq11` and `cQq31` multiply the same
structure for up quarks, and `cQu1` none for down quarks. What remains are the *variables* of
`amplitude.pattern`. Subprocesses of a family share those that shift the same symbols.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.amplitude.derived_symbols import SymbolValues
from sigmakin.amplitude.pattern import IMAGINARY, REAL, FamilyPattern, Pattern, VariableProduct
from sigmakin.errors import ComplexityError
from sigmakin.model.model import ParameterPoint
from sigmakin.model.varied import DependenceError, Exact, NameProduct, varied_terms
from sigmakin.parameters.dependence import SymbolTerms, symbol_terms
from sigmakin.parameters.subject import STRONG_POWERS, AlikeSubprocesses, FamilyInputs, Subject
from sigmakin.process.rules import Mass
from sigmakin.process.size import MAX_EFFORT, MAX_FAMILY_EFFORT

MAX_TERMS = 20_000
_ROUNDING = 1e-13  # relative: of the other part of a complex number, and of a combination of shifts
_LARGEST_CANCELLATION = 100  # in a combination of shifts; it costs as many digits of the terms
_EFFORT_PER_AMPLITUDE = 0.1  # of compiling an expansion, in units of that of the plain process

Support = tuple[tuple[int, int], ...]  # the symbols that a variable shifts, with their parts
Form = dict[NameProduct, float]  # a sum of products of parameters


class _Variable(NamedTuple):
    shifts: np.ndarray  # the real and the imaginary part for each symbol in turn
    form: Form


class VariantExpansion:
    def __init__(self, variant: AlikeSubprocesses, values: SymbolValues, forms: Sequence[Form]) -> None:
        self.subprocesses, self.values = variant.subprocesses, values
        self._variables = [Exact(form) if form else 0.0 for form in forms]

    def form(self, product: VariableProduct) -> Mapping[NameProduct, complex]:
        """A product of variables, in terms of the parameters."""
        try:
            total = math.prod((self._variables[number] for number in product), start=1.0)
        except DependenceError as cause:
            raise too_many_terms() from cause
        return {key: weight for key, weight in varied_terms(total).items() if weight}


class ParameterExpansion:
    """Of a bridge in some of its free parameters: exact, or to the first order about the bridge's values."""

    def __init__(self, subject: Subject, names: Sequence[str], first_order: bool) -> None:
        self.names, self.first_order = names, first_order
        self.alpha_s = subject.point.alpha_s
        terms = symbol_terms(subject, names, first_order)
        # The strong coupling moves no symbol. Its variable is ln g_s.
        strong: list[Form] = [
            {(n,): 1 / (STRONG_POWERS[n] * subject.point.external[n])} for n in names if n in STRONG_POWERS
        ]
        found = [_expand_family(family, subject.point, terms, strong) for family in subject.families]
        self._patterns = tuple(pattern for pattern, _ in found)
        self.variants = [variants for _, variants in found]  # by family
        self.amplitudes = [
            1 + len(own.shifts) if first_order else own.amplitudes(family.outline.skeleton)
            for own, family in zip(self._patterns, subject.families, strict=True)
        ]
        _check_effort([family.outline.effort for family in subject.families], self.amplitudes)

    def part(self, one_helicity: bool) -> str:
        """The name of its kernels."""
        return Pattern(self._patterns, self.first_order, one_helicity).part


def _expand_family(
    family: FamilyInputs, point: ParameterPoint, terms: SymbolTerms, strong: list[Form]
) -> tuple[FamilyPattern, list[VariantExpansion]]:
    found = [_variables(variant, family.read, terms) for variant in family.variants]
    keys = sorted({key for own in found for key in own})
    variants = []
    for variant, own in zip(family.variants, found, strict=True):
        bases = np.array([symbol.value(point) for symbol in variant.symbols], complex)
        bases[family.read] = [terms[variant.symbols[n]].get((), 0) for n in family.read]
        shifts = np.zeros((len(bases), len(keys)), complex)
        for number, key in enumerate(keys):
            if key in own:
                shifts[:, number] = own[key].shifts.view(complex)
        forms = [own[key].form if key in own else {} for key in keys]
        variants.append(VariantExpansion(variant, SymbolValues(bases, shifts), forms + strong))
    couplings = [n for n in family.read if not isinstance(family.variants[0].symbols[n], Mass)]
    zero = tuple(n for n in couplings if not any(variant.values.bases[n] for variant in variants))
    return FamilyPattern(zero, tuple(support for support, _ in keys), bool(strong)), variants


def too_many_terms() -> ComplexityError:
    return ComplexityError(
        f"the polynomial has more than {MAX_TERMS} terms; "
        "name fewer parameters, or allow fewer insertions with a coupling order such as NP=1"
    )


def _variables(
    variant: AlikeSubprocesses, read: list[int], terms: SymbolTerms
) -> dict[tuple[Support, int], _Variable]:
    """By their support, and their number among those that have it. The sparsest shifts become variables."""
    shifts: dict[NameProduct, np.ndarray] = defaultdict(lambda: np.zeros(2 * len(variant.symbols)))
    for number in read:
        for product, value in terms[variant.symbols[number]].items():
            parts = [part * (abs(part) > _ROUNDING * abs(value)) for part in (value.real, value.imag)]
            if product:
                shifts[product][2 * number : 2 * number + 2] = parts
    variables: list[_Variable] = []
    for product, own in sorted(shifts.items(), key=lambda item: (np.count_nonzero(item[1]), item[0])):
        within = [variable for variable in variables if not variable.shifts[own == 0].any()]
        if (weights := _combination(own, [variable.shifts for variable in within])) is None:
            variables.append(_Variable(own, {product: 1.0}))
        else:
            for variable, weight in zip(within, weights, strict=True):
                variable.form.update({product: weight} if weight else {})
    repeats: Counter[Support] = Counter()
    keyed = {}
    for variable in variables:
        parts = ((variable.shifts.reshape(-1, 2) != 0) @ [REAL, IMAGINARY]).tolist()
        support = tuple((symbol, own) for symbol, own in enumerate(parts) if own)
        keyed[support, repeats[support]] = variable
        repeats[support] += 1
    return keyed


def _combination(wanted: np.ndarray, others: list[np.ndarray]) -> list[float] | None:
    """The weights with which `others` add up to `wanted` in every entry, if there are any."""
    if not others:
        return None
    present = wanted != 0
    ratios = np.array(others).T[present] / wanted[present, None]
    sizes = abs(ratios).max(axis=0)
    weights = np.linalg.lstsq(ratios / sizes, np.ones(len(ratios)))[0]
    weights = np.where(abs(weights) > _ROUNDING, weights / sizes, 0)
    is_exact = abs(ratios @ weights - 1).max() < _ROUNDING
    return (
        weights.tolist() if is_exact and (abs(ratios) @ abs(weights)).max() < _LARGEST_CANCELLATION else None
    )


def _check_effort(efforts: list[float], amplitudes: list[int]) -> None:
    own = [
        effort * (1 + _EFFORT_PER_AMPLITUDE * (count - 1))
        for effort, count in zip(efforts, amplitudes, strict=True)
    ]
    for what, effort, limit in (
        ("one subprocess", max(own), MAX_FAMILY_EFFORT),
        ("the process", sum(own), MAX_EFFORT),
    ):
        if effort > limit:
            raise ComplexityError(
                f"with these parameters {what} has a compile effort of {effort:.0f}; "
                f"the limit is {limit}. Name fewer"
            )
