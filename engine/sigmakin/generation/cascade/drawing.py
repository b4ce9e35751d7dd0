"""The kernel that draws an event's momenta, as a cascade of two-body splittings."""

from sigmakin.generation.cascade.event import CascadeEvent
from sigmakin.generation.curves import (
    GRID_INTERVALS,
    SPECTRUM_INTERVALS,
    invert,
)
from sigmakin.generation.event import pick, uniforms
from sigmakin.generation.kinematics import (
    Vector,
    boost,
    decay,
    direction,
    rotate,
    store,
    transfer,
)
from sigmakin.kernel.trace import Tracer, Value, apply, cast, select

PATH_COLUMNS = 4  # of each splitting that was drawn: its number, and where it fell on its three grids


def trace_draw(incoming: int, outgoing: int) -> Tracer:
    event = CascadeEvent(incoming, outgoing)
    tracer = event.tracer
    # A node waits in the place of its lowest leg, until that place holds the leg itself.
    numbers = [
        tracer.variable(event.root if leg == 0 else event.first_node - 1, "int") for leg in range(outgoing)
    ]
    places = [[tracer.variable(value) for value in (*event.total, event.energy)] for _ in range(outgoing)]
    possible = tracer.variable(1.0)
    with tracer.loop(outgoing - 1) as turn:
        number, waiting = numbers[0].value, [cell.value for cell in places[0]]
        for other, place in zip(numbers[1:], places[1:], strict=True):
            later = other.value > number  # final particles have the lowest numbers
            number = select(later, other.value, number)
            waiting = [select(later, cell.value, value) for cell, value in zip(place, waiting, strict=True)]
        *parent, mass = waiting
        daughters = _draw_splitting(event, turn, number, parent, mass)
        room = mass - daughters[0][1][-1] - daughters[1][1][-1]
        possible.value = select(room > 0, possible.value, 0.0)
        for daughter, values in daughters:
            for leg, (held, place) in enumerate(zip(numbers, places, strict=True)):
                here = event.node(daughter).lowest_leg.equals(leg)
                held.value = select(here, daughter, held.value)
                for cell, value in zip(place, values, strict=True):
                    cell.value = select(here, value, cell.value)
    final = [[cell.value for cell in place[:4]] for place in places]
    store(tracer.buffer("momenta", writable=True), event.row, event.beams + final)
    tracer.buffer("weight", writable=True)[event.row] = possible.value
    return tracer


def _draw_splitting(
    event: CascadeEvent, turn: Value, number: Value, parent: Vector, mass: Value
) -> list[tuple[Value, list[Value]]]:
    """Each daughter's node, with its momentum and mass."""
    tracer, node = event.tracer, event.node(number)
    choice, azimuth = uniforms(tracer, 3 * turn + 1)
    unshaped = [*uniforms(tracer, 3 * turn + 2), uniforms(tracer, 3 * turn + 3)[0]]
    chosen = pick(tracer, "splitting_shares", node.first_splitting, node.splittings, choice)
    splitting = event.splitting(chosen)
    shaped = [
        invert(event.grids, event.grid(splitting, v), GRID_INTERVALS, u) for v, u in enumerate(unshaped)
    ]
    path = tracer.buffer("path", writable=True)
    with tracer.when(path.present):
        for column, value in enumerate([cast(chosen, "f64"), *shaped]):
            path[(event.row * (event.outgoing - 1) + turn) * PATH_COLUMNS + column] = value

    masses: list[Value] = []
    for daughter, u in zip((splitting.first, splitting.second), shaped, strict=False):
        drawn = tracer.variable(event.node(daughter).lightest)
        limit = mass - (masses[0] if masses else event.node(splitting.second).lightest)
        with tracer.when(event.node(daughter).splittings > 0):
            _, reach = event.spectrum_at(daughter, limit)
            drawn.value += invert(event.spectra, event.spectrum(daughter), SPECTRUM_INTERVALS, u * reach)
        masses.append(drawn.value)

    uses_beam = event.uses_beam(number, splitting)
    axis = [select(uses_beam, beam, total) for beam, total in zip(event.beam, event.total, strict=True)]
    polar = tracer.variable(shaped[2])
    with tracer.when(splitting.exchanged > 0):
        incoming = transfer(event.beam, event.beam_mass, parent, mass)
        distance = event.pole_distance(splitting, *event.transfer_range(number, incoming, mass, masses))
        polar.value = distance * apply("expm1", shaped[2] * apply("log1p", 1 / distance))
    axis_at_rest = boost(axis, [parent[0], *(-component for component in parent[1:])], mass)
    momenta = decay(parent, mass, masses, rotate(direction(polar.value, azimuth), axis_at_rest))
    return [(splitting.first, [*momenta[0], masses[0]]), (splitting.second, [*momenta[1], masses[1]])]
