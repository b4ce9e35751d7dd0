"""Kinematics and comparisons for the tests, written in NumPy so that they share nothing with the engine."""

from pathlib import Path

import numpy as np

import sigmakin
from sigmakin.compiler import store
from sigmakin.runtime import code

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"

# Rounding alone gives about 1e-14; longitudinal vectors at 2 TeV cancel by up to four more digits.
DOUBLE = 1e-10


def dot(first, second):
    return first[..., 0] * second[..., 0] - (first[..., 1:] * second[..., 1:]).sum(-1)


def boost(momenta, velocity):
    velocity = np.asarray(velocity, float)
    gamma = 1 / np.sqrt(1 - (velocity**2).sum(-1, keepdims=True))
    energy, space = momenta[..., :1], momenta[..., 1:]
    along = (space * velocity).sum(-1, keepdims=True)
    shift = gamma * (gamma / (gamma + 1) * along + energy)
    return np.concatenate([gamma * (energy + along), space + shift * velocity], axis=-1)


def rotate(momenta, angle, axes=(3, 1)):
    """Turn the first of `axes` towards the second."""
    first, second = (momenta[..., axis] for axis in axes)
    turned = momenta.copy()
    turned[..., axes[0]] = np.cos(angle) * first - np.sin(angle) * second
    turned[..., axes[1]] = np.sin(angle) * first + np.cos(angle) * second
    return turned


def back_to_back(energy, masses, direction):
    """The two momenta of that total energy, at rest. The first points along the unit vectors `direction`."""
    first, second = masses
    square = (energy**2 - (first + second) ** 2) * (energy**2 - (first - second) ** 2)
    space = np.reshape(np.sqrt(square) / (2 * energy), (-1, 1)) * direction
    return [
        np.column_stack([np.sqrt(mass**2 + (space**2).sum(-1)), sign * space])
        for mass, sign in zip(masses, (1, -1), strict=True)
    ]


def scattering(masses, energy, angles):
    """Events of a 2 → 2 process in the xz plane. Angles of 0 and π lie exactly on the z axis."""
    angles = np.atleast_1d(angles)
    sine = np.where(angles == np.pi, 0.0, np.sin(angles))
    direction = np.column_stack([sine, 0 * angles, np.cos(angles)])
    beams = back_to_back(energy, masses[:2], 0 * direction + [0, 0, 1])
    return np.stack(beams + back_to_back(energy, masses[2:], direction), axis=1)


def random_events(bridge, events=64, energy=1000.0, seed=1, subprocess=0):
    """On-shell events at rest, from a cascade of two-body decays that stays clear of soft particles."""
    rng, masses = np.random.default_rng(seed), bridge.subprocesses[subprocess].masses
    incoming = len(bridge.process.split(">")[0].split())
    energy = masses[0] if incoming == 1 else energy
    parent, mass = np.tile([energy, 0, 0, 0], (events, 1)), np.full(events, energy)
    legs = [parent] if incoming == 1 else back_to_back(mass, masses[:2], [0, 0, 1])
    for leg in range(incoming, len(masses) - 1):
        rest = sum(masses[leg + 1 :])
        if leg < len(masses) - 2:
            rest = rest + (mass - masses[leg] - rest) * rng.uniform(0.3, 0.9, events)
        direction = rng.normal(size=(events, 3))
        pair = back_to_back(mass, (masses[leg], rest), direction / np.linalg.norm(direction, axis=1)[:, None])
        emitted, parent = (boost(momentum, parent[:, 1:] / parent[:, :1]) for momentum in pair)
        legs.append(emitted)
        mass = rest
    return np.stack([*legs, parent], axis=1)


def assert_close(actual, expected, tolerance=DOUBLE):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, equal_nan=False)


def assert_identical(actual, expected):
    """Two evaluations or samples agree bit for bit, timings apart."""
    assert type(actual) is type(expected)
    np.testing.assert_equal(*({**vars(result), "phases": None} for result in (actual, expected)))


def assert_shares(bridge, event, column, shares, **columns):
    """Random numbers just inside each entry's stretch of [0, 1) choose that entry."""
    margin, shares = 1e-8, np.abs(shares) / np.abs(shares).sum()
    ends, entries = np.cumsum(shares), np.flatnonzero(shares > 4 * margin)
    chances = np.concatenate([(ends - shares + margin)[entries], (ends - margin)[entries]])
    result = bridge.sequence(np.tile(event, (len(chances), 1, 1)), **{column: chances}, **columns)
    chosen = {"rndhel": "helicity_index", "rndcol": "color_index", "rnddiagram": "diagram_index"}[column]
    np.testing.assert_array_equal(getattr(result, chosen), np.tile(entries, 2))


def resolve(process, **options):
    return sigmakin.resolve(sigmakin.BridgeSpec(process, **options))


def forget_compiled(monkeypatch):
    """Bridges made from now on find nothing in memory."""
    monkeypatch.setattr(store, "_recent", {})
    monkeypatch.setattr(code, "_shared", {})


def compile_again(monkeypatch):
    """Bridges made from now on are compiled anew, and leave nothing in the caches."""
    forget_compiled(monkeypatch)
    monkeypatch.setattr(store, "cached", lambda key, build: build())
    monkeypatch.setattr(store.Products, "has", lambda *_: False)
