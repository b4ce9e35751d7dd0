"""Moves each event to the nearest one that is on shell and balanced.

The distance is Σ |p − q|² / E, over the particles and their four components, where q is the given momentum
and E its energy. So a particle moves in proportion to its variance in a calorimeter, and a soft one is not
pushed through zero. Gauss–Newton steps find the minimum: each moves along the mass shells, with the Lagrange
multiplier that balances the event to first order.
"""

import functools
import operator
from typing import Any, NamedTuple

from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Real, Tracer, Value, apply, cast, is_finite, select
from sigmakin.runtime.kernels.control import Control, Segment
from sigmakin.runtime.kernels.validation import (
    COLUMN_FAULTS,
    NO_ENERGY,
    NO_PROJECTION,
    NOT_FINITE,
    report_fault,
    subprocess_of,
    widen,
)

OPERATIONS_PER_PARTICLE = 600
_MOST_STEPS = 60
_APPROACHING_STEPS = 40  # the later ones only balance the event, which takes a few from anywhere nearby
# The last step's share of the event's energy, in the distance above. It bounds the imbalance that is left.
_SETTLED = 1e-15
# An incoming particle that was not given takes up all that it can. This weight, over the event's energy, only
# makes it do so in few steps.
_FREE = 100

Vector = list[Any]  # of traced values and plain numbers


class _Particle(NamedTuple):
    sign: int  # in the balance
    mass_squared: Value
    given: Vector | None
    weight: Real
    mobility: Vector  # for each component 1, or 0 if it is to stay


def projection_kernels(legs: int, incoming: int, given_legs: int) -> Module:
    """`given_legs` is `legs`, or the number of outgoing particles. A skipped or bad row gets zeros."""
    tracer = Tracer()
    control, row = Control(tracer, writable=True), tracer.index
    segment, family = control.segment_of(row), tracer.variable(-1, "int")
    space = [[tracer.variable(0.0) for _ in range(3)] for _ in range(legs)]
    subprocess, exists = subprocess_of(control, row)
    masses_squared = [tracer.buffer("masses_squared")[subprocess * legs + leg] for leg in range(legs)]
    weight = tracer.buffer("weight").get(row, 1.0)
    is_padding = row - segment[Segment.START] >= segment[Segment.ROWS]
    with tracer.when(~is_padding & ~weight.equals(0.0)):
        buffer = tracer.buffer("momenta", aligned=True)
        given = [
            [buffer[(row * given_legs + leg) * 4 + axis] for axis in range(4)] for leg in range(given_legs)
        ]
        checks = [
            (COLUMN_FAULTS["weight"], is_finite(weight)),
            (COLUMN_FAULTS["subprocess"], exists),
            (NOT_FINITE, is_finite(sum(part for momentum in given for part in momentum))),  # type: ignore[arg-type]
            *((NO_ENERGY, momentum[0] > 0.0) for momentum in given),
        ]
        is_settled = tracer.variable(0, "int")
        with tracer.when(functools.reduce(operator.and_, (holds for _, holds in checks))):
            particles, start = _set_up(given, masses_squared, incoming)
            energy = sum(particle.weight for particle in particles[incoming:])
            for variables, values in zip(space, start, strict=True):
                for variable, value in zip(variables, values, strict=True):
                    variable.value = value
            with tracer.loop(_MOST_STEPS) as turn, tracer.when(is_settled.value.equals(0)):
                now = [[variable.value for variable in variables] for variables in space]
                steps, length = _step(particles, now, cast(turn < _APPROACHING_STEPS, "f64"))
                for variables, values, step in zip(space, now, steps, strict=True):
                    for variable, value, change in zip(variables, values, step[1:], strict=True):
                        variable.value = value + change
                is_settled.value = cast(length <= _SETTLED * energy, "int")
        is_sound = report_fault(control, segment, row, [*checks, (NO_PROJECTION, is_settled.value > 0)])
        family.value = select(is_sound, 0, -1)
    tracer.buffer("family", "i32", writable=True)[row] = family.value
    projected = tracer.buffer("projected", writable=True)
    for leg, variables in enumerate(space):
        for axis, part in enumerate(_on_shell([each.value for each in variables], masses_squared[leg])):
            projected[(row * legs + leg) * 4 + axis] = select(family.value < 0, 0.0, part)
    return Module([widen(), tracer.finish("project")])


