import numpy as np
import pytest

import sigmakin
from sigmakin_service.bench.events import EventPool, bound_for_batch
from sigmakin_service.bench.mixed import arrangements
from sigmakin_service.bench.regions import Regions

METRIC = np.array([1, -1, -1, -1])


@pytest.fixture(scope="module")
def leptons(backend):
    """Its subprocesses differ in their masses."""
    labels = {"f": ["mu+", "ta+"], "f~": ["mu-", "ta-"]}
    return sigmakin.Bridge("e+ e- > f f~", labels=labels, backend=backend)


def test_pool_rotates_through_valid_events_of_every_subprocess(leptons, backend):
    pool = EventPool(leptons, 600, 100.0, seed=1)
    batches = [pool.take(200, ("rndhel",)) for _ in range(3)]
    first, second, third = (backend.to_host(leptons.sequence(**batch).me) for batch in batches)
    assert len({*first, *second}) == 400
    assert (first == third).all()
    assert set(backend.to_host(batches[0]["subprocess"])) == {0, 1}
    assert backend.to_host(batches[0]["alpha_s"]).std() > 0.01


def test_bound_keeps_one_percent_of_a_long_tail(leptons, backend):
    batch = EventPool(leptons, 5000, 100.0, seed=2).take(5000)
    weight = np.random.default_rng(2).pareto(0.7, 5000)
    bound = bound_for_batch(leptons, batch | {"weight": backend.to_device(weight)})
    shares = weight * backend.to_host(leptons.sequence(**batch).me) / bound
    assert shares.max() > 1
    assert np.minimum(shares, 1).mean() == pytest.approx(0.01)


def test_arrangements_hold_the_same_events(leptons, backend):
    batch = EventPool(leptons, 101, 100.0, seed=3).take(101)
    expected, calls = sorted(backend.to_host(leptons.sequence(**batch).me)), arrangements(leptons, batch)
    for batches in calls.values():
        assert (
            sorted(me for each in batches for me in backend.to_host(leptons.sequence(**each).me)) == expected
        )
    assert [set(backend.to_host(each["subprocess"])) for each in calls["separate"]] == [{0}, {1}]


def test_regions_are_physical_and_as_singular_as_they_say(backend):
    masses, scale, most = np.array([0, 0, 173, 0, 173, 0]), 1e-3, (1500**2 - 346**2) / 3000
    regions = {name: momenta for name, _, momenta in Regions(backend, masses, 2, 1500.0, 200).all([scale])}
    for momenta in regions.values():
        assert np.abs(momenta**2 @ METRIC - masses**2).max() < 1e-6
        assert np.abs(momenta[:, :2].sum(axis=1) - momenta[:, 2:].sum(axis=1)).max() < 1e-8
    near, pair = regions["near a beam"][:, 5], regions["close pair"][:, [3, 5]].sum(axis=1)
    assert regions["soft"][:, 5, 0] == pytest.approx(scale * most)
    assert np.arctan2(np.hypot(near[:, 1], near[:, 2]), near[:, 3]) == pytest.approx(scale)
    assert np.sqrt(pair**2 @ METRIC) == pytest.approx(scale * most)
