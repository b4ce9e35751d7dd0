import functools

import pytest

import sigmakin


@pytest.fixture(scope="session")
def bridge_of(backend):
    @functools.cache
    def make(process, model="sm", zero_tchannel_width=False, **parameters):
        options = {"model": model, "parameters": parameters, "zero_tchannel_width": zero_tchannel_width}
        return sigmakin.Bridge(process, backend=backend, **options)

    return make
