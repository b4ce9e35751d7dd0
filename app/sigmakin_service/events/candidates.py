"""The s-channel propagators of a subprocess that an event may list as resonances.

Sets of legs are bit masks. The rules for what is on shell are those of MadEvent's `cut_bw`, in myamp.f.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sigmakin.compiler.resolution import Resolved
from sigmakin.generation.windows import DEFAULT_WIDTHS, Resonance
from sigmakin.model.model import Particle
from sigmakin.process.currents import members
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.family import Member
from sigmakin.process.s_channels import final_side

_BROADEST = 0.1  # width over mass; a broader particle has no mass worth keeping
_NARROWEST = 1e-6  # width over mass; MadEvent's `small_width_treatment`
_GLUON, _Z, _W = 21, 23, 24
_QUARKS, _CHARGED_LEPTONS = (1, 2, 3, 4, 5), (11, 13, 15)


def invariant_mass(momenta: np.ndarray) -> np.ndarray:
    energy, x, y, z = np.moveaxis(momenta**2, -1, 0)
    return np.sqrt(np.abs(energy - x - y - z))


class DiagramLine(NamedTuple):
    legs: int  # the final legs that it decays into
    particle: Particle

    def excludes(self, other: "DiagramLine") -> bool:
        """Whether one event cannot list both. Of a particle before and after it radiates, one is listed."""
        shared = self.legs & other.legs
        is_nested = shared in (self.legs, other.legs) and self.legs != other.legs
        return bool(shared) and (not is_nested or self.particle == other.particle)


def _vetoed(definition: ProcessDefinition) -> frozenset[int]:
    """What a `$` keeps off its mass shell. Events on that peak come from other diagrams."""
    return definition.vetoed_resonances.union(*map(_vetoed, definition.decays))


def pdg_ids_of(member: Member) -> list[int]:
    """In the caller's order of legs."""
    legs = (*member.flavours.initial, *member.flavours.stable)
    return [legs[member.order.index(position)].pdg for position in range(len(legs))]


