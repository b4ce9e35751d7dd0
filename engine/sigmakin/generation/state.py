"""What adaptation learns, and its JSON form. Every valid state gives the same cross section."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigmakin.errors import InputError
from sigmakin.generation.curves import GRID_KNOTS, tabulate
from sigmakin.generation.problem import Problem
from sigmakin.generation.tables import Tables

# Numbers are whole, so that they survive any JSON library, and at least 1, so that no region is left out.
LARGEST = 99_999


@dataclass(frozen=True)
class State:
    """Relative weights; none needs to be normalised."""

    subprocesses: np.ndarray
    splittings: np.ndarray  # for each kind of rule
    grids: np.ndarray  # (kinds, 3, knots)
    max_weight: float | None = None

    @classmethod
    def initial(cls, problem: Problem) -> "State":
        kinds = problem.tables.kinds
        return cls(np.ones(len(problem.subprocesses)), np.ones(kinds), np.ones((kinds, 3, len(GRID_KNOTS))))

    def rule_shares(self, tables: Tables) -> np.ndarray:
        """The probability of each rule, given its parent."""
        weights = self.splittings[tables.rule_kinds]
        return weights / np.bincount(tables.rule_owners, weights)[tables.rule_owners]

    def arrays(self, tables: Tables) -> dict[str, np.ndarray]:
        return {
            "subprocess_shares": self.subprocesses / self.subprocesses.sum(),
            "rule_shares": self.rule_shares(tables),
            "grids": tabulate(GRID_KNOTS, self.grids),
        }

    def to_json(self, problem: Problem) -> dict[str, Any]:
        return {
            "problem": problem.digest,
            "subprocesses": _whole(self.subprocesses),
            "splittings": _whole(self.splittings),
            "grids": _whole(self.grids[problem.tables.shaped]),
        }

    @classmethod
    def from_json(cls, data: object, problem: Problem) -> "State":
        if not isinstance(data, Mapping):
            raise InputError(f'sampler is {data!r:.40}; give what `adapt` returned, "flat", or nothing')
        if data.get("problem") != problem.digest:
            raise InputError(
                "the sampler was not adapted to this bridge, energy, cuts and subprocess; "
                "call `adapt` with the same ones as `generate`"
            )
        initial, shaped = cls.initial(problem), problem.tables.shaped
        initial.grids[shaped] = _read(data, "grids", initial.grids[shaped].shape)
        subprocesses = _read(data, "subprocesses", initial.subprocesses.shape)
        splittings = _read(data, "splittings", initial.splittings.shape)
        return cls(
            subprocesses,
            splittings,
            initial.grids,
            positive("the sampler's max_weight", data.get("max_weight")),
        )


def positive(name: str, value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not 0 < value < 1e300:
        raise InputError(f"{name} is {value!r:.40}; give a positive number")
    return float(value)


def _whole(weights: np.ndarray) -> list[Any]:
    return np.rint(weights * (LARGEST / weights.max(axis=-1, keepdims=True))).clip(1).astype(int).tolist()


def _read(data: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> np.ndarray:
    fault = InputError(
        f"the sampler's {name} must be {' × '.join(map(str, shape))} numbers from 1 to {LARGEST}; "
        "pass on what `adapt` returned, unchanged"
    )
    try:
        values = np.array(data.get(name, math.nan), np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise fault from error
    if values.shape != shape or not ((values >= 1) & (values <= LARGEST)).all():
        raise fault
    return values
