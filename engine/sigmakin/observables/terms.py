"""The terms of each helicity combination and of each colour flow, from which one of each is chosen."""

from sigmakin.amplitude.family import FamilyAmplitudes
from sigmakin.lowering.planning import Plan
from sigmakin.lowering.sums import Sum
from sigmakin.observables.observable import FLOWS, HELICITIES, Observable, Output


def plan(family: FamilyAmplitudes) -> Plan:
    flows = [Sum("flow_me", family.flow_square(flow), label=flow) for flow in family.leading_flows]
    helicities = Sum("helicity_me", family.color_sum, by_helicity=True)
    return Plan(family.amplitudes, [*flows, helicities], choices=("helicity_me", "flow_me"))


OBSERVABLE = Observable(
    "terms",
    (
        Output("helicity_me", "The term of each entry of `helicities`. They add up to |M|².", HELICITIES),
        Output(
            "flow_me",
            "The squared amplitude of each entry of `color_flows`, summed over helicities and averaged as "
            "`me` is, without a colour factor. 0 for a flow that no diagram has at leading colour.",
            FLOWS,
        ),
    ),
    plan,
)
