"""Textbook formulas (Ellis, Stirling and Webber, "QCD and Collider Physics")."""

import itertools
import math

import numpy as np
import pytest

from support import assert_close, dot, random_events, scattering

ALPHA, FERMI, MZ, WZ, MT, MB = 1 / 132.507, 1.16639e-5, 91.188, 2.441404, 173.0, 4.7
MW = math.sqrt(MZ**2 / 2 + math.sqrt(MZ**4 / 4 - math.pi * ALPHA * MZ**2 / (math.sqrt(2) * FERMI)))
SINE_SQUARED = 1 - (MW / MZ) ** 2
ANGLES = np.linspace(0.1, 3.0, 12)


@pytest.mark.parametrize("energy", [1.0, MZ, 1500.0])
def test_muon_pairs_through_photon_and_z(shared_bridge, energy):
    left, right = np.array([SINE_SQUARED - 0.5, SINE_SQUARED]) / math.sqrt(SINE_SQUARED * (1 - SINE_SQUARED))
    resonance = energy**2 / (energy**2 - MZ**2 + 1j * MZ * WZ)
    like = sum(abs(1 + coupling**2 * resonance) ** 2 for coupling in (left, right))
    unlike = 2 * abs(1 + left * right * resonance) ** 2
    cosine = np.cos(ANGLES)
    expected = (2 * math.pi * ALPHA) ** 2 * (like * (1 + cosine) ** 2 + unlike * (1 - cosine) ** 2)
    assert_close(shared_bridge("e+ e- > mu+ mu-").sequence(scattering([0] * 4, energy, ANGLES)).me, expected)


@pytest.mark.parametrize("energy", [346.1, 500.0, 14000.0])
def test_top_pairs_from_gluons(shared_bridge, energy):
    momenta, gs = scattering([0, 0, MT, MT], energy, ANGLES), np.linspace(0.9, 1.4, len(ANGLES))
    first, second = (2 * dot(momenta[:, beam], momenta[:, 2]) / energy**2 for beam in (0, 1))
    rho, product = 4 * MT**2 / energy**2, first * second
    expected = gs**4 * (1 / (6 * product) - 3 / 8) * (first**2 + second**2 + rho - rho**2 / (4 * product))
    assert_close(shared_bridge("g g > t t~", parameters={"WT": 0}).sequence(momenta, gs=gs).me, expected)


def test_top_decay(shared_bridge):
    bridge = shared_bridge("t > b w+")
    expected = math.pi * ALPHA / SINE_SQUARED * (MT**2 + MB**2 - 2 * MW**2 + (MT**2 - MB**2) ** 2 / MW**2)
    assert_close(bridge.sequence(random_events(bridge)).me, expected)


def test_five_gluons_follow_parke_and_taylor(shared_bridge):
    bridge = shared_bridge("g g > g g g")
    momenta = random_events(bridge)
    s = 2 * dot(momenta[:, :, None], momenta[:, None]).T
    numerator = sum(s[pair] ** 4 for pair in itertools.combinations(range(5), 2))
    rings = (itertools.pairwise((0, *order, 0)) for order in itertools.permutations(range(1, 5)))
    summed = 2 * 3**3 * 8 * numerator * sum(1 / math.prod(s[pair] for pair in ring) for ring in rings)
    assert_close(bridge.sequence(momenta, gs=1.0).me, summed / (16**2 * math.factorial(3)))
