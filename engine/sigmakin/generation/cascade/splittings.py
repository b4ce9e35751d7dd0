"""All channels of a subprocess as one set of two-body splittings, which the channels share.

A channel is a cascade of splittings, and the sum of the channels' densities factorises over sets of legs,
as in Comix (Gleisberg and Höche, arXiv:0808.3674). Its cost grows with the splittings, not the diagrams.
A t-channel exchange is a splitting too: one whose polar axis is the second beam.
"""

import functools
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from sigmakin.generation.topology import Line, Propagator, Topology
from sigmakin.process.currents import members


class Node(NamedTuple):
    """A set of final legs whose total momentum is drawn."""

    legs: int
    chain: bool = False  # what is left of a t-channel chain, as opposed to a propagator's decay products

    @property
    def is_leaf(self) -> bool:
        return self.legs.bit_count() == 1


class Splitting(NamedTuple):
    """One way to divide a node in two."""

    parent: Node
    first: Node  # its mass is drawn first
    second: Node  # the polar angle is this one's
    exchanged_mass: float | None  # of the t-channel propagator between them; None for a decay


class SplittingGraph:
    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.root = Node(topology.everything)
        self._decaying_into = functools.cache(topology.decaying_into)
        # Daughters come before their parents.
        self.splittings: dict[Node, list[Splitting]] = defaultdict(list)
        found: set[Splitting] = set()
        for tree in topology.trees:
            self._add(tree, found)
        for splitting in sorted(
            found,
            key=lambda splitting: (splitting.parent.legs.bit_count(), *splitting[:3], str(splitting[3])),
        ):
            self.splittings[splitting.parent].append(splitting)

    def lines(self, node: Node) -> list[Line]:
        """The particles that can decay into the node's legs."""
        return [] if node.chain else self._decaying_into(node.legs)

    def resonances(self, node: Node) -> list[Line]:
        return [line for line in self.lines(node) if self.topology.can_resonate(line, node.legs)]

    def signature(self, splitting: Splitting) -> Hashable:
        """Equal for splittings that differ only by a swap of identical particles, which share their grids."""
        return self._signature(splitting.first), self._signature(splitting.second), splitting.exchanged_mass

    def _signature(self, node: Node) -> tuple[bool, bool, bool, tuple[int, ...], tuple[int, ...]]:
        particles = sorted(self.topology.flavour(self.topology.final[leg]) for leg in members(node.legs))
        lines = tuple(self.topology.flavour(line) for line in self.lines(node))
        return not self.resonances(node), not node.is_leaf, node.chain, tuple(particles), lines

    def _add(self, tree: frozenset[Propagator], found: set[Splitting]) -> None:
        exchanges = {legs: self.topology.lines[pdg].mass for legs, exchanged, pdg in tree if exchanged}
        clusters = {propagator.legs for propagator in tree}

        def split(legs: int) -> Node:
            if legs.bit_count() == 1:
                return Node(legs)
            chain = [other for other in exchanges if other != legs and other & legs == other]
            # A vertex of four or more legs names no cluster for the remainder, which becomes one anyway.
            inner = chain or [other for other in clusters if other != legs and other & legs == other]
            part = max(inner, key=lambda other: (other.bit_count(), other), default=legs & -legs)
            daughters = [split(legs ^ part), split(part)]
            node = Node(legs, bool(chain) and legs != self.root.legs)
            first, second = daughters if chain else sorted(daughters, key=lambda d: (self._signature(d), d))
            found.add(Splitting(node, first, second, exchanges[part] if chain else None))
            return node

        split(self.root.legs)
