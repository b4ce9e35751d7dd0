"""Runs the clustering steps on given events."""

import numpy as np

from sigmakin.backends.library import load_module
from sigmakin.generation.clustering.steps import Clustering
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer
from sigmakin.runtime.batch import Batch
from sigmakin.runtime.pipeline import Pipeline, Role
from sigmakin.runtime.recipes import Action, Recipe

_STARTS = {"weight": (1.0, 1), "mu_r": (0.0, 1), "mu_f": (0.0, 2), "scale": (0.0, 1), "strong_power": (0, 1)}


def _trace_start():
    tracer = Tracer()
    for name, (value, width) in _STARTS.items():
        for column in range(width):
            storage = "i32" if isinstance(value, int) else "f64"
            tracer.buffer(name, storage, writable=True)[tracer.index * width + column] = value
    return Module([tracer.finish("start")])


def cluster(bridge, setup, momenta, subprocess=None, fractions=None, seed=1):
    """Every buffer that the steps fill, by name. `momenta` are in the partonic centre-of-mass frame."""
    pipeline, rows = Pipeline(), len(momenta)
    inputs = {"momenta": momenta, "fractions": np.full((rows, 2), 0.1) if fractions is None else fractions}
    if len(bridge.subprocesses) > 1:
        inputs["subprocess"] = np.asarray(subprocess, np.int32)
    for name, array in inputs.items():
        pipeline.declare(name, (array.dtype, array.shape[1:]), Role.INPUT)
    for name, (value, width) in _STARTS.items():
        dtype = np.int32 if isinstance(value, int) else np.float64
        pipeline.declare(name, (dtype, (width,) * (width > 1)), Role.RESULT)
    pipeline.add("phase_space", load_module(bridge.backend, _trace_start).kernel("start"))
    clustering = Clustering(bridge, setup)
    clustering.add_to(pipeline)
    for name in {*clustering.outputs, "emissions"} & pipeline.buffers.keys():
        pipeline.buffers[name] = pipeline.buffers[name]._replace(role=Role.RESULT)
    columns = frozenset({"weight", *inputs.keys() & {"subprocess"}})
    pipeline = bridge.evaluator.build(Recipe(Action.SEQUENCE, columns), pipeline)
    batch = Batch(pipeline, rows, {name: np.ascontiguousarray(a) for name, a in inputs.items()}, False, seed)
    bridge.evaluator.executor.run([batch])
    return batch.results
