"""The initial state: beam momenta in the centre-of-mass frame, and the flux."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from sigmakin.errors import InputError
from sigmakin.generation.errors import NoEventsError

PICOBARN_GEV2 = 0.3893793721e9  # (ħc)²
ENERGY_RANGE = 1e-6, 1e9  # GeV; powers of the energy must stay within double precision


@dataclass(frozen=True)
class Collision:
    energy: float
    masses: tuple[float, ...]  # one for a decay
    varies: bool = False  # whether the beams' densities give each event an energy of its own, up to `energy`

    @classmethod
    def of(cls, masses: Sequence[float], energy: object, varies: bool = False) -> "Collision":
        masses = tuple(abs(float(mass)) for mass in masses)
        if len(masses) == 1:
            if energy is not None and energy != masses[0]:
                raise InputError(f"a decay takes no energy: the particle is at rest, with {masses[0]:g} GeV")
            return cls(masses[0], masses)
        lowest, highest = ENERGY_RANGE
        if isinstance(energy, bool) or not isinstance(energy, Real) or not lowest <= float(energy) <= highest:
            accepted = f"the centre-of-mass energy in GeV, from {lowest:g} to {highest:g}"
            raise InputError(f"energy is {energy!r}; a collision needs {accepted}")
        if float(energy) <= sum(masses):
            raise InputError(f"an energy of {energy} GeV is not above the beams' masses, {sum(masses):g} GeV")
        return cls(float(energy), masses, varies)

    def require_several(self, outgoing: int) -> None:
        if outgoing < 2:
            kind = "without two beams of hadrons or photons" if self.varies else "at a fixed energy"
            raise InputError(f"phase space {kind} needs at least two final particles")

    def require_open(self, final_masses: Sequence[float]) -> None:
        if not self.varies:
            self.require_several(len(final_masses))
        if (threshold := sum(map(abs, final_masses))) >= self.energy:
            subject = "an energy" if len(self.masses) == 2 else "the decaying particle's mass"
            raise NoEventsError(
                f"{subject} of {self.energy:g} GeV is not above the threshold: "
                f"the final particles need more than {threshold:g} GeV"
            )

    @property
    def beams(self) -> np.ndarray:
        """The first flies along +z."""
        if len(self.masses) == 1:
            return np.array([[self.energy, 0, 0, 0]])
        total, difference = sum(self.masses) / self.energy, (self.masses[0] - self.masses[1]) / self.energy
        size = self.energy / 2 * math.sqrt((1 - total) * (1 + total) * (1 - difference) * (1 + difference))
        return np.array(
            [[math.hypot(m, size), 0, 0, z] for m, z in zip(self.masses, (size, -size), strict=True)]
        )

    @property
    def flux(self) -> float:
        """Turns |M|² dΦ into pb, or into GeV for a decay."""
        if len(self.masses) == 1:
            return 1 / (2 * self.energy)
        return PICOBARN_GEV2 / (4 * float(self.beams[0, 3]) * self.energy)
