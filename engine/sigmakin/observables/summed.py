"""|M|², summed over helicities and colours."""

from sigmakin.amplitude.family import FamilyAmplitudes
from sigmakin.lowering.planning import Plan
from sigmakin.lowering.sums import Sum
from sigmakin.observables.observable import Observable, Output


def plan(family: FamilyAmplitudes) -> Plan:
    return Plan(family.amplitudes, [Sum("me", family.color_sum)])


OBSERVABLE = Observable(
    "summed",
    (Output("me", "|M|², summed over final and averaged over initial states. Null if not finite."),),
    plan,
)

# Reading the two columns takes time, so `me` with them has a kernel of its own.
WITH_SPIN_VECTOR = Observable(
    "spin_vector",
    (),
    lambda family: plan(family)._replace(takes_spin_vector=True),
    gives_me=True,
    takes_spin_vector=True,
)
