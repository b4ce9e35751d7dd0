"""Says which propagators get their particle's width."""

from typing import NamedTuple

from sigmakin.model.model import Particle


class WidthScheme(NamedTuple):
    """Fixed widths, in the denominator 1 / (p² − m² + i|m|Γ)."""

    in_t_channels: bool = True  # as in MadGraph's standalone output; MadEvent leaves them out

    def width(self, particle: Particle, is_t_channel: bool) -> str | None:
        """The name of the parameter that gives this propagator's width, if it has one."""
        has_width = particle.mass is not None and (self.in_t_channels or not is_t_channel)
        return particle.width if has_width else None
