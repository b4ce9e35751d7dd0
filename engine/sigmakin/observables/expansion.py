"""|M|² as a polynomial in the variables of a `FamilyPattern`.

It is not in the table of observables, since its kernels depend on the parameters that a caller names.
"""

import itertools
from collections import defaultdict

from sigmakin.amplitude.expansion import ExpandedAmplitudes
from sigmakin.amplitude.family import FamilyAmplitudes
from sigmakin.amplitude.pattern import Pattern, VariableProduct
from sigmakin.color.correlations import color_vectors, component_ranges
from sigmakin.lowering.planning import Plan
from sigmakin.lowering.sums import Gram, GramSum


def plan(family: FamilyAmplitudes, number: int, pattern: Pattern) -> Plan:
    """The label of an entry is its product of variables. `number` is that of the family."""
    amplitudes = ExpandedAmplitudes(family.amplitudes, pattern.families[number], pattern.first_order)
    vectors, groups = color_vectors(family.bases), component_ranges(family.bases)
    # There is a colour vector for each product of variables and each group of diagrams.
    sets = list(itertools.product(enumerate(amplitudes.products), enumerate(groups)))
    together = {
        tuple(
            place
            for place, ((block, _), (_, components)) in enumerate(sets)
            if any(row[block * vectors.components + n] for n in components)
        )
        for row in amplitudes.along(amplitudes.axes()).configurations.values()
    }
    weights: dict[VariableProduct, dict[tuple[int, int], float]] = defaultdict(dict)
    for s, t in sorted({pair for present in together for pair in itertools.product(present, repeat=2)}):
        ((_, first), (g, _)), ((_, second), (h, _)) = sets[s], sets[t]
        if family.interferes[g][h] and not (pattern.first_order and first and second):
            weights[tuple(sorted(first + second))][s, t] = 1.0
    sums = [GramSum("expansion", product, own) for product, own in weights.items()]
    return Plan(amplitudes, Gram(vectors.repeated(len(amplitudes.products)), sums, pattern.one_helicity))
