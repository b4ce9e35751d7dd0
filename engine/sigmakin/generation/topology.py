"""What a subprocess's diagrams and cuts say about its phase space. Sets of final legs are bit masks."""

import copy
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sigmakin.generation.collision import Collision
from sigmakin.generation.cuts.limits import CutLimits
from sigmakin.model.model import Particle, is_fermion
from sigmakin.process.currents import members

_LAST_FERMION = 16  # PDG code


class Line(NamedTuple):
    """A particle, with the numbers of the parameter point."""

    particle: Particle
    mass: float
    width: float

    @property
    def is_massless_boson(self) -> bool:
        return not is_fermion(self.particle.spin) and not self.mass


class Propagator(NamedTuple):
    legs: int  # the final legs that it decays into or, if exchanged, those on the second beam's side
    exchanged: bool  # in the t-channel
    pdg: int


def propagator_of(side: int, pdg: int, incoming: int, outgoing: int) -> Propagator:
    """`side` has a bit for each leg, incoming ones included, at one end of the propagator."""
    exchanged = incoming == 2 and side & 3 in (1, 2)
    is_far_side = side & 1
    return Propagator(side >> incoming ^ ((1 << outgoing) - 1 if is_far_side else 0), exchanged, abs(pdg))


class Arithmetic(NamedTuple):
    """How the bridge evaluates the matrix element, as far as that decides which peaks are integrable."""

    zero_tchannel_width: bool
    single_precision: bool


class Veto(NamedTuple):
    """The process line's `$`, which cuts a hole of so many widths around these particles' masses."""

    pdg_ids: frozenset[int] = frozenset()
    widths: float = 0.0
    decay_products: int = 0  # it does not reach into a decay


class Topology:
    """The diagrams of one subprocess, and the range of masses that the cuts leave to each set of legs."""

    def __init__(
        self,
        collision: Collision,
        initial: Sequence[int],
        final: Sequence[Line],
        trees: Iterable[frozenset[Propagator]],
        lines: Mapping[int, Line],
        limits: CutLimits,
        arithmetic: Arithmetic,
        veto: Veto,
    ) -> None:
        self.collision, self.final, self.lines, self.limits = collision, final, lines, limits
        self.initial, self.arithmetic, self._veto = initial, arithmetic, veto
        self.everything = (1 << len(final)) - 1
        self.trees = set(trees) or {frozenset()}
        self.propagators = sorted(frozenset().union(*self.trees))
        self._forget_ranges()

    def _forget_ranges(self) -> None:
        self.lightest, self.heaviest = functools.cache(self._lightest), functools.cache(self._heaviest)

    def share_ranges(self, other: "Topology") -> None:
        """`other` has the same masses and limits, so the ranges need to be worked out only once."""
        self.lightest, self.heaviest = other.lightest, other.heaviest

    @property
    def pdg_ids(self) -> list[int]:
        return [leg.particle.pdg for leg in self.final]

    def flavour(self, line: Line) -> int:
        """Its PDG code. Between hadrons there are many subprocesses, so massless fermions count by kind."""
        particle = line.particle
        if not self.collision.varies or line.mass or abs(particle.pdg) > _LAST_FERMION:
            return particle.pdg
        return 1 if particle.color != 1 else 12 - particle.pdg % 2

    def within(self, limits: CutLimits) -> "Topology":
        """The same diagrams under other cuts."""
        other = copy.copy(self)
        other.limits = limits
        other._forget_ranges()
        return other

    def width(self, propagator: Propagator) -> float:
        """As the matrix element has it."""
        dropped = propagator.exchanged and self.arithmetic.zero_tchannel_width
        return 0.0 if dropped else self.lines[propagator.pdg].width

    def sides(self, exchange: Propagator) -> tuple[int, int]:
        """The final legs at the first beam's end of a t-channel propagator, and those at the second's."""
        return self.everything ^ exchange.legs, exchange.legs

    def can_resonate(self, line: Line, legs: int) -> bool:
        """Whether the peak of a particle that decays into these legs is in their reach, or close to it."""
        return bool(line.width) and self.lightest(legs) < line.mass < self.heaviest(legs) + 10 * line.width

    def decaying_into(self, legs: int) -> list[Line]:
        return [self.lines[pdg] for own, exchanged, pdg in self.propagators if own == legs and not exchanged]

    def resonances(self, legs: int) -> list[Line]:
        """The peaks to sample. Of a vetoed one only the tails are left, which are as wide as its hole."""
        peaks, veto = [], self._veto
        for line in self.decaying_into(legs):
            if self.can_resonate(line, legs):
                is_reached = legs & veto.decay_products != legs
                states = {
                    is_reached and pdg in veto.pdg_ids for pdg in (line.particle.pdg, line.particle.anti)
                }
                peaks += [
                    line._replace(width=2 * veto.widths * line.width) if own else line for own in states
                ]
        return peaks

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

    def _heaviest(self, legs: int) -> float:
        """No event that passes the cuts gives these legs a larger mass."""
        enclosing = [(window.legs, window.highest) for window in self.limits.windows]
        heaviest = min(
            highest - (self.lightest(whole ^ legs) if whole != legs else 0)
            for whole, highest in [
                (self.everything, min(self.collision.energy, self.limits.most_energy)),
                *enclosing,
            ]
            if whole & legs == legs
        )
        own = members(legs)
        return min(heaviest, float(self.limits.mass_max[own[0], own[1]])) if len(own) == 2 else heaviest

    def lightest_along_beam(self, legs: int) -> float:
        """The same as `lightest`, for legs whose transverse momenta add up to nothing."""
        transverse = (math.hypot(self.final[leg].mass, self.limits.pt_min[leg]) for leg in members(legs))
        return max(self.lightest(legs), sum(transverse))

    @property
    def least_energy(self) -> float:
        """Of a collision that passes the cuts."""
        beams = sum(self.collision.masses) if self.collision.varies else 0.0
        return max(self.lightest_along_beam(self.everything), self.limits.least_energy, beams)

    @property
    def is_open(self) -> bool:
        """False if the cuts or the energy plainly leave no room."""
        limits, highest = self.limits, self.heaviest(self.everything)
        return (
            self.least_energy < highest
            and (self.collision.varies or self.collision.energy <= highest)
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
        by_pt = [pt for pt in (*self.limits.pt_min, self.limits.merging_scale) if pt]
        return float(min(by_pt or [scale for scale in scales if scale] or [0]))

    def can_follow_beam(self, leg: int) -> bool:
        """Whether the cuts let this leg run along the beam axis. Of two legs, each balances the other."""
        legs = [0, 1] if len(self.final) == 2 else [leg]
        limits = self.limits
        is_bounded = (limits.eta_max[legs] < math.inf) | (limits.rapidity_max[legs] < math.inf)
        return not (limits.pt_min[legs].any() or is_bounded.any())

    def can_be_soft(self, legs: int) -> bool:
        """Whether the cuts let these massless legs have no energy."""
        rest, limits, own = self.everything ^ legs, self.limits, members(legs)
        masses = [leg.mass for leg in self.final]
        hard = limits.pt_min[own].any() or (limits.mass_min[own] > masses).any()
        hard = hard or limits.energy_min[own].any()
        if self.collision.varies:  # the beams then bring only the energy that the rest needs
            return not hard and rest > 0
        return not hard and rest.bit_count() > 1 and self.heaviest(rest) == self.collision.energy

    def names(self, legs: int) -> list[str]:
        return [self.final[leg].particle.name for leg in members(legs)]
