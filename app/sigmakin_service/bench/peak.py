"""The most multiply-adds per second that the device can do."""

import functools

import numpy as np

from sigmakin.api.counters import Counters
from sigmakin.backends.interface import Backend
from sigmakin.backends.library import load_module
from sigmakin.kernel.ir import Module, Type
from sigmakin.kernel.trace import Tracer, apply, cast
from sigmakin.runtime.batch import Batch
from sigmakin.runtime.executor import Executor
from sigmakin.runtime.pipeline import Pipeline

# Enough independent chains to hide the latency of two pipelines, and few enough for 16 registers.
_CHAINS, _LINKS = 12, 256
_TRIES = (0.002,) * 20 + (
    0.02,
) * 4  # seconds: short ones escape other programs, long ones the threads' start


@functools.cache
def peak_rate(backend: Backend, real: Type) -> float:
    """A GPU states its double-precision peak. Any other is measured, as the best of a few tries."""
    if real == "f64" and (stated := backend.properties().get("peak_multiply_adds_per_second")):
        return stated
    operations = _CHAINS * _LINKS
    pipeline, executor = Pipeline(), Executor(backend, Counters())
    pipeline.declare("out", np.float64)
    pipeline.add("peak", load_module(backend, trace_peak, real).kernel("peak", operations))
    counts = [int(seconds * backend.operations_per_second / operations) for seconds in _TRIES]
    batches = [Batch(pipeline, count, {}, resident=True) for count in counts]
    executor.run(batches)
    return operations * max(batch.rows / batch.phases["peak"] for batch in batches)


def trace_peak(real: Type) -> Module:
    tracer = Tracer()
    start = cast(cast(tracer.index, "f64"), real)
    chains = [start + chain for chain in range(_CHAINS)]
    for _ in range(_LINKS):
        chains = [apply("fma", value, 0.999, 0.5) for value in chains]
    tracer.buffer("out", writable=True)[tracer.index] = cast(sum(chains), "f64")
    return Module([tracer.finish("peak", lanes=True)], real=real)
