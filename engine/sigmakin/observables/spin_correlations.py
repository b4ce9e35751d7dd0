"""Re M^μ conj(M^ν) for each gluon and photon, which its collinear splittings depend on."""

import functools

from sigmakin.amplitude.family import FamilyAmplitudes
from sigmakin.color.correlations import color_vectors
from sigmakin.errors import ProcessError
from sigmakin.lowering.planning import Plan
from sigmakin.lowering.sums import Gram, GramSum
from sigmakin.observables.observable import Axis, Observable, Output
from sigmakin.observables.orders import by_order_too, each_once
from sigmakin.process.spin_legs import is_spin_leg


def plan(output: str, by_order: bool, family: FamilyAmplitudes) -> Plan:
    """The label of an entry is its squared order, if any, its leg, and μ and ν."""
    for leg in family.legs:
        if leg.is_gauge_boson and not is_spin_leg(leg):
            raise ProcessError(
                f"{output} has no meaning for a polarised {leg.particle.name}; leave out the polarisation, "
                "or use spin_leg and spin_vector for the other gluons and photons"
            )
    amplitudes, bases, pairs = family.interferences(by_order)
    sums = [GramSum("me", None, each_once(pairs[None]))]
    sums += [
        GramSum(output, order, each_once(own), open_leg=number)
        for order, own in pairs.items()
        if (order is not None) == by_order
        for number, leg in enumerate(family.legs)
        if is_spin_leg(leg)
    ]
    return Plan(amplitudes, Gram(color_vectors(bases), sums))


_OUTPUT = Output(
    "spin_correlated",
    "For each leg, the 4 × 4 tensor Re M^μ conj(M^ν) of a gluon or photon, which is spatial and transverse "
    "and has the trace `me`. 0 for other legs.",
    Axis.of_array(
        lambda tables: (len(tables.order), 4, 4), lambda tables, label: (tables.order[label[1]], *label[2:])
    ),
)
OBSERVABLES = tuple(
    Observable(name, (output,), functools.partial(plan, output.name, by_order), gives_me=True)
    for name, output, by_order in (
        ("spin_correlations", _OUTPUT, False),
        ("spin_correlations_by_order", by_order_too(_OUTPUT), True),
    )
)
