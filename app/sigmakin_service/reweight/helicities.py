"""Tries every helicity on a few events, to see whether the file's own can carry a new weight."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sigmakin_service.reweight.comparison import Comparison
from sigmakin_service.reweight.densities import Batcher
from sigmakin_service.reweight.matching import EventGroup, Events

_SURVEY_ROWS = 4096  # about the cost of one block of events
_SURVEY_VALUES = 1 << 23  # bounds the memory for a card of thousands of points
_FEWEST_EVENTS = 8
_RARE = 1e-5  # a helicity with a smaller share of an event's |M|² hardly occurs in a file
_ROUND_OFF = 1e-9


class HelicitySurvey:
    """`chosen` tells which of `events` have helicities. The first of those are tried."""

    def __init__(self, events: Events, chosen: np.ndarray, comparison: Comparison) -> None:
        size = min(_SURVEY_ROWS, _SURVEY_VALUES // len(comparison.names))
        every, self._owner = _with_every_helicity(events, np.flatnonzero(chosen), comparison.batchers, size)
        before, after = comparison.densities(comparison.batches(every), np.ones(len(self._owner), bool))
        sums = np.bincount(self._owner, np.abs(before))[self._owner]
        over_sums = np.divide(1, sums, out=np.zeros_like(sums), where=sums > 0)
        self._old_shares, self._new_parts = before * over_sums, np.abs(after) * over_sums[:, None]

    def has_both_signs(self) -> bool:
        """In an interference, a helicity is drawn by the size of its term, whatever the event's sign."""
        positive, negative = (self._owner[sign * self._old_shares > _ROUND_OFF] for sign in (1, -1))
        return bool(np.isin(positive, negative).any())

    def missing_shares(self) -> np.ndarray:
        """The part of each new cross section in helicities that the old one all but never has."""
        whole = self._new_parts.sum(axis=0)
        missing = self._new_parts[np.abs(self._old_shares) < _RARE].sum(axis=0)
        return np.divide(missing, whole, out=np.zeros_like(whole), where=whole > 0)


def _with_every_helicity(
    events: Events, rows: np.ndarray, batchers: Sequence[Batcher], size: int
) -> tuple[Events, np.ndarray]:
    """About `size` copies of events, one for each helicity, and the row of `events` that each copies."""
    helicities = [_helicities(group, events.numbers[group.rows[0]], batchers) for group in events.groups]
    rows = rows[: max(_FEWEST_EVENTS, size // max(map(len, helicities)))]
    groups: list[EventGroup] = []
    owners: list[int] = []
    for group, spins in zip(events.groups, helicities, strict=True):
        if len(members := np.flatnonzero(np.isin(group.rows, rows))):
            copies = np.repeat(members, len(spins))
            new_rows, new_spins = len(owners) + np.arange(len(copies)), np.tile(spins, (len(members), 1))
            groups.append(replace(group, rows=new_rows, momenta=group.momenta[copies], spins=new_spins))
            owners += group.rows[copies].tolist()
    return Events(events.numbers[owners], events.weights[owners], events.alpha_s[owners], groups), np.array(
        owners
    )


def _helicities(group: EventGroup, event_number: int, batchers: Sequence[Batcher]) -> np.ndarray:
    """Those of every subprocess that the group fits, in the order of the group's particles."""
    tables = [
        np.array(batcher.bridges[term.process].subprocesses[term.subprocess].helicities)[
            :, np.argsort(term.order)
        ]
        for batcher in batchers
        for term in batcher.matcher.terms(group, event_number)
    ]
    return np.unique(np.concatenate(tables), axis=0)
