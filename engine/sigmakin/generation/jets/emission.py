"""Draws the next jet: which leg it is, its transverse momentum, and its direction.

The direction is either *wide*, with a network for the rapidity and one for the azimuth, or *collinear* to an
earlier jet, with the density 1 / ΔR². Its density is the sum over those possibilities.
"""

import math
from collections.abc import Sequence

from sigmakin.generation.jets.event import TYPICAL_MOMENTUM, Jet, JetEvent, logarithmic, scaled
from sigmakin.generation.jets.networks import BINS
from sigmakin.generation.jets.tables import JET_KINDS, LegRow
from sigmakin.generation.kinematics import root
from sigmakin.kernel.trace import Integer, Real, Value, apply, cast, select

CENTRAL = tuple(-(((number + 0.5) / BINS - 0.5) ** 2) * 12 for number in range(BINS))

_FALLING = tuple(-0.35 * number for number in range(BINS))
_SOFT_PT = 10.0  # GeV; without a cut, the spectrum is flat up to about here
_CONE, _CORE_OF_CONE = 1.3, 0.05  # in ΔR; the density of a collinear jet is flat within the second


def draw_jet(event: JetEvent) -> None:
    history = event.history()
    leg, kind_inputs = _draw_leg(event, history)
    row = event.leg(leg)
    are_partners = [(cast(row.partners, "int") >> jet.leg & 1) > 0 for jet in event.jets]
    inputs = [*history, *kind_inputs, *are_partners]
    pt = _draw_pt(event, row, inputs)
    transverse_mass = apply("sqrt", pt * pt + row.mass * row.mass)
    lowest, span = event.rapidity_range(transverse_mass, row.rapidity_max)
    inputs += [logarithmic(pt), scaled(lowest) + 2, scaled(lowest + span) - 2]
    if event.jets:
        inputs.append(cast(pt / event.recoil_pt, "f32") * 0.7)
        rapidity, azimuth = _draw_direction(event, row, pt, lowest, span, inputs)
    else:
        rapidity, azimuth = lowest + span * event.draw(inputs, CENTRAL), 2 * math.pi * event.uniform()
        event.weight *= 2 * math.pi * span
    event.weight *= pt / (16 * math.pi**3)
    cosine, sine, growth = apply("cos", azimuth), apply("sin", azimuth), apply("exp", rapidity)
    event.place(leg, transverse_mass * growth, pt * cosine, pt * sine, transverse_mass / growth)
    event.recoil = [event.recoil[0] - pt * cosine, event.recoil[1] - pt * sine]
    own = [logarithmic(pt), scaled(rapidity), *kind_inputs]
    event.jets.append(Jet(leg, pt, rapidity, azimuth, (cast(cosine, "f32"), cast(sine, "f32")), own))


def draw_hardest_jet(event: JetEvent) -> None:
    """It balances all others, and so is the least likely to be close to one of them."""
    inputs, pt = event.history(), event.recoil_pt
    leg, kind_inputs = _draw_leg(event, inputs)
    row = event.leg(leg)
    event.require(pt > event.jets[0].pt)
    transverse_mass = apply("sqrt", pt * pt + row.mass * row.mass)
    lowest, span = event.rapidity_range(transverse_mass, row.rapidity_max)
    inputs += [*kind_inputs, scaled(lowest) + 2, scaled(lowest + span) - 2]
    growth = apply("exp", lowest + span * event.draw(inputs, CENTRAL))
    event.weight *= span
    event.place(leg, transverse_mass * growth, event.recoil[0], event.recoil[1], transverse_mass / growth)


def _draw_leg(event: JetEvent, history: Sequence[Real]) -> tuple[Value, list[Value]]:
    """A network chooses the kind, and then each leg of that kind is equally likely."""
    tracer, legs = event.tracer, event.layout.jets
    zero = tracer.constant(0, "int")
    taken = sum((tracer.constant(1, "int") << jet.leg for jet in event.jets), zero)
    kinds = [select((taken >> leg & 1) > 0, -1, cast(event.leg(leg).kind, "int")) for leg in legs]

    def count_of(kind: Integer) -> Value:
        return sum((cast(own.equals(kind), "int") for own in kinds), zero)

    counts = [count_of(kind) for kind in range(JET_KINDS)]
    if not event.jets and len(legs) > 1:
        event.inputs += [cast(count, "f32") * 0.5 for count in counts[1:]]
    if len(event.jets) + 1 < len(legs):
        bins = event.bins([*history, *(count > 0 for count in counts)], (0.0,) * JET_KINDS)
        bins.allow([count > 0 for count in counts])
        kind, probability, rest = bins.choose(event.uniform())
        alike = cast(count_of(kind), "f64")
        event.weight *= alike / probability
        skipped = cast(rest * alike, "int")
    else:
        kind, skipped = sum(kinds, zero) + len(event.jets), zero  # each leg that is taken counts as −1
    chosen = tracer.constant(legs[0], "int")
    for leg, own in zip(legs, kinds, strict=True):
        chosen = select(own.equals(kind) & skipped.equals(0), leg, chosen)
        skipped -= cast(own.equals(kind), "int")
    return chosen, [kind > 0, kind.equals(2) | kind.equals(4), kind > 2]


