import numpy as np
import pytest

import sigmakin
from sigmakin.errors import BatchError
from support import assert_close, assert_identical, boost, dot, random_events

PROCESSES = ["g g > t t~", "g u > a u", "e+ e- > w+ w-", "g g > t t~ g", "t > b e+ ve"]


def smeared(momenta, size, incoming, seed=3):
    """As a detector would: beams stay on their axis."""
    noise = size * np.random.default_rng(seed).normal(size=momenta.shape) * momenta[..., :1]
    if incoming == 2:
        noise[:, :2, 1:3] = 0
    return momenta + noise


def distance(momenta, given):
    return ((momenta - given) ** 2 / given[..., :1]).sum(axis=(1, 2))


def assert_physical(bridge, momenta, subprocess=0):
    energy = momenta[:, : bridge.incoming, 0].sum(axis=1, keepdims=True)
    excess = momenta[:, bridge.incoming :].sum(axis=1) - momenta[:, : bridge.incoming].sum(axis=1)
    masses = np.array([each.masses for each in bridge.subprocesses])[subprocess]
    assert abs(excess / energy).max() < 1e-13
    assert abs((dot(momenta, momenta) - masses**2) / energy**2).max() < 1e-13
    assert (momenta[..., 0] > 0).all()


@pytest.mark.parametrize("size", [1e-5, 0.02, 0.15])
@pytest.mark.parametrize("process", PROCESSES)
def test_the_result_is_physical_and_no_other_physical_event_is_nearer(shared_bridge, process, size):
    bridge = shared_bridge(process)
    truth = random_events(bridge, 500)
    given = smeared(truth, size, bridge.incoming)
    projected = bridge.project(given)
    assert_physical(bridge, projected)
    assert np.isfinite(bridge.sequence(projected).me).all()
    neighbours = bridge.project(smeared(projected, size / 30, bridge.incoming, seed=4))
    for other in (truth, neighbours):
        assert (distance(projected, given) <= distance(other, given)).all()
    if bridge.incoming == 2:
        assert not projected[:, :2, 1:3].any()


@pytest.mark.parametrize("process", PROCESSES)
def test_a_physical_event_stays_in_any_frame(shared_bridge, process):
    bridge = shared_bridge(process)
    for velocity in ([0, 0, 0], [0, 0, -0.9], [0.3, -0.5, 0.1]):
        momenta = boost(random_events(bridge), velocity)
        np.testing.assert_allclose(bridge.project(momenta), momenta, rtol=0, atol=1e-10)


@pytest.mark.parametrize("process", PROCESSES)
def test_the_incoming_particles_can_be_left_out(shared_bridge, process):
    bridge = shared_bridge(process)
    momenta = boost(random_events(bridge), [0, 0, 0.7])
    np.testing.assert_allclose(bridge.project(momenta[:, bridge.incoming :]), momenta, rtol=0, atol=1e-9)
    outgoing = smeared(momenta, 0.1, bridge.incoming)[:, bridge.incoming :].astype(np.float32)
    assert_physical(bridge, bridge.project(outgoing))
    with pytest.raises(BatchError, match="`project` adds the incoming"):
        bridge.sequence(outgoing)


def test_very_soft_particles_survive(shared_bridge):
    bridge = shared_bridge("g g > t t~ g")
    momenta = np.insert(random_events(shared_bridge("g g > t t~"), 300), 4, [1e-3, 0, 6e-4, 8e-4], axis=1)
    projected = bridge.project(smeared(momenta, 0.1, 2))
    assert_physical(bridge, projected)
    assert_close(projected[:, 4, 0], 1e-3, 0.5)


def test_each_row_has_the_masses_of_its_subprocess(shared_bridge):
    bridge = shared_bridge("g g > q q", labels={"q": ["t", "t~", "g"]})
    subprocess = np.arange(64) % len(bridge.subprocesses)
    assert len({tuple(each.masses) for each in bridge.subprocesses}) == 2
    assert_physical(bridge, bridge.project(random_events(bridge), subprocess=subprocess), subprocess)


def test_bad_rows(shared_bridge):
    bridge = shared_bridge("g g > t t~")
    good = smeared(random_events(bridge, 300), 0.05, 2)
    bad, weight = good.copy(), np.ones(300)
    bad[7, 2, 1], bad[280, 3, 0], weight[7] = np.nan, -1, 0
    with pytest.raises(BatchError, match=r"row 7: .* not finite"):
        bridge.project(bad)
    with pytest.raises(BatchError, match="row 280: particle 3 of momenta has the energy -1"):
        bridge.project(bad, weight=weight)
    with pytest.raises(BatchError, match="project does not take the column alpha_s"):
        bridge.project(good, alpha_s=0.1)
    expected = bridge.project(good)
    expected[7], expected[280] = 0, np.nan
    np.testing.assert_array_equal(bridge.project(bad, weight=weight, invalid="nan"), expected)


def test_requests_share_a_launch(shared_bridge):
    bridge = shared_bridge("g g > t t~")
    parts = np.split(smeared(random_events(bridge, 600), 0.05, 2), [0, 3, 300])
    requests = [sigmakin.Request("project", part) for part in parts]
    for request, result in zip(requests, bridge.run(requests), strict=True):
        assert_identical(result, bridge.run([request])[0])
