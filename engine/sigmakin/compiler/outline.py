"""Finds the families of a process, and divides them into units.

A *unit* is compiled on its own: by one worker, into one module for each observable, and into its own entries
of the cache. The division depends only on the process, so the kernels are the same for any number of cores.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sigmakin.model.model import Interactions
from sigmakin.process.currents import VertexIndex
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.diagrams import count_channels
from sigmakin.process.family import Member, families
from sigmakin.process.flavours import expand
from sigmakin.process.rules import RuleBook, Traits
from sigmakin.process.size import family_effort
from sigmakin.process.skeleton import Skeleton, skeleton_of
from sigmakin.stopwatch import Stopwatch

# Like families share about half of their routines if they are in one module, but more units keep more cores
# busy. So a process is cut into about so many units, as far as their effort stays between these bounds.
_UNITS, _LEAST_EFFORT, _MOST_EFFORT = 8, 2.0, 10.0
_SMALL_EFFORT = 4.0  # with no more than this, workers take longer to start than they save
# What a worker is expected to need: so many bytes, and so many more for an effort of 1.
_WORKER_BYTES, _BYTES_PER_EFFORT = 600 << 20, 40 << 20


class FamilyOutline(NamedTuple):
    """What is known of a family before its colours and helicities are worked out."""

    number: int
    members: list[Member]
    effort: float  # see `process.size`
    channels: int
    skeleton: Skeleton


class Unit(NamedTuple):
    """Some families of a process, with what they must know of the whole."""

    families: list[FamilyOutline]
    subprocesses: int  # of the whole process

    @classmethod
    def of_all(cls, units: Sequence["Unit"]) -> "Unit":
        return cls(sorted(family for unit in units for family in unit.families), units[0].subprocesses)

    @property
    def numbers(self) -> list[int]:
        return [family.number for family in self.families]

    @property
    def effort(self) -> float:
        return sum(family.effort for family in self.families)

    @property
    def is_small(self) -> bool:
        return self.effort <= _SMALL_EFFORT

    @property
    def memory(self) -> int:
        return int(_WORKER_BYTES + _BYTES_PER_EFFORT * self.effort)

    @property
    def most_channels(self) -> int:
        return max(family.channels for family in self.families)

    @property
    def has_t_channel_width(self) -> bool:
        """If not, its kernels are the same for both conventions of widths."""
        return any(family.skeleton.t_channel_widths for family in self.families)


def find_units(
    interactions: Interactions, definition: ProcessDefinition, traits: Traits, stopwatch: Stopwatch
) -> list[Unit]:
    """The units of a process, the largest first. A small process has one."""
    with stopwatch.stage("flavours"):
        index = VertexIndex(interactions)
        subprocesses = expand(index, definition)
    with stopwatch.stage("currents"):
        rules = RuleBook(interactions, traits)
        found = families(index, rules, subprocesses)
    outlines = [
        FamilyOutline(
            number,
            family.members,
            family_effort(interactions, family.members[0].flavours),
            count_channels(family.trees.joins),
            skeleton_of(family, rules),
        )
        for number, family in enumerate(found)
    ]
    units = [Unit(sorted(own), len(subprocesses)) for own in _pack(outlines)]
    return sorted(units, key=lambda unit: -unit.effort)


def _pack(outlines: Sequence[FamilyOutline]) -> list[list[FamilyOutline]]:
    if (total := sum(family.effort for family in outlines)) <= _SMALL_EFFORT:
        return [list(outlines)]
    capacity = min(max(total / _UNITS, _LEAST_EFFORT), _MOST_EFFORT)
    packed: list[list[FamilyOutline]] = []
    # Crossings of one amplitude have as many diagrams as each other, so this order brings them together.
    for family in sorted(outlines, key=lambda family: -family.channels):
        if not packed or sum(each.effort for each in packed[-1]) + family.effort > capacity:
            packed.append([])
        packed[-1].append(family)
    return packed
