"""All that an observable may use of one family of subprocesses. Each part is worked out at its first use."""

import itertools
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sigmakin.amplitude.amplitudes import HelicityAmplitudes
from sigmakin.amplitude.widths import WidthScheme
from sigmakin.color.basis import Basis
from sigmakin.color.correlations import component_ranges
from sigmakin.color.flows import Flow, madgraph_rank
from sigmakin.color.matrix import QuadraticForm, Square, color_sum
from sigmakin.process.components import ColorComponents, Components, StrippedComponents
from sigmakin.process.currents import Current, VertexIndex
from sigmakin.process.diagrams import LeadingFlows, channel_diagrams
from sigmakin.process.family import Family
from sigmakin.process.grading import Grading, SquaredOrder, order_names
from sigmakin.process.rules import RuleBook
from sigmakin.process.structure import Closing
from sigmakin.process.trees import CENTRES, close, grow
from sigmakin.stopwatch import Stopwatch


class Interferences(NamedTuple):
    """Several amplitudes, and the products of two that make up |M|² or its part of each squared order."""

    amplitudes: HelicityAmplitudes
    bases: list[Basis]  # one for each amplitude
    pairs: dict[SquaredOrder | None, list[tuple[int, int]]]  # None is the whole; (s, t) comes with (t, s)


class FamilyAmplitudes:
    """The amplitudes, the colour sum and the colour flows of a family.

    `closing` says where to close the trees into amplitudes. Without it, every way is tried.
    """

    def __init__(
        self,
        family: Family,
        index: VertexIndex,
        rules: RuleBook,
        widths: WidthScheme,
        stopwatch: Stopwatch,
        closing: Closing | None = None,
    ) -> None:
        self.legs = family.trees.legs
        self.interferes = family.trees.interferes
        self._family = family
        self._index = index
        self._rules = rules
        self._widths = widths
        self._stage = stopwatch.stage
        self._known_closing = closing
        self._components = ColorComponents(rules)
        self._grading = Grading(order_names(index.interactions, family.members[0].flavours.definition))

    @cached_property
    def amplitudes(self) -> HelicityAmplitudes:
        """The amplitudes with exact colour, on whose components `color_sum` and `flow_square` act."""
        if not self.color_sum.blocks:  # an interference of orthogonal colour structures
            return self._helicity_amplitudes(self._components, [])
        return self.cheapest[1]

    @cached_property
    def color_sum(self) -> QuadraticForm:
        """The exact sum over colours of the squared amplitude."""
        bases = self.bases
        with self._stage("colour matrix"):
            return color_sum(bases, self.interferes)

    @cached_property
    def flows(self) -> list[Flow]:
        """The colour flows, in MadGraph's order."""
        return sorted({flow for basis in self.bases for flow in basis.flows}, key=madgraph_rank)

    @cached_property
    def leading_flows(self) -> list[Flow]:
        """The flows that some diagram has at leading colour."""
        with self._stage("colour basis"):
            leading = LeadingFlows(self._rules)(self._family.trees.joins)
        return [flow for flow in self.flows if flow in leading]

    def flow_square(self, *flows: Flow) -> QuadraticForm:
        """The sum of the squared amplitudes of these flows, without any colour factor."""
        starts = [own.start for own in component_ranges(self.bases)]
        squares = []
        for flow, (start, basis) in itertools.product(flows, zip(starts, self.bases, strict=True)):
            if flow in basis.flows:
                row = basis.matrix[basis.flows.index(flow)]
                row = row * np.sign(row[row != 0][0])  # rows that differ only in sign then run the same code
                squares.append(Square(1, tuple((start + int(n), float(row[n])) for n in np.flatnonzero(row))))
        return QuadraticForm.of_squares(squares)

    @cached_property
    def squared_orders(self) -> frozenset[SquaredOrder]:
        """Those of the products of two diagrams, also if their sum over colours or helicities vanishes."""
        return self._grading.squared_orders(self._family.trees.groups, self.interferes)

    def interferences(self, by_order: bool) -> Interferences:
        """Unlike `amplitudes`, these are kept if |M|² vanishes by colour, since its correlations need not."""
        amplitudes = self.cheapest[1]
        groups = list(range(len(amplitudes.roots)))
        if by_order:
            split = [(g, *own) for g in groups for own in self._grading.split(amplitudes.roots[g]).items()]
            groups, powers, roots = map(list, zip(*split, strict=True))
            if len(roots) > len(amplitudes.roots):
                amplitudes = self._helicity_amplitudes(self._components, roots)
        pairs: dict[SquaredOrder | None, list[tuple[int, int]]] = {None: []}
        for s, t in itertools.product(range(len(groups)), repeat=2):
            if self.interferes[groups[s]][groups[t]]:
                pairs[None].append((s, t))
                if by_order:
                    pairs.setdefault(self._grading.squared(powers[s], powers[t]), []).append((s, t))
        return Interferences(amplitudes, list(map(self._components.basis, amplitudes.roots)), pairs)

    def single_diagrams(self) -> tuple[HelicityAmplitudes, list[QuadraticForm]]:
        """The amplitudes of the diagrams that have a channel, stripped of colour, and each one's square."""
        components = StrippedComponents(self._rules)
        numbers = itertools.count()
        with self._stage("currents"):
            diagrams = channel_diagrams(self._family.trees.joins)
            roots = [close(self._index, [diagram], self.legs, True) for diagram in diagrams]
        squares = [[Square(1, ((next(numbers), 1.0),)) for _ in components[root]] for root in roots]
        return self._helicity_amplitudes(components, roots), list(map(QuadraticForm.of_squares, squares))

    @cached_property
    def cheapest(self) -> tuple[Closing, HelicityAmplitudes]:
        """The way to close the trees that takes the fewest operations, and its amplitudes."""
        every = [Closing(centre, real) for centre in range(len(CENTRES)) for real in (True, False)]
        closings = [self._known_closing] if self._known_closing else every
        tried: dict[object, tuple[Closing, HelicityAmplitudes]] = {}
        for centre, alike in itertools.groupby(closings, key=lambda closing: closing.centre):
            with self._stage("currents"):
                trees = grow(self._index, self._family.members[0].flavours, CENTRES[centre])
            for closing in alike:
                roots = [close(self._index, group, self.legs, closing.prefer_real) for group in trees.groups]
                joins = [join for root in roots for join in root.joins]
                # Closings that cut the trees in the same places give the same amplitudes.
                cuts = frozenset((join.parts[0].legs, len(join.parts[1].joins)) for join in joins)
                if cuts not in tried:
                    tried[cuts] = closing, self._helicity_amplitudes(self._components, roots)
        return min(tried.values(), key=lambda option: option[1].operations)

    @cached_property
    def bases(self) -> list[Basis]:
        """Of the cheapest amplitudes, which have one root for each group of diagrams."""
        return [self._components.basis(root) for root in self.cheapest[1].roots]

    def _helicity_amplitudes(self, components: Components, roots: list[Current]) -> HelicityAmplitudes:
        with self._stage("colour basis"):
            # Components are worked out when first looked up. Doing so here counts the time towards this
            # stage.
            for root in roots:
                components[root]
        with self._stage("helicity currents"):
            return HelicityAmplitudes(components, self._family.symbols, self.legs, roots, self._widths)
