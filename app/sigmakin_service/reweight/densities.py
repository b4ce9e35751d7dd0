"""Arranges events as batches for the bridges of a hypothesis, and adds the results up for each event."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sigmakin.api.protocol import BridgeLike
from sigmakin_service.lhe.banner import HelicityFrame
from sigmakin_service.lhe.reader import EventFileError
from sigmakin_service.reweight import kinematics
from sigmakin_service.reweight.matching import Events, Matcher
from sigmakin_service.reweight.quantities import Quantities

_ABSENT = -1  # of a helicity that a subprocess lacks; a bridge takes the same index for the sum


@dataclass(frozen=True)
class MatchedEvents:
    """One row for each way in which an event fits one process, in the order of the events."""

    process: int
    events: np.ndarray  # which event each row belongs to
    repeats: np.ndarray
    momenta: np.ndarray
    helicity: np.ndarray
    has_spin_axes: np.ndarray  # whether the file's helicities mean what the bridge's do
    columns: dict[str, np.ndarray]


@dataclass(frozen=True)
class Batches:
    size: int  # in events
    batches: list[MatchedEvents]

    def matched(self) -> np.ndarray:
        """Whether each event fits a subprocess."""
        return self._any([batch.events for batch in self.batches])

    def with_helicities(self) -> np.ndarray:
        """Whether each event has helicities that a subprocess knows."""
        return self._any([b.events[(b.helicity != _ABSENT) & b.has_spin_axes] for b in self.batches])

    def densities(self, quantities: Quantities, at_helicities: np.ndarray) -> np.ndarray:
        """A row for each event: for its own helicities where `at_helicities`, and else summed over them."""
        densities = np.zeros((self.size, len(quantities.names)))
        for batch in self.batches:
            columns, repeats, fixed = batch.columns, batch.repeats, at_helicities[batch.events]
            if fixed.any():
                columns = columns | {"helicity": np.where(fixed, batch.helicity, _ABSENT)}
                repeats = np.where(fixed & (batch.helicity == _ABSENT), 0, repeats)
            values = quantities.evaluate(batch.process, batch.momenta, columns)
            if (repeats != 1).any():
                values = values * repeats[:, None]
            events, firsts = np.unique(batch.events, return_index=True)
            if len(events) < len(values):
                values = np.add.reduceat(values, firsts)
            if len(events) == self.size and len(self.batches) == 1:
                return values
            densities[events] += values
        return densities

    def _any(self, chosen: list[np.ndarray]) -> np.ndarray:
        mask = np.zeros(self.size, bool)
        for events in chosen:
            mask[events] = True
        return mask


class Batcher:
    """Its batches serve all bridges of the same processes and model, whatever their parameters."""

    def __init__(
        self,
        bridges: Sequence[BridgeLike],
        frame: HelicityFrame,
        numbers: Sequence[int | None],
        keep_ordering: bool,
    ) -> None:
        self.bridges, self.matcher, self._frame = bridges, Matcher(bridges, numbers, keep_ordering), frame
        self._masses = [np.abs([each.masses for each in bridge.subprocesses]) for bridge in bridges]
        self._spins = [[np.array(each.helicities) for each in bridge.subprocesses] for bridge in bridges]
        self._has_spin = [np.array([table.any(axis=0) for table in tables]) for tables in self._spins]

    def batches(self, events: Events) -> Batches:
        parts: dict[tuple[int, int], list[tuple[np.ndarray, ...]]] = defaultdict(list)
        for group in events.groups:
            size = len(group.rows)
            for term in self.matcher.terms(group, events.numbers[group.rows[0]]):
                helicity = _find_rows(group.spins[:, term.order], self._spins[term.process][term.subprocess])
                constants = np.full(size, term.subprocess), np.full(size, float(term.repeats))
                part = group.rows, *constants, group.momenta[:, term.order], helicity
                parts[term.process, len(group.incoming)].append(part)
        batches = []
        for key, own in parts.items():
            columns = [np.concatenate(column) for column in zip(*own, strict=True)]
            order = np.argsort(columns[0], kind="stable")
            batches.append(self._batch(events, *key, *(column[order] for column in columns)))
        return Batches(len(events.numbers), batches)

    def _batch(
        self,
        events: Events,
        process: int,
        incoming: int,
        rows: np.ndarray,
        subprocess: np.ndarray,
        repeats: np.ndarray,
        momenta: np.ndarray,
        helicity: np.ndarray,
    ) -> MatchedEvents:
        masses, numbers = self._masses[process][subprocess], events.numbers[rows]
        self._check_shells(momenta, masses, incoming, numbers, process, subprocess)
        _check_balance(momenta, incoming, numbers)
        # A boost changes only the helicity of a massive particle with spin.
        boost_matters = (masses > 0) & self._has_spin[process][subprocess]
        has_spin_axes = np.ones(len(rows), bool)
        if self._frame is HelicityFrame.UNKNOWN:
            has_spin_axes = ~(boost_matters.any(axis=1) & kinematics.is_moving(momenta, incoming))
        elif self._frame is HelicityFrame.OTHER:
            has_spin_axes = ~boost_matters.any(axis=1)
        if masses.shape[1] == incoming + 1:  # a lone product is at rest, and no file records its spin axis
            has_spin_axes &= ~boost_matters[:, -1]
        momenta = kinematics.restore(momenta, masses, incoming)
        if self._frame is not HelicityFrame.FILE:
            momenta = kinematics.to_rest_frame(momenta, masses, incoming)
        columns = {"subprocess": subprocess, **_alpha_s(events.alpha_s[rows], numbers)}
        return MatchedEvents(process, rows, repeats, momenta, helicity, has_spin_axes, columns)

    def _check_shells(
        self,
        momenta: np.ndarray,
        masses: np.ndarray,
        incoming: int,
        numbers: np.ndarray,
        process: int,
        subprocess: np.ndarray,
    ) -> None:
        off_shell = ~(kinematics.shell_distance(momenta, masses) < _rounding(momenta, incoming)[:, None])
        off_shell |= (masses == 0) & ~momenta[..., 1:].any(axis=2)
        if off_shell.any():
            row = min(np.flatnonzero(off_shell.any(axis=1)), key=numbers.__getitem__)
            leg = off_shell[row].argmax()
            energy, *p = momenta[row, leg]
            pdg = self.bridges[process].subprocesses[subprocess[row]].pdg_ids[leg]
            raise EventFileError(
                f"in event {numbers[row]}, particle {pdg} has E = {energy:.7g} "
                f"and |p| = {math.hypot(*p):.7g} GeV, which is off shell for the mass {masses[row, leg]:.7g} "
                "of the file's own parameters; if those are not the ones that made it, give --old-card"
            )


def _check_balance(momenta: np.ndarray, incoming: int, numbers: np.ndarray) -> None:
    excess, limit = kinematics.imbalance(momenta, incoming), _rounding(momenta, incoming)
    if (excess > limit).any():
        row = min(np.flatnonzero(excess > limit), key=numbers.__getitem__)
        raise EventFileError(
            f"event {numbers[row]} misses momentum conservation by {excess[row]:.3g} GeV; "
            f"rounding explains at most {limit[row]:.3g} GeV"
        )


def _rounding(momenta: np.ndarray, incoming: int) -> np.ndarray:
    return kinematics.TOLERANCE * momenta[:, :incoming, 0].sum(axis=1)


def _find_rows(spins: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Each event's index in a table of helicities. Values from -3 to 3 are the digits of one number."""
    places = 7.0 ** np.arange(table.shape[1])
    codes = table @ places
    order = np.argsort(codes)
    found = order[np.searchsorted(codes, spins @ places, sorter=order).clip(max=len(table) - 1)]
    return np.where((table[found] == spins).all(axis=1), found, _ABSENT)


def _alpha_s(alpha_s: np.ndarray, numbers: np.ndarray) -> dict[str, np.ndarray]:
    """Generators that do not record it write 0 or -1."""
    if (missing := alpha_s <= 0).all():
        return {}
    if missing.any():
        raise EventFileError(f"event {numbers[missing].min()} has no α_s, although others have")
    return {"alpha_s": alpha_s}