def _set_up(
    given: list[list[Value]], masses_squared: list[Value], incoming: int
) -> tuple[list[_Particle], list[Vector]]:
    """The particles, and the three-momenta to start from."""
    missing = len(masses_squared) - len(given)
    particles: list[_Particle] = []
    start: list[Vector] = []
    if missing:
        energy, px, py, pz = (
            sum(parts)
            for parts in zip(*map(_on_shell, (q[1:] for q in given), masses_squared[missing:]), strict=True)
        )
        start = (
            [[px, py, pz]] if incoming == 1 else [[0.0, 0.0, (pz + sign * energy) / 2] for sign in (1, -1)]
        )
        mobility: Vector = [1] * 4 if incoming == 1 else [1, 0, 0, 1]
        particles = [_Particle(-1, own, None, _FREE * energy, mobility) for own in masses_squared[:missing]]
    for leg, momentum in enumerate(given, start=missing):
        mobility = [1] * 4
        if leg < incoming and incoming == 2:  # a beam stays on the z axis
            off_axis = select(momentum[1].equals(0.0) & momentum[2].equals(0.0), 0.0, 1.0)
            mobility = [1, off_axis, off_axis, 1]
        particles.append(
            _Particle(-1 if leg < incoming else 1, masses_squared[leg], momentum, momentum[0], mobility)
        )
        start.append(list(momentum[1:]))
    return particles, start


def _step(particles: list[_Particle], space: list[list[Value]], pull: Value) -> tuple[list[Vector], Value]:
    """Each particle's step, and the distance that all cover. `pull` is 0 to forget the given momenta."""
    matrix: list[Vector] = [[0] * 4 for _ in range(4)]  # how the balance answers to the multiplier
    excess: Vector = [0] * 4
    normals, approaches = [], []
    for particle, own in zip(particles, space, strict=True):
        momentum = _on_shell(own, particle.mass_squared)
        normal = [momentum[0], *(-part for part in momentum[1:])]
        inverse = 1 / _dot(normal, normal)
        normals.append((normal, inverse))
        way = [pull * (q - p) for q, p in zip(particle.given or momentum, momentum, strict=True)]
        approaches.append(
            _along_shell(way, normal, inverse, particle.mobility) if particle.given else [0] * 4
        )
        scaled = [particle.weight * inverse * part for part in normal]
        for mu in range(4):
            excess[mu] += particle.sign * (momentum[mu] + approaches[-1][mu])
            matrix[mu][mu] += particle.weight * particle.mobility[mu]
            for nu in range(mu + 1):
                matrix[mu][nu] -= scaled[mu] * normal[nu]
    multiplier = _solve(matrix, excess)
    steps, length = [], pull.tracer.constant(0.0, "f64")
    for particle, (normal, inverse), approach in zip(particles, normals, approaches, strict=True):
        push = _along_shell(multiplier, normal, inverse, particle.mobility)
        steps.append([a - particle.sign * particle.weight * b for a, b in zip(approach, push, strict=True)])
        length += _dot(steps[-1], steps[-1]) / normal[0]
    return steps, length


def _on_shell(space: Vector, mass_squared: Value) -> Vector:
    return [apply("sqrt", _dot(space, space) + mass_squared), *space]


def _along_shell(vector: Vector, normal: Vector, inverse: Value, mobility: Vector) -> Vector:
    """`inverse` is 1/|normal|². The components that stay are 0 in the normal."""
    share = _dot(vector, normal) * inverse
    return [free * part - share * own for part, own, free in zip(vector, normal, mobility, strict=True)]


def _dot(first: Vector, second: Vector) -> Any:
    """Euclidean."""
    return sum(a * b for a, b in zip(first, second, strict=True))


def _solve(lower: list[Vector], right: Vector) -> Vector:
    """By elimination. The matrix is symmetric and positive, and only its lower triangle is read."""
    if not right:
        return []
    (pivot, *_), *rest = lower
    factors = [row[0] * (1 / pivot) for row in rest]
    reduced = [
        [row[1 + n] - factor * rest[n][0] for n in range(m + 1)]
        for m, (row, factor) in enumerate(zip(rest, factors, strict=True))
    ]
    others = _solve(
        reduced, [own - factor * right[0] for own, factor in zip(right[1:], factors, strict=True)]
    )
    return [right[0] * (1 / pivot) - _dot(factors, others), *others]
