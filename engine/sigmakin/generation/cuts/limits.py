"""What all the cuts together ask of one subprocess."""

import copy
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.generation.cuts.named import LEG_CUTS, PAIR_CUTS, Cut

# Limits that only a run card sets. Its η is the rapidity; for massless legs the limits above serve.
CARD_LEG_LIMITS = ("energy_min", "energy_max", "rapidity_min", "rapidity_max")
CARD_PAIR_LIMITS = (
    "separation_min",  # ΔR, from rapidities
    "separation_max",
    "pair_pt_min",
    "pair_pt_max",
    "gap_max",  # a pair's mass must be below this or above the next
    "gap_min",
)


class MassRange(NamedTuple):
    """The window of one resonance, in GeV."""

    legs: int  # a bit for each final leg that it decays into
    lowest: float
    highest: float


class CutLimits:
    """The tightest value of each cut for each final leg, or pair of legs, of one subprocess."""

    def __init__(self, final: Sequence[int], windows: Sequence[MassRange] = ()) -> None:
        count = len(final)
        self.final, self.windows = tuple(final), tuple(windows)
        self.values = {name: np.full(count, _loose(name)) for name in LEG_CUTS + CARD_LEG_LIMITS}
        self.values |= {name: np.full((count, count), _loose(name)) for name in PAIR_CUTS + CARD_PAIR_LIMITS}
        # Cuts on the whole event also bound the collision's energy, and keep pairs from being collinear.
        self.least_energy, self.most_energy = 0.0, math.inf
        self.isolated = np.zeros((count, count), bool)
        self.merging_scale = 0.0  # the clustering vetoes softer and more collinear partons

    def __getattr__(self, name: str) -> np.ndarray:
        try:
            return vars(self)["values"][name]
        except KeyError:
            raise AttributeError(name) from None

    def tighten(self, name: str, legs: tuple[int, ...], value: float) -> None:
        limits, tighter = self.values[name], max if name.endswith("min") else min
        limits[legs] = limits[legs[::-1]] = tighter(limits[legs], value)

    def with_cuts(self, cuts: Sequence[Cut]) -> "CutLimits":
        other = copy.copy(self)
        other.values = {name: limits.copy() for name, limits in self.values.items()}
        for cut in cuts:
            for legs in cut.legs(self.final):
                other.tighten(cut.name, legs, cut.value)
        return other

    def without_windows(self) -> "CutLimits":
        other = copy.copy(self)
        other.windows = ()
        return other

    @property
    def key(self) -> Hashable:
        """Equal for limits that allow the same masses."""
        return self.table().tobytes(), self.least_energy, self.most_energy

    def are_separated(self, one: int, other: int) -> bool:
        """Whether a cut keeps two hard legs from being collinear."""
        pair = one, other
        return bool(self.delta_r_min[pair] or self.separation_min[pair] or self.isolated[pair])

    def in_use(self) -> set[str]:
        return {name for name, limits in self.values.items() if (limits != _loose(name)).any()}

    def table(self) -> np.ndarray:
        """For the common kernel: the limits of legs and pairs, then a row for each possible resonance."""
        windows = np.zeros((len(self.final), 3))
        windows[: len(self.windows)] = np.reshape(self.windows, (-1, 3))
        return np.concatenate([self.of_legs_and_pairs(), windows])

    def of_legs_and_pairs(self) -> np.ndarray:
        """Three numbers for each leg, then three for each pair."""
        legs, pairs = (np.stack([self.values[name] for name in names], -1) for names in (LEG_CUTS, PAIR_CUTS))
        return np.concatenate([legs, pairs[np.triu_indices(len(legs), 1)]])

    def card_table(self) -> np.ndarray:
        """The limits that only a run card sets: those of each leg, then those of each pair."""
        legs = np.stack([self.values[name] for name in CARD_LEG_LIMITS], axis=-1)
        pairs = np.stack([self.values[name] for name in CARD_PAIR_LIMITS], axis=-1)
        return np.concatenate([legs.ravel(), pairs[np.triu_indices(len(legs), 1)].ravel()])


def _loose(name: str) -> float:
    return 0.0 if name.endswith("min") else math.inf
