"""Expands labels and decay chains into subprocesses.

This takes a parsed process, in which a label such as `j` stands for several particles. It gives the choices
of one particle for each leg that have diagrams. Without limits on the coupling orders, only those of the
lowest weighted order are kept, as in MadGraph.
"""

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
# These bound the time that is spent before a process with too many subprocesses is refused.
_MOST_COMPARISONS = 5_000_000  # of an initial state with a final one
_MOST_CANDIDATES = 10 * MAX_SUBPROCESSES  # that conserve every charge; many of them have no diagrams
_MOST_FINAL_STATES = 50 * MAX_SUBPROCESSES  # before any charge is looked at
# Conserved charges are found numerically, from a matrix of small integers. Smaller numbers are rounding.
_ZERO_CHARGE, _ZERO_EIGENVALUE = 1e-6, 1e-9
Bounded = TypeVar("Bounded")
Charges = dict[int, np.ndarray]  # by PDG code


class FlavouredLeg(NamedTuple):
    """One particle of a subprocess, with its polarisation and its decay if it has them."""

    pdg: int
    helicities: tuple[int, ...] | None = None
    decay: "Flavours | None" = None

    @property
    def identity(self) -> Hashable:
        """Equal for identical particles, in whatever order their helicities and products are written."""
        return self.pdg, frozenset(self.helicities or ()), self.decay and _unordered(self.decay.final)


def _without_polarised_resonances(leg: FlavouredLeg) -> FlavouredLeg:
    if not leg.decay:
        return leg
    products = tuple(map(_without_polarised_resonances, leg.decay.final))
    return FlavouredLeg(leg.pdg, None, replace(leg.decay, final=products))


def _unordered(legs: Iterable[FlavouredLeg]) -> Hashable:
    return frozenset(Counter(leg.identity for leg in legs).items())


@dataclass(frozen=True)
class Flavours:
    """A subprocess, or one of its decays: a definition with one particle chosen for each leg."""

    definition: ProcessDefinition = field(compare=False)
    initial: tuple[FlavouredLeg, ...]
    final: tuple[FlavouredLeg, ...]
    lowest: bool  # whether only the diagrams of the lowest weighted order count
    paired: bool = False  # whether each particle that decays was given a decay of its own

    @property
    def stable(self) -> list[FlavouredLeg]:
        """The final state, with each decaying particle replaced by its products."""
        return [leg for parent in self.final for leg in (parent.decay.stable if parent.decay else [parent])]

    @property
    def symmetry_factor(self) -> int:
        """The factor for identical particles in the final state, by which |M|² is divided.

        As in MadGraph, identical particles of different decays do not interfere and do not count. Where
        decays are paired up in order, each order of the resonances' polarisations is a process of its own.
        """
        legs = map(_without_polarised_resonances, self.final) if self.paired else self.final
        repeats = Counter(leg.identity for leg in legs).values()
        inner = math.prod(leg.decay.symmetry_factor for leg in self.final if leg.decay)
        return inner * math.prod(map(math.factorial, repeats))


def expand(index: VertexIndex, definition: ProcessDefinition) -> list[Flavours]:
    """The subprocesses of a process, with their decays attached."""
    found = _FlavourExpansion(index).chain(definition)
    if len({len(flavours.stable) for flavours in found}) > 1:
        raise ProcessError(
            "the subprocesses end in different numbers of particles; give each number its own bridge"
        )
    return found


