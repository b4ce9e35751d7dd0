"""An event while its kernel draws it: the tables, the random numbers, and what has been drawn so far.

Rapidities are those in the rest frame of the two whole beams.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sigmakin.generation.event import uniforms
from sigmakin.generation.jet_layout import JetLayout
from sigmakin.generation.jets.networks import BINS, Bins, Networks
from sigmakin.generation.jets.tables import BeamRow, LegRow
from sigmakin.kernel.trace import Integer, Real, Tracer, Value, apply, cast, select

FLAT = (0.0,) * BINS
TYPICAL_MOMENTUM = 60.0  # GeV; it only centres the networks' inputs


class Jet(NamedTuple):
    leg: Value
    pt: Value
    rapidity: Value
    azimuth: Value
    direction: tuple[Value, Value]  # the cosine and the sine of the azimuth, in single precision
    inputs: list[Value]


def logarithmic(momentum: Value) -> Value:
    """A momentum as a network's input."""
    return apply("log", cast(momentum, "f32") * (1 / TYPICAL_MOMENTUM) + 0.05) * 0.8


def scaled(rapidity: Value) -> Value:
    return cast(rapidity, "f32") * 0.5


class JetEvent:
    def __init__(self, layout: JetLayout, hidden: int, path_width: int) -> None:
        self.layout, self.tracer = layout, (tracer := Tracer())
        self.networks = Networks(tracer, hidden, path_width)
        self.subprocess = tracer.buffer("subprocess", "i32").get(tracer.index, 0)
        self.energy, self.beam_rapidity = (tracer.buffer("jet_collider")[number] for number in range(2))
        self.weight = 1 / tracer.buffer("subprocess_shares")[self.subprocess]
        self.jets: list[Jet] = []
        zero = tracer.constant(0, "f64")
        self.fractions = [zero, zero]  # of the beams' momenta, which the legs so far have taken
        self.recoil = [zero, zero]  # the transverse momentum that balances the jets so far
        width = 2 * len(BeamRow._fields)
        # What every later network is told.
        self.inputs: list[Real] = [
            tracer.buffer("jet_beams")[self.subprocess * width + n] for n in range(width)
        ]
        self._uniforms = self._random_numbers()

    def _random_numbers(self) -> Iterator[Value]:
        for draw in itertools.count(1):
            yield from uniforms(self.tracer, draw)

    def uniform(self) -> Value:
        return next(self._uniforms)

    def bins(self, inputs: Sequence[Real], prior: Sequence[float] = FLAT) -> Bins:
        return self.networks.bins([*self.inputs, *inputs], prior)

    def draw(self, inputs: Sequence[Real], prior: Sequence[float] = FLAT) -> Value:
        """A point of [0, 1]."""
        point, density = self.bins(inputs, prior).draw(self.uniform())
        self.weight /= density
        return point

    def require(self, condition: Value) -> None:
        self.weight = select(condition, self.weight, 0.0)

    def leg(self, leg: Integer) -> LegRow:
        width = len(LegRow._fields)
        first = (self.subprocess * self.layout.outgoing + leg) * width
        return LegRow._make(self.tracer.buffer("jet_legs")[first + column] for column in range(width))

    @property
    def recoil_pt(self) -> Value:
        return apply("sqrt", self.recoil[0] * self.recoil[0] + self.recoil[1] * self.recoil[1])

    @property
    def recoil_azimuth(self) -> Value:
        return apply("atan2", self.recoil[1], self.recoil[0])

    def history(self) -> list[Real]:
        """The inputs that describe the jets so far, with azimuths measured from their recoil."""
        if not self.jets:
            return []
        cosine, sine = (cast(part / self.recoil_pt, "f32") for part in self.recoil)
        inputs: list[Real] = [logarithmic(self.recoil_pt)] if len(self.jets) > 1 else []
        for fraction in (cast(each, "f32") for each in self.fractions):
            inputs += [apply("log", fraction + 1e-4) * 0.4 + 1.5, fraction * 4]
        for jet in self.jets:
            along, across = jet.direction
            inputs += jet.inputs
            if len(self.jets) > 1:
                inputs += [along * cosine + across * sine, across * cosine - along * sine]
        return inputs

    def rapidity_range(self, transverse_mass: Value, limit: Value | None = None) -> tuple[Value, Value]:
        """The lowest rapidity that the beams and the cut `limit` leave, and how much higher it may be."""
        ends = [apply("log", (1 - fraction) * self.energy / transverse_mass) for fraction in self.fractions]
        if limit is not None:
            ends = [
                apply("min", ends[0], limit - self.beam_rapidity),
                apply("min", ends[1], limit + self.beam_rapidity),
            ]
        self.require(ends[0] + ends[1] > 0)
        return -ends[1], ends[0] + ends[1]

    def place(self, leg: Integer, plus: Value, px: Value, py: Value, minus: Value) -> None:
        """Parks a final leg in its row of `momenta`, with E + pz and E − pz in the places of E and pz."""
        first = (self.tracer.index * (2 + self.layout.outgoing) + 2 + leg) * 4
        for component, value in enumerate((plus, px, py, minus)):
            self.tracer.buffer("momenta", writable=True, aligned=True)[first + component] = value
        self.fractions = [
            x + part / self.energy for x, part in zip(self.fractions, (plus, minus), strict=True)
        ]
