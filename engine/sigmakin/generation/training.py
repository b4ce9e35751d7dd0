"""Adapts a sampler's state to weighted events, and suggests the bound for unweighting.

The cascade that drew an event is a fair draw among those that could have. Counting each event towards its
own cascade is therefore a step of expectation-maximisation, with no need for the other channels' densities.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sigmakin.generation.curves import GRID_INTERVALS, GRID_KNOTS
from sigmakin.generation.launch import Span
from sigmakin.generation.sampler import Sampler
from sigmakin.generation.state import State
from sigmakin.generation.tables import Tables

if TYPE_CHECKING:
    from sigmakin.bridge import Bridge

EXCESS = 1e-3  # the share of the cross section that the suggested bound leaves above it

_POWER = 3.5  # of the weights; 2 would minimise their variance, but unweighting pays for the largest ones
_STEP = 1.6 / _POWER
_DOUBT = 3.0  # events' worth of belief that a bin is right as it is
_CLIPPED = 20  # the largest weights, which would otherwise steer a step alone
_UNIFORM = 0.04  # mixed into every distribution, to bound the weights where events were too few to tell
_HAT_AREAS = np.convolve(np.diff(GRID_KNOTS), [0.5, 0.5])


@dataclass(frozen=True)
class Survey:
    """Of every event that was tried, on the host."""

    weights: np.ndarray  # with the matrix element
    subprocesses: np.ndarray
    paths: np.ndarray


def survey(bridge: "Bridge", sampler: Sampler, whole: Span, with_path: bool = False) -> Survey:
    def fetch(array: object) -> np.ndarray:
        on_host = bridge.backend.to_host(array)
        bridge.counters.add_transfers(to_host=on_host.nbytes)
        return on_host

    parts = []
    for span in sampler.spans(whole):
        chunk = sampler.draw(span, with_path)
        weights = fetch(bridge.sequence(chunk.momenta, **chunk.columns).me) * fetch(chunk.rows["weight"])
        chosen = (
            fetch(chunk.rows["subprocess"]) if "subprocess" in chunk.rows else np.zeros(span.events, np.int32)
        )
        path = fetch(chunk.rows["path"]) if with_path else np.empty(0)
        parts.append((np.where(np.isfinite(weights), weights, 0), chosen, path))
    return Survey(*map(np.concatenate, zip(*parts, strict=True)))


def suggest_max_weight(weights: np.ndarray) -> float:
    """The least bound for which the weights' parts above it sum to at most EXCESS of the whole."""
    descending = np.sort(np.abs(weights))[::-1]
    running = np.cumsum(descending)
    return float(((running - EXCESS * running[-1]) / np.arange(1, len(running) + 1)).max())


def improved(state: State, tables: Tables, found: Survey) -> State:
    kept = np.flatnonzero(found.weights)
    if not len(kept):
        return state
    sizes = np.abs(found.weights[kept])
    ceiling = np.sort(sizes)[-min(_CLIPPED, len(sizes))]
    votes = (np.minimum(sizes, ceiling) / ceiling) ** _POWER

    subprocesses = _shifted(
        state.subprocesses / state.subprocesses.sum(),
        np.bincount(found.subprocesses[kept], votes, len(state.subprocesses)),
        np.square(votes).sum(),
    )
    paths = found.paths[kept]
    rules, votes = paths[..., 0].astype(int).ravel(), np.repeat(votes, paths.shape[1])
    points = paths[..., 1:].reshape(-1, 3)
    return State(
        (1 - _UNIFORM) * subprocesses + _UNIFORM / len(subprocesses),
        _improved_splittings(state, tables, rules, votes),
        _improved_grids(state.grids, tables, tables.rule_kinds[rules], points, votes),
    )


def _shifted(shares: np.ndarray, votes: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Move distributions, along the last axis, towards the votes, as far as their statistics warrant."""
    total = votes.sum(axis=-1, keepdims=True)
    shares = shares * _ratio(votes, total * shares, squares / np.maximum(total, 1e-300))
    return shares / shares.sum(axis=-1, keepdims=True)


def _ratio(votes: np.ndarray, expected: np.ndarray, typical_vote: np.ndarray) -> np.ndarray:
    doubt = _DOUBT * typical_vote + 1e-300
    return ((votes + doubt) / (expected + doubt)) ** _STEP


def _improved_splittings(state: State, tables: Tables, rules: np.ndarray, votes: np.ndarray) -> np.ndarray:
    kinds, owners, shares = tables.rule_kinds, tables.rule_owners, state.rule_shares(tables)

    def of_siblings(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners[rules], values, owners.max() + 1)[owners]

    def by_kind(values: np.ndarray) -> np.ndarray:
        return np.bincount(kinds, values, tables.kinds)

    typical = by_kind(of_siblings(votes**2)) / np.maximum(by_kind(of_siblings(votes)), 1e-300)
    ratio = _ratio(
        np.bincount(kinds[rules], votes, tables.kinds), by_kind(of_siblings(votes) * shares), typical
    )
    shares = shares * ratio[kinds]
    shares = (1 - _UNIFORM) * shares / np.bincount(owners, shares)[owners] + _UNIFORM / np.bincount(owners)[
        owners
    ]
    return by_kind(shares) / np.bincount(kinds)


def _improved_grids(
    grids: np.ndarray, tables: Tables, kinds: np.ndarray, points: np.ndarray, votes: np.ndarray
) -> np.ndarray:
    """A grid is a mixture of hat functions, one at each knot, and a point's vote is shared by its two."""
    counted = np.zeros(grids.size)
    for variable in range(3):
        shaped = tables.shaped[kinds, variable]
        at = points[shaped, variable]
        interval = (np.searchsorted(GRID_KNOTS, at) - 1).clip(0, GRID_INTERVALS - 1)
        along = ((at - GRID_KNOTS[interval]) / np.diff(GRID_KNOTS)[interval]).clip(0, 1)
        left = (kinds[shaped] * 3 + variable) * len(GRID_KNOTS) + interval
        parts = grids.ravel()[left] * (1 - along), grids.ravel()[left + 1] * along
        for knot, part in zip((left, left + 1), parts, strict=True):
            counted += np.bincount(knot, votes[shaped] * part / sum(parts), grids.size)
    shares = grids * _HAT_AREAS
    squares = np.bincount(kinds, votes**2, tables.kinds)[:, None, None]
    shares = _shifted(shares / shares.sum(axis=-1, keepdims=True), counted.reshape(grids.shape), squares)
    return (1 - _UNIFORM) * shares / _HAT_AREAS + _UNIFORM
