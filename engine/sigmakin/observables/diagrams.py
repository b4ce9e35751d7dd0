"""The squares of single diagrams, with which generators steer their sampling."""

from sigmakin.amplitude.family import FamilyAmplitudes
from sigmakin.lowering.planning import Plan
from sigmakin.lowering.sums import Sum
from sigmakin.observables.observable import CHANNELS, Observable, Output


def plan(family: FamilyAmplitudes) -> Plan:
    """Not averaged, like MadEvent's AMP2."""
    amplitudes, squares = family.single_diagrams()
    return Plan(amplitudes, [Sum("amp2", form, label=n, averaged=False) for n, form in enumerate(squares)])


OBSERVABLE = Observable(
    "diagrams",
    (Output("amp2", "Each channel's squared diagram, summed over helicities, without colour.", CHANNELS),),
    plan,
)
