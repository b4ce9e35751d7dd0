"""Arrays of PyTorch and JAX, on the GPU where the back end and the framework have one."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sigmakin
from sigmakin.errors import BatchError
from support import assert_close, random_events

# me = 1 + 2a + 3ab + 4b² for the first event, and twice that for the second.
POLYNOMIAL = sigmakin.Polynomial(
    ("a", "b"), np.array([[0, 0], [1, 0], [1, 1], [0, 2]]), np.outer([1.0, 2], [1, 2, 3, 4])
)


@pytest.fixture
def torch(backend):
    torch = pytest.importorskip("torch")
    with torch.device("cuda" if backend.name == "cuda" and torch.cuda.is_available() else "cpu"):
        yield torch


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX keeps most of the GPU's memory
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        yield jax


def assert_same(result, expected, momenta, to_host):
    assert result.columns().keys() == expected.columns().keys()
    for name, array in result.columns().items():
        assert isinstance(array, type(momenta)) and array.device == momenta.device
        assert_array_equal(to_host(array), expected.columns()[name])


@pytest.mark.parametrize("rows", [0, 1, 700])
@pytest.mark.parametrize("real", [np.float64, np.float32])
@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_results_come_back_in_kind(request, shared_bridge, framework, real, rows):
    module, bridge = request.getfixturevalue(framework), shared_bridge("g g > t t~")
    to_device = module.tensor if framework == "torch" else module.numpy.asarray
    to_host = (lambda tensor: tensor.cpu().numpy()) if framework == "torch" else np.asarray
    host, chances = random_events(bridge, rows).astype(real), np.linspace(0, 0.9, rows)
    momenta, zeros = to_device(host), to_device(np.zeros(rows, np.int64))
    result = bridge.sequence(momenta, rndhel=to_device(chances), rndcol=chances, subprocess=zeros, amp2=True)
    assert_same(result, bridge.sequence(host, rndhel=chances, rndcol=chances, amp2=True), momenta, to_host)
    sample = bridge.unweight(momenta, alpha_s=to_device(0.125), seed=1)
    assert_same(sample, bridge.unweight(host, alpha_s=0.125, seed=1), momenta, to_host)
    assert_array_equal(to_host(momenta[sample.index]), to_host(sample.momenta))
    assert_array_equal(to_host(bridge.project(momenta[:, 2:])), bridge.project(host[:, 2:]))
    assert_array_equal(bridge.sequence(host, rndhel=to_device(chances)).me, to_host(result.me))


def test_an_array_that_offers_nothing_but_dlpack(backend, shared_bridge):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    bridge = shared_bridge("g g > t t~")
    momenta = random_events(bridge)
    me = bridge.sequence(Foreign(backend.to_device(momenta))).me
    assert_array_equal(backend.to_host(me), bridge.sequence(momenta).me)


def test_a_tensor_that_a_side_stream_is_still_writing(torch, shared_bridge):
    if not torch.empty(0).is_cuda:
        pytest.skip("needs a GPU")
    bridge = shared_bridge("g g > t t~")
    host = random_events(bridge, 1000)
    expected, source = bridge.sequence(host).me, torch.tensor(host)
    before = bridge.counters.transfers()["device_to_host"]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(2):  # the first round compiles
            momenta = torch.zeros((100_000, 4, 4), dtype=torch.float64)
            torch.cuda._sleep(100_000_000)
            momenta += source.repeat(100, 1, 1)
            assert_array_equal((2 * bridge.sequence(momenta).me).cpu().numpy(), 2 * np.tile(expected, 100))
    assert bridge.counters.transfers()["device_to_host"] - before < 100_000


def test_no_result_silently_leaves_a_graph(torch, shared_bridge):
    bridge = shared_bridge("g g > t t~")
    momenta = torch.tensor(random_events(bridge), requires_grad=True)
    with pytest.raises(BatchError, match=r"pass momenta\.detach"):
        bridge.sequence(momenta)
    with torch.no_grad():
        assert bridge.sequence(momenta).me.equal(bridge.sequence(momenta.detach()).me)
    with pytest.raises(BatchError, match="momenta"):
        bridge.sequence(momenta.detach().bfloat16())


def test_a_traced_array_is_refused(jax, shared_bridge):
    bridge = shared_bridge("g g > t t~")
    host = random_events(bridge)
    with pytest.raises(BatchError, match="pure_callback"):
        jax.jit(lambda momenta: bridge.sequence(momenta).me)(host)


def test_jax_without_doubles_gets_no_rounded_results(jax, shared_bridge):
    bridge = shared_bridge("g g > t t~")
    with jax.enable_x64(False):
        assert bridge.sequence(jax.numpy.asarray(random_events(bridge))).me.dtype == np.float64


def test_a_polynomial_is_evaluated_at_points():
    assert_close(POLYNOMIAL.at([{"a": 0, "b": 0}, {"b": -1, "a": 2}]), [[1, 3], [2, 6]])
    assert_close(POLYNOMIAL.at(np.array([[2, -1]])), [[3], [6]])
    assert POLYNOMIAL.at([]).shape == (2, 0)
    assert_close(POLYNOMIAL.at({"a": a, "b": 0} for a in (0, 1)), [[1, 3], [2, 6]])
    with pytest.raises(sigmakin.InputError, match="give a list of points"):
        POLYNOMIAL.at({"a": 0, "b": 0})
    for points in ([{"a": 1}], [{"a": 1, "b": 1, "c": 1}], np.ones(2), np.ones((1, 3))):
        with pytest.raises(sigmakin.InputError, match="give"):
            POLYNOMIAL.at(points)


def test_pytorch_differentiates_a_polynomial(torch):
    for dtype in (torch.float32, torch.float64):
        point = torch.tensor([[5.0, 0.0]], dtype=dtype, requires_grad=True)
        POLYNOMIAL.like(point).at(point).sum().backward()
        assert point.grad.tolist() == [[3 * 2, 3 * 15]]


def test_jax_differentiates_a_polynomial(jax):
    gradient = jax.jit(jax.grad(lambda point: POLYNOMIAL.at(point[None]).sum()))
    assert gradient(jax.numpy.array([5.0, 0.0])).tolist() == [3 * 2, 3 * 15]
