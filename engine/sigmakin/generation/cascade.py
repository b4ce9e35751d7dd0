"""The importance-sampling kernels. Both follow tables, so their code depends only on the number of legs."""

from sigmakin.generation.drawing import PATH_COLUMNS, trace_draw
from sigmakin.generation.weighing import TILE, scratch_words, trace_weigh
from sigmakin.kernel.ir import Module

__all__ = ["PATH_COLUMNS", "TILE", "scratch_words", "trace_cascade"]


def trace_cascade(incoming: int, outgoing: int) -> Module:
    return Module(
        [trace_draw(incoming, outgoing).finish("draw"), trace_weigh(incoming, outgoing).finish("weigh")]
    )
