"""The layout of the tables that the importance-sampling kernels read, and how grammars fill them.

Nodes and rules of all subprocesses share one numbering.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sigmakin.generation.curves import COLUMNS, SPECTRUM_INTERVALS, spectrum
from sigmakin.generation.grammar import Grammar, Node, Rule

_SMALLEST_SCALE = 1e-6  # of the energy; the square of a smaller one drowns in the rounding of invariants


class Record(NamedTuple):
    """The columns of a node. The last two are real, and stand in a table of their own."""

    legs: Any
    lowest_leg: Any
    slot: Any  # for its density in scratch memory
    first_rule: Any
    rules: Any  # 0 for a final particle
    lightest: Any
    span: Any


class Splitting(NamedTuple):
    """The columns of a rule. The last two are real, and stand in a table of their own."""

    first: Any
    second: Any
    kind: Any
    exchanged: Any
    mass_squared: Any  # of the exchanged particle
    softness_squared: Any


class Tables:
    def __init__(self, grammars: Sequence[Grammar]) -> None:
        nodes: list[Record] = []
        rules: list[Splitting] = []
        spectra, ranges, owners = [], [], []
        kinds: dict[Hashable, int] = {}
        for subprocess, grammar in enumerate(grammars):
            topology = grammar.topology
            leaves = [Node(1 << leg) for leg in range(len(topology.final))]
            composites = list(grammar.rules)
            numbers = {node: len(nodes) + place for place, node in enumerate(leaves + composites)}
            ranges.append((len(nodes) + len(leaves), len(composites)))
            for slot, node in enumerate(leaves + composites):
                own = grammar.rules.get(node, [])
                lightest, lowest_leg = topology.lightest(node.legs), (node.legs & -node.legs).bit_length() - 1
                span = 0.0 if node.is_leaf else topology.heaviest(node.legs) - lightest
                nodes.append(Record(node.legs, lowest_leg, slot, len(rules), len(own), lightest, span))
                spectra.append(_spectrum(grammar, node))
                for rule in own:
                    kind = kinds.setdefault((subprocess, grammar.kind(rule)), len(kinds))
                    rules.append(_splitting(grammar, rule, numbers, kind))
                    owners.append(numbers[node])
        self.slots = 1 + max(node.slot for node in nodes)
        self.kinds = len(kinds)
        self.rule_kinds, self.rule_owners = np.array([rule.kind for rule in rules]), np.array(owners)
        # Which of a kind's grids (first mass, second mass, polar angle) have a variable to shape.
        self.shaped = np.ones((self.kinds, 3), bool)
        for each in rules:
            self.shaped[each.kind, :2] = nodes[each.first].rules > 0, nodes[each.second].rules > 0
        self.arrays: dict[str, np.ndarray] = {
            "node_ranges": np.array(ranges, np.int32),
            "nodes": np.array([node[:-2] for node in nodes], np.int32),
            "node_reals": np.array([node[-2:] for node in nodes], np.float64),
            "rules": np.array([rule[:-2] for rule in rules], np.int32),
            "rule_reals": np.array([rule[-2:] for rule in rules], np.float64),
            "spectra": np.array(spectra),
        }


def _splitting(grammar: Grammar, rule: Rule, numbers: dict[Node, int], kind: int) -> Splitting:
    topology = grammar.topology
    softness = max(topology.softest, _SMALLEST_SCALE * topology.collision.energy)
    exchanged, mass = rule.exchanged_mass is not None, rule.exchanged_mass or 0.0
    return Splitting(numbers[rule.first], numbers[rule.second], kind, exchanged, mass**2, softness**2)


def _spectrum(grammar: Grammar, node: Node) -> np.ndarray:
    if node.is_leaf or node == grammar.root:
        return np.zeros((SPECTRUM_INTERVALS, COLUMNS))
    topology = grammar.topology
    lightest, heaviest = topology.lightest(node.legs), topology.heaviest(node.legs)
    softness = heaviest - lightest
    if poles := [line.mass for line in grammar.lines(node) if line.mass <= lightest]:
        softness = lightest - max(poles) or topology.softest or softness / 100
    softness = max(softness, _SMALLEST_SCALE * topology.collision.energy)
    return spectrum(lightest, heaviest, softness, grammar.resonances(node))
