"""External states, vertices and propagators on arrays, in the conventions of `process.lorentz`.

A field has an array for each of the components of `fields.spins`. Every particle is outgoing, so a decaying
one has a negative energy.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sigmakin.fields.algebra import Complex, Field
from sigmakin.fields.higher_spins import ByState, tensor_state, vector_spinor_state
from sigmakin.fields.spins import ROWS, SpinState, from_rows, rows_of
from sigmakin.fields.wavefunctions import propagate, propagator_phase
from sigmakin.model.expressions import Scope, evaluate
from sigmakin.model.form_factors import scalar_products_in
from sigmakin.model.model import (
    FERMION,
    HELICITIES,
    SCALAR,
    TENSOR,
    VECTOR,
    VECTOR_SPINOR,
    ParameterPoint,
    Particle,
    is_fermion,
)
from sigmakin.model.source import FormFactor
from sigmakin.process.lorentz import METRIC, Atom, Monomial, SymbolicVector, on_rows, parity

NumericField = Sequence[Any] | np.ndarray  # of arrays that broadcast together, or of plain numbers

_PERMUTATIONS = [(order, parity(order)) for order in itertools.permutations(range(4))]
# Those of a form factor. Adding 0j makes a number complex, and puts one on a branch cut above the cut.
_FUNCTIONS: Scope = {
    "__builtins__": {},
    "re": np.real,
    "im": np.imag,
    "abs": np.abs,
    "less": lambda a, b: 1.0 * (np.real(a - b) < 0),
    "sqrt": lambda z: np.sqrt(z + 0j),
    "exp": np.exp,
    "log": lambda z: np.log(z + 0j),
    "where": np.where,
}


def dot(a: NumericField, b: NumericField) -> Any:
    return a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3]


def _slash(v: NumericField, spinor: NumericField) -> NumericField:
    plus, minus, lower, upper = v[0] + v[3], v[0] - v[3], v[1] + 1j * v[2], v[1] - 1j * v[2]
    a, b, c, d = spinor
    return [minus * c - upper * d, plus * d - lower * c, plus * a + upper * b, lower * a + minus * b]


def _mass_minus_slash(mass: float, momentum: NumericField, spinor: NumericField) -> NumericField:
    return [mass * part - slashed for part, slashed in zip(spinor, _slash(momentum, spinor), strict=True)]


def spin_states(spin: int, mass: float, momentum: np.ndarray) -> np.ndarray:
    """The helicity states, by component, state and point."""
    if spin == SCALAR:
        return np.ones((1, 1, 1))
    vector, spinor = (functools.partial(build, mass, momentum) for build in (_polarization, _spinor))
    velocity = _split(-momentum / mass) if mass else []
    mass_sign = Complex(math.copysign(1, mass))
    build: dict[int, ByState] = {
        FERMION: spinor,
        VECTOR: vector,
        VECTOR_SPINOR: lambda state: vector_spinor_state(int(state), vector, spinor, velocity, mass_sign),
        TENSOR: lambda state: tensor_state(state, vector),
    }
    helicities = HELICITIES[spin] if mass else (HELICITIES[spin][0], HELICITIES[spin][-1])
    return np.stack([np.broadcast_arrays(*_joined(build[spin](each))) for each in helicities], axis=1)


def _angles(momentum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The polar angle and the azimuth of the direction of flight."""
    x, y, z = momentum[1:] * np.sign(momentum[0])
    return np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)


def _polarization(mass: float, momentum: np.ndarray, state: SpinState) -> Field:
    polar, azimuth = _angles(momentum)
    cos, sin, zero = np.cos(azimuth), np.sin(azimuth), np.zeros_like(polar)
    if not state:
        direction = np.array([np.sin(polar) * cos, np.sin(polar) * sin, np.cos(polar)])
        length = np.linalg.norm(momentum[1:], axis=0)
        return _split(np.array([length, *abs(momentum[0]) * direction]) / abs(mass))
    x = np.array([zero, np.cos(polar) * cos, np.cos(polar) * sin, -np.sin(polar)])
    y = np.array([zero, -sin, cos, zero])
    if isinstance(state, str):
        return _split(x if state == "x" else y)
    return _split((x - 1j * state * np.sign(momentum[0]) * y) * math.sqrt(0.5))


def _spinor(mass: float, momentum: np.ndarray, helicity: SpinState) -> Field:
    """A spinor at rest, boosted. It is v if outgoing and u if not, and a negative mass exchanges the two."""
    polar, azimuth = _angles(momentum)
    outgoing = np.sign(momentum[0])
    cos, sin = np.cos(polar / 2), np.sin(polar / 2) * np.exp(1j * azimuth)
    up, down = np.where(int(helicity) * outgoing < 0, [cos, sin], [-sin.conj(), cos])
    sign = -math.copysign(1, mass) * outgoing
    boosted = _mass_minus_slash(mass, momentum, [up, down, sign * up, sign * down])
    return _split(np.array(boosted) / np.sqrt(2 * (abs(momentum[0]) + abs(mass))))


