"""Expands labels and decay chains into the subprocesses that have diagrams."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from sigmakin.errors import ComplexityError, ProcessError
from sigmakin.model.model import Interactions
from sigmakin.process.currents import Current, Recursion, VertexIndex
from sigmakin.process.definition import LegChoice, ProcessDefinition
from sigmakin.process.selection import Selection

MAX_SUBPROCESSES = 4000
_MOST_COMPARISONS = 5_000_000  # of an initial state with a final one
Item = TypeVar("Item")
Charges = dict[int, np.ndarray]


class Slot(NamedTuple):
    pdg: int
    helicities: tuple[int, ...] | None = None
    decay: "Flavours | None" = None

    @property
    def identity(self) -> Hashable:
        """Equal for identical particles, in whatever order their helicities and products are written."""
        return self.pdg, frozenset(self.helicities or ()), self.decay and _unordered(self.decay.final)


def _without_polarised_resonances(slot: Slot) -> Slot:
    if not slot.decay:
        return slot
    products = tuple(map(_without_polarised_resonances, slot.decay.final))
    return Slot(slot.pdg, None, replace(slot.decay, final=products))


def _unordered(slots: Iterable[Slot]) -> Hashable:
    return frozenset(Counter(slot.identity for slot in slots).items())


@dataclass(frozen=True)
class Flavours:
    """A definition with one particle chosen for each leg."""

    definition: ProcessDefinition = field(compare=False)
    initial: tuple[Slot, ...]
    final: tuple[Slot, ...]
    lowest: bool  # whether only the diagrams of the lowest weighted order count
    paired: bool = False  # whether each particle that decays was given a decay of its own

    @property
    def stable(self) -> list[Slot]:
        """The final state, with each decaying particle replaced by its products."""
        return [leg for slot in self.final for leg in (slot.decay.stable if slot.decay else [slot])]

    @property
    def symmetry_factor(self) -> int:
        """As in MadGraph, identical particles of different decays do not interfere and do not count.

        And with decays paired up in order, each order of resonances' polarisations is a process of its own.
        """
        slots = map(_without_polarised_resonances, self.final) if self.paired else self.final
        repeats = Counter(slot.identity for slot in slots).values()
        inner = math.prod(slot.decay.symmetry_factor for slot in self.final if slot.decay)
        return inner * math.prod(map(math.factorial, repeats))


def expand(index: VertexIndex, definition: ProcessDefinition) -> list[Flavours]:
    found = _Expansion(index).chain(definition)
    if len({len(flavours.stable) for flavours in found}) > 1:
        raise ProcessError(
            "the subprocesses end in different numbers of particles; give each number its own bridge"
        )
    return found


class _Expansion:
    def __init__(self, index: VertexIndex) -> None:
        self._index = index
        self._particles = index.interactions.particles
        self._charges = conserved_charges(index.interactions)

    def chain(self, definition: ProcessDefinition) -> list[Flavours]:
        cores = self._step(definition)
        decays = [self.chain(decay) for decay in definition.decays]
        produced = {slot.pdg for core in cores for slot in core.final}
        for choices in decays:
            if not produced & {choice.initial[0].pdg for choice in choices}:
                name = self._particles[choices[0].initial[0].pdg].name
                raise ProcessError(
                    f"a decay of {name} is given, but the process before it produces no {name}"
                )
        return _bounded(decayed for core in cores for decayed in self._attach(core, decays))

    def _step(self, definition: ProcessDefinition) -> list[Flavours]:
        candidates = assignments(definition, self._charges)
        known: dict[object, int | None] = {}
        orders = [self._order(candidate, known) for candidate in candidates]
        possible = [order for order in orders if order is not None]
        if not possible:
            raise ProcessError(f"no tree-level diagram of this model gives {definition.text}")
        best = min(possible)
        return [candidate for candidate, order in zip(candidates, orders, strict=True) if order == best]

    def _order(self, flavours: Flavours, known: dict[object, int | None]) -> int | None:
        """The weighted order that competes with other flavours' (0 if none does); None without diagrams."""
        definition = flavours.definition
        incoming = sorted(self._particles[slot.pdg].anti for slot in flavours.initial)
        codes = incoming + sorted(slot.pdg for slot in flavours.final)
        crossable = not definition.required_s_channels and not definition.forbidden_s_channels
        key = tuple(sorted(codes) if crossable else codes)
        if key not in known:
            leaves = [Current(1 << leg, self._particles[code]) for leg, code in enumerate(codes)]
            selection = Selection(
                self._index.interactions, definition, (1 << len(incoming)) - 1, flavours.lowest
            )
            trees = Recursion(self._index, leaves, selection, [3] + [2] * (len(leaves) - 1)).closed_trees()
            kept = selection.accept(trees)
            known[key] = None if not kept else min(kept)[0] if flavours.lowest else 0
        return known[key]

    def _attach(self, core: Flavours, decays: list[list[Flavours]]) -> Iterator[Flavours]:
        parents = [{choice.initial[0].pdg for choice in choices} for choices in decays]
        pools, one_each = decay_pools(core, parents)
        options = [[slot] for slot in core.final]
        for position, numbers in pools.items():
            slot, pool = core.final[position], (decay for number in numbers for decay in decays[number])
            options[position] = [
                slot._replace(decay=decay) for decay in pool if decay.initial[0].pdg == slot.pdg
            ]
            alike = [other.helicities for other in core.final if other.pdg == slot.pdg]
            if not one_each and len(alike) > 2 and len(set(alike)) > 1 and len(options[position]) > 1:
                raise ProcessError(
                    f"three or more {self._particles[slot.pdg].name} of different polarisations that share "
                    "several decays are not supported; give one decay for all, or one for each"
                )
        return (replace(core, final=final, paired=one_each) for final in _distinct(options))


