"""Adapts a sampler's state to weighted events.

The cascade that drew an event is a fair draw among those that could have. Counting each event towards its
own cascade is therefore a step of expectation-maximisation, with no need for the other channels' densities.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sigmakin.api.steps import Progress, Steps
from sigmakin.generation.cascade.state import CascadeState, cascade_tables
from sigmakin.generation.cascade.tables import CascadeTables
from sigmakin.generation.curves import GRID_INTERVALS, GRID_KNOTS
from sigmakin.generation.event_range import EventRange
from sigmakin.generation.integral import Integral
from sigmakin.generation.phase_space import PhaseSpace
from sigmakin.generation.sampler import Sampler, TriedEvents

_ROUNDS = (2, 2, 2, 3, 3, 4, 5, 6, 8, 10, 12, 15)  # percent of the events; the rest find the bound
_EVENTS_PER_GRID = 25_000
_DEFAULT_EVENTS = 100_000, 2_000_000
_DEFAULT_OPERATIONS = 1e11
_MORE_FOR_BEAMS = 4  # their events spread over all energies

_POWER = 3.5  # of the weights; 2 would minimise their variance, but unweighting pays for the largest ones
_STEP = 1.6 / _POWER
_DOUBT = 3.0  # events' worth of belief that a bin is right as it is
_CLIPPED = 20  # the largest weights, which would otherwise steer a step alone
_UNIFORM = 0.04  # mixed into every distribution, to bound the weights where events were too few to tell
# Events are counted in blocks, so that a step is short and memory does not grow with a round. The size is
# fixed, and not fitted to the device, because the rounding of the sums depends on it.
_BLOCK_EVENTS = 1 << 16
_HAT_AREAS = np.convolve(np.diff(GRID_KNOTS), [0.5, 0.5])


def train_cascade(
    integral: Integral, sampler_of: Callable[[PhaseSpace], Sampler], whole: EventRange
) -> Steps[tuple[dict[str, Any], int]]:
    """The adapted state as JSON, and how many of the events that took."""
    state, used = CascadeState.initial(integral), 0
    for percent in _ROUNDS:
        sampler = sampler_of(state)
        yield Progress()
        events = EventRange(whole.seed, whole.first_event + used, whole.events * percent // 100)
        state = yield from _training_round(sampler, events, state, state.cascade)
        used += events.events
    return state.to_json(), used


def cascade_training_events(integral: Integral, operations: float) -> int:
    """By default, enough to fill the bins of every grid, within a few seconds of a CPU."""
    fewest, most = _DEFAULT_EVENTS
    wanted = _EVENTS_PER_GRID * int(cascade_tables(integral).shaped.sum())
    affordable = min(most, int(_DEFAULT_OPERATIONS / max(operations, 1)))
    return max(fewest, min(wanted, affordable * (_MORE_FOR_BEAMS if integral.collision.varies else 1)))


def _training_round(
    sampler: Sampler, whole: EventRange, state: CascadeState, tables: CascadeTables
) -> Steps[CascadeState]:
    """A better state than `state`, from the events that `sampler` draws with it."""
    votes = _Votes(state, tables)
    for block in whole.split(_BLOCK_EVENTS):
        parts = []
        for event_range in block.split(sampler.chunk_events):
            parts.append(sampler.survey(event_range, with_path=True))
            yield Progress()
        votes.add(TriedEvents.joined(parts))
    return votes.improved_state()


class _Votes:
    """Each event votes for the choices that drew it, with (its weight ÷ the ceiling)^_POWER, but at most 1.

    The ceiling is the least of the _CLIPPED largest weights. Those events are set aside until the round ends,
    and the sums over the others are scaled down whenever the ceiling rises.
    """

    def __init__(self, state: CascadeState, tables: CascadeTables) -> None:
        self._state, self._tables = state, tables
        self._largest: list[TriedEvents] = []  # at most one
        self._ceiling = 0.0
        self._subprocesses, self._knots = np.zeros(len(state.subprocesses)), np.zeros(state.grids.size)
        self._drawn, self._drawn_squares = np.zeros((2, len(tables.splitting_groups)))
        self._squares = np.zeros(())

    def add(self, block: TriedEvents) -> None:
        if not block.weights.any():
            return
        events = TriedEvents.joined([*self._largest, block.rows(block.weights != 0)])
        sizes = np.abs(events.weights)
        is_largest = np.zeros(len(sizes), bool)
        is_largest[np.argpartition(sizes, -min(_CLIPPED, len(sizes)))[-_CLIPPED:]] = True
        ceiling = sizes[is_largest].min()
        shrinkage = min(self._ceiling / ceiling, 1) ** _POWER
        for sums in (self._subprocesses, self._drawn, self._knots):
            sums *= shrinkage
        for squares in (self._squares, self._drawn_squares):
            squares *= shrinkage**2
        self._largest, self._ceiling = [events.rows(is_largest)], ceiling
        self._count(events, np.where(is_largest, 0, np.minimum(sizes, ceiling) / ceiling) ** _POWER)

    def improved_state(self) -> CascadeState:
        state, tables = self._state, self._tables
        if not self._largest:
            return state
        largest = self._largest.pop()
        self._count(largest, np.ones(len(largest.weights)))
        subprocesses = _shifted(
            state.subprocesses / state.subprocesses.sum(), self._subprocesses, self._squares
        )
        shares = state.grids * _HAT_AREAS
        squares = np.bincount(tables.splitting_groups, self._drawn_squares, tables.groups)[:, None, None]
        shares = _shifted(
            shares / shares.sum(axis=-1, keepdims=True), self._knots.reshape(shares.shape), squares
        )
        return CascadeState(
            state.integral,
            tables,
            (1 - _UNIFORM) * subprocesses + _UNIFORM / len(subprocesses),
            _improved_splittings(state, tables, self._drawn, self._drawn_squares),
            (1 - _UNIFORM) * shares / _HAT_AREAS + _UNIFORM,
        )

    def _count(self, events: TriedEvents, votes: np.ndarray) -> None:
        self._subprocesses += np.bincount(events.subprocesses, votes, len(self._subprocesses))
        self._squares += np.square(votes).sum()
        drawn, points = events.paths[..., 0].astype(int).ravel(), events.paths[..., 1:].reshape(-1, 3)
        votes = np.repeat(votes, events.paths.shape[1])
        self._drawn += np.bincount(drawn, votes, len(self._drawn))
        self._drawn_squares += np.bincount(drawn, votes**2, len(self._drawn))
        self._knots += _knot_votes(
            self._state.grids, self._tables, self._tables.splitting_groups[drawn], points, votes
        )


def _shifted(shares: np.ndarray, votes: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Move distributions, along the last axis, towards the votes, as far as their statistics warrant."""
    total = votes.sum(axis=-1, keepdims=True)
    shares = shares * _ratio(votes, total * shares, squares / np.maximum(total, 1e-300))
    return shares / shares.sum(axis=-1, keepdims=True)


