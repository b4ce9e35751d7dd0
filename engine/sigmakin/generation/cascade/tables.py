"""The tables that the importance-sampling kernels read, filled from each subprocess's splittings.

Nodes and splittings of all subprocesses share one numbering.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sigmakin.generation.cascade.rounding import rounding_tables
from sigmakin.generation.cascade.splittings import Node, Splitting, SplittingGraph
from sigmakin.generation.curves import COLUMNS, GRID_KNOTS, SPECTRUM_INTERVALS, broad_spectrum, spectrum
from sigmakin.generation.forward import ForwardPeak, forward_peaks
from sigmakin.generation.topology import Topology
from sigmakin.process.currents import members

_SMALLEST_SCALE = 1e-6  # of the energy; the square of a smaller one drowns in the rounding of invariants


class NodeRow(NamedTuple):
    """The columns of a node: numbers on the host, traced values in a kernel. The last two are real."""

    legs: Any
    lowest_leg: Any
    slot: Any  # for its density in scratch memory
    first_splitting: Any
    splittings: Any  # 0 for a final particle
    lightest: Any
    span: Any


class SplittingRow(NamedTuple):
    """The columns of a splitting, likewise."""

    first: Any
    second: Any
    group: Any  # splittings of one group share their grids and their probability
    exchanged: Any
    mass_squared: Any  # of the exchanged particle
    cutoff_squared: Any  # the pole in t is followed down to here, where the cuts stop it


class CascadeTables:
    def __init__(self, topologies: Sequence[Topology]) -> None:
        nodes: list[NodeRow] = []
        splittings: list[SplittingRow] = []
        spectra, ranges, parents = [], [], []
        groups: dict[tuple[int, Hashable], int] = {}
        owners: dict[Hashable, int] = {}  # the first of the subprocesses that share their groups
        all_peaks = [list(forward_peaks(topology)) for topology in topologies]
        for subprocess, (topology, peaks) in enumerate(zip(topologies, all_peaks, strict=True)):
            graph = SplittingGraph(topology)
            owner = (
                owners.setdefault(_likeness(topology), subprocess)
                if topology.collision.varies
                else subprocess
            )
            leaves = [Node(1 << leg) for leg in range(len(topology.final))]
            composites = list(graph.splittings)
            numbers = {node: len(nodes) + place for place, node in enumerate(leaves + composites)}
            ranges.append((len(nodes) + len(leaves), len(composites)))
            for slot, node in enumerate(leaves + composites):
                own = graph.splittings.get(node, [])
                lightest, lowest_leg = topology.lightest(node.legs), members(node.legs)[0]
                if node == graph.root and topology.collision.varies:
                    lightest = topology.least_energy
                span = 0.0 if node.is_leaf else topology.heaviest(node.legs) - lightest
                nodes.append(NodeRow(node.legs, lowest_leg, slot, len(splittings), len(own), lightest, span))
                spectra.append(_spectrum(graph, node, peaks))
                for each in own:
                    group = groups.setdefault((owner, graph.signature(each)), len(groups))
                    exchanged, mass = each.exchanged_mass is not None, each.exchanged_mass or 0.0
                    row = numbers[each.first], numbers[each.second], group, exchanged
                    splittings.append(SplittingRow(*row, mass**2, _cutoff(topology, each, peaks) ** 2))
                    parents.append(numbers[node])
            if topology.collision.varies:
                # The beams' fractions are trained like one more splitting, which follows those of the root.
                # It has a mass and an angle, and a final leg stands in as the parent that it alone has.
                group = groups.setdefault((owner, "beams"), len(groups))
                splittings.append(SplittingRow(numbers[graph.root], numbers[leaves[0]], group, False, 0, 0))
                parents.append(numbers[leaves[0]])
        self.slots = 1 + max(node.slot for node in nodes)
        self.groups = len(groups)
        self.group_subprocesses = np.array([subprocess for subprocess, _ in groups])
        self.splitting_groups = np.array([each.group for each in splittings])
        self.splitting_parents = np.array(parents)
        # Which of a group's grids (first mass, second mass, polar angle) have a variable to shape.
        self.shaped = np.ones((len(groups), 3), bool)
        for first, second, group, *_ in splittings:
            self.shaped[group, :2] = nodes[first].splittings > 0, nodes[second].splittings > 0
        self.arrays: dict[str, np.ndarray] = {
            "node_ranges": np.array(ranges, np.int32),
            "nodes": np.array([node[:-2] for node in nodes], np.int32),
            "node_reals": np.array([node[-2:] for node in nodes], np.float64),
            "splittings": np.array([each[:-2] for each in splittings], np.int32),
            "splitting_reals": np.array([each[-2:] for each in splittings], np.float64),
            "spectra": np.array(spectra),
            "beam_masses": np.array([topology.collision.masses for topology in topologies]),
            **rounding_tables(topologies[0].collision, all_peaks),
        }


def _likeness(topology: Topology) -> Hashable:
    """Equal for subprocesses with the same kinds of partons and the same peaks, which are trained as one."""
    partons = tuple(
        0 if abs(pdg) < 6 and pdg not in (1, 2) else pdg for pdg in topology.initial
    )  # 0 is the sea
    peaks = frozenset(
        (legs, exchanged, topology.lines[pdg].mass) for legs, exchanged, pdg in topology.propagators
    )
    return partons, tuple(map(topology.flavour, topology.final)), peaks, topology.limits.key


def _cutoff(topology: Topology, splitting: Splitting, peaks: Sequence[ForwardPeak]) -> float:
    """The transverse momentum below which a t-channel pole is no longer followed."""
    exchanged, legs = splitting.exchanged_mass, splitting.second.legs
    if exchanged == 0 and (own := [peak.least_transfer for peak in peaks if peak.exchange.legs == legs]):
        return min(own)
    cutoff = topology.softest
    sides = (members(side) for side in (legs, topology.everything ^ legs))
    if exchanged and any(len(side) == 1 and topology.can_follow_beam(side[0]) for side in sides):
        # The cuts are on other legs, and only the mass stops this one.
        cutoff = 0.0 if _is_unresolved(exchanged, cutoff) else cutoff
    return max(cutoff, _SMALLEST_SCALE * topology.collision.energy)


def _spectrum(graph: SplittingGraph, node: Node, peaks: Sequence[ForwardPeak]) -> np.ndarray:
    topology, energy = graph.topology, graph.topology.collision.energy
    if node == graph.root and topology.collision.varies:
        return broad_spectrum(topology, node.legs, topology.least_energy)
    if node.is_leaf or node == graph.root:
        return np.zeros((SPECTRUM_INTERVALS, COLUMNS))
    lightest, heaviest = topology.lightest(node.legs), topology.heaviest(node.legs)
    # The continuum falls from this far above the lightest mass on.
    scale = heaviest - lightest
    if poles := [line.mass for line in graph.lines(node) if line.mass <= lightest]:
        scale = lightest - max(poles) or topology.softest or scale / 100
        if lightest == max(poles) > 0 and _is_unresolved(lightest, energy):
            scale *= lightest / energy  # the dead cone of a light particle that radiates
    # An almost real photon has the spectrum dx / x, and so has the squared mass of what it makes.
    # That may also be just the other beam particle, after it has radiated all the rest.
    scattered = {peak.beam for peak in peaks if node.legs >> peak.leg & 1}
    is_pair = node.chain and node.legs.bit_count() == len(scattered) == 2
    scale = min([scale, *(peak.threshold for peak in peaks if is_pair or peak.rest == node.legs)])
    # Invariants resolve a mass m to the rounding of s / 2m, which is finer than that of a massless set.
    finest = _SMALLEST_SCALE * energy
    return spectrum(lightest, heaviest, max(scale, finest**2 / (finest + lightest)), graph.resonances(node))


def _is_unresolved(mass: float, scale: float) -> bool:
    """Whether a peak this narrow would lie within the first interval of a grid over `scale`."""
    return bool(mass < GRID_KNOTS[1] * scale)
