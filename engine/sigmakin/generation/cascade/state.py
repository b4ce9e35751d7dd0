"""What adaptation learns of a cascade, and its JSON form. Every valid state gives the same cross section."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sigmakin.backends.library import load_module
from sigmakin.generation.cascade.drawing import PATH_COLUMNS, trace_draw
from sigmakin.generation.cascade.fractions import fraction_table, trace_fractions
from sigmakin.generation.cascade.tables import CascadeTables
from sigmakin.generation.cascade.weighing import scratch_words, trace_weigh
from sigmakin.generation.curves import GRID_KNOTS, tabulate
from sigmakin.generation.event import COLLISION_VECTORS
from sigmakin.generation.integral import Integral, once_for_each_integral
from sigmakin.generation.phase_space import Site
from sigmakin.generation.stored import adapted_integral, heading, read_weights, whole_weights
from sigmakin.kernel.ir import Module
from sigmakin.runtime.pipeline import Role

_DRAWING_PER_PARTICLE, _WEIGHING_PER_SPLITTING = 1000, 250  # operations, roughly


def trace_cascade(incoming: int, outgoing: int) -> Module:
    """Both kernels follow tables, so their code depends only on the number of legs."""
    return Module(
        [trace_draw(incoming, outgoing).finish("draw"), trace_weigh(incoming, outgoing).finish("weigh")]
    )


@once_for_each_integral
def cascade_tables(integral: Integral) -> CascadeTables:
    return CascadeTables(integral.topologies)


@dataclass(frozen=True)
class CascadeState:
    """A `PhaseSpace`. Its weights are relative; none needs to be normalised."""

    integral: Integral
    cascade: CascadeTables  # those that the grids refer to
    subprocesses: np.ndarray
    splittings: np.ndarray  # for each group of splittings
    grids: np.ndarray  # (groups, 3, knots)

    @classmethod
    def initial(cls, integral: Integral) -> "CascadeState":
        cascade = cascade_tables(integral)
        grids = np.ones((cascade.groups, 3, len(GRID_KNOTS)))
        return cls(integral, cascade, np.ones(len(integral.subprocesses)), np.ones(cascade.groups), grids)

    @property
    def splitting_shares(self) -> np.ndarray:
        """The probability of each splitting, given its parent."""
        weights, parents = self.splittings[self.cascade.splitting_groups], self.cascade.splitting_parents
        return weights / np.bincount(parents, weights)[parents]

    @property
    def operations(self) -> int:
        return sum(self._operations)

    @property
    def _operations(self) -> tuple[int, int]:
        splittings = len(self.cascade.splitting_groups) // len(self.subprocesses)
        return _DRAWING_PER_PARTICLE * self.integral.outgoing, _WEIGHING_PER_SPLITTING * splittings

    def tables(self) -> dict[str, np.ndarray]:
        tables = self.cascade.arrays | {
            "slots": np.array([self.cascade.slots], np.int32),
            "subprocess_shares": self.subprocesses / self.subprocesses.sum(),
            "splitting_shares": self.splitting_shares,
            "grids": tabulate(GRID_KNOTS, self.grids),
        }
        if self.integral.collision.varies:
            tables["collision_vectors"] = np.array([COLLISION_VECTORS], np.int32)
            tables["fraction_table"] = fraction_table(self.integral)
        return tables

    def add_steps(self, site: Site) -> None:
        pipeline, legs = site.pipeline, (self.integral.incoming, self.integral.outgoing)
        own = {"collision_vectors": None, **site.bindings}

        def add_path(name: str, splittings: int) -> None:
            own[name] = name if site.with_path else None
            if site.with_path:
                pipeline.declare(name, (np.float64, (splittings, PATH_COLUMNS)), Role.RESULT)

        if self.integral.collision.varies:
            add_path("beam_path", 1)
            pipeline.declare("complements", (np.float64, (2,)))
            pipeline.declare("own_collision", (np.float64, (COLLISION_VECTORS, 4)))
            kernel = load_module(site.backend, trace_fractions).kernel("fractions", _DRAWING_PER_PARTICLE)
            pipeline.add("phase_space", kernel, own=own)
            own["collision"] = "own_collision"
        add_path("path", legs[1] - 1)
        pipeline.declare("scratch", (np.float64, (scratch_words(legs[1], self.cascade.slots),)))
        library, (drawing, weighing) = load_module(site.backend, trace_cascade, *legs), self._operations
        pipeline.add("phase_space", library.kernel("draw", drawing), own=own)
        site.add_cuts()
        pipeline.add("phase_space", library.kernel("weigh", weighing), own=own)

    def to_json(self) -> dict[str, Any]:
        return heading(self.integral) | {
            "subprocesses": whole_weights(self.subprocesses),
            "splittings": whole_weights(self.splittings),
            "grids": whole_weights(self.grids[self.cascade.shaped]),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any], integral: Integral) -> "CascadeState":
        adapted = adapted_integral(data, integral)
        initial = cls.initial(adapted)
        cascade, grids = initial.cascade, initial.grids
        grids[cascade.shaped] = read_weights(data, "grids", grids[cascade.shaped].shape)
        subprocesses = read_weights(data, "subprocesses", initial.subprocesses.shape)
        splittings = read_weights(data, "splittings", initial.splittings.shape)
        # For version 1 the windows act as cuts, and a subprocess that they close is left out.
        kept = np.isin(adapted.subprocesses, integral.subprocesses)
        groups = kept[cascade.group_subprocesses]
        if not kept.all():
            cascade = CascadeTables(list(itertools.compress(adapted.topologies, kept)))
        return cls(integral, cascade, subprocesses[kept], splittings[groups], grids[groups])
