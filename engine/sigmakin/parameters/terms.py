"""Says how the slots that an expansion's kernels write add up to terms in the caller's parameters."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np

from sigmakin.amplitude.pattern import VariableProduct
from sigmakin.compiler.programs import Program
from sigmakin.model.varied import NameProduct
from sigmakin.parameters.expansion import MAX_TERMS, ParameterExpansion, too_many_terms


class VariantTerms(NamedTuple):
    subprocesses: list[int]
    weights: Mapping[NameProduct, Mapping[int, float]]  # of each slot, in the coefficient of each product


class Terms:
    """`products` are those whose coefficient need not vanish: by degree, then in the order of the names."""

    def __init__(self, expansion: ParameterExpansion, programs: Sequence[Program]) -> None:
        self.variants: list[VariantTerms] = []
        self._places = {name: place for place, name in enumerate(expansion.names)}
        found: set[NameProduct] = {()}
        for variants, program in zip(expansion.variants, programs, strict=True):
            for variant in variants:
                weights: dict[NameProduct, dict[int, float]] = defaultdict(lambda: defaultdict(float))
                for entry in program.entries:
                    for product, weight in variant.form(cast(VariableProduct, entry.label)).items():
                        weights[product][entry.slot] += weight.real
                        found.add(product)
                    if len(found) > MAX_TERMS:
                        raise too_many_terms()
                self.variants.append(VariantTerms(variant.subprocesses, weights))
        self.products = sorted(found, key=lambda own: (len(own), sorted(map(self._places.__getitem__, own))))

    @functools.cached_property
    def powers(self) -> np.ndarray:
        """Of each name in each of the products."""
        table = np.zeros((len(self.products), len(self._places)), np.int32)
        for row, product in zip(table, self.products, strict=True):
            for name in product:
                row[self._places[name]] += 1
        return table