def assignments(definition: ProcessDefinition, charges: Charges) -> list[Flavours]:
    """The choices of flavours that conserve every charge, before any decay."""
    lowest = not definition.amplitude_orders and not definition.squared_orders
    finals = _distinct([_slots(leg) for leg in definition.final])
    row = {pdg: number for number, pdg in enumerate(charges)}
    table = np.array(list(charges.values()))
    totals = table[[[row[slot.pdg] for slot in final] for final in finals]].sum(axis=1)

    @functools.cache
    def matching(*codes: int) -> np.ndarray:
        return np.flatnonzero((abs(totals - sum(charges[pdg] for pdg in codes)) < 1e-6).all(axis=1))

    initials = list(itertools.product(*map(_slots, definition.initial)))
    if len(initials) * len(finals) > _MOST_COMPARISONS:
        raise _too_many()
    return _bounded(
        (
            Flavours(definition, initial, finals[number], lowest)
            for initial in initials
            for number in matching(*sorted(slot.pdg for slot in initial))
        ),
        limit=10 * MAX_SUBPROCESSES,
    )


def decay_pools(core: Flavours, parents: Sequence[Collection[int]]) -> tuple[dict[int, list[int]], bool]:
    """The decays open to each unstable final particle, and whether they are paired up.

    Given one decay for each unstable particle they pair up in order; else every choice is taken.
    """
    pools = {
        position: numbers
        for position, slot in enumerate(core.final)
        if (numbers := [n for n, codes in enumerate(parents) if slot.pdg in codes])
    }
    paired: dict[int, list[int]] = {}
    for position, numbers in pools.items():
        if unused := [n for n in numbers if [n] not in paired.values()]:
            paired[position] = unused[:1]
    one_each = len(paired) == len(pools) == len(parents)
    return paired if one_each else pools, one_each


def _slots(leg: LegChoice) -> list[Slot]:
    return [Slot(pdg, leg.helicities) for pdg in leg.pdg_ids]


def _distinct(options: Sequence[Sequence[Slot]]) -> list[tuple[Slot, ...]]:
    """The product of the options, keeping the first of all those that differ only in order."""
    numbers: dict[Hashable, int] = {}
    found: dict[tuple[int, ...], tuple[Slot, ...]] = {(): ()}
    for slots in options:
        if len(found) * len(slots) > 50 * MAX_SUBPROCESSES:
            raise _too_many()
        numbered = [(numbers.setdefault(slot.identity, len(numbers)), slot) for slot in slots]
        longer: dict[tuple[int, ...], tuple[Slot, ...]] = {}
        for (key, start), (number, slot) in itertools.product(found.items(), numbered):
            longer.setdefault(tuple(sorted((*key, number))), (*start, slot))
        found = longer
    return list(found.values())


def _bounded(items: Iterator[Item], limit: int = MAX_SUBPROCESSES) -> list[Item]:
    taken = list(itertools.islice(items, limit + 1))
    if len(taken) > limit:
        raise _too_many()
    return taken


def _too_many() -> ComplexityError:
    return ComplexityError(
        f"the labels give too many flavour assignments; the limit is {MAX_SUBPROCESSES} subprocesses"
    )


def conserved_charges(interactions: Interactions) -> Charges:
    """Every additive quantum number that all vertices conserve. They rule most assignments out at once."""
    column = {pdg: number for number, pdg in enumerate(interactions.particles)}
    neutral = [vertex.particles for vertex in interactions.vertices]
    neutral += [(particle.pdg, particle.anti) for particle in interactions.particles.values()]
    counts = np.zeros((len(neutral), len(column)))
    for row, codes in enumerate(neutral):
        np.add.at(counts[row], [column[code] for code in codes], 1)
    values, vectors = np.linalg.eigh(counts.T @ counts)
    return {pdg: vectors[number, values < 1e-9] for pdg, number in column.items()}
