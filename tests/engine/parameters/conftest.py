import numpy as np
import pytest

import sigmakin
from support import DATA, random_events


@pytest.fixture(scope="session")
def toy_bridge(backend):
    def make(process, model="toy", **parameters):
        return sigmakin.Bridge(
            process, model=model, parameters=parameters, backend=backend, models=DATA / "models"
        )

    return make


@pytest.fixture(scope="session")
def batch_of():
    """Events of every subprocess, in a mixed order, and their column `subprocess`."""

    def make(bridge, events=12, energy=700.0):
        subprocess = np.arange(events) % len(bridge.subprocesses)
        each = [random_events(bridge, events, energy, subprocess=n) for n in range(len(bridge.subprocesses))]
        return np.array(each)[subprocess, np.arange(events)], {"subprocess": subprocess}

    return make
