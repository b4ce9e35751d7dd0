"""Gives a sampler a screen, if that makes `generate` faster."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sigmakin.api.results import Sample
from sigmakin.api.screen import MOST_LEGS
from sigmakin.api.steps import Progress, Steps
from sigmakin.runtime.evaluator import Evaluator
from sigmakin.screening.examples import MOST_ROWS, Examples
from sigmakin.screening.training import screen_steps

_NETWORK_OPERATIONS = 25_000  # a network takes about as long as a matrix element of this size
_USUAL_MARGIN = 1.5
_LEAST_GAIN = 2  # the phase space gets no faster, so a smaller gain would hardly show

# The rows to train on, for one family of up to seven legs; each further leg doubles them.
_ROWS, _ROWS_LEGS = 20_000, 7
_MOST_SECONDS, _MOST_TRIED = 5, 1 << 26  # for drawing them
_LOW_BOUND = 0.3  # times the mean weight; rows of less weight are thinned out, since they matter little


def screen_if_it_pays(
    evaluator: Evaluator,
    draw: Callable[[int, int, float], Sample],
    chunk_events: int,
    weights: np.ndarray,
    bound: float,
    seed: int,
    excess: float,
) -> Steps[dict[str, Any] | None]:
    """`weights` are those of some tried events, and `bound` is the one that will be used.

    `draw(first, events, bound)` unweights further events without a screen, at most `chunk_events` at once.
    `excess` is the share of the cross section that may lie above the margin.
    """
    backend, structure, operations = evaluator.backend, evaluator.code.structure, evaluator.code.operations
    sizes = np.abs(weights[weights != 0])
    acceptance = np.minimum(sizes / bound, 1).mean()

    def pays(margin: float) -> bool:
        screened = _NETWORK_OPERATIONS + operations * margin * acceptance
        return operations * (1 + acceptance) > _LEAST_GAIN * screened

    if structure.legs > MOST_LEGS or not pays(_USUAL_MARGIN):
        return None
    low_bound = float(_LOW_BOUND * sizes.mean())
    wanted = _ROWS * math.sqrt(len(structure.families)) * 2 ** max(structure.legs - _ROWS_LEGS, 0)
    affordable = max(_MOST_SECONDS * backend.operations_per_second / operations, _ROWS)
    evaluated = min(min(wanted, MOST_ROWS) / np.minimum(sizes / low_bound, 1).mean(), affordable)
    tried = min(int(evaluated * len(weights) / len(sizes)), _MOST_TRIED)
    parts: list[dict[str, np.ndarray]] = []
    for first in range(0, tried, chunk_events):
        yield Progress(2 * sum(column.nbytes for part in parts for column in part.values()))
        sample = draw(first, min(chunk_events, tried - first), low_bound)
        parts.append({name: backend.to_host(column) for name, column in sample.columns().items()})
    columns = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    squared = np.full(len(columns["me"]), evaluator.point.strong_squared)
    if "alpha_s" in columns:
        squared = 4 * math.pi * columns["alpha_s"]
    examples = Examples(columns["momenta"], columns["me"], columns["weight"], columns["subprocess"], squared)
    screen = yield from screen_steps(evaluator, examples, weights, seed, excess)
    return screen if screen and pays(screen["networks"][0]["margin"]) else None
