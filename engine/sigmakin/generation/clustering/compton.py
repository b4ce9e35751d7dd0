"""The channels of q g → V q with a massive vector V, as MadEvent weighs them.

MadEvent leaves a helicity combination out of its squared diagrams if the whole amplitude vanishes there. In
the centre-of-mass frame that is so for a longitudinal V whenever the s-channel takes part, although each of
the two diagrams is large. Counting that combination would make the s-channel twice as frequent.
"""

import numpy as np

from sigmakin.generation.clustering.event import ClusteredEvent
from sigmakin.generation.clustering.graph import FIRST_PROPAGATOR, SubprocessGraph
from sigmakin.generation.clustering.memory import NOTHING
from sigmakin.generation.kinematics import dot
from sigmakin.kernel.trace import Value, select
from sigmakin.model.model import FERMION

LEGS = 4


def compton_legs(graph: SubprocessGraph) -> np.ndarray:
    """The incoming fermion and the outgoing one, if the subprocess is of this kind."""
    legs, propagators = graph.legs, [row for row in graph.rows[len(graph.legs) :] if row.pdg]
    fermions = [n for n, leg in enumerate(legs) if leg.particle.spin == FERMION and not leg.particle.mass]
    is_compton = (
        len(legs) == LEGS
        and [legs[n].incoming for n in fermions] == [True, False]
        and legs[1 - fermions[0]].is_gauge_boson
        and len(legs[5 - fermions[1]].helicities) == 3
        and [(row.spin, row.mass) for row in propagators] == [(FERMION, 0.0)] * 2
    )
    return np.array(fermions if is_compton else [NOTHING] * 2, np.int32)


def compton_channel(event: ClusteredEvent, squares: list[Value], uniform: Value, otherwise: Value) -> Value:
    """The channel of an event with four legs. One of another kind of subprocess gets `otherwise`."""
    tracer, channel = event.tracer, event.tracer.variable(otherwise, "int")
    incoming, outgoing = (tracer.buffer("compton_legs", "i32")[2 * event.subprocess + n] for n in range(2))
    with tracer.when(incoming >= 0):
        before, after, mass = (
            event.momentum(incoming),
            event.momentum(outgoing),
            event.current(5 - outgoing).mass,
        )
        cosine = dot(before[1:], after[1:]) / (before[0] * after[0])
        # The s-channel decays as a top quark does, with s / 2m² times as many longitudinal vectors.
        longitudinal = 2 * before[0] * before[0] / (mass * mass) * (1 - cosine)
        first, second = squares
        table = tracer.buffer("channel_diagrams", "i32")
        first_is_s_channel = event.current(table[table[event.subprocess] + FIRST_PROPAGATOR]).products > 0
        omitted = select(first_is_s_channel, first, second) * longitudinal / (longitudinal + 1 + cosine)
        channel.value = select(uniform * (first + second - 2 * omitted) < first - omitted, 0, 1)
    return channel.value