def _split(field: NumericField) -> Field:
    """For the formulas of `sigmakin.fields`, which keep real and imaginary parts apart."""
    return [Complex(np.real(part), np.imag(part)) for part in field]


def _joined(field: Field) -> list[Any]:
    return [part.re + 1j * part.im for part in field]


def form_factor_atoms(form_factor: FormFactor | None, point: ParameterPoint) -> Monomial:
    """What stands for a coupling's form factor in the polynomial of `vertex_value`."""
    if form_factor is None:
        return ()
    reals = [point.masses[name] for name in form_factor.real_numbers]
    constants = tuple(map(complex, reals[::2], reals[1::2]))
    return (("form factor", ("expression", form_factor.expression), ("constants", constants)),)


def _form_factor(expression: str, constants: Sequence[complex], momenta: Sequence[NumericField]) -> Any:
    scope = _FUNCTIONS | {f"c{n}": constant for n, constant in enumerate(constants)}
    scope |= {name: dot(momenta[a], momenta[b]) for name, (a, b) in scalar_products_in(expression).items()}
    with np.errstate(all="ignore"):  # `where` computes both of its branches
        return evaluate(expression, scope)


def vertex_value(
    polynomial: Mapping[Monomial, complex],
    spins: Sequence[int],
    fields: Sequence[NumericField],
    momenta: Sequence[NumericField],
) -> Any:
    """A Lorentz polynomial with a field and a momentum at every slot."""
    with_rows = [slot for slot, spin in enumerate(spins) if spin in ROWS]
    by_slot: dict[object, NumericField] = dict(enumerate(fields))
    for slot in with_rows:
        by_slot |= {(slot, n): row for n, row in enumerate(rows_of(spins[slot], list(fields[slot])))}

    def vector(which: SymbolicVector) -> NumericField:
        kind, slot = which
        if kind == "axis":
            return [int(axis == slot) for axis in range(4)]
        return by_slot[slot] if kind == "field" else momenta[slot]

    @functools.cache
    def value(atom: Atom) -> Any:
        if atom[0] == "dot":
            return dot(vector(atom[1]), vector(atom[2]))
        if atom[0] == "form factor":
            return _form_factor(atom[1][1], atom[2][1], momenta)
        if atom[0] == "epsilon":
            a, b, c, d = map(vector, atom[1:])
            return sum(sign * a[i] * b[j] * c[k] * d[m] for (i, j, k, m), sign in _PERMUTATIONS)
        _, row, column, chirality, slashed = atom
        spinor: NumericField = [part if n // 2 == chirality else 0 for n, part in enumerate(by_slot[column])]
        for each in reversed(slashed):
            spinor = _slash(vector(each), spinor)
        bar = by_slot[row]
        return bar[0] * spinor[1] - bar[1] * spinor[0] - bar[2] * spinor[3] + bar[3] * spinor[2]

    total = sum(
        math.prod(map(value, atoms), start=number)
        for monomial, number in polynomial.items()
        for atoms in on_rows(monomial, with_rows)
    )
    scalars = (field[0] for field, spin in zip(fields, spins, strict=True) if spin == SCALAR)
    return math.prod(scalars, start=total)


def probe(spin: int, dimensions: int) -> np.ndarray:
    """At a vertex's open slot, makes the first axis of `vertex_value` the components of the current."""
    spinor, metric = np.array([[0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, -1], [0, 0, 1, 0]]), np.diag(METRIC)
    # An off-diagonal component of a tensor stands in two of its rows.
    lowered = from_rows(TENSOR, (np.outer(METRIC, METRIC) * (1 + np.eye(4)) / 2).tolist())
    matrix = {
        SCALAR: np.ones((1, 1)),
        FERMION: spinor,
        VECTOR: metric,
        VECTOR_SPINOR: np.kron(metric, spinor),
        TENSOR: np.diag(lowered),
    }[spin]
    return matrix.reshape(matrix.shape + (1,) * dimensions)


def propagated(
    spin: int, mass: float, width: float, momentum: np.ndarray, source: NumericField
) -> NumericField:
    """In unitary gauge, with a fixed width."""
    factor = propagator_phase(spin) / (dot(momentum, momentum) - mass**2 + 1j * abs(mass) * width)
    mass_term = Complex(mass if is_fermion(spin) else 1 / mass**2) if mass else None
    numerator = propagate(spin, _split(source), _split(momentum), Complex(1), mass_term)
    return [part * factor for part in _joined(numerator)]


def custom_propagated(
    polynomials: Iterable[Mapping[Monomial, complex]],
    particle: Particle,
    momentum: np.ndarray,
    source: NumericField,
) -> NumericField:
    """`polynomials` are the rule of the propagator as a vertex, whose first slot is the particle's."""
    order = 1 if particle.pdg >= particle.anti else -1
    fields = [source, list(probe(particle.spin, np.ndim(source[0])))][::order]
    momenta = [momentum, -momentum][::order]
    total = sum(
        (vertex_value(own, [particle.spin] * 2, fields, momenta) for own in polynomials), 0 * np.array(source)
    )
    return list(-total if is_fermion(particle.spin) and order > 0 else total)
