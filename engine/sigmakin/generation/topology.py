"""What a subprocess's diagrams and cuts say about its phase space. Sets of final legs are bit masks."""

import copy
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sigmakin.generation.collision import Collision
from sigmakin.generation.cuts import CutLimits
from sigmakin.model.model import FERMION, Particle


class Line(NamedTuple):
    """A particle, with the numbers of the parameter point."""

    particle: Particle
    mass: float
    width: float

    @property
    def is_massless_boson(self) -> bool:
        return self.particle.spin != FERMION and not self.mass


class Propagator(NamedTuple):
    legs: int  # the final legs that it decays into or, if exchanged, those on the second beam's side
    exchanged: bool  # in the t-channel
    pdg: int


def members(legs: int) -> list[int]:
    return [leg for leg in range(legs.bit_length()) if legs >> leg & 1]


class Arithmetic(NamedTuple):
    """How the bridge evaluates the matrix element, as far as that decides which peaks are integrable."""

    zero_tchannel_width: bool
    single_precision: bool


class Topology:
    """The diagrams of one subprocess, and the range of masses that the cuts leave to each set of legs."""

    def __init__(
        self,
        collision: Collision,
        final: Sequence[Line],
        channels: Sequence[Mapping[str, Any]],
        lines: Mapping[int, Line],
        limits: CutLimits,
        arithmetic: Arithmetic,
    ) -> None:
        self.collision, self.final, self.lines, self.limits = collision, final, lines, limits
        self.arithmetic = arithmetic
        self.everything = (1 << len(final)) - 1
        trees = (channel["propagators"] for channel in channels if channel["propagators"] is not None)
        self.trees = {frozenset(map(self._propagator, tree)) for tree in trees} or {frozenset()}
        self.propagators = sorted(frozenset().union(*self.trees))
        self.lightest = functools.cache(self._lightest)

    @property
    def pdg_ids(self) -> list[int]:
        return [leg.particle.pdg for leg in self.final]

    def within(self, limits: CutLimits) -> "Topology":
        """The same diagrams under other cuts."""
        other = copy.copy(self)
        other.limits, other.lightest = limits, functools.cache(other._lightest)
        return other

    def width(self, propagator: Propagator) -> float:
        """As the matrix element has it."""
        dropped = propagator.exchanged and self.arithmetic.zero_tchannel_width
        return 0.0 if dropped else self.lines[propagator.pdg].width

    def sides(self, exchange: Propagator) -> tuple[int, int]:
        """The final legs at the first beam's end of a t-channel propagator, and those at the second's."""
        return self.everything ^ exchange.legs, exchange.legs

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
        lightest = max([lightest, *(window.lowest for window in self.limits.windows if window.legs == legs)])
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
        enclosing = [(window.legs, window.highest) for window in self.limits.windows]
        heaviest = min(
            highest - (self.lightest(whole ^ legs) if whole != legs else 0)
            for whole, highest in [(self.everything, self.collision.energy), *enclosing]
            if whole & legs == legs
        )
        own = members(legs)
        return min(heaviest, float(self.limits.mass_max[own[0], own[1]])) if len(own) == 2 else heaviest

    def lightest_along_beam(self, legs: int) -> float:
        """The same as `lightest`, for legs whose transverse momenta add up to nothing."""
        transverse = (math.hypot(self.final[leg].mass, self.limits.pt_min[leg]) for leg in members(legs))
        return max(self.lightest(legs), sum(transverse))

    @property
    def is_open(self) -> bool:
        """False if the cuts or the energy plainly leave no room."""
        energy, limits = self.collision.energy, self.limits
        return (
            self.lightest_along_beam(self.everything) < energy <= self.heaviest(self.everything)
            and all(self.lightest(window.legs) < self.heaviest(window.legs) for window in limits.windows)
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

    def can_follow_beam(self, leg: int) -> bool:
        """Whether the cuts let this leg run along the beam axis. Of two legs, each balances the other."""
        legs = [0, 1] if len(self.final) == 2 else [leg]
        return not self.limits.pt_min[legs].any() and bool((self.limits.eta_max[legs] == math.inf).all())

    def can_be_soft(self, legs: int) -> bool:
        """Whether the cuts let these massless legs have no energy."""
        rest, limits, own = self.everything ^ legs, self.limits, members(legs)
        masses = [leg.mass for leg in self.final]
        hard = limits.pt_min[own].any() or (limits.mass_min[own] > masses).any()
        return not hard and rest.bit_count() > 1 and self.heaviest(rest) == self.collision.energy

    def names(self, legs: int) -> list[str]:
        return [self.final[leg].particle.name for leg in members(legs)]
