"""Single precision tracks double precision, also where float32 would underflow or cancel."""

import numpy as np
import pytest

from support import assert_close, back_to_back, boost, random_events, scattering

SINGLE = 1e-4  # float32 rounds at 6e-8, and sums of diagrams lose two or three digits


def compare(shared_bridge, process, momenta, tolerance=SINGLE, **columns):
    expected = shared_bridge(process).sequence(momenta, **columns).me
    assert (expected > 0).all()
    assert_close(
        shared_bridge(process, precision="single").sequence(momenta, **columns).me, expected, tolerance
    )


@pytest.mark.parametrize("process", ["e+ e- > mu+ mu-", "g g > t t~ g g"])
@pytest.mark.parametrize("columns", [{}, {"rndhel": 0.5}], ids=["summed", "by helicity"])
def test_ordinary_events(shared_bridge, process, columns):
    compare(shared_bridge, process, random_events(shared_bridge(process), 1000), **columns)


def test_tiny_couplings_do_not_underflow(shared_bridge):
    momenta = random_events(shared_bridge("g g > t t~ g g"))
    assert shared_bridge("g g > t t~ g g").sequence(momenta, alpha_s=1e-12).me.max() < 1e-40
    compare(shared_bridge, "g g > t t~ g g", momenta, alpha_s=1e-12)


@pytest.mark.parametrize("energy", [1e-12, 1e12])
def test_extreme_energies_neither_underflow_nor_overflow(shared_bridge, energy):
    """Amplitudes of six massless particles scale as 1/energy², so these reach 1e±24."""
    process = "u d > u d s s~"
    compare(shared_bridge, process, random_events(shared_bridge(process), energy=energy))


def test_gluons_a_tenth_of_a_milliradian_apart(shared_bridge):
    """The splitting vertex cancels by the angle between them, which costs four of float32's digits."""
    rng, energy, pair_mass = np.random.default_rng(2), 1000.0, 0.01
    beams = back_to_back(energy, (0, 0), np.array([[0, 0, 1]]))
    events = []
    for first, second in rng.normal(size=(32, 2, 3)):
        first, second = first / np.linalg.norm(first), np.cross(first, second)
        pair, tops = back_to_back(energy, (pair_mass, 775.0), first[None])
        gluons = back_to_back(pair_mass, (0, 0), second[None] / np.linalg.norm(second))
        gluons = [gluon + pair / 2 * [0, 1, 1, 1] for gluon in gluons]  # they split across their flight
        for gluon in gluons:
            gluon[:, 0] = np.linalg.norm(gluon[:, 1:])
        quarks = back_to_back(775.0, (173.0, 173.0), np.array([[0.6, 0, 0.8]]))
        events.append(np.vstack([*beams, *(boost(q, tops[:, 1:] / tops[:, :1]) for q in quarks), *gluons]))
    compare(shared_bridge, "g g > t t~ g g", np.array(events), tolerance=1e-2)


def test_an_amplitude_whose_square_float32_cannot_hold(shared_bridge):
    """Far below the Z mass, neutrinos scatter with an amplitude of s / MZ², here 1e-24."""
    process = "ve ve~ > vm vm~"
    compare(shared_bridge, process, scattering([0] * 4, 1e-10, np.linspace(0.1, 2.5, 20)))