def _draw_pt(event: JetEvent, row: LegRow, inputs: Sequence[Real]) -> Value:
    room = event.energy * apply("sqrt", (1 - event.fractions[0]) * (1 - event.fractions[1]))
    highest = apply("min", row.pt_max, apply("min", event.jets[-1].pt, room) if event.jets else room / 2)
    offset = apply("max", apply("min", _SOFT_PT, event.energy / 100) - row.pt_min, 0.0)
    span = apply("log", (highest + offset) / (row.pt_min + offset))
    event.require(span > 0)
    prior = [height * (0.3 if event.jets else 1) for height in _FALLING]
    shifted = (row.pt_min + offset) * apply("exp", span * event.draw(inputs, prior))
    event.weight *= span * shifted
    return shifted - offset


def _wrapped(angle: Value) -> Value:
    """Within ±π. The angle must be above −100."""
    return angle - 2 * math.pi * (cast(cast(angle / (2 * math.pi) + 16.5, "int"), "f64") - 16)


def _draw_direction(
    event: JetEvent, row: LegRow, pt: Value, lowest: Value, span: Value, inputs: Sequence[Real]
) -> tuple[Value, Value]:
    choices = event.bins(inputs, (2.0, *(0.0 for _ in event.jets)))
    choice = choices.choose(event.uniform())[0]
    is_wide, first, second = choice.equals(0), event.uniform(), event.uniform()

    # The cones are uniform in the logarithm of ΔR² + _CORE_OF_CONE², from where the cuts let them begin.
    outermost = _CONE**2 + _CORE_OF_CONE**2
    innermost = [
        apply(
            "min",
            apply("max", row.delta_r_min * row.delta_r_min, row.mass_min * row.mass_min / (pt * jet.pt)),
            1.0,
        )
        + _CORE_OF_CONE**2
        for jet in event.jets
    ]
    partner = [innermost[0], event.jets[0].rapidity, event.jets[0].azimuth]
    for number, (start, jet) in enumerate(zip(innermost[1:], event.jets[1:], strict=True), 2):
        own = start, jet.rapidity, jet.azimuth
        partner = [select(choice.equals(number), new, old) for new, old in zip(own, partner, strict=True)]
    radius = root(partner[0] * apply("exp", first * apply("log", outermost / partner[0])) - _CORE_OF_CONE**2)
    around = 2 * math.pi * second

    rapidities = event.bins(inputs, CENTRAL)
    wide = lowest + span * rapidities.draw(first, is_wide)[0]
    rapidity = select(is_wide, wide, partner[1] + radius * apply("cos", around))
    event.require((rapidity >= lowest) & (rapidity <= lowest + span))

    # A hard recoil is balanced within a narrow angle, so the bins crowd around its direction.
    crowding = apply("log", 3 + event.recoil_pt / TYPICAL_MOMENTUM * 3)
    stretch, axis = math.pi / apply("expm1", crowding), event.recoil_azimuth
    gaps = [abs(scaled(rapidity - jet.rapidity)) for jet in event.jets]
    azimuths = event.bins([*inputs, scaled(rapidity), *gaps])
    signed = 2 * azimuths.draw(second, is_wide)[0] - 1
    turn = stretch * apply("expm1", crowding * abs(signed))
    azimuth = select(
        is_wide, axis + select(signed < 0, -turn, turn), partner[2] + radius * apply("sin", around)
    )

    turn = _wrapped(azimuth - axis)
    size = apply("min", apply("log1p", abs(turn) / stretch) / crowding, 1.0)
    of_azimuth = azimuths.density((1 + select(turn < 0, -size, size)) / 2) / (
        2 * crowding * (abs(turn) + stretch)
    )
    of_wide, *of_cones = choices.probabilities
    density = of_wide * rapidities.density((rapidity - lowest) / span) / span * of_azimuth
    for probability, start, jet in zip(of_cones, innermost, event.jets, strict=True):
        along, across = rapidity - jet.rapidity, _wrapped(azimuth - jet.azimuth)
        square = along * along + across * across + _CORE_OF_CONE**2
        in_cone = probability / (math.pi * square * apply("log", outermost / start))
        density += select((square >= start) & (square <= outermost), in_cone, 0.0)
    event.weight /= density
    return rapidity, azimuth