class Candidates:
    """Arrays have one column for each of `propagators`, in which mothers come before their daughters."""

    def __init__(
        self,
        resolved: Resolved,
        member: Member,
        decayed: Sequence[Resonance],
        bwcutoff: float = DEFAULT_WIDTHS,
    ) -> None:
        """`decayed` is what the decay chain names. A particle is on shell within `bwcutoff` widths."""
        self._particles, self._pdg_ids = resolved.source.interactions.particles, pdg_ids_of(member)
        self._incoming, self._legs = len(member.flavours.initial), len(self._pdg_ids)
        self._values, self._bwcutoff = resolved.point.masses, bwcutoff

        own, vetoed = member.s_channels.reordered(member.order), _vetoed(member.flavours.definition)
        chain = {DiagramLine(legs << self._incoming, self._particles[pdg]) for legs, pdg in decayed}
        found = {DiagramLine(legs, self._particles[pdg]) for legs, pdg in own.lines if pdg not in vetoed}
        others = {line for line in found if self._has_peak(line) and not any(map(line.excludes, chain))}
        self.propagators = lines = sorted(
            chain | others, key=lambda line: (members(line.legs)[0], -line.legs, line.particle.pdg)
        )
        always = [line in chain or (line.legs, line.particle.pdg) in own.in_every_diagram for line in lines]
        self.in_every_diagram = np.array(always, bool)
        self.legs = np.array([line.legs for line in lines], int)
        self.pdg_ids = np.array([line.particle.pdg for line in lines], int)
        self._in_chain = np.array([line in chain for line in lines], bool)
        self._excludes = np.array([[one.excludes(other) for other in lines] for one in lines], bool)
        self._masses, self._widths = np.reshape([self._shape(line.particle) for line in lines], (-1, 2)).T
        self._products = (self.legs[:, None] >> np.arange(self._legs) & 1).astype(float)
        self.z_over_photon = self._z_over_photon(own.from_photon_or_z) if lines and not always[0] else 0.0
        # Subprocesses of one kind differ only in their colours and in the value of `z_over_photon`.
        self.kind = (
            tuple(zip(lines, self.in_every_diagram, self._in_chain, strict=True)),
            not self.z_over_photon,
        )

    def invariant_masses(self, momenta: np.ndarray) -> np.ndarray:
        """Each event's mass of each candidate's decay products. The methods below take it as `masses`."""
        return invariant_mass(self._products @ momenta)

    def z_share(self, masses: np.ndarray, z_over_photon: np.ndarray) -> np.ndarray:
        """The chance that a lepton pair comes from the Z boson, whose diagrams are the photon's twins."""
        square = masses[:, 0] ** 2
        z = z_over_photon * square**2
        return z / (z + (square - self._masses[0] ** 2) ** 2 + (self._masses[0] * self._widths[0]) ** 2)

    def peak_heights(self, masses: np.ndarray) -> np.ndarray:
        """Each event's Breit-Wigner factors: 0 off shell, and infinite for what a decay chain names."""
        widths = np.maximum(self._widths, _NARROWEST * self._masses)
        on_shell = np.abs(masses - self._masses) < self._bwcutoff * widths
        denominators = (masses**2 - self._masses**2) ** 2 + (self._masses * widths) ** 2
        heights = np.divide(1, denominators, out=np.zeros_like(masses), where=on_shell)
        return np.where(self._in_chain, np.inf, heights)

    def without_conflicts(self, heights: np.ndarray) -> np.ndarray:
        """Which of those with a height are listed. Of two that exclude each other, the higher peak is."""
        listed = np.isinf(heights)
        left = np.where(listed, 0, heights)
        while len(events := np.flatnonzero(left.any(axis=1))):
            highest = left[events].argmax(axis=1)
            listed[events, highest] = True
            left[events] *= ~self._excludes[highest]
        return listed

    def in_diagram(self, propagators: Sequence[Mapping[str, Any]]) -> list[bool]:
        """Which candidates are among the `propagators` of an entry of `BridgeLike.channels`."""
        own = {
            (
                final_side(sum(1 << leg for leg in line["legs"]), self._incoming, self._legs),
                abs(line["pdg_id"]),
            )
            for line in propagators
        }
        return [(legs, abs(particle.pdg)) in own for legs, particle in self.propagators]

    def _shape(self, particle: Particle) -> tuple[float, float]:
        mass, width = (abs(self._values[name]) if name else 0.0 for name in (particle.mass, particle.width))
        return mass, width

    def _has_peak(self, line: DiagramLine) -> bool:
        """A particle that is among its own products only radiates, as the top does in t* → t g."""
        mass, width = self._shape(line.particle)
        radiates = any(self._pdg_ids[leg] == line.particle.pdg for leg in members(line.legs))
        return 0 < width < _BROADEST * mass and not radiates

    def _z_over_photon(self, from_photon_or_z: Collection[int]) -> float:
        """For a pair of charged leptons among partons, the ratio of the two bosons' squared couplings.

        The couplings are those of the Standard Model, summed over the quarks. It is 0 for any other process.
        """
        (line, *others), particles = self.propagators, self._particles
        pair = [abs(self._pdg_ids[leg]) for leg in members(line.legs)]
        rest = [abs(pdg) for leg, pdg in enumerate(self._pdg_ids) if not line.legs >> leg & 1]
        quarks = [pdg for pdg in rest if pdg != _GLUON]
        is_pair = line.particle.pdg == _Z and len(pair) == 2 and pair[0] == pair[1] in _CHARGED_LEPTONS
        if others or not (is_pair and quarks and set(quarks) <= set(_QUARKS) and _W in particles):
            return 0.0
        sine_squared = 1 - (self._shape(particles[_W])[0] / self._masses[0]) ** 2
        if line.legs not in from_photon_or_z or not 0 < sine_squared < 1:
            return 0.0

        def ratio(fermions: list[int]) -> float:
            """Of the means over the two chiralities."""
            charges = np.abs([-1 if pdg > 6 else -1 / 3 if pdg % 2 else 2 / 3 for pdg in fermions])
            right, left = charges * sine_squared, 0.5 - charges * sine_squared
            return (left @ left + right @ right) / (2 * sine_squared * (1 - sine_squared) * charges @ charges)

        return ratio(pair) * ratio(quarks)
