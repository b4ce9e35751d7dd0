"""The kT distances by which MadEvent clusters (ktscheme = 1), all squared."""

from sigmakin.generation.clustering.memory import ClusteringSettings
from sigmakin.generation.kinematics import Vector, dot, root
from sigmakin.kernel.trace import Value, apply, select

# Distances that would be equal are pulled apart by more than rounding, so that every device decides alike.
BACKWARD_HANDICAP = 1 + 1e-6  # an emission belongs to the beam in whose direction it flies
_PAIR_HANDICAP = 1 + 2e-6  # and to either beam rather than to a massive line
TIE_BREAK = 1e-8  # times a leg's number and a random sign, for the last two lines, whose pT balance
_MASSLESS = 1.0  # GeV²; a lighter line counts as massless


def from_beams(momentum: Vector, settings: ClusteringSettings) -> Value:
    """The transverse mass or, between lepton beams, the energy."""
    energy, along = momentum[0], momentum[3]
    return select(settings.has_beam_axis > 0, (energy - along) * (energy + along), energy * energy)


def durham(first: Vector, second: Vector) -> Value:
    """2 min(E₁², E₂²) (1 − cos θ)."""
    sizes = root(dot(first[1:], first[1:]) * dot(second[1:], second[1:]))
    energy = apply("min", first[0], second[0])
    return 2 * energy * energy * (1 - dot(first[1:], second[1:]) / sizes)


def pt_squared(momentum: Vector) -> Value:
    return momentum[1] * momentum[1] + momentum[2] * momentum[2]


def between(momenta: list[Vector], masses_squared: list[Value], settings: ClusteringSettings) -> Value:
    """Of two outgoing lines: max(m₁², m₂²) + 2 min(pT₁², pT₂²) (cosh Δη − cos Δφ).

    A massless line is as far from a massive one as from the beams, since only a soft emission is singular
    there. MadEvent makes that exception only with four jet flavours or more.
    """
    first, second = momenta
    across = [pt_squared(momentum) for momentum in momenta]
    sizes = root(dot(first[1:], first[1:]) * dot(second[1:], second[1:]))
    apart = 2 * (sizes - dot(first[1:], second[1:])) / root(across[0] * across[1])
    distance = apply("max", *masses_squared) + apply("min", *across) * apart
    for momentum, own, other in zip(momenta, masses_squared, masses_squared[::-1], strict=True):
        is_exception = (own < _MASSLESS) & (other >= _MASSLESS) & (settings.jet_flavours > 3)
        distance = select(is_exception, from_beams(momentum, settings) * _PAIR_HANDICAP, distance)
    return select(settings.has_beam_axis > 0, distance, durham(first, second))
