"""A beam can decay, and one of its products can then hit the other beam as a real particle.

The exchanged propagator is on its shell there, and only the size of the beams limits the cross section
(Melnikov and Serbo, hep-ph/9601221).
"""

import math
from collections.abc import Sequence

import numpy as np

from sigmakin.generation.topology import Line, Propagator, Topology
from sigmakin.process.currents import members

_NARROWEST_EXCHANGE = 1e-3  # Γ/M; the grid of an angle would step over a narrower peak in t
_PION_MASS = 0.135  # GeV
_ANGLES = 257  # at which the decay is tried against the cuts


def reach_on_shell(topology: Topology, exchange: Propagator, beam: int) -> dict[int, float]:
    """The largest transverse momentum that legs can have while the exchanged particle is real.

    A cut above it, on any one of them, removes the pole. The result is empty if there is no pole to remove.
    """
    line, sides = topology.lines[exchange.pdg], topology.sides(exchange)
    side, mass = sides[beam], topology.collision.masses[beam]
    own = members(side)
    products = [line, *(topology.final[leg] for leg in own)]
    if mass <= topology.lightest(side) + line.mass or is_below_hadrons(mass, products):
        return {}
    if topology.width(exchange) > _NARROWEST_EXCHANGE * line.mass:
        return {}
    # No product of the decay can have more transverse momentum than it has in the beam's rest frame.
    reach = {
        leg: _breakup(mass, topology.final[leg].mass, line.mass + _lightest_without(topology, side, leg))
        for leg in own
    }
    if any(topology.limits.pt_min[leg] >= reach[leg] for leg in own):
        return {}
    across = _on_shell_transverse_momenta(topology, line, beam, side)
    if not across.size:
        return {}
    if len(topology.final) == 2:
        reach = dict.fromkeys((own[0], 1 - own[0]), float(across.max()))
    return reach


def _on_shell_transverse_momenta(topology: Topology, line: Line, beam: int, side: int) -> np.ndarray:
    """Of the side, at those angles of the beam's decay that the other side's mass and the cuts allow.

    The side is taken at its lightest, which gives the widest range.
    """
    collision, limits, rest = topology.collision, topology.limits, topology.everything ^ side
    mass, other_mass, side_mass = collision.masses[beam], collision.masses[1 - beam], topology.lightest(side)
    size = _breakup(mass, side_mass, line.mass)
    # In the decaying beam's rest frame, the rest's squared mass is linear in the cosine of the decay angle.
    other_energy = (collision.energy**2 - mass**2 - other_mass**2) / (2 * mass)
    middle = line.mass**2 + other_mass**2 + 2 * math.hypot(size, line.mass) * other_energy
    slope = 2 * size * math.sqrt(other_energy**2 - other_mass**2)
    lightest = topology.lightest(rest)
    heaviest = topology.heaviest(rest) if rest.bit_count() > 1 else lightest
    lowest, highest = max((lightest**2 - middle) / slope, -1), min((heaviest**2 - middle) / slope, 1)
    if lowest > highest:
        return np.empty(0)
    cosines = np.linspace(lowest, highest, _ANGLES)
    across = size * np.sqrt(1 - cosines**2)
    energy, momentum = abs(collision.beams[beam, [0, 3]])
    along = (momentum * math.hypot(size, side_mass) - energy * size * cosines) / mass
    with np.errstate(divide="ignore", invalid="ignore"):
        eta = np.nan_to_num(abs(np.arcsinh(along / across)))
    passes = np.ones(_ANGLES, bool)
    for legs in (side, rest):
        if legs.bit_count() == 1:
            leg = members(legs)[0]
            passes &= (across >= limits.pt_min[leg]) & (eta <= limits.eta_max[leg])
            passes &= across.min() <= limits.pt_max[leg]
    return across[passes]


def is_below_hadrons(mass: float, products: Sequence[Line]) -> bool:
    """Massless quarks would let an electron decay. That pole is an artefact, and too weak to be drawn."""
    return mass < _PION_MASS and any(product.particle.color != 1 for product in products)


def _lightest_without(topology: Topology, legs: int, leg: int) -> float:
    return topology.lightest(legs ^ 1 << leg) if legs != 1 << leg else 0.0


def _breakup(mass: float, first: float, second: float) -> float:
    """The momentum of either product of a two-body decay."""
    return math.sqrt(max(mass**2 - (first + second) ** 2, 0) * (mass**2 - (first - second) ** 2)) / (2 * mass)
