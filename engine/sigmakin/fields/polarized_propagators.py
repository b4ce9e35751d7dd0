"""Propagators of polarised resonances (Buarque Franzosi et al., arXiv:1912.01725).

The numerator is the product of helicity states whose mass is the resonance's own √p², so that a helicity has
a meaning off the mass shell too. One helicity ±1 is always a fermion's.
"""

from collections.abc import Sequence
from typing import Any

from sigmakin.fields.algebra import ZERO, Complex, Field, dot
from sigmakin.fields.wavefunctions import propagate
from sigmakin.kernel.trace import Real, Value, apply, select
from sigmakin.model.model import FERMION
from sigmakin.process.definition import LONGITUDINAL, TRANSVERSE

_AT_REST = 1e-5  # a speed below this may be only the rounding of the products' momenta, and has no direction


def helicity_frame(helicities: tuple[int, ...], momentum: Sequence[Any], mass: Value) -> list[Real]:
    """The numbers that `propagate_polarized` needs to project on these helicities.

    For a longitudinal vector boson they are its polarisation vector. Otherwise they are the direction of
    flight, which for a fermion is followed by its off-shell mass.
    """
    energy, px, py, pz = momentum
    square = px * px + py * py + pz * pz
    at_rest = square < energy * energy * _AT_REST**2
    inverse = apply("inverse_root", square)
    axis = [select(at_rest, rest, part * inverse) for part, rest in ((px, 0.0), (py, 0.0), (pz, 1.0))]
    if helicities == TRANSVERSE:
        return [*axis]
    virtuality = (energy - pz) * (energy + pz) - px * px - py * py
    inverse_mass = apply("inverse_root", virtuality)
    if helicities == LONGITUDINAL:
        length = select(at_rest, 0.0, square * inverse)
        return [length * inverse_mass, *(part * (energy * inverse_mass) for part in axis)]
    return [*axis, select(mass < 0.0, -virtuality, virtuality) * inverse_mass]


def propagate_polarized(
    helicities: tuple[int, ...], source: Field, momentum: Field, denominator: Complex, frame: Field
) -> Field:
    """Like `propagate`, but passes only these helicities. `frame` comes from `helicity_frame`."""
    if helicities == LONGITUDINAL:
        along = -(dot(frame, source) * denominator)
        return [part * along for part in frame]
    x, y, z = frame[:3]
    if helicities == TRANSVERSE:
        along = x * source[1] + y * source[2] + z * source[3]
        return [ZERO, *((part - n * along) * denominator for part, n in zip(source[1:], frame, strict=True))]
    # An outgoing fermion is a v spinor, whose halves have the spin opposite to its helicity.
    turned = [
        part
        for up, down in (source[:2], source[2:])
        for part in (z * up + (x - y * 1j) * down, (x + y * 1j) * up - z * down)
    ]
    projected = [part - other * helicities[0] for part, other in zip(source, turned, strict=True)]
    return propagate(FERMION, projected, momentum, denominator * 0.5, frame[3].re)
