"""How the matrix element of an accepted event depends on α_s, where its diagrams differ in their powers.

|M|² is then a sum of a few powers of α_s. Evaluating it at as many couplings fixes their coefficients.
MadGraph's `systematics` takes the power of one diagram instead, which leaves out the interferences.
"""

from collections.abc import Iterable

import numpy as np

from sigmakin.backends.library import load_module
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer, Value, apply
from sigmakin.observables import OBSERVABLE_OF
from sigmakin.runtime.evaluator import Evaluator
from sigmakin.runtime.kernels.control import Header
from sigmakin.runtime.pipeline import Binding, Pipeline, Stripe, Table

SERIES_BUFFERS = ("series_values", "series_size", "series_table")
_PROBED = (0.7, 1.4)  # factors on α_s; they span the usual variations, so that rounding errors do not grow


class StrongSeries:
    def __init__(self, evaluator: Evaluator, powers: Iterable[frozenset[int]]) -> None:
        """`powers` are those of g_s in the diagrams of each subprocess."""
        self._evaluator = evaluator
        exponents = np.array(sorted({(one + other) / 2 for own in powers for one in own for other in own}))
        factors = np.geomspace(*_PROBED, len(exponents))
        to_coefficients = np.linalg.inv(factors[:, None] ** exponents)
        self._factors = [self._upload(np.array([factor])) for factor in factors]
        self._tables: dict[str, Binding] = {
            "series_size": self._upload(np.array([len(exponents)], np.int32)),
            "series_table": self._upload(np.column_stack([exponents, to_coefficients])),
        }

    def add_to(self, pipeline: Pipeline) -> None:
        """After the steps that unweight, and while the momenta are those that the matrix element saw."""
        code, summed = self._evaluator.code, OBSERVABLE_OF["me"]
        pipeline.declare("probed_strong_squared", np.float64)
        pipeline.declare("series_values", (np.float64, (len(self._factors),)))
        pipeline.share(self._tables)
        tallies = pipeline.new_tallies(len(code.structure.families))
        own: dict[str, Binding] = {"counts": tallies[0]}
        pipeline.add("copy_out", code.batch_kernels["sort_by_family"], Header.ACCEPTED, own)
        scaling = load_module(code.backend, trace_probe).kernel("probe")
        for probe, factor in enumerate(self._factors):
            pipeline.add("copy_out", scaling, Header.ACCEPTED, {"factor": factor})
            programs = zip(code.programs[summed], self._evaluator.point.constants(summed), strict=True)
            for family, ((_, kernel, numbers), constants) in enumerate(programs):
                own = {"constants": constants, "numbers": numbers, "rows": Stripe("family_rows", family)}
                own |= {"strong_squared": "probed_strong_squared", "out": Stripe("series_values", probe)}
                pipeline.add("copy_out", kernel, tallies[family], own)

    def _upload(self, table: np.ndarray) -> Table:
        return Table.upload(table, self._evaluator.backend, self._evaluator.counters)


def trace_probe() -> Module:
    tracer = Tracer()
    row = tracer.buffer("accepted_rows", "i32")[tracer.index]
    scaled = tracer.buffer("strong_squared")[row] * tracer.buffer("factor")[0]
    tracer.buffer("probed_strong_squared", writable=True)[row] = scaled
    return Module([tracer.finish("probe")])


def series_size(tracer: Tracer) -> Value:
    """The number of powers, or 0 in a pipeline without a `StrongSeries`."""
    return tracer.buffer("series_size", "i32").get(0, 0)


def series_at(tracer: Tracer, row: Value, factor: Value, without: Value) -> Value:
    """A row's |M|² with α_s times `factor`, in all but so many of its powers."""
    size, table, total = series_size(tracer), tracer.buffer("series_table"), tracer.variable(0.0)
    stride = tracer.buffer("stride", "i64").get(0, 0)
    with tracer.loop(size) as term:
        start = term * (size + 1)
        power = apply("exp", (table.get(start, 0.0) - without) * apply("log", factor))
        with tracer.loop(size) as probe:
            value = tracer.buffer("series_values").get(probe * stride + row, 0.0)
            total.value += power * table.get(start + 1 + probe, 0.0) * value
    return total.value
