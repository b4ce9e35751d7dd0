"""Decides from a screen's estimates which rows get an exact matrix element.

A row is evaluated if its random number u is below a probability q, which is the margin times its estimated
weight over `max_weight`. The same u then decides its acceptance, so only rows that plain unweighting accepts
can be accepted. Nothing here trusts the estimate: any q above 0 gives an unbiased sample.
"""

import math

from sigmakin.kernel.ir import Function, Module
from sigmakin.kernel.trace import Tracer, apply, select
from sigmakin.runtime.kernels.control import Control, Segment
from sigmakin.runtime.kernels.lookup import EMPTY, SlotTable
from sigmakin.runtime.kernels.unweighting import DROPPED, acceptance_number, full_weight

# However low its estimate, a row is evaluated with this share of a typical row's acceptance. That bounds
# what a wrong estimate adds to a weight. The limits hold if `max_weight` is in another unit than in training.
FLOOR_SHARE, _FLOOR_LIMITS = 0.05, (1e-5, 0.02)
# A caller who only wants the cross section may give a huge `max_weight`. Rows are then evaluated as for this
# many times the largest weight in training, or none would ever correct the estimates.
HIGHEST_BOUND = 100
_DOUBTFUL = 1e-6  # far more than two programs for one matrix element differ by, in double precision


def screening_kernels() -> Module:
    return Module([assign(), sift(), doubt()])


def assign() -> Function:
    """Finds each row's case and network. A row without one gets an infinite estimate, and is evaluated."""
    tracer = Tracer()
    row, network = tracer.index, tracer.variable(EMPTY, "int")
    with tracer.when(tracer.buffer("family", "i32")[row] >= 0):
        subprocess, channel = (tracer.buffer(name, "i32").get(row, 0) for name in ("subprocess", "channel"))
        case = SlotTable(tracer, "case_numbers", subprocess)[channel]
        tracer.buffer("case", "i32", writable=True)[row] = case
        tracer.buffer("estimate", writable=True)[row] = math.inf
        with tracer.when(case > EMPTY):
            network.value = tracer.buffer("network_of_case", "i32")[case]
    tracer.buffer("network", "i32", writable=True)[row] = network.value
    return tracer.finish("assign")


def sift() -> Function:
    """Drops the rows that are not to be evaluated, and starts each row's contribution to the sum of weights.

    `screen_numbers` has the lowest weight to allow for and the highest bound, and then each network's
    margin, mean ratio and lowest estimate.
    """
    tracer = Tracer()
    row, families, numbers = (
        tracer.index,
        tracer.buffer("family", "i32", True),
        tracer.buffer("screen_numbers"),
    )
    with tracer.when(families[row] >= 0):
        segment = Control(tracer).segment_of(row)
        bound = apply("min", segment.real(Segment.MAX_WEIGHT), numbers[1])
        place = apply("max", tracer.buffer("network", "i32")[row], 0) * 3 + 2
        estimated_me = tracer.buffer("estimate")[row]
        estimate = tracer.buffer("weight").get(row, 1.0) * estimated_me
        wanted = abs(estimate) * numbers[place] / bound
        floor = apply("min", apply("max", numbers[0] / bound, _FLOOR_LIMITS[0]), _FLOOR_LIMITS[1])
        is_screened = (wanted < 1.0) & (estimated_me >= numbers[place + 2])  # and not if the estimate is NaN
        probability = select(is_screened, apply("max", wanted, floor), 1.0)
        tracer.buffer("evaluation_probability", writable=True)[row] = probability
        contribution = select(is_screened, estimate * numbers[place + 1], 0.0)
        tracer.buffer("contribution", writable=True)[row] = contribution
        with tracer.when(acceptance_number(tracer, segment, row) >= probability):
            families[row] = DROPPED
    return tracer.finish("sift")


def doubt() -> Function:
    """Marks, with their family, the rows whose acceptance could depend on the last digits of `me`."""
    tracer = Tracer()
    row, marked = tracer.index, tracer.variable(EMPTY, "int")
    with tracer.when((family := tracer.buffer("family", "i32")[row]) >= 0):
        segment, size = Control(tracer).segment_of(row), abs(full_weight(tracer, row))
        distance = acceptance_number(tracer, segment, row) * segment.real(Segment.MAX_WEIGHT) - size
        marked.value = select(abs(distance) > _DOUBTFUL * size, EMPTY, family)
    tracer.buffer("doubtful", "i32", writable=True)[row] = marked.value
    return tracer.finish("doubt")
