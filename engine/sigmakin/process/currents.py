"""Off-shell (Berends–Giele) recursion over subsets of legs: which currents exist, and what each is made of.

This takes a model's vertices and the legs of a subprocess. It gives a graph of currents that holds every
diagram, without listing the diagrams and without any numbers. All particles are outgoing, and a current
stands for its legs as one outgoing particle would.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sigmakin.errors import ComplexityError
from sigmakin.model.model import Interactions, Particle, Vertex
from sigmakin.process.selection import Selection, Tag

MAX_JOINS = 400_000  # bounds the time and the memory that compiling takes


class Join(NamedTuple):
    """Currents that meet at a vertex.

    Part n sits on the leg `vertex_legs[n]` of the vertex. The leg that no part takes, if any, carries the
    result.
    """

    vertex: Vertex
    vertex_legs: tuple[int, ...]
    parts: tuple["Current", ...]


@dataclass(eq=False)
class Current:
    """The sum of all subdiagrams that join some external legs into one off-shell particle."""

    legs: int  # a bit for each external leg
    particle: Particle
    joins: list[Join] = field(default_factory=list)  # none for an external leg
    amputated: bool = False  # without the particle's propagator
    helicities: tuple[int, ...] = ()  # if any, the propagator passes only these


class VertexIndex:
    """Looks vertices up by the sorted PDG codes of the particles that meet there.

    `closed` is keyed by all of a vertex's particles. `open` is keyed by all but one, and also gives the
    particle of the current that results. `partial` holds every subset of a vertex's particles.
    """

    def __init__(self, interactions: Interactions) -> None:
        self.interactions = interactions
        self.closed: dict[tuple[int, ...], list[Vertex]] = defaultdict(list)
        self.open: dict[tuple[int, ...], list[tuple[Vertex, Particle]]] = defaultdict(list)
        self.partial: set[tuple[int, ...]] = set()
        self.most_legs = max((len(vertex.particles) for vertex in interactions.vertices), default=0)
        for vertex in interactions.vertices:
            codes = tuple(sorted(vertex.particles))
            self.closed[codes].append(vertex)
            for code in sorted(set(codes)):
                rest = list(codes)
                rest.remove(code)
                self.open[tuple(rest)].append(
                    (vertex, interactions.particles[interactions.particles[code].anti])
                )
            for size in range(1, len(codes) + 1):
                self.partial.update(itertools.combinations(codes, size))


Variants = dict[Tag, Current]  # the currents of one particle and set of legs that a selection tells apart


class Recursion:
    """The trees that join `leaves`, which are external legs or decaying particles.

    Each leaf has a weight, and their sum must be odd. Every tree then has exactly one vertex whose branches
    each hold less than half of the weight. Trees close at that vertex, so no current spans nearly all legs.
    """

    def __init__(
        self, index: VertexIndex, leaves: Sequence[Current], selection: Selection, weights: Sequence[int]
    ) -> None:
        self._index, self._selection = index, selection
        self._everything = (1 << len(leaves)) - 1
        # Both are indexed by a subset of the leaves, given as bits.
        self._weights = [0]
        self._legs = [0]
        for leaf, weight in zip(leaves, weights, strict=True):
            self._weights += [total + weight for total in self._weights]
            self._legs += [legs | leaf.legs for legs in self._legs]
        self._known: dict[int, dict[int, Variants]] = {
            1 << number: {leaf.particle.pdg: {selection.blank: leaf}} for number, leaf in enumerate(leaves)
        }
        self._joins = 0

    def closed_trees(self) -> list[tuple[Tag, Join]]:
        """The vertices at which the trees of all leaves close."""
        half = self._weights[-1] // 2
        return [
            found
            for codes, parts in self._partitions(self._everything, half, self._index.most_legs)
            for vertex in self._index.closed.get(codes, ())
            for found in self._tagged_joins(vertex, parts)
        ]

    def open_trees(self, pdg: int) -> list[tuple[Tag, Join]]:
        """The ways in which the particle `pdg` decays into all the leaves."""
        return [found for particle, found in self._open_joins(self._everything) if particle.pdg == pdg]

    def _open_joins(self, subset: int) -> Iterator[tuple[Particle, tuple[Tag, Join]]]:
        for codes, parts in self._partitions(subset, self._weights[subset] - 1, self._index.most_legs - 1):
            for vertex, particle in self._index.open.get(codes, ()):
                for found in self._tagged_joins(vertex, parts):
                    yield particle, found

    def _currents(self, subset: int) -> dict[int, Variants]:
        if subset not in self._known:
            legs = self._legs[subset]
            found: dict[int, Variants] = defaultdict(dict)
            for particle, (below, join) in self._open_joins(subset):
                if (tag := self._selection.propagate(below, legs, particle)) is not None:
                    variants = found[particle.pdg]
                    if tag not in variants:
                        variants[tag] = Current(legs, particle)
                    variants[tag].joins.append(join)
            self._known[subset] = {
                pdg: {tag: variants[tag] for tag in self._selection.promising(variants)}
                for pdg, variants in found.items()
            }
        return self._known[subset]

    def _partitions(
        self, subset: int, heaviest: int, most_parts: int, codes: tuple[int, ...] = ()
    ) -> Iterator[tuple[tuple[int, ...], tuple[Variants, ...]]]:
        """Split `subset` into currents that some vertex could join with the particles `codes`.

        No current may weigh more than `heaviest`. Each split comes with the codes of all its particles.
        """
        if not subset:
            yield codes, ()
            return
        # The first part holds the lowest leaf, and each subset of the others in turn.
        lowest, others = subset & -subset, subset & (subset - 1)
        chosen = others
        while True:
            part = lowest | chosen
            if self._weights[part] <= heaviest:
                for pdg, variants in self._currents(part).items():
                    if (more := tuple(sorted((*codes, pdg)))) in self._index.partial:
                        for complete, rest in self._partitions(subset ^ part, heaviest, most_parts - 1, more):
                            yield complete, (variants, *rest)
            if not chosen or most_parts == 1:
                return
            chosen = (chosen - 1) & others

    def _tagged_joins(self, vertex: Vertex, parts: tuple[Variants, ...]) -> Iterator[tuple[Tag, Join]]:
        # A Feynman rule is symmetric in its identical particles, so one assignment of legs is enough.
        free: list[int | None] = list(vertex.particles)
        vertex_legs = []
        for variants in parts:
            pdg = next(iter(variants.values())).particle.pdg
            vertex_legs.append(free.index(pdg))
            free[vertex_legs[-1]] = None
        for choice in itertools.product(*(variants.items() for variants in parts)):
            tags, currents = zip(*choice, strict=True)
            if (tag := self._selection.combine(vertex, tags)) is not None:
                self._joins += 1
                if self._joins > MAX_JOINS:
                    raise ComplexityError(f"the process needs more than {MAX_JOINS} vertex evaluations")
                yield tag, Join(vertex, tuple(vertex_legs), currents)


def below(joins: Sequence[Join]) -> list[Current]:
    """Every current that the joins depend on, each after its own parts."""
    seen: dict[Current, None] = {}

    def visit(join: Join) -> None:
        for part in join.parts:
            if part not in seen:
                for inner in part.joins:
                    visit(inner)
                seen[part] = None

    for join in joins:
        visit(join)
    return list(seen)


def members(legs: int) -> list[int]:
    """The numbers of the legs whose bits are set."""
    return [leg for leg in range(legs.bit_length()) if legs >> leg & 1]
