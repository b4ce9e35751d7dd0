"""The legs whose spin correlations can be asked for."""

from sigmakin.process.trees import Leg


def is_spin_leg(leg: Leg) -> bool:
    """Whether the leg is a gluon or a photon, and is summed over both of its polarisations."""
    return leg.is_gauge_boson and len(leg.helicities) == 2
