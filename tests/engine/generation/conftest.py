import functools

import pytest

import sigmakin


@pytest.fixture(scope="session")
def bridge_of(backend):
    @functools.cache
    def make(process, model="sm", **parameters):
        return sigmakin.Bridge(process, model=model, parameters=parameters, backend=backend)

    return make
