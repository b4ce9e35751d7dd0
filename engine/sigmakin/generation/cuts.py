"""Cuts: their JSON form, their limits for each leg and pair, and the kernel that applies them."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from sigmakin.errors import InputError
from sigmakin.generation.kinematics import load, minkowski, root, summed
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer, apply, cast, select
from sigmakin.process.syntax_legs import Vocabulary

LEG_CUTS = ("pt_min", "pt_max", "eta_max")
PAIR_CUTS = ("delta_r_min", "mass_min", "mass_max")
MASS_WINDOW = "mass_window"
MOST_ENTRIES = 256  # of one cut

# Whom `*` or a bare number stands for: quarks up to the bottom, charged leptons, the gluon and the photon.
LIGHT = frozenset(sign * pdg for pdg in (1, 2, 3, 4, 5, 11, 13, 15, 21, 22) for sign in (1, -1))
_ADVICE = "name them or their label (a bare number means quarks up to b, charged leptons, g and a)"


@dataclass(frozen=True)
class Cut:
    name: str
    selectors: tuple[frozenset[int], ...]  # PDG codes: one set, or two for a pair
    value: float

    def legs(self, final: Sequence[int]) -> Iterator[tuple[int, ...]]:
        """The final legs, or pairs in both orders, that the cut applies to."""
        for legs in itertools.permutations(range(len(final)), len(self.selectors)):
            if all(final[leg] in selector for leg, selector in zip(legs, self.selectors, strict=True)):
                yield from (legs, legs[::-1])


class MassRange(NamedTuple):
    """The window of one resonance, in GeV."""

    legs: int  # a bit for each final leg that it decays into
    lowest: float
    highest: float


def parse_cuts(cuts: object, vocabulary: Vocabulary, finals: Sequence[Sequence[int]]) -> tuple[Cut, ...]:
    """The cuts on legs and pairs; `MassWindows` reads the rest.

    `finals` lists each subprocess's final particles. A cut that applies to none of them is a mistake.
    """
    if cuts is None:
        return ()
    if not isinstance(cuts, Mapping):
        raise InputError('cuts must be an object such as {"pt_min": {"j": 20}, "delta_r_min": {"j j": 0.4}}')
    parsed = []
    for name, given in cuts.items():
        if name == MASS_WINDOW:
            continue
        if name not in LEG_CUTS + PAIR_CUTS:
            names = ", ".join([*LEG_CUTS, *PAIR_CUTS, MASS_WINDOW])
            raise InputError(f"there is no cut {str(name)[:40]!r}; choose from {names}")
        for subject, key, value in cut_entries(name, given):
            number = cut_value(subject, value, "a number from 0 to 1e12")
            cut = Cut(name, named_particles(subject, key, 1 if name in LEG_CUTS else 2, vocabulary), number)
            if not any(any(cut.legs(final)) for final in finals):
                raise InputError(f"{subject} applies to none of this process's final particles; {_ADVICE}")
            parsed.append(cut)
    return tuple(parsed)


def cut_entries(name: str, given: object) -> Iterator[tuple[str, object, object]]:
    """For each entry of a cut: how an error names it, its key (None for a bare value) and its value."""
    entries: Mapping[object, object] = given if isinstance(given, Mapping) else {None: given}
    if len(entries) > MOST_ENTRIES:
        raise InputError(f"the cut {name} has {len(entries)} entries; the limit is {MOST_ENTRIES}")
    for key, value in entries.items():
        yield f"the cut {name}" + ("" if key is None else f" on {str(key)[:40]!r}"), key, value


def cut_value(subject: str, value: object, wanted: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= value <= 1e12:  # type: ignore[operator]
        raise InputError(f"{subject} is {value!r:.40}; give {wanted}")
    return float(value)


def named_particles(
    subject: str, key: object, count: int, vocabulary: Vocabulary
) -> tuple[frozenset[int], ...]:
    """The PDG codes that each of the key's `count` words stands for."""
    if key is None:
        return (LIGHT,) * count
    words = re.sub(r"\s*\|\s*", "|", str(key)).split()
    if len(words) != count:
        wanted = "one particle or label, such as 'j'" if count == 1 else "a pair, such as 'j j' or 'e+ e-'"
        raise InputError(f"{subject} must name {wanted}; join alternatives as in 'l+|l-'")
    return tuple(
        LIGHT
        if word == "*"
        else frozenset().union(*vocabulary.group(word.replace("|", " "), f"in {subject}").values())
        for word in words
    )


