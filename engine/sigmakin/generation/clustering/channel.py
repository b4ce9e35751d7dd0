"""The kernels that give an event an integration channel, as MadEvent would have.

MadEvent shares each event among the diagrams, and clusters each share in the light of its diagram. Here an
event draws one diagram, with the probability of its share, which gives the same distributions. A `$` takes
from the weight the shares in which its particle is on shell, and the diagram is drawn from the others.
"""

import math
from enum import Enum, auto

from sigmakin.generation.clustering import compton
from sigmakin.generation.clustering.density_matrices import DensityMatrices
from sigmakin.generation.clustering.event import ClusteredEvent, any_of, magnitude
from sigmakin.generation.clustering.graph import DECAYED, FIRST_PROPAGATOR, VETOED, CurrentRow
from sigmakin.generation.clustering.vertices import VertexKind
from sigmakin.generation.event import uniforms
from sigmakin.generation.kinematics import Vector, minkowski, root, summed
from sigmakin.kernel.ir import Function, Module
from sigmakin.kernel.trace import Integer, Real, Tracer, Value, apply, cast, select
from sigmakin.runtime.kernels.control import Control, Header
from sigmakin.runtime.kernels.lookup import SlotTable, term

_DRAW = 1 << 20  # beyond all the random numbers of phase space
_NEAREST_POLE = 1e-30  # keeps the sums finite for an event that lies exactly on a pole
_NARROW = 0.1  # a particle whose width is more than this part of its mass is no resonance to MadEvent
_LEAST_WIDTH = 1e-6  # of the mass; MadEvent's small_width_treatment


class Shares(Enum):
    """How the diagrams share an event."""

    PROPAGATORS = auto()
    LISTED_SQUARES = auto()  # from the bridge's kernels, which square each diagram
    SUMMED_SQUARES = auto()  # the same shares, from density matrices


def trace_channel(
    incoming: int, outgoing: int, shares: Shares, kinds: tuple[VertexKind, ...], has_veto: bool
) -> Module:
    event = ClusteredEvent(incoming + outgoing)
    with event.tracer.when(event.weights[event.row] > 0):
        momenta = [event.momentum(leg) for leg in range(event.legs)]
        momenta[:incoming] = [[-component for component in beam] for beam in momenta[:incoming]]
        uniform, coin = uniforms(event.tracer, _DRAW)
        event.memory.random_sign[0] = select(coin < 0.5, -1, 1)
        if shares is Shares.LISTED_SQUARES:
            _draw_by_amplitudes(event, momenta, uniform, has_veto)
        elif shares is Shares.SUMMED_SQUARES:
            (matrices := DensityMatrices(event, momenta, kinds)).start(incoming)
            _draw_by_density_matrices(event, matrices, momenta, uniform, has_veto)
        else:
            _draw_by_propagators(event, momenta, uniform, has_veto)
        _find_resonances(event, momenta)
    sorting = [_sort_for_diagrams()] if shares is Shares.LISTED_SQUARES else []
    return Module([event.tracer.finish("draw_channel"), *sorting])


def _sort_for_diagrams() -> Function:
    """Lists the rows of each family, for the kernels that square the single diagrams."""
    tracer = Tracer()
    row = tracer.index
    with tracer.when(tracer.buffer("weight")[row] > 0):
        family = tracer.buffer("family_of", "i32")[tracer.buffer("subprocess", "i32").get(row, 0)]
        place = tracer.buffer("counts", "i64", writable=True).claim(family)
        stride = tracer.buffer("stride", "i64")[0]
        tracer.buffer("channel_rows", "i32", writable=True)[family * stride + place] = row
        tracer.buffer("strong_squared", writable=True)[row] = Control(tracer).reals[Header.STRONG_SQUARED]
    return tracer.finish("sort_for_diagrams")


def _draw_by_amplitudes(event: ClusteredEvent, momenta: list[Vector], uniform: Value, has_veto: bool) -> None:
    """In proportion to the squared diagrams, which is MadEvent's SDE_strategy = 1."""
    tracer = event.tracer
    slots, table = (
        SlotTable(tracer, "channel_slots", event.subprocess),
        tracer.buffer("channel_diagrams", "i32"),
    )

    def diagram(channel: Value) -> list[Value]:
        return [
            table[table[event.subprocess] + channel * (event.legs - 1) + n] for n in range(event.legs - 1)
        ]

    def squares(channel: Integer) -> tuple[Value, Value]:
        """The squared diagram, and what the veto leaves of it."""
        channel = tracer.lift(channel, "int")
        whole, kept = tracer.variable(0.0), tracer.variable(0.0)
        with tracer.when(slots[channel] >= 0):
            whole.value = kept.value = term(tracer, slots[channel], event.row)
            for current in diagram(channel)[FIRST_PROPAGATOR:] if has_veto else ():
                kept.value *= cast(event.is_used[current], "f64")
        return whole.value, kept.value

    if has_veto:
        with event.composite_currents() as number:
            event.is_used[number] = cast(~_is_vetoed(event, momenta, event.current(number)), "int")
    total, allowed = tracer.variable(0.0), tracer.variable(0.0)
    with tracer.loop(slots.width) as channel:
        whole, kept = squares(channel)
        total.value, allowed.value = total.value + whole, allowed.value + kept
    if has_veto:
        event.weights[event.row] *= select(total.value > 0, allowed.value / total.value, 1.0)
    drawn, left = tracer.variable(0, "int"), tracer.variable(uniform * allowed.value)
    with tracer.loop(slots.width) as channel:
        _, kept = squares(channel)
        drawn.value = select((left.value >= 0) & (kept > 0), channel, drawn.value)
        left.value -= kept
    if event.legs == compton.LEGS:
        drawn.value = compton.compton_channel(event, [squares(n)[0] for n in range(2)], uniform, drawn.value)
    for place, current in enumerate(diagram(drawn.value)):
        event.memory.channel[place] = current


