"""The kernel for those cuts of a run card that the common kernel lacks. Only those in use are traced."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from sigmakin.generation.cuts.kernel import any_of, pseudorapidity, squared_separation
from sigmakin.generation.cuts.limits import CARD_LEG_LIMITS, CARD_PAIR_LIMITS, CutLimits
from sigmakin.generation.cuts.run_card import EVENT_CUTS, EVENT_SETTINGS, LegKinds, RunCardCuts
from sigmakin.generation.kinematics import Vector, load, minkowski, root, summed
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer, Value, apply, select

_VALUES = (*EVENT_CUTS, *EVENT_SETTINGS)
_ABSENT = -1.0  # the transverse momentum of a leg that is not of the kind in question


def card_cuts_in_use(card: RunCardCuts, limits: Sequence[CutLimits]) -> tuple[str, ...]:
    used = set().union(*(each.in_use() for each in dict.fromkeys(limits)))
    return (*(name for name in CARD_LEG_LIMITS + CARD_PAIR_LIMITS if name in used), *card.event_cuts)


def card_tables(
    card: RunCardCuts, limits: Sequence[CutLimits], masses: Sequence[Sequence[float]]
) -> dict[str, np.ndarray]:
    kinds = [card.kinds(each.final, own) for each, own in zip(limits, masses, strict=True)]
    values = [math.inf if name.endswith("max") and card[name] < 0 else card[name] for name in _VALUES]
    return {
        "card_limits": np.array([each.card_table() for each in limits]),
        "card_values": np.array(values, float),
        "leg_kinds": np.array(kinds, np.int32),
    }


def trace_card_cuts(incoming: int, outgoing: int, in_use: tuple[str, ...]) -> Module:
    tracer = Tracer()
    weight = tracer.buffer("weight", writable=True)
    with tracer.when(weight[tracer.index] > 0):
        event = _Event(tracer, incoming, outgoing, in_use)
        failures = [*event.legs_and_pairs(), *event.sums(), *event.hardest(), *event.ordered("j")]
        failures += [*event.ordered("l"), *event.tagging_jets(), *event.isolation()]
        weight[tracer.index] = select(any_of(failures), 0.0, weight[tracer.index])
    return Module([tracer.finish("card_cuts")])


def _pt(momentum: Vector) -> Value:
    return root(momentum[1] * momentum[1] + momentum[2] * momentum[2])


def _mass(momentum: Vector) -> Value:
    return root(minkowski(momentum, momentum))


class _Event:
    """Each method yields the conditions on which the event fails."""

    def __init__(self, tracer: Tracer, incoming: int, outgoing: int, in_use: tuple[str, ...]) -> None:
        self._tracer, self._in_use, self._legs = tracer, set(in_use), range(outgoing)
        row = tracer.index
        self._subprocess = tracer.buffer("subprocess", "i32").get(row, 0)
        self._first_leg = row * (incoming + outgoing) + incoming
        self._momenta = [load(tracer.buffer("momenta"), self._first_leg + leg) for leg in self._legs]
        self._pt = [_pt(momentum) for momentum in self._momenta]
        boost = tracer.buffer("rapidity").get(row, 0.0)
        self._rapidities = [apply("log", (e + pz) / (e - pz)) / 2 + boost for e, _, _, pz in self._momenta]
        self._azimuths = [apply("atan2", py, px) for _, px, py, _ in self._momenta]
        kinds, count = tracer.buffer("leg_kinds", "i32"), len(LegKinds._fields)
        self._kinds = {name: kinds[self._subprocess * count + n] for n, name in enumerate(LegKinds._fields)}

    def _value(self, name: str) -> Value:
        return self._tracer.buffer("card_values")[_VALUES.index(name)]

    def _outside(self, value: Value, lowest: str, highest: str) -> Iterator[Value]:
        if lowest in self._in_use:
            yield value < self._value(lowest)
        if highest in self._in_use:
            yield value > self._value(highest)

    def _pt_of(self, kind: str) -> list[Value]:
        return [select((self._kinds[kind] >> leg & 1) > 0, self._pt[leg], _ABSENT) for leg in self._legs]

    def _descending(self, kind: str) -> list[Value]:
        values = self._pt_of(kind)
        for one, other in itertools.combinations(self._legs, 2):
            pair = values[one], values[other]
            values[one], values[other] = apply("max", *pair), apply("min", *pair)
        return values + [self._tracer.constant(_ABSENT, "f64")] * 4

    def legs_and_pairs(self) -> Iterator[Value]:
        pairs = list(itertools.combinations(self._legs, 2))
        width = len(self._legs) * len(CARD_LEG_LIMITS) + len(pairs) * len(CARD_PAIR_LIMITS)
        limits = (self._tracer.buffer("card_limits")[self._subprocess * width + n] for n in range(width))

        def outside(quantity: str, value: Value) -> Iterator[Value]:
            lowest, highest = next(limits), next(limits)
            if self._in_use & {f"{quantity}_min", f"{quantity}_max"}:
                yield (value < lowest) | (value > highest)

        for momentum, rapidity in zip(self._momenta, self._rapidities, strict=True):
            yield from outside("energy", momentum[0])
            yield from outside("rapidity", abs(rapidity))
        for pair in pairs:
            total = [a + b for a, b in zip(*(self._momenta[leg] for leg in pair), strict=True)]
            directions = ((self._rapidities[leg], self._azimuths[leg]) for leg in pair)
            yield from outside("separation", root(squared_separation(*directions)))
            yield from outside("pair_pt", _pt(total))
            start, end = next(limits), next(limits)
            if "gap_min" in self._in_use:
                yield (_mass(total) > start) & (_mass(total) < end)

    def sums(self) -> Iterator[Value]:
        neutrinos, everything = self._kinds["neutrinos"], (1 << len(self._legs)) - 1
        for failure in self._outside(_pt(summed(self._momenta, neutrinos)), "misset", "missetmax"):
            yield failure & (neutrinos > 0)
        yield from self._outside(
            _mass(summed(self._momenta, neutrinos | self._kinds["l"])), "mmnl", "mmnlmax"
        )
        total = summed(self._momenta, self._tracer.constant(everything, "int"))
        yield from self._outside(_mass(total), "dsqrt_shat", "dsqrt_shatmax")
        jets = self._descending("j")
        running = list(itertools.accumulate(apply("max", pt, 0.0) for pt in jets))
        for rank in (2, 3, 4):
            for failure in self._outside(running[rank - 1], f"ht{rank}min", f"ht{rank}max"):
                yield failure & (jets[rank - 1] >= 0)
        yield from self._outside(running[-1], "htjmin", "htjmax")
        with_b = sum((apply("max", pt, 0.0) for pt in self._pt_of("b")), running[-1])
        yield from self._outside(with_b, "ihtmin", "ihtmax")

    def hardest(self) -> Iterator[Value]:
        for letter in "jbal":
            yield from self._outside(apply("max", self._descending(letter)[0], 0.0), f"xpt{letter}", "")
        for failure in self._outside(self._descending("heavy")[0], "ptheavy", ""):
            yield failure & (self._kinds["heavy"] > 0)

    def ordered(self, kind: str) -> Iterator[Value]:
        """With `cutuse`, one of the four hardest jets within its range is enough."""
        ranges = [(f"pt{kind}{rank}min", f"pt{kind}{rank}max") for rank in (1, 2, 3, 4)]
        if self._in_use.isdisjoint(itertools.chain(*ranges)):
            return
        failing, passing = [], []
        for pt, (lowest, highest) in zip(self._descending(kind), ranges, strict=False):
            yield (pt < 0) & (self._value(lowest) > 0)
            is_outside = (pt < self._value(lowest)) | (pt > self._value(highest))
            failing.append((pt >= 0) & is_outside)
            passing.append((pt >= 0) & ~is_outside)
        is_excused = (self._value("cutuse") > 0) & any_of(passing)
        yield any_of(failing) & ~is_excused if kind == "j" else any_of(failing)

    def tagging_jets(self) -> Iterator[Value]:
        """The two hardest jets must lie far apart, in opposite hemispheres."""
        if self._in_use.isdisjoint(("xetamin", "deltaeta")):
            return
        absent = self._tracer.constant(_ABSENT, "f64")
        first: tuple[Value, ...] = absent, absent
        second = first
        for jet in zip(self._pt_of("j"), self._rapidities, strict=True):
            is_first, is_second = jet[0] > first[0], jet[0] > second[0]
            first, second = (
                tuple(select(is_first, new, old) for new, old in zip(jet, first, strict=True)),
                tuple(
                    select(is_first, demoted, select(is_second, new, old))
                    for demoted, new, old in zip(first, jet, second, strict=True)
                ),
            )
        one, other = first[1], second[1]
        is_central = apply("min", abs(one), abs(other)) < self._value("xetamin")
        yield (second[0] >= 0) & (
            is_central | (one * other > 0) | (abs(one - other) < self._value("deltaeta"))
        )

    def isolation(self) -> Iterator[Value]:
        """Frixione's smooth cone around each photon (hep-ph/9801442, equation 3.4)."""
        if "ptgmin" not in self._in_use:
            return
        tracer, kinds, radius = self._tracer, self._kinds, self._value("r0gamma")
        directions = [(pseudorapidity(p), phi) for p, phi in zip(self._momenta, self._azimuths, strict=True)]
        failed = tracer.variable(0, "int")
        with tracer.loop(len(self._legs)) as leg, tracer.when((kinds["a"] >> leg & 1) > 0):
            photon = load(tracer.buffer("momenta"), self._first_leg + leg)
            own = pseudorapidity(photon), apply("atan2", photon[2], photon[1])
            distances = [root(squared_separation(own, direction)) for direction in directions]
            electromagnetic = select(self._value("isoem") > 0, kinds["a"] | kinds["l"], 0)
            for kind in (kinds["j"], electromagnetic):
                counts = [((kind >> other & 1) > 0) & ~leg.equals(other) for other in self._legs]
                for distance, is_counted in zip(distances, counts, strict=True):
                    with tracer.when(is_counted & (distance <= radius)):
                        inside = sum(
                            select(counted & (other <= distance), pt, 0.0)
                            for counted, other, pt in zip(counts, distances, self._pt, strict=True)
                        )
                        narrowing = apply("log", apply("sin", distance / 2) / apply("sin", radius / 2))
                        share = self._value("epsgamma") * apply("exp", 2 * abs(self._value("xn")) * narrowing)
                        failed.value = select(share * _pt(photon) >= inside, failed.value, 1)
        yield failed.value > 0
