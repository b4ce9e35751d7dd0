"""What a subprocess's diagrams and cuts say about its phase space. Sets of final legs are bit masks."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sigmakin.generation.collision import Collision
from sigmakin.generation.cuts import Limits
from sigmakin.model.model import Particle


class Line(NamedTuple):
    """A particle, with the numbers of the parameter point."""

    particle: Particle
    mass: float
    width: float


class Propagator(NamedTuple):
    legs: int  # the final legs that it decays into or, if exchanged, those on the second beam's side
    exchanged: bool  # in the t-channel
    pdg: int


def members(legs: int) -> list[int]:
    return [leg for leg in range(legs.bit_length()) if legs >> leg & 1]


class Topology:
    def __init__(
        self,
        collision: Collision,
        final: Sequence[Line],
        channels: Sequence[Mapping[str, Any]],
        lines: Mapping[int, Line],
        limits: Limits,
    ) -> None:
        self.collision, self.final, self.lines, self.limits = collision, final, lines, limits
        self.everything = (1 << len(final)) - 1
        trees = (channel["propagators"] for channel in channels if channel["propagators"] is not None)
        self.trees = {frozenset(map(self._propagator, tree)) for tree in trees} or {frozenset()}
        self.propagators = sorted(frozenset().union(*self.trees))
        self.lightest = functools.cache(self._lightest)

    def _propagator(self, entry: Mapping[str, Any]) -> Propagator:
        incoming = len(self.collision.masses)
        side = sum(1 << leg for leg in entry["legs"])
        exchanged = incoming == 2 and side & 3 in (1, 2)
        is_far_side = side & 1
        return Propagator(
            side >> incoming ^ (self.everything if is_far_side else 0), exchanged, abs(entry["pdg_id"])
        )

    def pairs(self, legs: int) -> Iterator[tuple[int, int]]:
        return itertools.combinations(members(legs), 2)

    def _lightest(self, legs: int) -> float:
        """No event that passes the cuts gives these legs a smaller mass."""
        own = members(legs)
        if len(own) == 1:
            return self.final[own[0]].mass
        parts = (part for part in range(1, legs) if part & legs == part and part < legs ^ part)
        lightest = max(self.lightest(part) + self.lightest(legs ^ part) for part in parts)
        if len(own) > 2:
            return lightest
        one, other = own
        limits = self.limits
        # m² ≥ m₁² + m₂² + 2 pT₁ pT₂ (cosh Δη − cos Δφ), and the bracket is least when ΔR is all azimuth.
        apart = 4 * math.sin(min(limits.delta_r_min[one, other], math.pi) / 2) ** 2
        separation = math.sqrt(limits.pt_min[one] * limits.pt_min[other] * apart)
        separated = math.hypot(self.final[one].mass, self.final[other].mass, separation)
        return max(lightest, separated, float(limits.mass_min[one, other]))

    def heaviest(self, legs: int) -> float:
        """No event that passes the cuts gives these legs a larger mass."""
        rest = self.everything ^ legs
        heaviest = self.collision.energy - (self.lightest(rest) if rest else 0)
        own = members(legs)
        return min(heaviest, float(self.limits.mass_max[own[0], own[1]])) if len(own) == 2 else heaviest

    @property
    def is_open(self) -> bool:
        """False if the cuts or the energy plainly leave no room."""
        energy, limits = self.collision.energy, self.limits
        transverse = sum(
            math.hypot(line.mass, pt) for line, pt in zip(self.final, limits.pt_min, strict=True)
        )
        return (
            max(self.lightest(self.everything), transverse) < energy <= self.heaviest(self.everything)
            and bool((limits.pt_min < limits.pt_max).all() and limits.eta_max.all())
            and all(
                self.lightest(1 << one | 1 << other) < self.heaviest(1 << one | 1 << other)
                for one, other in self.pairs(self.everything)
            )
        )

    @property
    def softest(self) -> float:
        """The scale at which the cuts stop soft and collinear emissions, or 0 without such cuts."""
        scales = [*self.limits.pt_min, *self.limits.mass_min.ravel() ** 2 / self.collision.energy]
        scales += [self.collision.energy * math.exp(-eta) / 2 for eta in self.limits.eta_max]
        by_pt = [pt for pt in self.limits.pt_min if pt]
        return float(min(by_pt or [scale for scale in scales if scale] or [0]))

    def names(self, legs: int) -> list[str]:
        return [self.final[leg].particle.name for leg in members(legs)]
