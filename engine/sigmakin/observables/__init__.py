"""The table of observables. A caller asks for their outputs by name, in `sequence(..., outputs=[...])`."""

from sigmakin.observables import color_correlations, diagrams, orders, spin_correlations, summed, terms
from sigmakin.observables.observable import Observable, Output

_TABLE: tuple[Observable, ...] = (
    summed.OBSERVABLE,
    terms.OBSERVABLE,
    diagrams.OBSERVABLE,
    summed.WITH_SPIN_VECTOR,
    orders.OBSERVABLE,
    *color_correlations.OBSERVABLES,
    *spin_correlations.OBSERVABLES,
)

OBSERVABLES = {observable.name: observable for observable in _TABLE}
OUTPUTS: dict[str, Output] = {output.name: output for each in _TABLE for output in each.outputs}
OBSERVABLE_OF = {output.name: observable.name for observable in _TABLE for output in observable.outputs}
