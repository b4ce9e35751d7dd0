"""Arrays that are already on the GPU."""

import dataclasses

import numpy as np
import pytest

from sigmakin.errors import BatchError
from support import assert_identical, random_events


@pytest.fixture
def cupy(backend):
    if backend.name != "cuda":
        pytest.skip("needs a GPU")
    return backend.arrays


def on_host(cupy, result):
    assert all(isinstance(array, cupy.ndarray) for array in result.columns().values())
    arrays = {name: array.get() for name, array in result.columns().items()}
    outputs = {name: arrays.pop(name) for name in result.outputs}
    return dataclasses.replace(result, **arrays, outputs=outputs)


@pytest.mark.parametrize("rows", [0, 1, 257, 5000])
@pytest.mark.parametrize("real", [np.float64, np.float32])
def test_results_stay_on_the_device_and_equal_the_hosts(cupy, shared_bridge, rows, real):
    bridge = shared_bridge("g g > t t~")
    momenta, chances = random_events(bridge, rows).astype(real), np.random.default_rng(1).random(rows)
    result = bridge.sequence(cupy.asarray(momenta), rndhel=cupy.asarray(chances), rndcol=chances, amp2=True)
    assert_identical(
        on_host(cupy, result), bridge.sequence(momenta, rndhel=chances, rndcol=chances, amp2=True)
    )
    sample = bridge.unweight(cupy.asarray(momenta), alpha_s=0.1, seed=1)
    assert_identical(on_host(cupy, sample), bridge.unweight(momenta, alpha_s=0.1, seed=1))


def test_a_strided_array_that_the_callers_stream_is_still_writing(cupy, shared_bridge):
    bridge = shared_bridge("g g > t t~")
    momenta = random_events(bridge, 1000)
    with cupy.cuda.Stream(non_blocking=True):
        repeated = cupy.tile(cupy.asarray(momenta), (4000, 1, 1))
        me = bridge.sequence(repeated[::-1]).me.get()
    assert (me[::-1].reshape(4000, 1000) == bridge.sequence(momenta).me).all()


def test_a_bad_row_on_the_device_is_named(cupy, shared_bridge):
    bridge = shared_bridge("g g > t t~")
    momenta = cupy.asarray(random_events(bridge, 300))
    momenta[299, 3, 0] += 1
    with pytest.raises(BatchError, match="row 299: particle 3"):
        bridge.sequence(momenta)


def test_only_accepted_rows_come_back_over_the_bus(cupy, shared_bridge):
    bridge = shared_bridge("g g > t t~")
    momenta = random_events(bridge, 50_000)
    before = bridge.counters.transfers()["device_to_host"]
    assert bridge.unweight(momenta, max_weight=1e4, seed=1).summary.accepted < 500
    assert bridge.counters.transfers()["device_to_host"] - before < len(momenta)
