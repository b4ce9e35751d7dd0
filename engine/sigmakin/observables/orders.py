"""|M|², split by its squared coupling orders."""

from collections.abc import Iterable

from sigmakin.amplitude.family import FamilyAmplitudes
from sigmakin.color.correlations import color_vectors
from sigmakin.lowering.planning import Plan
from sigmakin.lowering.sums import Gram, GramSum
from sigmakin.observables.observable import Axis, Observable, Output

# The label of an entry is its squared order.
ORDERS = Axis(lambda tables: len(tables.squared_orders), lambda tables, own: tables.squared_orders.index(own))


def by_order_too(whole: Output) -> Output:
    """The output with a further axis in front, for the squared order with which each label starts."""
    assert whole.axis and whole.axis.shape
    inner, inner_shape = whole.axis, whole.axis.shape
    axis = Axis(
        lambda tables: ORDERS.size(tables) * inner.size(tables),
        lambda tables, own: (
            ORDERS.position(tables, own[0]) * inner.size(tables) + inner.position(tables, own)
        ),
        lambda tables: (ORDERS.size(tables), *inner_shape(tables)),
    )
    description = f"The part of `{whole.name}` of each of the bridge's `squared_orders`."
    return Output(f"{whole.name}_by_order", description, axis)


def each_once(pairs: Iterable[tuple[int, int]]) -> dict[tuple[int, int], float]:
    return dict.fromkeys(pairs, 1.0)


def plan(family: FamilyAmplitudes) -> Plan:
    amplitudes, bases, pairs = family.interferences(by_order=True)
    sums = [
        GramSum("me" if order is None else "squared_orders", order, each_once(own))
        for order, own in pairs.items()
    ]
    return Plan(amplitudes, Gram(color_vectors(bases), sums), takes_spin_vector=True)


OBSERVABLE = Observable(
    "orders",
    (Output("squared_orders", "The part of `me` of each of the bridge's `squared_orders`.", ORDERS),),
    plan,
    gives_me=True,
    takes_spin_vector=True,
)
