"""Splits currents into colour components.

This takes a current and gives, for each of its components, the vertices that contribute to it and the
combinations of their parts' components that they act on. No colour index is left after this stage.
"""

import itertools
from abc import ABC, abstractmethod
from typing import NamedTuple

from sigmakin.color import flows as color_flows
from sigmakin.color.basis import Attachment, Basis, Combination, basis_of, decompose, with_fewer_products
from sigmakin.process.currents import Current, Join
from sigmakin.process.rules import RuleBook
from sigmakin.process.trees import VACUUM


class Contribution(NamedTuple):
    """One vertex of one colour component. Its colour factor is `factor` times the weight of each piece."""

    join: Join
    factor: float
    weights: tuple[complex, ...]  # of the pieces of the vertex's rule
    operands: tuple[Combination, ...]


class Components(ABC):
    """Looks up the contributions to each component of a current, working them out at the first use."""

    def __init__(self, rules: RuleBook) -> None:
        self.rules = rules
        self._known: dict[Current, list[list[Contribution]]] = {}

    def __getitem__(self, current: Current) -> list[list[Contribution]]:
        if current not in self._known:
            self._known[current] = self._split(current) if current.joins else [[]]
        return self._known[current]

    @abstractmethod
    def _split(self, current: Current) -> list[list[Contribution]]:
        """The contributions to each component of a current that is not an external leg."""


class ColorComponents(Components):
    """The components in the basis of `color.basis`, which keeps colour exact."""

    def __init__(self, rules: RuleBook) -> None:
        super().__init__(rules)
        self._bases: dict[Current, Basis] = {}

    def basis(self, current: Current) -> Basis:
        if not current.joins:
            return basis_of(color_flows.external(current.legs.bit_length() - 1, current.particle.color))
        self[current]  # splitting the current finds its basis
        return self._bases[current]

    def _split(self, current: Current) -> list[list[Contribution]]:
        attachments = [
            [
                Attachment(tensor, join.vertex_legs, tuple(map(self.basis, join.parts)))
                for tensor in self.rules[join.vertex][0].color_tensors
            ]
            for join in current.joins
        ]
        self._bases[current], components = decompose(tuple(dict.fromkeys(itertools.chain(*attachments))))
        # With one quark line there is little to gain, and the colour sum would lose its symmetries.
        any_flow = next(iter(self._bases[current].flows), ())
        if current.particle is VACUUM and len(color_flows.lines(any_flow)) > 1:
            self._bases[current], components = with_fewer_products(self._bases[current], components)
        split: list[list[Contribution]] = [[] for _ in components]
        for join, own_attachments in zip(current.joins, attachments, strict=True):
            pieces = self.rules[join.vertex][0].pieces
            for contributions, products in zip(split, components, strict=True):
                by_operands: dict[tuple[Combination, ...], dict[color_flows.Tensor, float]] = {}
                for attachment in own_attachments:
                    for weight, operands in products.get(attachment, ()):
                        by_operands.setdefault(operands, {})[attachment.tensor] = weight
                for operands, found in by_operands.items():
                    factor = next(iter(found.values()))
                    weights = tuple(
                        piece.color_phase * found.get(piece.color, 0) / factor for piece in pieces
                    )
                    contributions.append(Contribution(join, factor, weights, operands))
        return split


class StrippedComponents(Components):
    """For the currents of a single diagram, with every colour factor left out.

    There is a component for each choice of one colour structure at each vertex.
    """

    def _split(self, current: Current) -> list[list[Contribution]]:
        (join,) = current.joins
        pieces = self.rules[join.vertex][0].pieces
        firsts = {piece.structure: piece.color_phase for piece in reversed(pieces)}
        choices = [[((number, 1.0),) for number in range(len(self[part]))] for part in join.parts]
        return [
            [Contribution(join, 1, tuple((p.structure, p.color_phase) == chosen for p in pieces), operands)]
            for chosen in firsts.items()
            for operands in itertools.product(*choices)
        ]
