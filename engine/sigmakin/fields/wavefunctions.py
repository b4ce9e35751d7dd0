"""The wavefunctions of external particles, and propagators.

Each wavefunction may carry any phase, since only squared amplitudes are used. Vectors are in the gauge of
HELAS (Murayama et al., KEK 91-11). An external momentum is physical: its energy is positive.
"""

import functools
import math
from collections.abc import Callable, Sequence

from sigmakin.fields.algebra import ONE, ZERO, Complex, Field, Sparsity, add, dot, scaled, slash
from sigmakin.fields.higher_spins import (
    ByState,
    tensor_numerator,
    tensor_state,
    vector_spinor_numerator,
    vector_spinor_state,
)
from sigmakin.fields.spins import COMPONENTS, ROWS, SpinState
from sigmakin.kernel.trace import Real, Value, apply, select
from sigmakin.model.model import FERMION, HELICITIES, SCALAR, TENSOR, VECTOR, VECTOR_SPINOR, is_fermion

_TINY = 1e-200  # a squared length below this has no direction


def spinors(
    momentum: Sequence[Value], mass: Value | None, incoming: bool, states: Sequence[SpinState]
) -> list[Field]:
    """The spinor of each helicity: u if incoming and v if outgoing, for particles and antiparticles alike.

    The mass may be negative, as it is for some Majorana fermions.
    """
    energy, px, py, pz = momentum
    if mass is None:
        along = energy + abs(pz)
        is_backward = pz < 0.0
        large, small = apply("inverse_root", along), 0
    else:
        square = px * px + py * py + pz * pz
        at_rest = square < _TINY
        length = select(at_rest, 0.0, square * apply("inverse_root", square))
        along = select(at_rest, 2.0, length + abs(pz))
        is_backward = (pz < 0.0) & ~at_rest
        norm = apply("inverse_root", select(at_rest, 2.0, length + length) * along * (energy + length))
        large, small = (energy + length) * norm, mass * norm
    # Two choices of phase, so that neither hemisphere needs the difference |p| − |pz|.
    up = Complex(select(is_backward, px, along), select(is_backward, -py, 0.0))
    down = Complex(select(is_backward, along, px), select(is_backward, 0.0, py))
    halves = {1: [up, down], -1: [Complex(-down.re, down.im), Complex(up.re, -up.im)]}

    def spinor(helicity: int) -> Field:
        spin = helicity if incoming else -helicity
        left, right = (small, large) if spin > 0 else (large, small)
        left_half = [part * left for part in halves[spin]]
        right_half = [part * (right if incoming else -right) for part in halves[spin]]
        return left_half + right_half

    return [spinor(int(state)) for state in states]


def polarizations(
    momentum: Sequence[Value], mass: Value | None, incoming: bool, states: Sequence[SpinState]
) -> list[Field]:
    """The polarisation vector of each state. "x" lies in the plane of the momentum and the z axis."""
    energy, px, py, pz = momentum
    transverse = px * px + py * py
    on_axis = transverse < _TINY
    inverse = apply("inverse_root", transverse)
    cos_phi = select(on_axis, 1.0, px * inverse)
    sin_phi = select(on_axis, 0.0, py * inverse)
    square = transverse + pz * pz
    at_rest = square < _TINY
    inverse_length = apply("inverse_root", square)
    cos_theta = select(at_rest, 1.0, pz * inverse_length)
    sin_theta = select(on_axis, 0.0, transverse * inverse * inverse_length)
    x = [ZERO, Complex(cos_theta * cos_phi), Complex(cos_theta * sin_phi), Complex(-sin_theta)]
    y = [ZERO, Complex(-sin_phi), Complex(cos_phi), ZERO]

    def vector(state: SpinState) -> Field:
        if isinstance(state, str):
            return x if state == "x" else y
        if state:
            return [
                (a + b * circular_phase(state, incoming)) * math.sqrt(0.5) for a, b in zip(x, y, strict=True)
            ]
        assert mass is not None
        boost = energy * apply("inverse", mass)
        length = select(at_rest, 0.0, square * inverse_length)
        space = sin_theta * cos_phi, sin_theta * sin_phi, cos_theta
        return [Complex(length * apply("inverse", mass)), *(Complex(boost * part) for part in space)]

    return [vector(state) for state in states]


def tensors(
    momentum: Sequence[Value], mass: Value | None, incoming: bool, states: Sequence[SpinState]
) -> list[Field]:
    """The polarisation tensor of each state."""
    vector = _by_state(polarizations, momentum, mass, incoming)
    return [tensor_state(state, vector) for state in states]


