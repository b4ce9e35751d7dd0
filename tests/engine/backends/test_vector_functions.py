import numpy as np
import pytest

import sigmakin
from sigmakin.backends.interface import address
from sigmakin.errors import CompilerError
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer, apply, cast

SPECIAL = [0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 100.0, -200.0]


def run_in_lanes(formula, given):
    backend, tracer = sigmakin.open_backend("cpu"), Tracer()
    x = tracer.buffer("given", "f32")[tracer.index]
    tracer.buffer("result", "f32", writable=True)[tracer.index] = formula(tracer, x)
    kernel = backend.load(backend.target.compile(Module([tracer.finish("own", True)], real="f32"))).kernel(
        "own"
    )
    result, count = np.empty_like(given), np.array([len(given)])
    backend.stream().launch(kernel, address(count), len(given), [address(given), address(result)])
    return result


@pytest.mark.parametrize(
    ("name", "ordinary"), [("log", np.geomspace(1e-37, 1e38, 5001)), ("exp", np.linspace(-87, 88, 5001))]
)
def test_the_functions_agree_with_numpy(name, ordinary):
    given = np.array([*ordinary, *SPECIAL], np.float32)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(given)
    np.testing.assert_allclose(run_in_lanes(lambda _, x: apply(name, x), given), expected, rtol=1e-6)


def test_lanes_share_a_loop_and_have_their_own_variables():
    def polynomial(tracer, x, turns=4):
        total = tracer.variable(0.0, "f32")
        with tracer.loop(turns) as turn:
            total.value = total.value * x + cast(turn, "f32")
        return total.value

    given = np.arange(21, dtype=np.float32)
    np.testing.assert_array_equal(run_in_lanes(polynomial, given), np.polyval([0, 1, 2, 3], given))
    with pytest.raises(CompilerError, match="cannot run in vector lanes"):
        run_in_lanes(lambda tracer, x: polynomial(tracer, x, tracer.index), given)