class CutLimits:
    """The tightest value of each cut for each final leg, or pair of legs, of one subprocess."""

    def __init__(self, cuts: Sequence[Cut], final: Sequence[int], windows: Sequence[MassRange] = ()) -> None:
        count = len(final)
        self.cuts, self.windows = tuple(cuts), tuple(windows)
        self.pt_min, self.pt_max, self.eta_max = (
            np.full(count, loose) for loose in (0.0, math.inf, math.inf)
        )
        self.delta_r_min, self.mass_min = np.zeros((2, count, count))
        self.mass_max = np.full((count, count), math.inf)
        for cut in cuts:
            limits, tighter = getattr(self, cut.name), max if cut.name.endswith("min") else min
            for legs in cut.legs(final):
                limits[legs] = tighter(limits[legs], cut.value)

    def table(self) -> np.ndarray:
        """What the kernel reads: the limits of legs and pairs, then a row for each possible resonance."""
        windows = np.zeros((len(self.pt_min), 3))
        windows[: len(self.windows)] = np.reshape(self.windows, (-1, 3))
        return np.concatenate([self.of_legs_and_pairs(), windows])

    def of_legs_and_pairs(self) -> np.ndarray:
        """Three numbers for each leg, then three for each pair."""
        legs = np.stack([self.pt_min, self.pt_max, self.eta_max], axis=-1)
        pairs = np.stack([self.delta_r_min, self.mass_min, self.mass_max], axis=-1)
        return np.concatenate([legs, pairs[np.triu_indices(len(legs), 1)]])


def trace_cuts(incoming: int, outgoing: int) -> Module:
    """Sets the weight of a cut event to 0, so that its matrix element is skipped."""
    tracer = Tracer()
    row, table = tracer.index, tracer.buffer("cuts")
    before_windows = 3 * outgoing * (outgoing + 1) // 2
    first = tracer.buffer("subprocess", "i32").get(row, 0) * (before_windows + 3 * outgoing)
    limits = ([table[first + (start + column)] for column in range(3)] for start in itertools.count(0, 3))
    legs = range(incoming, incoming + outgoing)
    momenta = [load(tracer.buffer("momenta"), row * (incoming + outgoing) + leg) for leg in legs]
    weight = tracer.buffer("weight", writable=True)
    passed = weight[row] > 0
    angles = []
    for _, px, py, pz in momenta:
        pt_min, pt_max, eta_max = next(limits)
        pt = root(px * px + py * py)
        size = apply("log", (root(px * px + py * py + pz * pz) + abs(pz)) / pt)
        passed &= ~((pt < pt_min) | (pt > pt_max) | (size > eta_max))
        angles.append((select(pz < 0, -size, size), apply("atan2", py, px)))
    for one, other in itertools.combinations(range(outgoing), 2):
        delta_r_min, mass_min, mass_max = next(limits)
        eta, phi = (abs(a - b) for a, b in zip(angles[one], angles[other], strict=True))
        phi = apply("min", phi, 2 * math.pi - phi)
        pair = [a + b for a, b in zip(momenta[one], momenta[other], strict=True)]
        mass = root(minkowski(pair, pair))
        passed &= ~(
            (eta * eta + phi * phi < delta_r_min * delta_r_min) | (mass < mass_min) | (mass > mass_max)
        )
    weight[row] = select(passed, weight[row], 0.0)
    with tracer.loop(outgoing) as place:
        decay_products, lowest, highest = (table[first + 3 * place + (before_windows + c)] for c in range(3))
        with tracer.when(decay_products > 0):
            total = summed(momenta, cast(decay_products, "int"))
            mass = root(minkowski(total, total))
            weight[row] = select((mass < lowest) | (mass > highest), 0.0, weight[row])
    return Module([tracer.finish("cuts")])
