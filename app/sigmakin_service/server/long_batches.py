"""A batch that would hold a lane for long, as the steps of a long job. The result is that of one call."""

import dataclasses
import time

import numpy as np

import sigmakin
from sigmakin.api.results import Outcome, Request, Sample, fresh_seed
from sigmakin.api.rows import JoinedRows
from sigmakin.api.samples import concatenated, largest_weight, total_phases
from sigmakin.api.steps import Progress, Steps
from sigmakin.errors import InputError
from sigmakin.runtime.screens import LOWEST_SHARE

STEP_SECONDS = 0.25  # long enough to keep a GPU's pipeline of launches full
_FEWEST_ROWS = 1024  # the engine's smallest launch
_FEWEST_COSTLY_ROWS = 64


def step_rows(bridge: sigmakin.Bridge) -> int:
    """A batch with more rows is a long one."""
    affordable = STEP_SECONDS * bridge.backend.operations_per_second / max(bridge.operations, 1)
    return max(int(affordable), _FEWEST_ROWS)


def batch_steps(bridge: sigmakin.Bridge, request: Request, cost: int = 1) -> Steps[Outcome]:
    """A row takes at most about as long as `cost` matrix elements."""
    return (
        _unweight_steps(bridge, request) if request.verb == "unweight" else _row_steps(bridge, request, cost)
    )


def _row_steps(bridge: sigmakin.Bridge, request: Request, cost: int) -> Steps[Outcome]:
    """A row's results do not depend on the batch, so the steps may follow the clock."""
    events = len(request.momenta)
    step = max(step_rows(bridge) // max(cost, 1), _FEWEST_COSTLY_ROWS)
    first = _run(bridge, request.rows(0, step))
    if step >= events:
        return first
    joined, start = JoinedRows(first, events), step
    del first
    while start < events:
        yield Progress()
        began = time.perf_counter()
        joined.put(start, _run(bridge, request.rows(start, start + step)))
        start += step
        if time.perf_counter() - began < STEP_SECONDS / 4:
            step *= 2
    return joined.whole()


def _unweight_steps(bridge: sigmakin.Bridge, request: Request) -> Steps[Sample]:
    request = dataclasses.replace(request, seed=fresh_seed() if request.seed is None else request.seed)
    parts = yield from _in_parts(bridge, request)
    first = concatenated(parts)
    if request.max_weight is not None:
        return first
    # Each part took its own largest weight as the bound. The batch's bound is no lower, so it can only reject
    # more, and the rows that were rejected need not be evaluated again.
    request = dataclasses.replace(request, max_weight=largest_weight(part.summary for part in parts))
    del parts
    final = concatenated((yield from _in_parts(bridge, _only(request, first.index))))
    summary = dataclasses.replace(
        first.summary, accepted=final.summary.accepted, overweight=final.summary.overweight
    )
    return dataclasses.replace(final, summary=summary, phases=total_phases([first.phases, final.phases]))


def _in_parts(bridge: sigmakin.Bridge, request: Request) -> Steps[list[Sample]]:
    parts, start, step = [], 0, step_rows(bridge)
    while start < len(request.momenta):
        part = _run(bridge, request.rows(start, start + step))
        assert isinstance(part, Sample)
        parts.append(part)
        start += step
        if request.screen is not None:  # the screen has shown what it saves
            step = int(step_rows(bridge) / max(part.summary.evaluated / step, LOWEST_SHARE))
        yield Progress()
    return parts


def _run(bridge: sigmakin.Bridge, request: Request) -> Outcome:
    (result,) = bridge.run([request])
    if isinstance(result, InputError):
        raise result
    return result


def _only(request: Request, rows: np.ndarray) -> Request:
    """All other rows get the weight 0, so that they are neither validated nor evaluated."""
    weight = np.zeros(len(request.momenta))
    weight[rows] = request.columns["weight"][rows] if "weight" in request.columns else 1
    return dataclasses.replace(request, columns=request.columns | {"weight": weight})
