"""What a bridge must know of a process whatever it computes, on any device and at any parameter point."""

from dataclasses import dataclass
from typing import NamedTuple

from sigmakin.color.flows import Flow
from sigmakin.process.grading import SquaredOrder
from sigmakin.process.rules import Mass, Symbol
from sigmakin.process.trees import Leg


class Closing(NamedTuple):
    """One way to close a family's trees into amplitudes; see `trees.grow` and `trees.close`."""

    centre: int  # an index into `trees.CENTRES`
    prefer_real: bool


@dataclass(frozen=True, eq=False)
class FamilyStructure:
    legs: tuple[Leg, ...]  # with the particles of the first member
    flows: list[Flow]
    leading_flows: list[Flow]  # those that some diagram has at leading colour
    good_helicities: int  # the number of combinations that do not vanish by chirality
    closing: Closing  # the cheapest; an observable that is compiled later need not search again
    vanishes: bool  # whether all its amplitudes do
    squared_orders: frozenset[SquaredOrder]


class SubprocessStructure(NamedTuple):
    family: int
    order: tuple[int, ...]  # the caller's position of each of the family's legs
    pdg_ids: list[int]  # in the family's order
    symbols: list[Symbol | Mass]  # its own couplings and masses, in the places of the family's
    denominator: int  # initial spins and colours, and the factor for identical particles


class ProcessStructure(NamedTuple):
    legs: int
    incoming: int
    subprocesses: list[SubprocessStructure]
    families: list[FamilyStructure]


class FamilyDiagrams(NamedTuple):
    """The diagrams of a family that have a channel. Its members differ only in the propagators' particles."""

    legs: list[int]  # for each propagator, the family's legs on one side, as bits
    particles: dict[int, tuple[int, ...]]  # for each member's subprocess, each propagator's PDG code
    trees: list[tuple[int, ...]]  # for each diagram, the numbers of its propagators
    flows: list[tuple[Flow, ...]]  # for each diagram, those at leading colour
