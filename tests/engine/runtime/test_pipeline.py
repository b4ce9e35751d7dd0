"""A kernel takes raw addresses, so a wrong binding must be caught when its step is added."""

import numpy as np
import pytest

from sigmakin.api.counters import Counters
from sigmakin.errors import CompilerError
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer
from sigmakin.runtime.batch import Batch
from sigmakin.runtime.executor import Executor
from sigmakin.runtime.pipeline import Pipeline, Role, Table


@pytest.fixture(scope="module")
def scale(backend):
    tracer = Tracer()
    product = tracer.buffer("given")[tracer.index] * tracer.buffer("factor").get(0, 2.0)
    tracer.buffer("result", writable=True)[tracer.index] = product
    return backend.load(backend.target.compile(Module([tracer.finish("scale")]))).kernel("scale")


@pytest.fixture
def pipeline():
    pipeline = Pipeline()
    pipeline.declare("given", np.float64, Role.INPUT)
    pipeline.declare("between", np.float64)
    pipeline.declare("whole_numbers", np.int32)
    pipeline.declare("result", np.float64, Role.RESULT)
    return pipeline


@pytest.mark.parametrize("rows", [0, 1, 257, 300_000])
def test_steps_run_in_order_on_their_own_bindings(backend, pipeline, scale, rows):
    factor = Table.upload(np.array([5.0]), backend)
    pipeline.add("layout", scale, own={"result": "between", "factor": None})
    pipeline.add("sigma_kin", scale, own={"given": "between", "factor": factor})
    batch = Batch(pipeline, rows, {"given": np.arange(rows, dtype=float)}, resident=False)
    Executor(backend, Counters()).run([batch])
    assert np.array_equal(batch.results["result"], 10.0 * np.arange(rows))
    assert not rows or {"layout", "sigma_kin"} <= batch.phases.keys()


@pytest.mark.parametrize(
    ("bindings", "message"),
    [
        ({}, "factor of the kernel scale is not declared"),
        ({"factor": None, "given": "gievn"}, "bound to gievn, which is not declared"),
        ({"factor": None, "given": None}, "given of the kernel scale is left out, but is not optional"),
        ({"factor": "whole_numbers"}, "holds f64, but is bound to i32"),
        ({"factor": None, "result": "given"}, "is written, but is bound to an input"),
    ],
)
def test_a_wrong_binding_is_named(pipeline, scale, bindings, message):
    with pytest.raises(CompilerError, match=message):
        pipeline.add("layout", scale, own=bindings)