def vector_spinors(
    momentum: Sequence[Value], mass: Value | None, incoming: bool, states: Sequence[SpinState]
) -> list[Field]:
    """The wavefunction of spin 3/2 for each helicity."""
    vector = _by_state(polarizations, momentum, None if mass is None else abs(mass), incoming)
    spinor = _by_state(spinors, momentum, mass, incoming)
    per_mass = 0 if mass is None else apply("inverse", mass if incoming else -mass)
    velocity = [Complex(part * per_mass) for part in momentum]
    mass_sign = Complex(1 if mass is None else select(mass < 0.0, -1.0, 1.0))
    return [vector_spinor_state(int(state), vector, spinor, velocity, mass_sign) for state in states]


Wavefunctions = Callable[[Sequence[Value], Value | None, bool, Sequence[SpinState]], list[Field]]
WAVEFUNCTIONS: dict[int, Wavefunctions] = {
    FERMION: spinors,
    VECTOR: polarizations,
    VECTOR_SPINOR: vector_spinors,
    TENSOR: tensors,
}


def _by_state(build: Wavefunctions, momentum: Sequence[Value], mass: Value | None, incoming: bool) -> ByState:
    return functools.cache(lambda state: build(momentum, mass, incoming, [state])[0])


def circular_phase(helicity: int, incoming: bool) -> complex:
    """The state of that helicity is (x + phase × y) / √2."""
    return 1j * (helicity if incoming else -helicity)


def external_sparsity(spin: int, massive: bool, incoming: bool, states: Sequence[SpinState]) -> Sparsity:
    """The parts of an external wavefunction that can differ from zero in any of these states."""
    if spin == SCALAR:
        return ONE
    if spin == FERMION:
        spins = {int(state) if incoming else -int(state) for state in states}
        return (massive or -1 in spins,) * 4 + (massive or 1 in spins,) * 4
    if spin != VECTOR:  # the outermost helicities are made of transverse vectors, and have no first row
        is_transverse = set(states) <= {HELICITIES[spin][0], HELICITIES[spin][-1], "x", "y"}
        absent = ROWS[spin][0] if is_transverse else ()
        parts = (True, any(isinstance(state, int) and state for state in states))
        return tuple(part and place not in absent for place in range(COMPONENTS[spin]) for part in parts)
    return (0 in states, False) + (True, -1 in states or 1 in states) * 3


def pole(momentum: Sequence[Real], mass: Value | None, width: Value | None) -> Complex:
    """The denominator of a propagator, 1 / (p² − m² + i|m|Γ)."""
    energy, px, py, pz = momentum
    offset = (energy - pz) * (energy + pz) - px * px - py * py - (0 if mass is None else mass * mass)
    if mass is None or width is None:
        return Complex(apply("inverse", offset))
    damping = abs(mass) * width
    inverse = apply("inverse", offset * offset + damping * damping)
    return Complex(offset * inverse, -damping * inverse)


def mass_term(spin: int, mass: Value, width: Value | None) -> Complex:
    """What `propagate` needs of a mass μ: itself for a fermion, and 1/μ² for a boson.

    With a width, μ is the complex mass √(m² − i|m|Γ), whose real part has the sign of m.
    """
    if width is None:
        return Complex(mass if is_fermion(spin) else apply("inverse", mass * mass))
    size = abs(mass)
    modulus_squared = mass * mass + width * width  # of μ² / m
    if not is_fermion(spin):
        inverse = apply("inverse", size * modulus_squared)
        return Complex(size * inverse, width * inverse)
    sum_of_sizes = size + apply("sqrt", modulus_squared)
    real = apply("sqrt", 0.5 * size * sum_of_sizes)
    real = select(mass < 0.0, -real, real)
    return Complex(real, select(size < _TINY, 0.0, -real * width * apply("inverse", sum_of_sizes)))


def propagator_phase(spin: int) -> complex:
    """The constant factor that `propagate` leaves out, so that it can join the couplings."""
    return -1j if spin == VECTOR else 1j


def propagate(spin: int, source: Field, momentum: Field, denominator: Complex, mass: Complex | None) -> Field:
    """Multiply the field that leaves a vertex by its propagator, except for `propagator_phase`.

    The momentum is outgoing. `mass` is the `mass_term`, or None for a massless particle.
    """
    if spin == FERMION and mass is None:
        return slash([-(part * denominator) for part in momentum], source)
    if spin == FERMION and mass is not None:
        source = add(scaled(source, mass), slash([-part for part in momentum], source))
    elif spin == VECTOR and mass is not None:  # unitary gauge
        longitudinal = dot(momentum, source) * mass
        source = [part - along * longitudinal for part, along in zip(source, momentum, strict=True)]
    elif spin == VECTOR_SPINOR:
        source = vector_spinor_numerator(source, scaled(momentum, -1), mass)
    elif spin == TENSOR:
        source = tensor_numerator(source, momentum, mass)
    return scaled(source, denominator)
