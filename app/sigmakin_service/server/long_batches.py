"""A batch that would hold a lane for long, as the steps of a long job. The result is that of one call."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

import sigmakin
from sigmakin.api.results import Evaluation, Request, Sample, fresh_seed
from sigmakin.api.samples import concatenated, largest_weight, total_phases
from sigmakin.api.steps import Progress, Steps
from sigmakin.errors import InputError
from sigmakin.runtime.screens import LOWEST_SHARE

STEP_SECONDS = 0.25  # long enough to keep a GPU's pipeline of launches full
_FEWEST_ROWS = 1024  # the engine's smallest launch


def step_rows(bridge: sigmakin.Bridge) -> int:
    """A batch with more rows is a long one."""
    affordable = STEP_SECONDS * bridge.backend.operations_per_second / max(bridge.operations, 1)
    return max(int(affordable), _FEWEST_ROWS)


def batch_steps(bridge: sigmakin.Bridge, request: Request) -> Steps[Evaluation | Sample]:
    if request.verb == "sequence":
        return _joined((yield from _in_parts(bridge, request)))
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


def _in_parts(bridge: sigmakin.Bridge, request: Request) -> Steps[list[Any]]:
    parts, start, step = [], 0, step_rows(bridge)
    while start < len(request.momenta):
        (part,) = bridge.run([_rows(request, start, start + step)])
        if isinstance(part, InputError):
            # With the earlier rows in place but skipped, the engine names the row as the client counts it.
            (named,) = bridge.run([_only(_rows(request, 0, start + step), slice(start, None))])
            raise named if isinstance(named, InputError) else part
        parts.append(part)
        start += step
        if request.screen is not None and isinstance(part, Sample):  # the screen has shown what it saves
            step = int(step_rows(bridge) / max(part.summary.evaluated / step, LOWEST_SHARE))
        yield Progress()
    return parts


def _rows(request: Request, start: int, stop: int) -> Request:
    return dataclasses.replace(
        request,
        momenta=request.momenta[start:stop],
        columns={name: column[start:stop] for name, column in request.columns.items()},
        first_event=request.first_event + start,
    )


def _only(request: Request, rows: np.ndarray | slice) -> Request:
    """All other rows get the weight 0, so that they are neither validated nor evaluated."""
    weight = np.zeros(len(request.momenta))
    weight[rows] = request.columns["weight"][rows] if "weight" in request.columns else 1
    return dataclasses.replace(request, columns=request.columns | {"weight": weight})


def _joined(parts: Sequence[Evaluation]) -> Evaluation:
    columns = [part.columns() for part in parts]
    joined = {name: np.concatenate([own[name] for own in columns]) for name in columns[0]}
    return Evaluation.of(joined, total_phases(part.phases for part in parts))
