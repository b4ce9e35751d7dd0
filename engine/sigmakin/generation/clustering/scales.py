"""The kernels that cluster an event, apply `xqcut`, and set the scales that are left to the clustering.

Each beam's line is followed inwards. Its factorisation scale is the geometric mean of the scales at which it
stops being a radiating parton and at which it stops being coloured. The renormalisation scale is the
geometric mean of the two beams'.
"""

from sigmakin.generation.clustering import distances
from sigmakin.generation.clustering.event import ClusteredEvent, all_of
from sigmakin.generation.clustering.history import History
from sigmakin.generation.clustering.jets import Branching, Jets, is_strong
from sigmakin.generation.kinematics import root
from sigmakin.kernel.ir import Function, Module
from sigmakin.kernel.trace import Value, apply, select

_LOWEST_SCALE = 2.0  # GeV; MadEvent drops an event with a lower factorisation scale


def trace_clustering(legs: int) -> Module:
    return Module([_cluster(legs), _set_scales(legs)])


def _cluster(legs: int) -> Function:
    """The channel's own diagram is used if the best of all diagrams has another number of jets."""
    event = ClusteredEvent(legs)
    tracer = event.tracer
    turns, expected = tracer.variable(1, "int"), tracer.variable(0, "int")
    with tracer.when(event.weights[event.row] > 0):
        with tracer.loop(3) as turn, tracer.when(turn < turns.value):
            History(event, follows_channel=~turn.equals(1)).cluster()
            jets = Jets(event).count()
            with tracer.when(turn.equals(0) & (event.settings.follows_channel <= 0)):
                turns.value, expected.value = 2, jets
            with tracer.when(turn.equals(1) & ~jets.equals(expected.value)):
                turns.value = 3
        _apply_xqcut(event)
    return tracer.finish("cluster")


def _apply_xqcut(event: ClusteredEvent) -> None:
    memory, least = event.memory, event.settings.xqcut
    with event.tracer.loop(event.last_step) as number:
        for line in Branching.of(event, number)[:2]:
            with event.tracer.when((line < event.legs) & (least > 0)):
                is_soft = memory.scale_squared[number] < least * least
                with event.tracer.when(is_soft & (memory.jet_codes[line] > 0)):
                    event.weights[event.row] = 0.0


def _set_scales(legs: int) -> Function:
    """A scale that is 0 so far is set. The others stay."""
    event = ClusteredEvent(legs)
    tracer, row, factor = event.tracer, event.row, event.settings.scale_factor
    mu_r, mu_f = (tracer.buffer(name, writable=True) for name in ("mu_r", "mu_f"))
    with tracer.when(event.weights[row] > 0):
        if event.last_step:
            _adjust_steps(event)
        renormalisation, factorisation = _clustered_scales(event)
        mu_r[row] = select(mu_r[row] > 0, mu_r[row], factor * renormalisation)
        has_density = event.settings.first_has_density, event.settings.second_has_density
        for beam, own in enumerate(factorisation):
            with tracer.when(mu_f[2 * row + beam] <= 0):
                mu_f[2 * row + beam] = factor * own
                with tracer.when((has_density[beam] > 0) & (factor * own < _LOWEST_SCALE)):
                    event.weights[row] = 0.0
        tracer.buffer("scale", writable=True)[row] = apply("max", mu_f[2 * row], mu_f[2 * row + 1])
    return tracer.finish("set_clustered_scales")


def _adjust_steps(event: ClusteredEvent) -> None:
    memory, tracer, last = event.memory, event.tracer, event.last_step
    squares, step = memory.scale_squared, Branching.of(event, tracer.constant(last - 1, "int"))
    # Where two partons fuse into a strong s-channel, as in q q~ > t t~, its products set the scale.
    transverse = [
        distances.from_beams([component[line] for component in memory.momentum], event.settings)
        for line in step[:2]
    ]
    mean = root(transverse[0] * transverse[1])
    fuse = [memory.last_parton_step[beam].equals(last) for beam in range(2)]
    is_s_channel = all_of([*fuse, ~event.holds_beam(step.first), is_strong(event, step)])
    squares[last] = select(is_s_channel & (mean > _LOWEST_SCALE**2), mean, squares[last])
    for beam in range(2):
        with tracer.when((end := memory.last_parton_step[beam]) >= 0):
            squares[end] = apply("max", squares[end], squares[memory.first_step[beam]])


def _clustered_scales(event: ClusteredEvent) -> tuple[Value, list[Value]]:
    memory = event.memory

    def scale_at(step: Value) -> Value:
        return root(memory.scale_squared[select(step < 0, event.last_step, step)])

    central = [memory.central_step[beam] for beam in range(2)]
    first, second = (step >= 0 for step in central)  # whether each beam is coloured
    means = [root(scale_at(memory.last_parton_step[b]) * scale_at(central[b])) for b in range(2)]
    renormalisation = select(first & second, root(means[0] * means[1]), select(first, *means))
    # A coloured line from beam to beam has one scale. A colourless beam has that of its first vertex.
    is_one_line = first & central[0].equals(central[1])
    factorisation = [
        select(
            own | ~other, select(is_one_line, apply("max", *means), mean), scale_at(memory.first_step[beam])
        )
        for beam, (mean, own, other) in enumerate(zip(means, (first, second), (second, first), strict=True))
    ]
    return renormalisation, factorisation
