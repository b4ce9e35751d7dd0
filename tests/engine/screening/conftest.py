import base64
from typing import NamedTuple

import numpy as np
import pytest

import sigmakin


class Rows(NamedTuple):
    bridge: sigmakin.Bridge
    momenta: np.ndarray
    columns: dict
    screen: dict

    def unweight(self, rows=slice(None), **options):
        columns = {name: column[rows] for name, column in self.columns.items()}
        return self.bridge.unweight(self.momenta[rows], **columns | options)

    def weights(self):
        return self.columns["weight"] * self.bridge.sequence(self.momenta, **self.columns).me

    def with_networks(self, **changes):
        """The screen with these fields of every network replaced. A function changes an array's numbers."""

        def changed(old, change):
            if not callable(change):
                return change
            numbers = np.frombuffer(base64.b64decode(old), np.float32)
            return base64.b64encode(np.asarray(change(numbers), np.float32).tobytes()).decode()

        networks = self.screen["networks"]
        return self.screen | {
            "networks": [
                own | {name: changed(own[name], new) for name, new in changes.items()} for own in networks
            ]
        }


@pytest.fixture(scope="session")
def make_rows():
    """Rows at varied energies and couplings, with weights of both signs, and a screen from others."""

    def make(bridge, training=3000, events=20_000, energies=(400, 600, 900), **more):
        random, count = np.random.default_rng(5), len(bridge.subprocesses)
        each = -(training + events) // -(count * len(energies))
        parts = [
            (*bridge.flat_momenta(each, energy, energy + number, number), np.full(each, number))
            for number in range(count)
            for energy in energies
        ]
        momenta, weight, subprocess = map(np.concatenate, zip(*parts, strict=True))
        passes = np.hypot(momenta[:, 2:, 1], momenta[:, 2:, 2]).min(axis=1) > 30
        columns = {
            "weight": weight * passes * random.choice([1, 1, 1, -1], len(weight)),
            "subprocess": subprocess,
            "alpha_s": random.uniform(0.08, 0.2, len(weight)),
            **{name: random.integers(0, beyond, len(weight)) for name, beyond in more.items()},
        }
        first, rest = np.split(random.permutation(len(weight)), [training])
        screen = bridge.train_screen(momenta[first], **{name: own[first] for name, own in columns.items()})
        return Rows(bridge, momenta[rest], {name: own[rest] for name, own in columns.items()}, screen)

    return make


@pytest.fixture(scope="session")
def tops(shared_bridge, make_rows):
    return make_rows(shared_bridge("g g > t t~ g"), training=7000)


@pytest.fixture(scope="session")
def bound(tops):
    """For an acceptance of 3%."""
    return np.abs(tops.weights()).mean() / 0.03
