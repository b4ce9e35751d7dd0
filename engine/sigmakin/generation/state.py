"""What adaptation learns, and its JSON form. Every valid state gives the same cross section."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigmakin.errors import InputError
from sigmakin.generation.curves import GRID_KNOTS, tabulate
from sigmakin.generation.problem import Integral
from sigmakin.generation.tables import CascadeTables

# Numbers are whole, so that they survive any JSON library, and at least 1, so that no region is left out.
LARGEST = 99_999

# Version 1 has no key "version". It predates mass windows, so its grids span each resonance's whole range.
VERSION = 2


@dataclass(frozen=True)
class SamplerState:
    """Relative weights; none needs to be normalised."""

    subprocesses: np.ndarray
    splittings: np.ndarray  # for each group of splittings
    grids: np.ndarray  # (groups, 3, knots)
    max_weight: float | None = None
    own_tables: CascadeTables | None = None  # if the grids refer to other ranges of masses than the problem's

    @classmethod
    def initial(cls, problem: Integral) -> "SamplerState":
        groups = problem.tables.groups
        return cls(np.ones(len(problem.subprocesses)), np.ones(groups), np.ones((groups, 3, len(GRID_KNOTS))))

    def splitting_shares(self, tables: CascadeTables) -> np.ndarray:
        """The probability of each splitting, given its parent."""
        weights = self.splittings[tables.splitting_groups]
        return weights / np.bincount(tables.splitting_parents, weights)[tables.splitting_parents]

    def arrays(self, tables: CascadeTables) -> dict[str, np.ndarray]:
        """What the kernels read, in addition to the problem's arrays or in their place."""
        tables = self.own_tables or tables
        return (tables.arrays if self.own_tables else {}) | {
            "subprocess_shares": self.subprocesses / self.subprocesses.sum(),
            "splitting_shares": self.splitting_shares(tables),
            "grids": tabulate(GRID_KNOTS, self.grids),
        }

    def to_json(self, problem: Integral) -> dict[str, Any]:
        return {
            "version": VERSION,
            "problem": problem.digest,
            "subprocesses": _whole(self.subprocesses),
            "splittings": _whole(self.splittings),
            "grids": _whole(self.grids[problem.tables.shaped]),
        }

    @classmethod
    def from_json(cls, data: object, problem: Integral) -> "SamplerState":
        if not isinstance(data, Mapping):
            raise InputError(f'sampler is {data!r:.40}; give what `adapt` returned, "flat", or nothing')
        version = data.get("version", 1)
        if version not in (1, VERSION):
            raise InputError(
                f"the sampler has format version {version!r:.20}, and this sigmakin reads 1 to {VERSION}; "
                "upgrade it, or call `adapt` again"
            )
        adapted = problem if version == VERSION else problem.without_windows
        if data.get("problem") != adapted.digest:
            raise InputError(
                "the sampler was not adapted to this bridge, energy, cuts and subprocess; "
                "call `adapt` with the same ones as `generate`"
            )
        initial, shaped = cls.initial(adapted), adapted.tables.shaped
        initial.grids[shaped] = _read(data, "grids", initial.grids[shaped].shape)
        subprocesses = _read(data, "subprocesses", initial.subprocesses.shape)
        splittings = _read(data, "splittings", initial.splittings.shape)
        bound = positive("the sampler's max_weight", data.get("max_weight"))
        if adapted is problem:
            return cls(subprocesses, splittings, initial.grids, bound)
        # The windows then act as cuts, and a subprocess that they close is left out.
        kept = np.isin(adapted.subprocesses, problem.subprocesses)
        groups = kept[adapted.tables.group_subprocesses]
        tables = (
            adapted.tables
            if kept.all()
            else CascadeTables(list(itertools.compress(adapted.topologies, kept)))
        )
        return cls(subprocesses[kept], splittings[groups], initial.grids[groups], bound, tables)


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
