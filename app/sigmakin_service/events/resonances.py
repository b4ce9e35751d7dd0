"""Chooses the resonances that each event lists, as MadEvent's addmothers.f does.

A diagram is drawn by its square, then a colour flow among those that the diagram allows. The diagram's
s-channel propagators that are on shell are the resonances. No diagram is drawn for an event whose
resonances would be the same in all of them, nor for the choice between a photon and a Z boson in
Drell-Yan production, so most processes never compile the diagrams' kernels.
"""

import functools
import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import sigmakin
from sigmakin.api.protocol import BridgeLike
from sigmakin.api.subprocess import Subprocess
from sigmakin.compiler.outline import Unit
from sigmakin.compiler.store import CHANNEL_LISTS, Products, units_of
from sigmakin.errors import ComplexityError, InputError
from sigmakin.generation.windows import DEFAULT_WIDTHS, chain_resonances
from sigmakin.runtime.kernels.random import philox
from sigmakin_service.events.candidates import Candidates, pdg_ids_of
from sigmakin_service.events.resonance_colors import resonance_colors

NO_MOTHER = -1  # of a particle that comes straight from the collision
# `legs` has a bit for each final leg that descends from the resonance, and is 0 in a slot that is not used.
RESONANCE = np.dtype([("legs", "i4"), ("pdg_id", "i4"), ("colors", "i4", 2), ("mother", "i1")])

# Events times candidates. It bounds the memory; with fewer, the threads would wait for Python's lock.
_CANDIDATES_AT_ONCE = 1 << 18
_EVENTS_PER_CALL = 8192  # bounds the size of a request to a service
_STREAM = 1  # the last word of the Philox counter, which is 0 in all of the engine's draws


class _Known(NamedTuple):
    candidates: Candidates
    colors: np.ndarray  # (flows, candidates, 2)
    suits_flow: np.ndarray  # (flows, candidates)


class _Kind:
    """Subprocesses with the same candidates, whose events are handled together."""

    def __init__(self, members: dict[int, _Known]) -> None:
        all_candidates, colors, suits_flow = zip(*members.values(), strict=True)
        self.candidates: Candidates = all_candidates[0]
        self.colors, self.suits_flow = np.concatenate(colors), np.concatenate(suits_flow)
        # These two are indexed by subprocess.
        self.first_flows, self.z_over_photon = np.zeros(max(members) + 1, int), np.zeros(max(members) + 1)
        self.first_flows[list(members)] = np.cumsum([0, *map(len, colors[:-1])])
        self.z_over_photon[list(members)] = [each.z_over_photon for each in all_candidates]


class _Diagrams(NamedTuple):
    allowed: np.ndarray  # (diagrams, candidates)
    differ_in_color: bool


