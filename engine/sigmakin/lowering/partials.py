"""Adds partial sums up in a fixed order, so that no result depends on how tasks are spread over threads."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

import numpy as np

from sigmakin.tasks.graph import TaskGraph
from sigmakin.tasks.squares import Total

# The values that one task adds or squares. More make fewer tasks, but longer ones that hold up their stage.
FAN_IN = 16
Key = TypeVar("Key", bound=Hashable)


class Partials(Generic[Key]):
    """The values that hold the partial sums of several totals, each of which is known by a key."""

    def __init__(self, graph: TaskGraph) -> None:
        self._graph = graph
        self._partials: dict[Key, list[int]] = defaultdict(list)
        self._ready: dict[Key, int] = {}
        self._totals: dict[Key, tuple[int, int]] = {}  # the running total, and the first stage after it

    def __iter__(self) -> Iterator[Key]:
        return iter(self._partials)

    def __getitem__(self, key: Key) -> list[int]:
        return self._partials.get(key, [])

    def ready(self, key: Key) -> int:
        """The first stage that may read the key's partial sums."""
        return self._ready.get(key, 0)

    def add(self, key: Key, values: Iterable[int], ready: int) -> None:
        self._partials[key] += values
        self._ready[key] = max(self.ready(key), ready)

    def condense(self) -> None:
        """Add each key's partial sums to its running total, so that they give up their scratch.

        The total joins last, so that the sums of one pass need not wait for those of the pass before.
        """
        self._add_up(FAN_IN - 1, evenly=False)
        self._take_totals([key for key in self._totals if self._partials[key]])
        self._add_up(1, evenly=False)
        for key, partials in self._partials.items():
            if partials:
                self._totals[key] = partials.pop(), self._ready.pop(key)

    def finish(self, most: int = 2 * FAN_IN) -> None:
        """Leave each key with so few partial sums that the task which writes the result can add them."""
        self._add_up(most, evenly=True)
        self._take_totals(list(self._totals))

    def finish_as_one(self) -> None:
        """Leave each key with one value."""
        self.condense()
        self._take_totals(list(self._totals))

    def _take_totals(self, keys: list[Key]) -> None:
        for key in keys:
            total, ready = self._totals.pop(key)
            self.add(key, [total], ready)

    def _add_up(self, most: int, evenly: bool) -> None:
        """Add partial sums up until no key has more than `most`."""
        tasks: dict[tuple[int, int], list[list[int]]] = defaultdict(list)  # by stage and number of inputs
        for key, partials in self._partials.items():
            while len(partials) > most:
                fan_in = min(FAN_IN, len(partials))
                if len(partials) <= FAN_IN**2 and evenly:  # two short stages finish sooner than a long one
                    fan_in = math.isqrt(len(partials) - 1) + 1
                count = len(partials) // fan_in
                totals = self._graph.values(count, 1).tolist()
                rows = [[*partials[n : count * fan_in : count], total] for n, total in enumerate(totals)]
                tasks[self._ready[key], fan_in] += rows
                partials[: count * fan_in] = totals
                self._ready[key] += 1
        for (stage, fan_in), rows in tasks.items():
            self._graph.add(stage, Total(), *np.hsplit(np.array(rows), [fan_in]))
