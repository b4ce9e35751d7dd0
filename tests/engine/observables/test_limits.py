"""Real emission tends to correlated Borns when a parton is soft or collinear.

The factorisation is that of Catani and Seymour, Nucl. Phys. B485 (1997) 291, section 4. In each real process
the last particle is the one that is radiated, and the others are in the order of the Born's.
"""

import math
from collections import Counter

import numpy as np
import pytest

from support import boost, dot, random_events

C_F, C_A, T_R, ALPHA_S = 4 / 3, 3, 1 / 2, 0.118
EVENTS = 6
STABLE = {"parameters": {"WT": 0.0}}  # a width would cut off the radiation of the tops


@pytest.fixture
def pair(shared_bridge):
    def make(born, real):
        born, real = (shared_bridge(process, **STABLE) for process in (born, real))
        return born, real, random_events(born, EVENTS), 1 if born.process.split()[1] == ">" else 2

    return make


def with_total(finals, masses, total):
    """These momenta with that sum: brought to rest, stretched to its mass, and boosted."""
    own = finals.sum(axis=1, keepdims=True)
    space, stretch = boost(finals, -own[..., 1:] / own[..., :1])[..., 1:], np.ones((len(finals), 1))
    squares, mass = (space**2).sum(-1), np.sqrt(dot(total, total))[:, None]
    for _ in range(8):  # Newton's method
        energies = np.sqrt(np.square(masses) + stretch**2 * squares)
        stretch -= (energies.sum(1, keepdims=True) - mass) / (stretch * squares / energies).sum(
            1, keepdims=True
        )
    at_rest = np.concatenate([energies[..., None], stretch[..., None] * space], axis=-1)
    return boost(at_rest, (total[:, 1:] / total[:, :1])[:, None])


def massless(space):
    return np.column_stack([np.linalg.norm(space, axis=1), space])


def across(momentum, random):
    """A random unit vector that is transverse to each momentum."""
    space = np.cross(momentum[:, 1:], random.normal(size=(EVENTS, 3)))
    return np.column_stack([np.zeros(EVENTS), space / np.linalg.norm(space, axis=1, keepdims=True)])


def assert_tends_to(born, real, incoming, momenta, limit):
    """The two differ by their factors for identical particles, and by terms that vanish in the limit."""
    factors = [
        math.prod(map(math.factorial, Counter(each.subprocesses[0].pdg_ids[incoming:]).values()))
        for each in (born, real)
    ]
    np.testing.assert_allclose(real.sequence(momenta).me * factors[1], limit * factors[0], rtol=5e-4)


@pytest.mark.parametrize(
    "process",
    [
        "g g > t t~",
        "u u~ > t t~",
        "g g > g g",
        "u g > u g",
        "u u > u u",
        "u u~ > g a",
        "g u > d w+",
        "t > b w+",
        "e+ e- > t t~ g",
        "e+ e- > u u~ g",
    ],
)
def test_a_soft_gluon_sees_the_colour_correlations(pair, process):
    born, real, momenta, incoming = pair(process, f"{process} g")
    gluon = massless(1e-4 * np.random.default_rng(7).normal(size=(EVENTS, 3)))
    emitting, masses = momenta.copy(), born.subprocesses[0].masses[incoming:]
    emitting[:, incoming:] = with_total(
        momenta[:, incoming:], masses, momenta[:, :incoming].sum(axis=1) - gluon
    )

    # Colour conservation turns the terms with T_i², which only massive legs have, into terms of the pairs.
    later, earlier = np.tril_indices(momenta.shape[1], -1)
    currents = momenta / dot(momenta, gluon[:, None])[..., None]
    eikonal = dot(*[currents[:, later] - currents[:, earlier]] * 2)
    correlated = born.sequence(momenta, outputs=["color_correlated"]).color_correlated
    limit = 4 * np.pi * ALPHA_S * (eikonal * correlated).sum(axis=1)
    assert_tends_to(born, real, incoming, np.concatenate([emitting, gluon[:, None]], axis=1), limit)


# Each splitting gives the factor of the Born, and that of the Born whose polarisation is a unit vector along
# the transverse momentum. z is the share of the parton that is not radiated.
def gluon_to_gluons(z):
    return 2 * C_A * (z / (1 - z) + (1 - z) / z), 4 * C_A * z * (1 - z)


def gluon_to_quarks(z):
    return T_R, -4 * T_R * z * (1 - z)


def photon_to_electrons(z):
    return tuple(factor / (T_R * ALPHA_S * 132.507) for factor in gluon_to_quarks(z))


def quark_to_quark(z):
    return C_F * (1 + z**2) / (1 - z), 0


def gluon_from_gluon(z):
    return 2 * C_A * (z / (1 - z) + z * (1 - z)), 4 * C_A * (1 - z) / z


def gluon_from_quark(z):
    return C_F * z, 4 * C_F * (1 - z) / z


def quark_from_gluon(z):
    return T_R * (1 - 2 * z * (1 - z)), 0


@pytest.mark.parametrize(
    ("process", "emission", "leg", "splitting"),
    [
        ("g g > t t~", "g g > t t~ g", 0, gluon_from_gluon),
        ("g g > t t~", "g u > t t~ u", 1, gluon_from_quark),
        ("u u~ > t t~", "u u~ > t t~ g", 1, quark_to_quark),
        ("u u~ > t t~", "u g > t t~ u", 1, quark_from_gluon),
        ("g g > g g", "g g > g g g", 3, gluon_to_gluons),
        ("u g > u g", "u g > u g g", 3, gluon_to_gluons),
        ("u u > u u", "u u > u u g", 2, quark_to_quark),
        ("u u~ > g a", "u u~ > g e+ e-", 3, photon_to_electrons),
        ("g u > d w+", "g u > d w+ g", 0, gluon_from_gluon),
        ("e+ e- > t t~ g", "e+ e- > t t~ g g", 4, gluon_to_gluons),
        ("e+ e- > u u~ g", "e+ e- > u u~ d d~", 4, gluon_to_quarks),
    ],
)
def test_a_collinear_pair_sees_the_spin_correlations(pair, process, emission, leg, splitting):
    born, real, momenta, incoming = pair(process, emission)
    random, parent, masses = np.random.default_rng(2), momenta[:, leg], real.subprocesses[0].masses[incoming:]
    z, direction = random.uniform(0.2, 0.8, EVENTS), across(parent, random)
    share, kick = z[:, None], 2e-3 * direction[:, 1:]
    split = np.concatenate([momenta, momenta[:, :1]], axis=1)
    if leg < incoming:
        split[:, leg], split[:, -1] = parent / share, massless(parent[:, 1:] * (1 - share) / share + kick)
        rest = split[:, :incoming].sum(axis=1) - split[:, -1]
        split[:, incoming:-1] = with_total(momenta[:, incoming:], masses[:-1], rest)
    else:
        split[:, leg] = massless(parent[:, 1:] * share - kick)
        split[:, -1] = massless(parent[:, 1:] * (1 - share) + kick)
        split[:, incoming:] = with_total(split[:, incoming:], masses, split[:, :incoming].sum(axis=1))

    plain, polarised = splitting(z)
    limit = plain * born.sequence(momenta).me
    if np.any(polarised):
        tensor = born.sequence(momenta, outputs=["spin_correlated"]).spin_correlated[:, leg]
        limit += polarised * np.einsum("em,emn,en->e", direction, tensor, direction)
    propagator = dot(split[:, leg], split[:, -1]) * (z if leg < incoming else 1)
    assert_tends_to(born, real, incoming, split, 4 * np.pi * ALPHA_S * limit / propagator)
