"""A check of a parameter point against the particles of a process."""

from collections.abc import Container

from sigmakin.errors import ParameterError
from sigmakin.model.model import VECTOR, Interactions, ParameterPoint
from sigmakin.process.rules import Mass


def require_vector_masses(
    symbols: Container[object], interactions: Interactions, point: ParameterPoint
) -> None:
    """A massive vector's propagator and polarisations divide by its mass."""
    for particle in interactions.particles.values():
        if particle.spin < VECTOR or not particle.mass or point.masses[particle.mass]:
            continue
        if Mass(particle.mass) in symbols:
            raise ParameterError(
                f"{particle.mass} is 0, but {particle.name} has a spin of 1 or more and a mass in this model"
            )
