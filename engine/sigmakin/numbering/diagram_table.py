"""The diagrams of one subprocess, in the caller's order of legs."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sigmakin.color.flows import Flow
from sigmakin.process.currents import members
from sigmakin.process.structure import FamilyDiagrams

NO_DIAGRAM = -1  # of a channel that only holds a place in the caller's table


class Channel(NamedTuple):
    diagram: int  # its number within the family, or NO_DIAGRAM
    propagators: list[tuple[int, int]] | None  # the caller's legs on one side, as bits, and the particle
    color_flows: list[int]

    def describe(self) -> dict[str, Any]:
        lines = self.propagators
        propagators = (
            None if lines is None else [{"legs": members(legs), "pdg_id": pdg} for legs, pdg in lines]
        )
        return {"propagators": propagators, "color_flows": self.color_flows}


@dataclass(frozen=True, eq=False)
class DiagramTable(Sequence[Channel]):
    """A large process has millions of channels, but a subprocess has only hundreds of distinct propagators.

    So a `Channel` is made only when it is asked for. Code that goes through all subprocesses should read
    `propagators` and `trees` instead.
    """

    family: FamilyDiagrams
    particles: tuple[int, ...]  # this subprocess's entry of `family.particles`
    order: tuple[int, ...]  # this and the next two are those of its `Numbering`
    flow_index: Mapping[Flow, int]
    leading_flows: list[int]

    @functools.cached_property
    def propagators(self) -> list[tuple[int, int]]:
        """For each, the caller's legs on one side, as bits, and the particle's PDG code."""
        sides = (sum(1 << self.order[leg] for leg in members(legs)) for legs in self.family.legs)
        return list(zip(sides, self.particles, strict=True))

    @property
    def trees(self) -> list[tuple[int, ...]]:
        """For each diagram, the numbers of its `propagators`. All members of a family share this list."""
        return self.family.trees

    def color_flows(self, diagram: int) -> list[int]:
        """Those that the diagram has at leading colour, or else all that any diagram has."""
        own = {self.flow_index.get(flow, -1) for flow in self.family.flows[diagram]}
        return sorted(own.intersection(self.leading_flows) or self.leading_flows)

    def __len__(self) -> int:
        return len(self.trees)

    def __getitem__(self, diagram: int) -> Channel:  # type: ignore[override]
        lines = [self.propagators[number] for number in self.trees[diagram]]
        return Channel(diagram % len(self), lines, self.color_flows(diagram))
