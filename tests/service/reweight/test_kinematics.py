import numpy as np
import pytest

from sigmakin_service.reweight import kinematics

MASSES = np.array([0, 0, 173, 173, 0.0])


def collisions(events):
    """Exact 2 → 3 events, boosted along the beams."""
    random = np.random.default_rng(3)
    p = random.normal(scale=200, size=(events, 5, 3)) * [1, 1, 5]
    p[:, 4, :2] = -p[:, 2:4, :2].sum(axis=1)
    energy, pz = np.sqrt((p[:, 2:] ** 2).sum(axis=2) + MASSES[2:] ** 2).sum(axis=1), p[:, 2:, 2].sum(axis=1)
    p[:, :2] = 0
    p[:, 0, 2], p[:, 1, 2] = (pz + energy) / 2, (pz - energy) / 2
    return np.dstack([np.sqrt((p**2).sum(axis=2) + MASSES**2), p])


def products(momenta):
    return np.einsum("eik,k,ejk->eij", momenta, [1, -1, -1, -1], momenta)


@pytest.mark.parametrize("digits", [6, 8, 11])
def test_rounded_events_become_exact_and_keep_their_invariants(digits):
    exact = collisions(500)
    printed = np.char.mod(f"%.{digits - 1}e", exact).astype(float)
    energy = exact[:, :2, 0].sum(axis=1)
    assert (kinematics.imbalance(printed, 2) < kinematics.TOLERANCE * energy).all()
    assert (kinematics.shell_distance(printed, MASSES).max(axis=1) < kinematics.TOLERANCE * energy).all()

    restored = kinematics.to_rest_frame(kinematics.restore(printed, MASSES, 2), MASSES, 2)
    assert (kinematics.imbalance(restored, 2) < 1e-13 * energy).all()
    assert not kinematics.shell_distance(restored, MASSES).any()
    assert (np.abs(restored[:, :2, 1:].sum(axis=1)).max(axis=1) < 1e-13 * energy).all()
    change = np.abs(products(restored) - products(exact)).max(axis=(1, 2))
    assert (change < 10.0 ** (1 - digits) * energy**2).all()


def test_a_moving_parent_ends_exactly_at_rest():
    decay = np.array([[[5, 0, 0, 3], [2.5, 2, 0, 1.5], [2.5, -2, 0, 1.5]]])
    masses = np.array([4.0, 0, 0])
    restored = kinematics.to_rest_frame(kinematics.restore(decay, masses, 1), masses, 1)
    assert restored[0, 0].tolist() == [4, 0, 0, 0]
    np.testing.assert_allclose(restored[0, 1:], [[2, 2, 0, 0], [2, -2, 0, 0]], atol=1e-14)


def test_a_parent_at_rest_stays_exactly_so():
    decay = np.array([[[4, 0, 0, 0], [2, 1.2000001, 0, 1.6], [2, -1.2, 0, -1.6000001]]])
    assert kinematics.restore(decay, np.array([4.0, 0, 0]), 1)[0, 0].tolist() == [4, 0, 0, 0]