def _draw_by_density_matrices(
    event: ClusteredEvent, matrices: DensityMatrices, momenta: list[Vector], uniform: Value, has_veto: bool
) -> None:
    whole, allowed = event.tracer.variable(0.0), event.tracer.variable(0.0)
    with event.tracer.loop(1 + has_veto) as turn:
        whole.value = allowed.value
        allowed.value = matrices.add_up(lambda current: (turn > 0) & _is_vetoed(event, momenta, current))
    if has_veto:
        event.weights[event.row] *= select(whole.value > 0, allowed.value / whole.value, 1.0)
    matrices.draw_diagram(event.memory.channel, uniform * allowed.value)


def _draw_by_propagators(
    event: ClusteredEvent, momenta: list[Vector], uniform: Value, has_veto: bool
) -> None:
    """In proportion to a product of one factor for each propagator, which is MadEvent's SDE_strategy = 2."""
    unit = 4 * momenta[0][0] * momenta[0][0]  # in which the products stay within range

    def factor(_: Value, current: CurrentRow) -> Value:
        total = summed(momenta, current.legs)
        square, is_s_channel = minkowski(total, total), current.products > 0
        damping = select(is_s_channel, current.mass * current.width, 0.0)
        pole = _pole(square - current.mass * current.mass, damping, unit * unit)
        return select(current.pdg.equals(0), 1.0, pole)

    event.allow_all()
    event.add_up(factor)
    if has_veto:
        whole = event.sums[event.currents - 1]
        event.add_up(lambda n, current: select(_is_vetoed(event, momenta, current), 0.0, factor(n, current)))
        event.weights[event.row] *= event.sums[event.currents - 1] / whole
    event.draw_diagram(event.memory.channel, uniform)


def _pole(off_shell: Value, damping: Value, unit: Value) -> Value:
    return 1 / apply("max", (off_shell * off_shell + damping * damping) / (unit * unit), _NEAREST_POLE)


def _distance_from_shell(event: ClusteredEvent, momenta: list[Vector], current: CurrentRow) -> Value:
    """In GeV. It is infinite for a current that is not a resonance on its shell."""
    total = summed(momenta, current.products)
    distance = abs(root(minkowski(total, total)) - current.mass)
    width = apply("max", current.width, _LEAST_WIDTH * current.mass)
    is_narrow = (current.products > 0) & (current.width > 0) & (width < _NARROW * current.mass)
    return select(is_narrow & (distance < event.settings.widths * width), distance, math.inf)


def _is_vetoed(event: ClusteredEvent, momenta: list[Vector], current: CurrentRow) -> Value:
    return current.role.equals(VETOED) & (_distance_from_shell(event, momenta, current) < math.inf)


def _find_resonances(event: ClusteredEvent, momenta: list[Vector]) -> None:
    """Note the channel's resonances that are on shell. One that the process line decays always is."""
    lines = [event.current(event.memory.channel[n]) for n in range(FIRST_PROPAGATOR, event.legs - 1)]
    distances = [
        select(line.role.equals(DECAYED), -1.0, _distance_from_shell(event, momenta, line)) for line in lines
    ]
    # Before and after it radiates, a particle may be near its shell. Only the nearer of the two counts.
    final: list[tuple[CurrentRow, Real]] = [(event.current(leg), -2.0) for leg in range(event.legs)]
    for place, (line, distance) in enumerate(zip(lines, distances, strict=True)):
        rivals = [*final, *zip(lines, distances, strict=True)]
        loses = any_of([_is_same_particle(line, other) & (distance > own) for other, own in rivals])
        event.memory.resonances[place] = select((distance < math.inf) & ~loses, line.products, 0)


def _is_same_particle(line: CurrentRow, other: CurrentRow) -> Value:
    common = line.products & other.products
    is_nested = (common > 0) & (common.equals(line.products) | common.equals(other.products))
    return is_nested & magnitude(line.pdg).equals(magnitude(other.pdg))
