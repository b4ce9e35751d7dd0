import numpy as np
import pytest

import sigmakin
from sigmakin.runtime.kernels.random import philox
from support import assert_close, assert_identical, random_events, scattering

MUONS = "e+ e- > mu+ mu-"


@pytest.fixture
def weighted(shared_bridge):
    """Unweights events whose weight × me are the given numbers."""
    bridge = shared_bridge(MUONS)

    def unweight(weights, **options):
        momenta = random_events(bridge, len(weights))
        return bridge.unweight(momenta, weight=np.array(weights) / bridge.sequence(momenta).me, **options)

    return unweight


def test_an_overweight_is_kept_and_counted(weighted):
    sample = weighted([1, 1, 10], max_weight=2, rndacc=[0.49, 0.51, 0.99], seed=4)
    assert sample.index.tolist() == [0, 2]
    assert_close(sample.weight, [2, 10])
    assert vars(sample.summary) == pytest.approx(
        vars(sigmakin.Summary(3, 2, 1, 0, 12, 102, max_weight=2, max_weight_seen=10, seed=4, evaluated=3))
    )


def test_signs_are_kept(weighted):
    sample = weighted([-1, 1, -10], max_weight=2, rndacc=0.1)
    assert_close(sample.weight, [-2, 2, -10])
    assert (sample.me > 0).all()
    assert (sample.summary.sum_weights, sample.summary.max_weight_seen) == pytest.approx((-10, 10))


@pytest.mark.parametrize("max_weight", [None, 2])
@pytest.mark.parametrize("rows", [0, 5])
def test_no_weight_gives_an_empty_sample(weighted, rows, max_weight):
    sample = weighted([0] * rows, max_weight=max_weight, rndacc=0.0)
    assert sample.momenta.shape == (0, 4, 4)
    assert (sample.summary.events, sample.summary.accepted, sample.summary.sum_weights) == (rows, 0, 0)


def test_the_largest_weight_is_the_default_bound(weighted):
    sample = weighted([1, -4, 3], rndacc=[0.26, 0.999, 0.74])
    assert sample.index.tolist() == [1, 2]
    assert_close(sample.weight, [-4, 4])
    assert sample.summary.overweight == 0


def test_the_sample_estimates_the_sum_of_weights(weighted):
    weights = np.random.default_rng(1).exponential(size=40_000)
    sample = weighted(weights, max_weight=3, seed=2)
    variance = (weights * (3 - weights)).clip(0).sum()
    assert abs(sample.weight.sum() - weights.sum()) < 4 * variance**0.5
    assert sample.summary.overweight == (weights > 3).sum()


def test_accepted_rows_are_those_of_sequence(shared_bridge):
    bridge = shared_bridge("g g > t t~ g")
    momenta, (rndhel, rndcol, rndacc) = random_events(bridge, 700), np.random.default_rng(1).random((3, 700))
    every = bridge.sequence(momenta, rndhel=rndhel, rndcol=rndcol)
    bound = np.median(every.me)
    sample = bridge.unweight(momenta, max_weight=bound, rndhel=rndhel, rndcol=rndcol, rndacc=rndacc)
    rows = np.flatnonzero(rndacc * bound < every.me)
    assert sample.index.tolist() == rows.tolist()
    assert (sample.momenta == momenta[rows]).all()
    assert_close(sample.me, every.me[rows])
    assert (sample.helicity_index == every.helicity_index[rows]).all()
    assert (sample.color_index == every.color_index[rows]).all()


@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [
        ((0, 0, 0, 0), (0, 0), [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ((2**32 - 1,) * 4, (2**32 - 1,) * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
            (0xA4093822, 0x299F31D0),
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_gives_the_known_answers_of_random123(counter, key, answer):
    assert philox(counter, key) == answer


@pytest.mark.parametrize(("seed", "first_event"), [(0, 0), (2**64 - 1, 2**32 - 100), (2**40 + 7, 2**62)])
def test_the_device_draws_philox_of_seed_and_event(shared_bridge, seed, first_event):
    def drawn(draw, pair):
        for event in range(first_event, first_event + 200):
            words = philox((event % 2**32, event >> 32, draw, 0), (seed % 2**32, seed >> 32))
            yield ((words[2 * pair] << 21) + (words[2 * pair + 1] >> 11)) / 2**53

    bridge = shared_bridge("g g > t t~")
    momenta = random_events(bridge, 200)
    given = {"rndacc": list(drawn(0, 0)), "rndhel": list(drawn(1, 0)), "rndcol": list(drawn(1, 1))}
    assert_identical(
        bridge.unweight(momenta, seed=seed, first_event=first_event),
        bridge.unweight(momenta, seed=seed, **given),
    )


def test_a_fresh_seed_is_reported_and_repeats_the_sample(shared_bridge):
    bridge = shared_bridge(MUONS)
    momenta = random_events(bridge, 500)
    first, second = bridge.unweight(momenta), bridge.unweight(momenta)
    assert first.summary.seed != second.summary.seed
    assert first.index.tolist() != second.index.tolist()
    assert_identical(bridge.unweight(momenta, seed=first.summary.seed), first)


def test_a_row_on_a_pole_is_abnormal(shared_bridge):
    bridge = shared_bridge("e+ e- > e+ e-")
    momenta = scattering([0] * 4, 64.0, [1.0, 0.0, 2.0])
    result = bridge.sequence(momenta, rndhel=0.5, rndcol=0.5)
    assert np.isnan(result.me).tolist() == np.isnan(bridge.sequence(momenta).me).tolist() == [0, 1, 0]
    assert result.helicity_index[1] == -1
    sample = bridge.unweight(momenta, rndacc=0.0)
    assert (sample.index.tolist(), sample.summary.abnormal) == ([0, 2], 1)
    assert_close(sample.summary.sum_weights, np.nansum(result.me))
