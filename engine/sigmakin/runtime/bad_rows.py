"""`invalid="nan"`: a last step overwrites the results of each bad row, and withdraws its fault."""

import math

import numpy as np

from sigmakin.backends.interface import Backend
from sigmakin.backends.library import load_module
from sigmakin.kernel.ir import Module, Storage, storage_of
from sigmakin.kernel.trace import Tracer
from sigmakin.runtime.kernels.control import NO_FAULT, Control, Header, Segment
from sigmakin.runtime.kernels.lookup import NONE
from sigmakin.runtime.pipeline import Pipeline, Role, Table


def blanking(pipeline: Pipeline, backend: Backend) -> Pipeline:
    """The same steps and those last ones. The pipeline must give a bad row the `family` −1."""
    extended = pipeline.copy()
    phase = list(extended.phases)[-1]
    for name, buffer in pipeline.with_role(Role.RESULT).items():
        kernel = load_module(backend, _blank, storage_of(buffer.dtype)).kernel("blank", operations=4)
        width = Table.upload(np.array([math.prod(buffer.dtype.shape)]), backend)
        blank = Table.upload(
            np.array([np.nan if buffer.dtype.base.kind == "f" else NONE], buffer.dtype.base), backend
        )
        extended.add(phase, kernel, Header.ROWS, {"result": name, "width": width, "blank": blank})
    return extended


def _blank(storage: Storage) -> Module:
    tracer = Tracer()
    row, is_skipped = tracer.index, tracer.buffer("weight").get(tracer.index, 1.0).equals(0.0)
    with tracer.when((tracer.buffer("family", "i32")[row] < 0) & ~is_skipped):
        Control(tracer, writable=True).segment_of(row)[Segment.FAULT] = NO_FAULT
        with tracer.loop(width := tracer.buffer("width", "i64")[0]) as entry:
            tracer.buffer("result", storage, writable=True)[row * width + entry] = tracer.buffer(
                "blank", storage
            )[0]
    return Module([tracer.finish("blank")])
