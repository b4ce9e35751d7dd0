"""The wavefunctions and the propagators' numerators of spin 3/2 and spin 2.

The wavefunctions are built from those of a vector and a fermion with the same momentum. The massive
numerators are those of Rarita and Schwinger and of Fierz and Pauli, and the massless ones are in Feynman and
de Donder gauge. Each is the sum over the wavefunctions on the mass shell, up to terms that a conserved
source does not feel.
"""

import math
from collections.abc import Callable

from sigmakin.fields.algebra import ZERO, Complex, Field, add, dot, scaled, slash, unit_vector
from sigmakin.fields.spins import SpinState, from_rows, rows_of
from sigmakin.model.model import TENSOR, VECTOR_SPINOR
from sigmakin.process.lorentz import METRIC

ByState = Callable[[SpinState], Field]

# Each state of a tensor as a sum of products of two states of a vector, with the signed squares of weights.
_TENSORS: dict[SpinState, list[tuple[SpinState, SpinState, float]]] = {
    0: [(0, 0, 2 / 3), ("x", "x", -1 / 6), ("y", "y", -1 / 6)],
    "x": [("x", "x", 1 / 2), ("y", "y", -1 / 2)],
    "y": [("x", "y", 1 / 2), ("y", "x", 1 / 2)],
    "x0": [("x", 0, 1 / 2), (0, "x", 1 / 2)],
    "y0": [("y", 0, 1 / 2), (0, "y", 1 / 2)],
    **{side: [(side, 0, 1 / 2), (0, side, 1 / 2)] for side in (-1, 1)},
    **{2 * side: [(side, side, 1)] for side in (-1, 1)},
}


def tensor_state(state: SpinState, vector: ByState) -> Field:
    rows = [[ZERO] * 4] * 4
    for first, second, square in _TENSORS[state]:
        row = scaled(vector(first), math.copysign(math.sqrt(abs(square)), square))
        rows = [add(total, scaled(row, part)) for total, part in zip(rows, vector(second), strict=True)]
    return from_rows(TENSOR, rows)


def vector_spinor_state(
    helicity: int, vector: ByState, spinor: ByState, velocity: Field, mass_sign: Complex
) -> Field:
    """The state of helicity ±3/2 or ±1/2, which is given as ±3 or ±1.

    `velocity` is the momentum that flows in, divided by the mass. It and the mass's sign matter for ±1/2
    only. That state is the part of (longitudinal vector) × spinor that has no γ-trace. A helicity spinor is
    an eigenstate of γ5 × (longitudinal vector slashed), which spares the cancellations of a light particle.
    """
    side = 1 if helicity > 0 else -1
    own = spinor(side)
    if abs(helicity) == 3:
        return from_rows(VECTOR_SPINOR, [scaled(own, part) for part in vector(side)])
    trace = scaled([-own[0], -own[1], own[2], own[3]], mass_sign * (-side / math.sqrt(6)))
    rows = [
        add(scaled(own, part * math.sqrt(3 / 2)), _gamma_plus(axis, velocity, trace))
        for axis, part in enumerate(vector(0))
    ]
    return from_rows(VECTOR_SPINOR, rows)


def tensor_numerator(source: Field, momentum: Field, inverse_mass_squared: Complex | None) -> Field:
    """With P = g − pp/m², this is P S P − P tr(P S) / 3. Without a mass, it is S − g tr(S) / 2."""
    rows = rows_of(TENSOR, source)
    trace = sum((rows[axis][axis] * sign for axis, sign in enumerate(METRIC)), ZERO)
    if inverse_mass_squared is None:
        diagonal = trace * -0.5
    else:
        divergence = scaled([dot(row, momentum) for row in rows], inverse_mass_squared)
        longitudinal = dot(divergence, momentum)
        diagonal = (longitudinal - trace) * (1 / 3)
        # All terms with a momentum have the form p v + v p.
        along = (longitudinal - diagonal) * inverse_mass_squared * 0.5
        v = [p * along - part for p, part in zip(momentum, divergence, strict=True)]
        rows = [add(add(row, scaled(v, momentum[n])), scaled(momentum, v[n])) for n, row in enumerate(rows)]
    return from_rows(
        TENSOR, [add(row, scaled(unit_vector(n), diagonal * METRIC[n])) for n, row in enumerate(rows)]
    )


def vector_spinor_numerator(source: Field, flowing: Field, mass: Complex | None) -> Field:
    """`flowing` is the momentum q that goes with the spinor, as in a fermion's q̸ + m."""
    rows = rows_of(VECTOR_SPINOR, source)
    if mass is None:  # γ^ν q̸ γ^μ S_ν / 2
        rows = [_gamma_trace([slash(flowing, _gamma(axis, row)) for row in rows]) for axis in range(4)]
        return scaled(from_rows(VECTOR_SPINOR, rows), 0.5)
    # −(q̸ + m) (S^μ − u^μ u·S) − (γ^μ + u^μ) (q̸ − m) (γ·S + u·S) / 3, where u = q / m
    velocity = scaled(flowing, mass.inverse())
    divergence = [dot(velocity, list(column)) for column in zip(*rows, strict=True)]
    trace = add(_gamma_trace(rows), divergence)
    trace = scaled(add(slash(flowing, trace), scaled(trace, -mass)), -1 / 3)
    result = []
    for axis, row in enumerate(rows):
        across = add(scaled(divergence, velocity[axis]), scaled(row, -1))
        result.append(
            add(add(slash(flowing, across), scaled(across, mass)), _gamma_plus(axis, velocity, trace))
        )
    return from_rows(VECTOR_SPINOR, result)


def _gamma(axis: int, spinor: Field) -> Field:
    """γ^μ ψ, with an upper index."""
    return slash(scaled(unit_vector(axis), METRIC[axis]), spinor)


def _gamma_plus(axis: int, vector: Field, spinor: Field) -> Field:
    """(γ^μ + v^μ) ψ."""
    return add(_gamma(axis, spinor), scaled(spinor, vector[axis]))


def _gamma_trace(rows: list[Field]) -> Field:
    """γ_μ ψ^μ."""
    slashed = [slash(unit_vector(axis), row) for axis, row in enumerate(rows)]
    return [sum(parts, ZERO) for parts in zip(*slashed, strict=True)]