def _ratio(votes: np.ndarray, expected: np.ndarray, typical_vote: np.ndarray) -> np.ndarray:
    doubt = _DOUBT * typical_vote + 1e-300
    return ((votes + doubt) / (expected + doubt)) ** _STEP


def _improved_splittings(
    state: CascadeState, tables: CascadeTables, votes: np.ndarray, squares: np.ndarray
) -> np.ndarray:
    """`votes` and `squares` are the sums, for each rule, of its votes and of their squares."""
    groups, owners, shares = tables.splitting_groups, tables.splitting_parents, state.splitting_shares

    def of_siblings(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values)[owners]

    def by_group(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups, values, tables.groups)

    typical = by_group(of_siblings(squares)) / np.maximum(by_group(of_siblings(votes)), 1e-300)
    ratio = _ratio(by_group(votes), by_group(of_siblings(votes) * shares), typical)
    shares = shares * ratio[groups]
    shares = (1 - _UNIFORM) * shares / of_siblings(shares) + _UNIFORM / np.bincount(owners)[owners]
    return by_group(shares) / np.bincount(groups)


def _knot_votes(
    grids: np.ndarray, tables: CascadeTables, groups: np.ndarray, points: np.ndarray, votes: np.ndarray
) -> np.ndarray:
    """A grid is a mixture of hat functions, one at each knot, and a point's vote is shared by its two."""
    counted = np.zeros(grids.size)
    for variable in range(3):
        shaped = tables.shaped[groups, variable]
        at = points[shaped, variable]
        interval = (np.searchsorted(GRID_KNOTS, at) - 1).clip(0, GRID_INTERVALS - 1)
        along = ((at - GRID_KNOTS[interval]) / np.diff(GRID_KNOTS)[interval]).clip(0, 1)
        left = (groups[shaped] * 3 + variable) * len(GRID_KNOTS) + interval
        parts = grids.ravel()[left] * (1 - along), grids.ravel()[left + 1] * along
        for knot, part in zip((left, left + 1), parts, strict=True):
            counted += np.bincount(knot, votes[shaped] * part / sum(parts), grids.size)
    return counted
