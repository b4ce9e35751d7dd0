"""Clusters an event: joins the two nearest lines again and again, among those that some diagram allows.

No diagram is listed. The currents that a new cluster rules out are dropped, and with them those that no
longer lead to an amplitude. The currents that remain say which two lines may be joined next.
"""

import math

from sigmakin.generation.clustering import distances
from sigmakin.generation.clustering.event import ClusteredEvent, all_of, any_of, lowest_leg
from sigmakin.generation.clustering.graph import AMPLITUDE, FIRST_PROPAGATOR, CurrentRow
from sigmakin.generation.kinematics import Vector, boost, dot, minkowski, root, rotate
from sigmakin.kernel.trace import Integer, Value, apply, cast, select

_FAR = 1e37  # for a distance that is undefined, such as that of a line without transverse momentum
_LIGHTEST_FRAME = 100.0  # GeV²; MadEvent does not boost into a lighter one


class History:
    """Fills the steps and the lines of the event's memory."""

    def __init__(self, event: ClusteredEvent, follows_channel: Value) -> None:
        self._event, self._memory, self._tracer = event, event.memory, event.tracer
        self._follows_channel = follows_channel
        # Each line that is not yet joined is known by its lowest leg.
        self._open = self._tracer.variable(event.everything, "int")
        # The sum of the outgoing lines, in the frame before the latest boost.
        total = [first + second for first, second in zip(event.momentum(0), event.momentum(1), strict=True)]
        self._central = self._tracer.variable(distances.from_beams(total, event.settings))

    def cluster(self) -> None:
        event, memory, tracer = self._event, self._memory, self._tracer
        with tracer.loop(event.legs) as leg:
            momentum = event.momentum(leg)
            self._store(leg, momentum)
            mass = event.current(leg).mass
            memory.mass_squared[leg], memory.legs[leg], memory.line_at[leg] = mass * mass, _bit(leg), leg
            self._identify(leg, event.current(leg))
        event.allow_all()
        event.add_up(self._fits_channel)
        if event.last_step:
            with tracer.loop(event.last_step) as step:
                self._join(step, *self._nearest_pair())
                cluster = memory.legs[step + event.legs]
                event.add_up(lambda _, current: cast(self._are_compatible(current.legs, cluster), "f64"))
            event.draw_diagram(memory.diagram, 0.0)
            with tracer.loop(event.last_step) as step, tracer.loop(event.last_step) as place:
                self._identify(step + event.legs, event.current(memory.diagram[place + FIRST_PROPAGATOR]))
        memory.first[event.last_step] = memory.line_at[0]
        memory.second[event.last_step] = memory.line_at[1]
        memory.scale_squared[event.last_step], memory.fraction[event.last_step] = self._central.value, 1.0
        memory.outgoing_line[0] = memory.line_at[lowest_leg(self._open.value ^ 3, event.legs)]

    def _fits_channel(self, number: Value, current: CurrentRow) -> Value:
        """A diagram must have the channel's order in QCD, and a resonance wherever that has one on shell."""
        event, channel = self._event, self._memory.channel
        fits = [~current.legs.equals(event.everything) | number.equals(channel[AMPLITUDE])]
        for products in (self._memory.resonances[place] for place in range(event.last_step)):
            fits.append(self._are_compatible(current.legs, products))
            fits.append(products.equals(0) | ~current.products.equals(products) | (current.width > 0))
        is_own = any_of([number.equals(channel[place]) for place in range(event.legs - 1)])
        return cast(is_own | ~self._follows_channel & all_of(fits), "f64")

    def _are_compatible(self, first: Value, second: Value) -> Value:
        """Whether one diagram can have a propagator for each of these sets of legs."""
        common = first & second
        is_nested = common.equals(first) | common.equals(second)
        return common.equals(0) | is_nested | (first | second).equals(self._event.everything)

    def _nearest_pair(self) -> tuple[Value, Value, Value]:
        """The lowest legs of the two lines that are joined next, and their distance."""
        event, tracer = self._event, self._tracer
        best, least = tracer.variable(0, "int"), tracer.variable(math.inf)
        event.is_used[event.currents - 1] = 1
        with event.composite_currents(downwards=True) as number:
            event.sums[number] = select(event.is_used[number] > 0, event.sums[number], 0.0)
            with tracer.when(event.sums[number] > 0):
                current = event.current(number)
                with event.joins(current) as (parts, product), tracer.when(product > 0):
                    for part in parts:
                        event.is_used[part] = 1
                with tracer.loop(2) as side:
                    pair = (current.legs ^ side * event.everything) & self._open.value
                    higher = pair & pair - 1
                    with tracer.when((higher > 2) & (higher & higher - 1).equals(0)):
                        distance = self._distance(*self._lowest_legs(pair))
                        is_nearer = (distance < least.value) | (distance <= least.value) & (pair < best.value)
                        best.value = select(is_nearer, pair, best.value)
                        least.value = select(is_nearer, distance, least.value)
        return (*self._lowest_legs(best.value), least.value)

    def _lowest_legs(self, pair: Value) -> tuple[Value, Value]:
        return lowest_leg(pair, self._event.legs), lowest_leg(pair & pair - 1, self._event.legs)

    def _distance(self, lower: Value, higher: Value) -> Value:
        memory, settings = self._memory, self._event.settings
        lines = [memory.line_at[lower], memory.line_at[higher]]
        first, second = momenta = [self._load(line) for line in lines]
        distance = self._tracer.variable(0.0)
        with self._tracer.when(lower < 2):
            handicap = select((first[3] < 0) ^ (second[3] < 0), distances.BACKWARD_HANDICAP, 1.0)
            handicap += distances.TIE_BREAK * cast(memory.random_sign[0] * higher, "f64")
            distance.value = distances.from_beams(second, settings) * handicap
        with self._tracer.when(lower >= 2):
            total = [one + other for one, other in zip(first, second, strict=True)]
            distance.value = select(
                self._is_resonance(memory.legs[lines[0]] | memory.legs[lines[1]]),
                minkowski(total, total),
                distances.between(momenta, [memory.mass_squared[line] for line in lines], settings),
            )
        return select(distance.value < _FAR, distance.value, _FAR)

    def _is_resonance(self, legs: Value) -> Value:
        return any_of([legs.equals(self._memory.resonances[n]) for n in range(self._event.last_step)])

    def _join(self, step: Value, lower: Value, higher: Value, distance: Value) -> None:
        memory, line = self._memory, step + self._event.legs
        first, second = memory.line_at[lower], memory.line_at[higher]
        legs = memory.legs[first] | memory.legs[second]
        memory.first[step], memory.second[step], memory.scale_squared[step] = first, second, distance
        memory.legs[line], memory.line_at[lower] = legs, line
        self._open.value ^= _bit(higher)
        heavier = apply("max", memory.mass_squared[first], memory.mass_squared[second])
        memory.mass_squared[line] = select(self._is_resonance(legs), distance, heavier)
        sign = select(lower < 2, -1.0, 1.0)
        own, emitted = self._load(first), self._load(second)
        joined = [one + sign * other for one, other in zip(own, emitted, strict=True)]
        self._store(line, joined)
        with self._tracer.when(lower < 2):
            memory.scale_squared[step] = distances.from_beams(emitted, self._event.settings)
            self._recoil(step, own, joined, self._load(memory.line_at[1 - lower]))

    def _recoil(self, step: Value, before: Vector, after: Vector, other_beam: Vector) -> None:
        """After an emission from a beam, go to the frame in which the two collide head on along z."""
        event, tracer = self._event, self._tracer
        old, new = ([a + b for a, b in zip(beam, other_beam, strict=True)] for beam in (before, after))
        square = minkowski(new, new)
        self._memory.fraction[step] = select(square < 1.0, 0.0, square / minkowski(old, old))
        self._central.value = distances.from_beams(new, event.settings)
        with tracer.when((square > _LIGHTEST_FRAME) & (step < event.last_step - 1)):
            mass, backwards = root(square), [new[0], *(-component for component in new[1:])]
            axis = boost(after, backwards, mass)
            with tracer.loop(event.legs) as leg, tracer.when((self._open.value & _bit(leg)) > 0):
                line = self._memory.line_at[leg]
                momentum = self._load(line)
                energy = (momentum[0] * new[0] - dot(momentum[1:], new[1:])) / mass
                # The map that takes +z to the axis is its own inverse.
                self._store(line, [energy, *rotate(boost(momentum, backwards, mass), axis)])

    def _identify(self, line: Value, current: CurrentRow) -> None:
        """Give the line the particle of this current, if the two divide the legs alike."""
        legs = self._memory.legs[line]
        is_same_side = legs.equals(current.legs)
        with self._tracer.when(is_same_side | (legs ^ current.legs).equals(self._event.everything)):
            is_reversed = ~is_same_side ^ self._event.holds_beam(line)
            self._memory.pdg[line] = select(is_reversed, current.anti, current.pdg)
            self._memory.color[line] = current.color

    def _load(self, line: Integer) -> Vector:
        return [component[line] for component in self._memory.momentum]

    def _store(self, line: Integer, momentum: Vector) -> None:
        for component, value in zip(self._memory.momentum, momentum, strict=True):
            component[line] = value


def _bit(leg: Value) -> Value:
    return apply("shl", 1, leg)
