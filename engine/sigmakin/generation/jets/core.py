"""Draws the core: its masses before the jets, and its rapidity and its decays after them."""

import math

from sigmakin.generation.curves import COLUMNS, SPECTRUM_INTERVALS, invert, spectrum_at
from sigmakin.generation.jets.emission import CENTRAL
from sigmakin.generation.jets.event import JetEvent, logarithmic, scaled
from sigmakin.generation.jets.networks import BINS
from sigmakin.generation.jets.tables import ClusterRow
from sigmakin.generation.kinematics import Vector, breakup_momentum, decay, direction, root, rotate
from sigmakin.kernel.trace import Real, Value, apply, cast, select
from sigmakin.process.currents import members

# cos θ is tanh(_REACH × v) / tanh(_REACH), with v from −1 to 1, so that the bins resolve a t-channel peak.
_REACH = 3.0
_ISOTROPIC = tuple(-2 * math.log(math.cosh(_REACH * (2 * (n + 0.5) / BINS - 1))) for n in range(BINS))


def draw_masses(event: JetEvent) -> dict[int, Value]:
    """Of each leg of the core and each set of them that decays. Daughters come before their parents."""
    layout, tracer, width = event.layout, event.tracer, len(ClusterRow._fields)
    masses = {1 << leg: event.leg(leg).mass for leg in members(layout.core)}
    for number, (one, other) in enumerate(layout.decays):
        first = (event.subprocess * len(layout.decays) + number) * width
        row = ClusterRow._make(tracer.buffer("jet_clusters")[first + column] for column in range(width))
        spectrum = tracer.buffer("spectra"), cast(row.spectrum, "int") * (SPECTRUM_INTERVALS * COLUMNS)
        threshold = apply("max", masses[one] + masses[other] - row.lightest, 0.0)
        event.require(threshold < row.span)
        below = spectrum_at(*spectrum, threshold)[1] if (one | other).bit_count() > 2 else 0.0
        point = event.draw([])
        excess = invert(*spectrum, SPECTRUM_INTERVALS, below + (1 - below) * point)
        masses[one | other] = mass = row.lightest + excess
        event.weight *= (1 - below) / spectrum_at(*spectrum, excess)[0] * mass / math.pi  # dm² / 2π
        event.inputs += [logarithmic(mass), cast(point, "f32") * 3 - 1.5]
    return masses


def draw_core(event: JetEvent, masses: dict[int, Value]) -> None:
    """Its decays are drawn where it has no rapidity, and its transverse momentum lies along x."""
    layout, pt, zero = event.layout, event.recoil_pt, event.tracer.constant(0, "f64")
    mass, inputs = masses[layout.core], event.history()
    transverse_mass = apply("sqrt", pt * pt + mass * mass)
    limit = None if layout.decays else event.leg(members(layout.core)[0]).rapidity_max
    lowest, span = event.rapidity_range(transverse_mass, limit)
    inputs += [logarithmic(transverse_mass), scaled(lowest) + 2, scaled(lowest + span) - 2]
    rapidity = lowest + span * event.draw(inputs, CENTRAL)
    event.weight *= span
    inputs += [scaled(rapidity), *(scaled(jet.rapidity - rapidity) for jet in event.jets)]

    momenta = {layout.core: [transverse_mass, pt, zero, zero]}
    for one, other in reversed(layout.decays):
        parent, own = momenta[one | other], (masses[one], masses[other])
        towards = _draw_direction(event, inputs)
        if one | other != layout.core:  # a soft daughter then lies at an end of the polar angle
            towards = rotate(towards, parent[1:])
        event.weight *= breakup_momentum(masses[one | other], *own) / (4 * math.pi * masses[one | other])
        momenta[one], momenta[other] = decay(parent, masses[one | other], own, towards)
        if len(layout.decays) > 1:
            for e, px, py, pz in (momenta[one], momenta[other]):
                inputs += [logarithmic(root(px * px + py * py)), pz / e]

    # Without jets there is no axis, and the first decay has all the azimuths.
    cosine, sine = (part / pt for part in event.recoil) if event.jets else (1.0, 0.0)
    growth = apply("exp", rapidity)
    for leg in members(layout.core):
        e, px, py, pz = momenta[1 << leg]
        larger = e + abs(pz)
        smaller = (px * px + py * py + masses[1 << leg] * masses[1 << leg]) / larger
        plus, minus = select(pz < 0, smaller, larger) * growth, select(pz < 0, larger, smaller) / growth
        event.place(leg, plus, px * cosine - py * sine, py * cosine + px * sine, minus)


def _draw_direction(event: JetEvent, inputs: list[Real]) -> Vector:
    """In the parent's rest frame. It is added to the inputs."""
    signed = 2 * event.draw(inputs, _ISOTROPIC) - 1
    growth = apply("exp", 2 * _REACH * signed)
    tanh = (growth - 1) / (growth + 1)
    event.weight *= _REACH * (1 - tanh * tanh) / math.tanh(_REACH)
    inputs += [cast(signed, "f32") * 2, abs(cast(signed, "f32")) * 3 - 1]
    towards = direction((1 - tanh / math.tanh(_REACH)) / 2, event.draw(inputs))
    inputs += towards[:2]
    return towards