class _FlavourExpansion:
    def __init__(self, index: VertexIndex) -> None:
        self._index = index
        self._particles = index.interactions.particles
        self._charges = conserved_charges(index.interactions)

    def chain(self, definition: ProcessDefinition) -> list[Flavours]:
        """The choices of flavours for a process or a decay, with all further decays attached."""
        cores = self._step(definition)
        decays = [self.chain(decay) for decay in definition.decays]
        produced = {leg.pdg for core in cores for leg in core.final}
        for choices in decays:
            if not produced & {choice.initial[0].pdg for choice in choices}:
                name = self._particles[choices[0].initial[0].pdg].name
                raise ProcessError(
                    f"a decay of {name} is given, but the process before it produces no {name}"
                )
        return _bounded(decayed for core in cores for decayed in self._attach(core, decays))

    def _step(self, definition: ProcessDefinition) -> list[Flavours]:
        """The choices of flavours for the core process or for one decay, before further decays."""
        candidates = assignments(definition, self._charges)
        known: dict[object, int | None] = {}
        orders = [self._order(candidate, known) for candidate in candidates]
        possible = [order for order in orders if order is not None]
        if not possible:
            raise ProcessError(f"no tree-level diagram of this model gives {definition.text}")
        best = min(possible)
        return [candidate for candidate, order in zip(candidates, orders, strict=True) if order == best]

    def _order(self, flavours: Flavours, known: dict[object, int | None]) -> int | None:
        """The lowest weighted order of the diagrams, or None if there are none.

        It is 0 if the process limits the orders itself, so that all flavours with diagrams are kept.
        """
        definition = flavours.definition
        incoming = sorted(self._particles[leg.pdg].anti for leg in flavours.initial)
        codes = incoming + sorted(leg.pdg for leg in flavours.final)
        crossable = not definition.required_s_channels and not definition.forbidden_s_channels
        key = tuple(sorted(codes) if crossable else codes)
        if key not in known:
            leaves = [Current(1 << leg, self._particles[code]) for leg, code in enumerate(codes)]
            selection = Selection(
                self._index.interactions, definition, (1 << len(incoming)) - 1, flavours.lowest
            )
            weights = [3] + [2] * (len(leaves) - 1)  # nearly equal, with an odd sum
            kept = selection.accept(Recursion(self._index, leaves, selection, weights).closed_trees())
            if not kept:
                known[key] = None
            else:
                known[key] = min(kept)[0] if flavours.lowest else 0
        return known[key]

    def _attach(self, core: Flavours, decays: list[list[Flavours]]) -> Iterator[Flavours]:
        """Every distinct way to give the final particles of `core` their decays."""
        parents = [{choice.initial[0].pdg for choice in choices} for choices in decays]
        pools, one_each = decay_pools(core, parents)
        options = [[leg] for leg in core.final]
        for position, numbers in pools.items():
            leg = core.final[position]
            pool = (decay for number in numbers for decay in decays[number])
            options[position] = [
                leg._replace(decay=decay) for decay in pool if decay.initial[0].pdg == leg.pdg
            ]
            alike = [other.helicities for other in core.final if other.pdg == leg.pdg]
            if not one_each and len(alike) > 2 and len(set(alike)) > 1 and len(options[position]) > 1:
                raise ProcessError(
                    f"three or more {self._particles[leg.pdg].name} of different polarisations that share "
                    "several decays are not supported; give one decay for all, or one for each"
                )
        return (replace(core, final=final, paired=one_each) for final in _distinct(options))


def assignments(definition: ProcessDefinition, charges: Charges) -> list[Flavours]:
    """The choices of flavours that conserve every charge, before any decay."""
    lowest = not definition.amplitude_orders and not definition.squared_orders
    finals = _distinct([_choices(choice) for choice in definition.final])
    row = {pdg: number for number, pdg in enumerate(charges)}
    table = np.array(list(charges.values()))
    totals = table[[[row[leg.pdg] for leg in final] for final in finals]].sum(axis=1)

    @functools.cache
    def matching(*codes: int) -> np.ndarray:
        return np.flatnonzero((abs(totals - sum(charges[pdg] for pdg in codes)) < _ZERO_CHARGE).all(axis=1))

    initials = list(itertools.product(*map(_choices, definition.initial)))
    if len(initials) * len(finals) > _MOST_COMPARISONS:
        raise _too_many()
    return _bounded(
        (
            Flavours(definition, initial, finals[number], lowest)
            for initial in initials
            for number in matching(*sorted(leg.pdg for leg in initial))
        ),
        limit=_MOST_CANDIDATES,
    )


def decay_pools(core: Flavours, parents: Sequence[Collection[int]]) -> tuple[dict[int, list[int]], bool]:
    """The decays that are open to each unstable final particle, and whether they are paired up.

    `parents` holds the particles that each decay can start from. If there is one decay for each unstable
    particle, they pair up in order. Otherwise each particle takes every decay that suits it.
    """
    pools = {
        position: numbers
        for position, leg in enumerate(core.final)
        if (numbers := [n for n, codes in enumerate(parents) if leg.pdg in codes])
    }
    paired: dict[int, list[int]] = {}
    for position, numbers in pools.items():
        if unused := [n for n in numbers if [n] not in paired.values()]:
            paired[position] = unused[:1]
    one_each = len(paired) == len(pools) == len(parents)
    return paired if one_each else pools, one_each


def _choices(choice: LegChoice) -> list[FlavouredLeg]:
    return [FlavouredLeg(pdg, choice.helicities) for pdg in choice.pdg_ids]


def _distinct(options: Sequence[Sequence[FlavouredLeg]]) -> list[tuple[FlavouredLeg, ...]]:
    """The product of the options, keeping the first of all those that differ only in order."""
    numbers: dict[Hashable, int] = {}
    found: dict[tuple[int, ...], tuple[FlavouredLeg, ...]] = {(): ()}
    for legs in options:
        if len(found) * len(legs) > _MOST_FINAL_STATES:
            raise _too_many()
        numbered = [(numbers.setdefault(leg.identity, len(numbers)), leg) for leg in legs]
        longer: dict[tuple[int, ...], tuple[FlavouredLeg, ...]] = {}
        for (key, start), (number, leg) in itertools.product(found.items(), numbered):
            longer.setdefault(tuple(sorted((*key, number))), (*start, leg))
        found = longer
    return list(found.values())


def _bounded(items: Iterator[Bounded], limit: int = MAX_SUBPROCESSES) -> list[Bounded]:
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
    return {pdg: vectors[number, values < _ZERO_EIGENVALUE] for pdg, number in column.items()}
