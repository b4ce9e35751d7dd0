"""Says which propagators get their particle's width."""

from typing import NamedTuple

from sigmakin.model.model import SCALAR, Particle
from sigmakin.tasks.kinematics import Denominator


class WidthScheme(NamedTuple):
    """Widths are fixed, in the denominator 1 / (p² − m² + i|m|Γ)."""

    in_t_channels: bool = True  # as in MadGraph's standalone output; MadEvent leaves them out
    complex_masses: bool = False  # whether the mass in a numerator is √(m² − i|m|Γ)

    def width(self, particle: Particle, is_t_channel: bool) -> str | None:
        """The name of the parameter that gives this propagator's width, if it has one."""
        has_width = particle.mass is not None and (self.in_t_channels or not is_t_channel)
        return particle.width if has_width else None

    def denominator(self, particle: Particle, is_t_channel: bool, helicities: tuple[int, ...]) -> Denominator:
        """The task for this propagator. `helicities` are those of a polarised resonance."""
        damped = self.width(particle, is_t_channel) is not None
        spin = particle.spin if particle.mass else SCALAR
        is_complex = self.complex_masses and damped and spin != SCALAR and not helicities
        return Denominator(spin, bool(particle.mass), damped, helicities, is_complex)
