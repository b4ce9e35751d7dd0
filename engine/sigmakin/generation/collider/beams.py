"""The option `beams`: what collides, with what energy, and what each beam holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from sigmakin.beams.density import ABSENT
from sigmakin.beams.leptons import FLUX_MASSES
from sigmakin.beams.sets import PROTON, Pdf, load_pdf
from sigmakin.errors import InputError
from sigmakin.generation.collider.options import checked_number, checked_object
from sigmakin.generation.collision import ENERGY_RANGE, Collision

PARTICLES = {"p": PROTON, "p~": -PROTON, "e-": 11, "e+": -11, "mu-": 13, "mu+": -13}
_PROTON_MASS = 0.938  # GeV, as in MadEvent
_PHOTON, _ELECTRON = 22, 11


class Content(IntEnum):
    """What the beam brings to the collision."""

    ITSELF = 0  # with all its energy
    PARTONS = 1
    RADIATING = 2  # itself, after initial-state radiation
    PHOTONS = 3


_LEPTON_CONTENTS = {"isronlyll": Content.RADIATING, "iww": Content.PHOTONS}


@dataclass(frozen=True)
class Beam:
    energy: float
    particle: int | None = None  # None for whatever the process begins with
    content: Content = Content.ITSELF
    polarization: float = 0.0
    pdf_digest: str = ""
    pdf: Pdf | None = field(default=None, compare=False, repr=False)

    @classmethod
    def parse(cls, subject: str, given: object) -> "Beam":
        settings = checked_object(subject, given, ("particle", "energy", "pdf", "polarization"))
        energy = checked_number(f"the energy of {subject}", settings.get("energy"), *ENERGY_RANGE)
        polarization = checked_number(
            f"the polarization of {subject}", settings.get("polarization", 0), -1, 1
        )
        name, label = settings.get("particle"), settings.get("pdf")
        if name is not None and not (isinstance(name, str) and name in PARTICLES):
            raise InputError(f"the particle of {subject} is {name!r:.40}; choose from {', '.join(PARTICLES)}")
        particle = PARTICLES.get(name or "")
        content = _LEPTON_CONTENTS.get(label) if isinstance(label, str) else None
        if particle in (PROTON, -PROTON):
            if label is None or content:
                raise InputError(f"{subject} is a hadron, so its pdf must name a set of parton densities")
            if polarization:
                raise InputError(f"{subject} is a hadron, which cannot be polarised")
            pdf = load_pdf(label)
            return cls(energy, particle, Content.PARTONS, 0.0, pdf.digest, pdf)
        if label is None:
            return cls(energy, particle, Content.ITSELF, polarization)
        if not (particle and content) or (content is Content.RADIATING and abs(particle) != _ELECTRON):
            raise InputError(
                f"the pdf of {subject} is {label!r:.40}, and its particle {name!r}; parton densities "
                "need 'p' or 'p~', 'isronlyll' needs 'e-' or 'e+', and 'iww' needs a lepton"
            )
        if polarization and content is Content.PHOTONS:
            raise InputError(f"{subject} brings photons by 'iww', which cannot be polarised")
        return cls(energy, particle, content, polarization)

    def holds(self, pdg: int) -> bool:
        if self.pdf and self.particle:
            return self.pdf.column(pdg, self.particle) != ABSENT
        return pdg == _PHOTON if self.content is Content.PHOTONS else self.particle in (None, pdg)

    @property
    def is_broad(self) -> bool:
        """Whether the share of its energy that collides is spread over the whole range."""
        return self.content in (Content.PARTONS, Content.PHOTONS)

    @property
    def flux_mass(self) -> float:
        return FLUX_MASSES.get(abs(self.particle or 0), 0.0)


@dataclass(frozen=True)
class Collider:
    beams: tuple[Beam, Beam]  # the first flies along +z

    @classmethod
    def parse(cls, given: object) -> "Collider":
        if not isinstance(given, list | tuple) or len(given) != 2:
            example = '{"particle": "p", "energy": 6800, "pdf": "CT18NNLO"}'
            raise InputError(f"beams is {given!r:.40}; give a list of two objects such as {example}")
        first, second = Beam.parse("the first beam", given[0]), Beam.parse("the second beam", given[1])
        if first.pdf and second.pdf and first.pdf_digest != second.pdf_digest:
            raise InputError(
                "the two beams have different parton densities, so α_s is ambiguous; give one set"
            )
        return cls((first, second))

    @property
    def pdf(self) -> Pdf | None:
        return self.beams[0].pdf or self.beams[1].pdf

    @property
    def varies(self) -> bool:
        return any(beam.content for beam in self.beams)

    @property
    def is_polarized(self) -> bool:
        return any(beam.polarization for beam in self.beams)

    def holds(self, initial: Sequence[int]) -> bool:
        return all(beam.holds(pdg) for beam, pdg in zip(self.beams, initial, strict=True))

    def collision(self, masses: Sequence[float]) -> Collision:
        """Of incoming particles with these masses. If its energy varies, this is the highest."""
        plus, minus = self._total(masses)
        return Collision.of(masses, math.sqrt(plus * minus), self.varies)

    def rapidity(self, masses: Sequence[float]) -> float:
        """Of the two whole beams together, in the laboratory."""
        plus, minus = self._total(masses)
        return math.log(plus / minus) / 2

    def _total(self, masses: Sequence[float]) -> tuple[float, float]:
        """E + pz and E − pz of the two whole beams together."""
        own = self._masses(masses)
        forward, backward = self._reaches(own)
        return forward + own[1] * own[1] / backward, backward + own[0] * own[0] / forward

    def _masses(self, masses: Sequence[float]) -> list[float]:
        """A proton's mass counts only against a beam of fixed energy, as in a fixed target."""
        of_proton = 0.0 if all(beam.content for beam in self.beams) else _PROTON_MASS
        return [
            of_proton if beam.pdf else 0.0 if beam.content else abs(mass)
            for beam, mass in zip(self.beams, masses, strict=True)
        ]

    def _reaches(self, masses: Sequence[float]) -> list[float]:
        """E + |p| of each beam."""
        for beam, mass in zip(self.beams, masses, strict=True):
            if beam.energy < mass:
                raise InputError(f"a beam's energy of {beam.energy:g} GeV is below its mass, {mass:g} GeV")
        return [
            beam.energy + math.sqrt((beam.energy - mass) * (beam.energy + mass))
            for beam, mass in zip(self.beams, masses, strict=True)
        ]
