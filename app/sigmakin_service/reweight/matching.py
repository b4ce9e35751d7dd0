"""Finds the subprocesses that can have made an event, whatever the order of its particles."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sigmakin.api.protocol import BridgeLike
from sigmakin_service.lhe.reader import Block, EventFileError

MAX_ASSIGNMENTS = 144  # of one event's identical particles to the legs of a subprocess
_INCOMING, _FINAL = -1, 1  # statuses; resonances and beam particles have others

FlavourKey = tuple[tuple[int, ...], tuple[int, ...]]  # incoming and final


@dataclass(frozen=True)
class EventGroup:
    """Events of a block with the same flavours. Final particles are sorted by PDG code."""

    rows: np.ndarray
    process_number: int
    incoming: tuple[int, ...]
    final: tuple[int, ...]
    listed: tuple[int, ...]  # the final particles in the file's order
    momenta: np.ndarray  # (events, particles, 4)
    spins: np.ndarray  # (events, particles): helicities, or 9 where the file has none

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        process_number: int,
        incoming: int,
        pdg_ids: Sequence[int],
        momenta: np.ndarray,
        spins: np.ndarray,
    ) -> "EventGroup":
        """The particles are given in the file's order, with the incoming ones first."""
        beams, listed = tuple(pdg_ids[:incoming]), tuple(pdg_ids[incoming:])
        order = [*range(incoming), *sorted(range(incoming, len(pdg_ids)), key=pdg_ids.__getitem__)]
        return cls(
            rows, process_number, beams, tuple(sorted(listed)), listed, momenta[:, order], spins[:, order]
        )


@dataclass(frozen=True)
class Events:
    """What matrix elements need of some events."""

    numbers: np.ndarray  # in the file, counted from 1
    weights: np.ndarray
    alpha_s: np.ndarray
    groups: list[EventGroup]  # in the order of their first events

    @classmethod
    def of(cls, block: Block) -> "Events":
        groups = sorted(_flavour_groups(block), key=lambda group: group.rows[0])
        numbers = block.first + np.arange(len(block.events))
        return cls(numbers, block.events["weight"], block.events["alpha_s"], groups)


class Term(NamedTuple):
    """An event's density is the sum of its terms' matrix elements, each `repeats` times."""

    process: int
    subprocess: int
    order: tuple[int, ...]  # for each leg, a particle of the group
    repeats: int


def describe_flavours(incoming: Sequence[int], final: Sequence[int]) -> str:
    return " ".join(map(str, [*incoming, ">", *final]))[:200]


def _flavour_groups(block: Block) -> Iterator[EventGroup]:
    particles = block.particles
    owner = np.repeat(np.arange(len(block.events)), block.events["count"].astype(np.intp))
    final = particles["status"] == _FINAL
    order = np.argsort(2 * owner + final, kind="stable")
    order = order[(final | (particles["status"] == _INCOMING))[order]]
    sizes = np.bincount(owner[order], minlength=len(block.events))
    starts = np.cumsum(sizes) - sizes
    momenta = np.column_stack([particles["E"], particles["p"]])
    for size in np.unique(sizes):
        rows = np.flatnonzero(sizes == size)
        legs = order[starts[rows, None] + np.arange(size)]
        keys = np.column_stack(
            [block.events["process"][rows], (~final[legs]).sum(axis=1), particles["pdg"][legs]]
        )
        for members in alike(np.unique(keys.view(f"V{keys[0].nbytes}")[:, 0], return_inverse=True)[1]):
            number, incoming, *pdg_ids = map(int, keys[members[0]])
            own = legs[members]
            yield EventGroup.of(
                rows[members], number, incoming, pdg_ids, momenta[own], particles["spin"][own]
            )


def alike(kinds: np.ndarray) -> list[np.ndarray]:
    """The places of each distinct value."""
    by_kind = np.argsort(kinds, kind="stable")
    return np.split(by_kind, np.flatnonzero(np.diff(kinds[by_kind])) + 1)


class Matcher:
    """`numbers` has the IDPRUP of each bridge's events. Without it, every process that fits counts.

    With `keep_ordering`, a subprocess fits only if its legs are in the order of the event's particles.
    """

    def __init__(
        self, bridges: Sequence[BridgeLike], numbers: Sequence[int | None] = (), keep_ordering: bool = False
    ) -> None:
        self._bridges, self._numbers, self._keep_ordering = bridges, dict(enumerate(numbers)), keep_ordering
        self._by_flavours: dict[FlavourKey, list[tuple[int, int]]] = defaultdict(list)
        for process, bridge in enumerate(bridges):
            incoming = bridge.incoming
            for subprocess, table in enumerate(bridge.subprocesses):
                key = tuple(table.pdg_ids[:incoming]), tuple(sorted(table.pdg_ids[incoming:]))
                self._by_flavours[key].append((process, subprocess))

    def __str__(self) -> str:
        return " or ".join(repr(bridge.process) for bridge in self._bridges)

    def flavours(self) -> set[FlavourKey]:
        """The incoming and the final particles of each subprocess, both sorted."""
        return {(tuple(sorted(incoming)), final) for incoming, final in self._by_flavours}

    def terms(self, group: EventGroup, event_number: int) -> list[Term]:
        """Empty if the group fits no subprocess."""
        beams = tuple(range(len(group.incoming)))
        found = self._by_flavours.get((group.incoming, group.final))
        if not found:
            beams, found = beams[::-1], self._by_flavours.get((group.incoming[::-1], group.final), [])
        if self._keep_ordering:
            found = [each for each in found if self._legs(*each)[len(beams) :] == group.listed]
        numbered = [each for each in found if self._numbers.get(each[0]) == group.process_number]
        return [term for each in numbered or found for term in self._assign(*each, beams, event_number)]

    def _legs(self, process: int, subprocess: int) -> tuple[int, ...]:
        return tuple(self._bridges[process].subprocesses[subprocess].pdg_ids)

    def _assign(
        self, process: int, subprocess: int, beams: tuple[int, ...], event_number: int
    ) -> Iterator[Term]:
        """Decay chains and polarisations tell identical particles apart; the file need not. Summing over
        the assignments gives the density of the event as it is observed, with no guess."""
        bridge, pdg_ids = self._bridges[process], self._legs(process, subprocess)
        flavour = pdg_ids.__getitem__
        by_flavour = sorted(range(len(beams), len(pdg_ids)), key=flavour)
        identical = [tuple(legs) for _, legs in itertools.groupby(by_flavour, flavour)]
        count = math.prod(math.factorial(len(legs)) for legs in identical)
        has_one_way = self._keep_ordering or not {",", "{"} & set(bridge.process)
        if not has_one_way and count > MAX_ASSIGNMENTS:
            raise EventFileError(
                f"the identical particles of event {event_number} fit {bridge.process!r} in {count:,} ways; "
                f"the limit is {MAX_ASSIGNMENTS}"
            )
        choices = [[legs] if has_one_way else itertools.permutations(legs) for legs in identical]
        for choice in itertools.product(*choices):
            legs = list(itertools.chain(beams, *choice))
            yield Term(
                process, subprocess, tuple(map(legs.index, range(len(legs)))), count if has_one_way else 1
            )
