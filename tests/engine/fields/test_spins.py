"""Wavefunctions and propagators of every spin, and what processes do with spin 3/2 and 2."""

import itertools
import math

import numpy as np
import pytest

import sigmakin
from sigmakin.errors import ParameterError, ProcessError
from sigmakin.fields.algebra import Complex
from sigmakin.fields.spins import ROWS, from_rows, rows_of
from sigmakin.fields.wavefunctions import propagate, propagator_phase
from sigmakin.model.model import FERMION, TENSOR, VECTOR, VECTOR_SPINOR, is_fermion
from sigmakin.process.selection import Selection
from sigmakin.widths.amplitudes import squared_amplitudes
from sigmakin.widths.diagrams import Theory, decay_diagrams
from sigmakin.widths.fields import spin_states
from support import assert_close, random_events

METRIC = np.diag([1, -1, -1, -1])
GAMMA_0 = np.roll(np.eye(4), 2, axis=0)
BARS = {FERMION: [GAMMA_0], VECTOR: [METRIC], VECTOR_SPINOR: [METRIC, GAMMA_0], TENSOR: [METRIC, METRIC]}


def overlap(spin, first, second):
    """The product of the first field's conjugate with the second, with every index contracted."""
    first, second = (np.array(rows_of(spin, each) if spin in ROWS else each) for each in (first, second))
    bar = np.kron(*BARS[spin]) if spin in ROWS else BARS[spin][0]
    return first.ravel().conj() @ bar @ second.ravel()


@pytest.mark.parametrize(
    ("spin", "mass"), [*itertools.product(BARS, (0.0, 3.0)), (FERMION, -3.0), (VECTOR_SPINOR, -3.0)]
)
def test_a_propagators_residue_is_the_sum_over_its_states(spin, mass):
    rng = np.random.default_rng(spin)
    space = rng.normal(size=3) * 4
    momentum = np.array([math.hypot(mass, *space), *space])

    def vector():
        """Conserved, if the particle is massless."""
        own = rng.normal(size=4) + 1j * rng.normal(size=4)
        own[0] = own[0] if mass else own[1:] @ space / momentum[0]
        return own

    def source():
        spinor = rng.normal(size=4) + 1j * rng.normal(size=4)
        row = spinor if is_fermion(spin) else vector()
        rows = np.outer(vector(), row)
        return from_rows(spin, rows + rows.T * (spin == TENSOR)) if spin in ROWS else list(row)

    first, second = source(), source()
    term = Complex(mass if is_fermion(spin) else mass**-2) if mass else None
    fields = ([Complex(part.real, part.imag) for part in each] for each in (second, -momentum))
    numerator = [complex(part.re, part.im) for part in propagate(spin, *fields, Complex(1), term)]
    states = spin_states(spin, mass, -momentum[:, None])[..., 0].T
    expected = 1j * sum(overlap(spin, first, state) * overlap(spin, state, second) for state in states)
    assert_close(propagator_phase(spin) * overlap(spin, first, numerator), expected)


@pytest.mark.parametrize(
    ("process", "parameters"),
    [
        ("ten > e+ e- eta / v e- NP=0", {"Mten": 400}),  # tensors, outside and inside
        ("psi > e+ x- v / x+ NP=0", {"Mpsi": -400}),  # spin 3/2, outside and inside, and a custom fermion
        ("soft > e+ e- eta / e- NP=0", {"Msoft": 400}),  # form factors
        ("run > e+ e- eta / e- NP=0", {"Mrun": 400}),  # a custom vector
    ],
)
def test_the_decays_of_auto_widths_equal_the_compiled_ones(exotic_bridge, process, parameters):
    bridge = exotic_bridge(process, parameters=parameters)
    resolved, momenta = bridge.resolved, random_events(bridge, 4)
    theory = Theory(resolved.model, resolved.point, resolved.point.alpha_s)
    parent, *products = bridge.subprocesses[0].pdg_ids
    selection = Selection(resolved.model.interactions, resolved.source.definition, 0, False)
    diagrams = decay_diagrams(theory, parent, tuple(products), selection)
    squares, _ = squared_amplitudes(theory, parent, products, [diagrams], momenta[:, 1:].transpose(1, 2, 0))
    assert_close(squares, bridge.sequence(momenta).me)


def test_an_auto_width_of_a_tensor(exotic_models):
    """A coupling 1/Λ to the electron's stress tensor gives m³ / (160 π Λ²)."""
    spec = sigmakin.BridgeSpec("e+ e- > ten", model="exotic", parameters={"Mten": 30, "Wten": "Auto"})
    table = sigmakin.resolve(spec, exotic_models).point.decay_tables[9000020]
    assert table[11, -11] == pytest.approx(30**3 * (0.7 / 200) ** 2 / (160 * math.pi))


def test_helicities_and_channels_of_a_tensor(exotic_bridge):
    whole, part = (exotic_bridge(f"e+ e- > ten{marks} eta NP=0") for marks in ("", "{-2,0}"))
    assert part.process.startswith("e+ e- > ten{-20} eta")
    momenta = random_events(whole, 4)
    result = whole.sequence(momenta, outputs=["helicity_me", "amp2"])
    chosen = np.isin(np.array(whole.subprocesses[0].helicities)[:, 2], (-2, 0))
    assert_close(part.sequence(momenta).me, result.helicity_me[:, chosen].sum(axis=1))
    assert result.amp2.shape == (4, len(whole.channels()[0])) and (result.amp2 > 0).all()


@pytest.mark.parametrize(
    ("process", "message"),
    [
        ("e+ e- > hel{0} eta", "only a massive vector or tensor has helicity 0"),
        ("e+ e- > v{+2} eta", r"v has the helicities -1, \+0, \+1"),
        ("e+ e- > ten{R} eta, ten > e+ e-", "polarisation of a particle that decays"),
        ("e+ e- > run{T} eta, run > e+ e-", "run has a custom propagator"),
    ],
)
def test_an_impossible_polarisation(exotic_bridge, process, message):
    with pytest.raises(ProcessError, match=message):
        exotic_bridge(process)


def test_a_massive_tensor_cannot_lose_its_mass(exotic_bridge):
    with pytest.raises(ParameterError, match="Mten is 0"):
        exotic_bridge("e+ e- > ten eta NP=0", parameters={"Mten": 0})
