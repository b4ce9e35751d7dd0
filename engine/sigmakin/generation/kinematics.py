"""Two-body decays and boosts, traced into kernels. Every phase-space point is a cascade of them."""

import math
from collections.abc import Sequence

from sigmakin.kernel.trace import Buffer, Value, apply, cast, select

Vector = list[Value]  # (E, px, py, pz), or (px, py, pz) for a direction


def root(square: Value) -> Value:
    """Rounding may leave a square just below zero."""
    return apply("sqrt", apply("max", square, 0.0))


def dot(first: Sequence[Value], second: Sequence[Value]) -> Value:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


def minkowski(first: Vector, second: Vector) -> Value:
    return first[0] * second[0] - dot(first[1:], second[1:])


def summed(momenta: Sequence[Vector], legs: Value) -> Vector:
    """The total of those momenta whose bits are set in `legs`."""
    present = [cast(legs >> leg & 1, "f64") for leg in range(len(momenta))]
    terms = [[component * factor for component in p] for p, factor in zip(momenta, present, strict=True)]
    return [sum(column[1:], column[0]) for column in zip(*terms, strict=True)]


def transfer(beam: Vector, beam_mass: Value, leg: Vector, leg_mass: Value) -> Value:
    """t = (beam − leg)² for a beam along z, accurate even where t is 1e-25 of the squared energy.

    With z the share of the beam's light-cone momentum that the leg keeps,
    −z t = pT² + (1 − z) (m_leg² − z m_beam²), in which no large terms cancel.
    """
    along, across = select(beam[3] < 0, -leg[3], leg[3]), leg[1] * leg[1] + leg[2] * leg[2]
    larger = leg[0] + abs(along)
    z = select(along < 0, (across + leg_mass * leg_mass) / larger, larger) / (beam[0] + abs(beam[3]))
    gained = (leg_mass - beam_mass) * (leg_mass + beam_mass)
    return -(across + (1 - z) * (gained + (1 - z) * beam_mass * beam_mass)) / z


def breakup_momentum(mass: Value, first: Value, second: Value) -> Value:
    """Of either daughter in the parent's rest frame. The factored form stays accurate at threshold."""
    total, difference = first + second, first - second
    return root((mass - total) * (mass + total) * (mass - difference) * (mass + difference)) / (2 * mass)


def boost(vector: Vector, frame: Vector, mass: Value) -> Vector:
    """The spatial part of `vector`, which is given in the rest frame of `frame`."""
    along = (dot(frame[1:], vector[1:]) / (frame[0] + mass) + vector[0]) / mass
    return [own + along * carried for own, carried in zip(vector[1:], frame[1:], strict=True)]


def along_beam(momenta: Sequence[Vector], rapidity: Value) -> list[Vector]:
    """The momenta with `rapidity` added to their own."""
    growth = apply("exp", rapidity)
    cosh, sinh = (growth + 1 / growth) / 2, (growth - 1 / growth) / 2
    return [[e * cosh + pz * sinh, px, py, pz * cosh + e * sinh] for e, px, py, pz in momenta]


def direction(polar: Value, azimuth: Value) -> Vector:
    """Isotropic for uniform arguments: `polar` is (1 − cos θ) / 2, and `azimuth` is in turns."""
    sine, angle = 2 * root(polar * (1 - polar)), 2 * math.pi * azimuth
    return [sine * apply("cos", angle), sine * apply("sin", angle), 1 - 2 * polar]


def rotate(vector: Vector, axis: Vector) -> Vector:
    """Apply an orthogonal map that takes +z to the direction of `axis`: a reflection, with a sign."""
    length = root(dot(axis, axis))
    sign = select(axis[2] < 0, -1.0, 1.0)
    length = select(length > 0, length, 1.0)  # no axis: any direction serves
    normal = [axis[0], axis[1], axis[2] + sign * length]
    amount = 2 * dot(normal, vector) / dot(normal, normal)
    return [sign * (amount * across - own) for own, across in zip(vector, normal, strict=True)]


def decay(parent: Vector, mass: Value, masses: Sequence[Value], towards: Vector) -> list[Vector]:
    """The two daughters; in the parent's rest frame the second flies along `towards`.

    Each is boosted by itself and put on its shell, so that a soft one keeps its relative accuracy.
    """
    size = breakup_momentum(mass, *masses)
    daughters = []
    for own, signed in zip(masses, (-size, size), strict=True):
        at_rest = [root(size * size + own * own), *(signed * component for component in towards)]
        moving = boost(at_rest, parent, mass)
        daughters.append([root(dot(moving, moving) + own * own), *moving])
    return daughters


def load(buffer: Buffer, row: Value | int) -> Vector:
    return [buffer[row * 4 + component] for component in range(4)]


def store(buffer: Buffer, event: Value, momenta: Sequence[Vector]) -> None:
    for leg, momentum in enumerate(momenta):
        for component, value in enumerate(momentum):
            buffer[event * (4 * len(momenta)) + (4 * leg + component)] = value
