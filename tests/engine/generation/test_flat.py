import math

import numpy as np
import pytest

from sigmakin.api.counters import Counters
from sigmakin.errors import InputError
from sigmakin.generation.collision import PICOBARN_GEV2
from sigmakin.generation.flat import flat_momenta


def on_host(backend, *arguments, **options):
    return [backend.to_host(array) for array in flat_momenta(backend, *arguments, **options)]


@pytest.mark.parametrize(
    ("masses", "incoming", "energy"),
    [
        ([0, 0, 0, 0], 2, 1500),
        ([0, 0, 173, 173, 0, 0], 2, 1500),
        ([0, 0, 173, 173, 0, 0], 2, 346.001),
        ([4.7, 80.4, 0, 0, -96.7, 0], 2, 1e5),
        ([173, 4.7, 0, 0], 1, None),
    ],
)
def test_events_are_on_shell_and_conserve_momentum(backend, masses, incoming, energy):
    momenta, weight = on_host(backend, masses, incoming, 20_000, energy)
    scale = energy or masses[0]
    balance = momenta[:, :incoming].sum(1) - momenta[:, incoming:].sum(1)
    shell = momenta[..., 0] ** 2 - (momenta[..., 1:] ** 2).sum(-1) - np.square(masses)
    assert np.abs(balance).max() < 1e-14 * scale
    assert np.abs(shell / momenta[..., 0] ** 2).max() < 1e-14
    assert np.allclose(momenta[:, :incoming].sum(1), [scale, 0, 0, 0])
    assert (momenta[:, 0, 3] >= 0).all()
    assert (weight > 0).all()


@pytest.mark.parametrize("n", [2, 4])
def test_massless_events_have_the_known_constant_weight_and_no_preferred_particle(backend, n):
    momenta, weight = on_host(backend, [0] * (2 + n), 2, 50_000, 100.0)
    volume = (2 * math.pi) ** (4 - 3 * n) * (math.pi / 2) ** (n - 1) * 1e4 ** (n - 2)
    volume /= math.factorial(n - 1) * math.factorial(n - 2)
    assert np.allclose(weight, PICOBARN_GEV2 * volume / 2e4, rtol=1e-9, atol=0)
    assert np.allclose(momenta[:, 2:].mean(0), [100 / n, 0, 0, 0], atol=0.6)


def test_massive_volume_is_the_area_of_the_dalitz_plot(backend):
    _, weight = on_host(backend, [10, 3, 0, 0], 1, 200_000, None)
    area = (10**4 - 3**4) / 2 - 2 * 10**2 * 3**2 * math.log(10 / 3)
    expected = area / (128 * math.pi**3 * 10**2) / (2 * 10)
    assert abs(weight.mean() - expected) < 4 * weight.std() / math.sqrt(len(weight))


def test_an_event_depends_only_on_the_seed_and_its_number(backend):
    counters = Counters()
    whole, _ = on_host(backend, [0] * 6, 2, 300, 10.0, seed=2**64 - 1, counters=counters)
    part, _ = on_host(backend, [0] * 6, 2, 43, 10.0, seed=2**64 - 1, first_event=257)
    other, _ = on_host(backend, [0] * 6, 2, 300, 10.0, seed=1)
    assert np.array_equal(whole[257:], part)
    assert not np.isclose(whole[:, 2:], other[:, 2:]).all(axis=-1).any()
    assert counters.phases()["phase_space"][1] == 300
    assert on_host(backend, [0] * 6, 2, 0, 10.0)[0].shape == (0, 6, 4)


@pytest.mark.parametrize(
    ("masses", "incoming", "energy", "message"),
    [
        ([0, 0, 173, 173], 2, 346, "more than 346 GeV"),
        ([0, 0, 0, 0], 2, None, "centre-of-mass energy"),
        ([0, 0, 0, 0], 2, math.nan, "centre-of-mass energy"),
        ([80, 80, 0, 0], 2, 100, "beams' masses"),
        ([0, 0, 91], 2, 91, "two final particles"),
        ([173, 4.7, 80], 1, 1500, "takes no energy"),
        ([125, 80, 80], 1, None, "more than 160 GeV"),
    ],
)
def test_impossible_kinematics_are_refused(backend, masses, incoming, energy, message):
    with pytest.raises(InputError, match=message):
        flat_momenta(backend, masses, incoming, 10, energy)