class ResonanceChooser:
    """Several threads may choose at once."""

    def __init__(
        self,
        resolved: sigmakin.Resolved,
        subprocesses: Sequence[Subprocess],
        bridge: BridgeLike | None,
        bwcutoff: float = DEFAULT_WIDTHS,
    ) -> None:
        """Without a `bridge`, one is made on the CPU when the first diagram has to be drawn."""
        self._resolved, self._subprocesses, self._given_bridge = resolved, subprocesses, bridge
        members = (member for family in Unit.of_all(units_of(resolved)).families for member in family.members)
        self._members = sorted(members, key=lambda member: member.subprocess)
        if list(map(pdg_ids_of, self._members)) != [list(each.pdg_ids) for each in subprocesses]:
            raise InputError(f"the run is one of {resolved.process}, but the subprocesses are another's")
        self._chains = chain_resonances(resolved.source) or [()] * len(subprocesses)
        self._known = functools.cache(self._find_candidates)
        self._diagrams = functools.cache(self._find_diagrams)
        self._bwcutoff, self._has_diagrams = bwcutoff, True
        self._lock = threading.Lock()  # around what compiles, or fills the caches

    def choose(self, events: np.ndarray, momenta: np.ndarray, seed: int, numbers: np.ndarray) -> None:
        """Fills the resonances and mothers of `events`, and may change their colour flows.

        `momenta` are in the precision that the bridge accepted. `numbers` count the events that were tried.
        """
        subprocesses = np.ascontiguousarray(events["subprocess"])
        kinds: dict[object, dict[int, _Known]] = {}
        with self._lock:
            for subprocess in np.flatnonzero(np.bincount(subprocesses)).tolist():
                if (known := self._known(subprocess)).candidates.propagators:
                    kinds.setdefault(known.candidates.kind, {})[subprocess] = known
        for members in kinds.values():
            kind, own = _Kind(members), np.flatnonzero(np.isin(subprocesses, list(members)))
            for rows in _in_parts(own, math.ceil(_CANDIDATES_AT_ONCE / len(kind.candidates.propagators))):
                self._choose(kind, events, rows, momenta.take(rows, 0), _chances(seed, numbers[rows]))

    def _choose(
        self, kind: _Kind, events: np.ndarray, rows: np.ndarray, momenta: np.ndarray, chances: np.ndarray
    ) -> None:
        candidates, subprocesses, flows = (
            kind.candidates,
            events["subprocess"][rows],
            events["color_index"][rows],
        )
        masses = candidates.invariant_masses(momenta)
        heights = candidates.peak_heights(masses)
        if candidates.z_over_photon:
            heights[chances[0] >= candidates.z_share(masses, kind.z_over_photon[subprocesses])] = 0
        elif self._has_diagrams:
            undecided = np.count_nonzero(heights[:, ~candidates.in_every_diagram], axis=1) > 0
            try:
                for subprocess, drawn in _by_subprocess(subprocesses, undecided):
                    with self._lock:
                        allowed, flows[drawn] = self._draw(
                            subprocess, events[rows[drawn]], momenta[drawn], chances[:, drawn]
                        )
                    heights[drawn] = np.where(allowed, heights[drawn], 0)
            except ComplexityError:  # too many diagrams; the peaks and the colour flow decide alone
                self._has_diagrams = False
            events["color_index"][rows] = flows
        places = kind.first_flows[subprocesses] + flows
        listed = candidates.without_conflicts(np.where(kind.suits_flow[places], heights, 0))
        _record(events, rows, listed, candidates, kind.colors, places)

    def _draw(
        self, subprocess: int, events: np.ndarray, momenta: np.ndarray, chances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The candidates that each event's diagram allows, and the event's colour flow."""
        diagrams = self._diagrams(subprocess)
        alpha_s = np.where(events["alpha_s"] > 0, events["alpha_s"], self._resolved.point.alpha_s)
        evaluate = functools.partial(self._bridge.sequence, momenta, subprocess=subprocess, alpha_s=alpha_s)
        chosen, flows = np.asarray(evaluate(rnddiagram=chances[0]).diagram_index), events["color_index"]
        if diagrams.differ_in_color:
            flows = np.asarray(evaluate(color_channel=chosen, rndcol=chances[1]).color_index)
        return diagrams.allowed[chosen], flows

    @functools.cached_property
    def _bridge(self) -> BridgeLike:
        if (bridge := self._given_bridge) is None:
            # Too many diagrams are refused here, before minutes go into compiling.
            Products(self._resolved, sigmakin.cpu_target()).diagrams()
            bridge = sigmakin.Bridge(self._resolved, backend="cpu")
        if [s.color_flows for s in bridge.subprocesses] != [s.color_flows for s in self._subprocesses]:
            raise InputError(
                "the run numbers its colour flows differently from the subprocesses; "
                "make it from the bridge that made the samples, with its `numbering`"
            )
        return bridge

    def _channels(self, subprocess: int) -> list[dict[str, Any]]:
        """A local bridge is asked for this subprocess alone, since a large process has millions in all."""
        if not isinstance(bridge := self._bridge, sigmakin.Bridge):
            return self._all_channels[subprocess]
        bridge.backend.call(bridge.evaluator.load, [CHANNEL_LISTS])
        return [channel.describe() for channel in bridge.evaluator.code.numberings[subprocess].channels]

    @functools.cached_property
    def _all_channels(self) -> list[list[dict[str, Any]]]:
        return self._bridge.channels()

    def _find_candidates(self, subprocess: int) -> _Known:
        member, chain = self._members[subprocess], self._chains[subprocess]
        candidates = Candidates(self._resolved, member, chain, self._bwcutoff)
        flows = np.array(self._subprocesses[subprocess].color_flows)
        return _Known(
            candidates, *resonance_colors(candidates.propagators, flows, len(member.flavours.initial))
        )

    def _find_diagrams(self, subprocess: int) -> _Diagrams:
        channels, candidates = self._channels(subprocess), self._known(subprocess).candidates
        allowed = np.array([candidates.in_diagram(channel["propagators"] or ()) for channel in channels])
        # Diagrams with four-point vertices are never drawn, so what only they have competes by its peak.
        allowed |= ~allowed.any(axis=0)
        flows = {tuple(each["color_flows"]) for each in channels if each["propagators"] is not None}
        return _Diagrams(allowed, len(flows) > 1)


def four_momenta(events: np.ndarray, slots: int) -> np.ndarray:
    """Those of the resonances in the first `slots` slots of each event."""
    legs = np.arange(events["momenta"].shape[1])
    return (events["resonances"]["legs"][:, :slots, None] >> legs & 1).astype(float) @ events["momenta"]


def _in_parts(rows: np.ndarray, most: int) -> Iterator[np.ndarray]:
    return (rows[start : start + most] for start in range(0, len(rows), most))


def _by_subprocess(subprocesses: np.ndarray, wanted: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The `wanted` rows, in parts that each have one subprocess and fit into one call of the bridge."""
    for subprocess in np.unique(subprocesses[wanted]).tolist():
        for rows in _in_parts(np.flatnonzero(wanted & (subprocesses == subprocess)), _EVENTS_PER_CALL):
            yield subprocess, rows


def _chances(seed: int, numbers: np.ndarray) -> np.ndarray:
    """Two numbers in [0, 1) for each event, which depend only on the seed and the event's number."""
    high, low = np.divmod(numbers.astype(np.uint64), 1 << 32)
    key_high, key_low = divmod(int(seed), 1 << 32)
    words = philox((low, high, 0, _STREAM), (key_low, key_high))  # type: ignore[arg-type]
    return np.array(words[:2]) * 2.0**-32


def _record(
    events: np.ndarray,
    rows: np.ndarray,
    listed: np.ndarray,
    candidates: Candidates,
    colors: np.ndarray,
    flows: np.ndarray,
) -> None:
    """Mothers come first, so a particle's mother is the last resonance so far that holds it."""
    resonances, next_slot = events["resonances"], np.zeros(len(rows), int)
    mothers = events["mothers"][rows]
    for column in np.flatnonzero(listed.any(axis=0)):
        own = np.flatnonzero(listed[:, column])
        products = np.flatnonzero(candidates.legs[column] >> np.arange(mothers.shape[1]) & 1)
        place = rows[own], next_slot[own]
        resonances["legs"][place] = candidates.legs[column]
        resonances["pdg_id"][place] = candidates.pdg_ids[column]
        resonances["colors"][place] = colors[flows[own], column]
        resonances["mother"][place] = mothers[own, products[0]]
        mothers[own[:, None], products] = next_slot[own, None]
        next_slot[own] += 1
    events["mothers"][rows] = mothers
