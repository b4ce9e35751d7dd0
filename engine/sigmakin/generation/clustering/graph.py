"""The diagrams of each subprocess that have only three-point vertices, as tables of off-shell currents.

Those diagrams are MadEvent's integration channels, and the only ones by which it clusters. The tables hold
them without listing them. A subprocess's currents come in this order, each after its own parts:

- one for each external leg;
- the unit, which stands in for the third part where a join has two;
- the propagators, told apart by their order in QCD;
- one amplitude for each order in QCD, whose joins have three parts;
- the sum of the amplitudes.

A diagram is a list of one current fewer than there are legs: the sum, an amplitude, and its propagators.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sigmakin.compiler.resolution import Resolved
from sigmakin.compiler.workers import Job, available_cores, run_jobs
from sigmakin.errors import InputError
from sigmakin.model.model import Interactions
from sigmakin.numbering.tables import Channel
from sigmakin.process.currents import Current, Join, VertexIndex
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.flavours import Flavours, expand
from sigmakin.process.trees import grow

AMPLITUDE, FIRST_PROPAGATOR = 1, 2  # places in a diagram
FREE, DECAYED, VETOED = range(3)  # what the process line says of a resonance: nothing, a decay, or `$`
Parts = tuple[int, ...]

_EFFORT_OF_A_JOB = 600_000  # subprocesses × 3^legs, for a few seconds
_JOB_MEMORY = 300 << 20


class CurrentRow(NamedTuple):
    """The columns of a current: numbers on the host, traced values in a kernel. The last two are real."""

    legs: Any
    first_join: Any
    joins: Any
    pdg: Any = 0  # with all its legs outgoing
    anti: Any = 0
    spin: Any = 1
    color: Any = 1  # without its sign
    products: Any = 0  # of an s-channel or a final leg, the final legs on its one side
    role: Any = FREE
    mass: Any = 0.0
    width: Any = 0.0


class VertexUse(NamedTuple):
    vertex: int  # its place in the model
    legs: tuple[int, ...]  # on which the first two parts of a join sit


# Vertices of one order in QCD that join the same parts count as one join.
Joins = dict[Parts, list[VertexUse]]


class SubprocessGraph:
    def __init__(self, index: VertexIndex, flavours: Flavours, masses: Mapping[str, float]) -> None:
        trees = grow(index, flavours)
        self.legs, self._masses = trees.legs, masses
        self._beams, self._everything = (1 << len(flavours.initial)) - 1, (1 << len(self.legs)) - 1
        self._decays = list(_decays(flavours, len(flavours.initial)))
        self._definition = flavours.definition
        self._known: dict[Current, dict[int, int]] = {}
        self.rows: list[CurrentRow] = []
        self._joins: list[Parts] = []
        self._vertex_sets: dict[tuple[VertexUse, ...], int] = {}
        self._vertex_numbers = {id(vertex): n for n, vertex in enumerate(index.interactions.vertices)}
        for number, leg in enumerate(trees.legs):
            self._add(self._row(Current(1 << number, leg.particle)), {})
        unit = self._add(CurrentRow(0, 0, 0), {})
        closings = self._by_order(trees.joins).values()
        amplitudes = [self._add(CurrentRow(self._everything, 0, 0), joins) for joins in closings]
        if not amplitudes:
            raise InputError(
                f"{self._definition.text} has a subprocess whose every diagram has a vertex of four or more "
                "particles, so it cannot be clustered; choose another scale, and use neither MLM nor '$'"
            )
        self._add(CurrentRow(0, 0, 0), {(amplitude, unit): [] for amplitude in amplitudes})
        # Each join has three parts, and then the place of its vertices in `vertex_sets`.
        self.joins, self.vertex_sets = np.array(self._joins, np.int32), list(self._vertex_sets)
        self.has_polarised_resonance = any(current.helicities for current in self._known)
        del self._joins, self._vertex_sets, self._vertex_numbers, self._known  # a process may have thousands

    @functools.cached_property
    def diagram_count(self) -> int:
        counts: list[int] = []
        for row in self.rows:
            counts.append(sum(counts[a] * counts[b] * counts[c] for a, b, c in self._joins_of(row)) or 1)
        return counts[-1]

    def diagrams(self, channels: Sequence[Channel]) -> list[Parts]:
        """The diagram of each of a bridge's channels. One that is only a placeholder gets any."""

        @functools.cache
        def unfolded(current: int) -> list[Parts]:
            choices = (itertools.product(*map(unfolded, join)) for join in self._joins_of(self.rows[current]))
            return [sum(parts, (current,)) for parts in itertools.chain(*choices)] or [()]

        def key(propagators: Sequence[tuple[int, int]]) -> frozenset[tuple[int, int]]:
            return frozenset((min(legs, self._everything ^ legs), abs(pdg)) for legs, pdg in propagators)

        diagrams = unfolded(len(self.rows) - 1)
        named = {
            key([(self.rows[n].legs, self.rows[n].pdg) for n in diagram[FIRST_PROPAGATOR:]]): diagram
            for diagram in diagrams
        }
        return [named.get(key(channel.propagators or ()), diagrams[0]) for channel in channels]

    def _joins_of(self, row: CurrentRow) -> list[list[int]]:
        return self.joins[row.first_join : row.first_join + row.joins, :3].tolist()

    def _add(self, row: CurrentRow, joins: Joins) -> int:
        self.rows.append(row._replace(first_join=len(self._joins), joins=len(joins)))
        for parts, uses in joins.items():
            vertex_set = self._vertex_sets.setdefault(tuple(uses), len(self._vertex_sets))
            self._joins.append((*(*parts, len(self.legs))[:3], vertex_set))
        return len(self.rows) - 1

    def _variants(self, current: Current) -> dict[int, int]:
        """The rows of a current, by their order in QCD."""
        if not current.joins:
            return {0: current.legs.bit_length() - 1}
        if current not in self._known:
            found = self._by_order(current.joins).items()
            self._known[current] = {order: self._add(self._row(current), joins) for order, joins in found}
        return self._known[current]

    def _by_order(self, joins: Sequence[Join]) -> dict[int, Joins]:
        found: dict[int, Joins] = defaultdict(lambda: defaultdict(list))
        for vertex, vertex_legs, parts in joins:
            if len(vertex.particles) == 3:
                use = VertexUse(self._vertex_numbers[id(vertex)], vertex_legs[:2])
                for choice in itertools.product(*(self._variants(part).items() for part in parts)):
                    orders, rows = zip(*choice, strict=True)
                    found[sum(orders) + dict(vertex.orders).get("QCD", 0)][rows].append(use)
        return {order: found[order] for order in sorted(found)}

    def _row(self, current: Current) -> CurrentRow:
        legs, particle = current.legs, current.particle
        sides = {0: (legs, particle.pdg), self._beams: (self._everything ^ legs, particle.anti)}
        products, flowing_out = sides.get(legs & self._beams, (0, 0))
        mass, width = (abs(self._masses[name]) if name else 0.0 for name in (particle.mass, particle.width))
        role = self._role(products, flowing_out) if products and current.joins else FREE
        return CurrentRow(
            legs,
            0,
            0,
            particle.pdg,
            particle.anti,
            particle.spin,
            abs(particle.color),
            products,
            role,
            mass,
            width,
        )

    def _role(self, products: int, pdg: int) -> int:
        """A `$` acts within the process or the decay that it follows."""
        definition = self._definition
        for legs, own in self._decays:
            if legs == products:
                return DECAYED
            if legs & products == products:
                definition = own
        return VETOED if pdg in definition.vetoed_resonances else FREE


def _decays(flavours: Flavours, first_leg: int) -> Iterator[tuple[int, ProcessDefinition]]:
    """The products of each decay, as bits. A decay comes before those of its products."""
    for leg in flavours.final:
        count = len(leg.decay.stable) if leg.decay else 1
        if leg.decay:
            yield (1 << count) - 1 << first_leg, leg.decay.definition
            yield from _decays(leg.decay, first_leg)
        first_leg += count


def subprocess_graphs(resolved: Resolved) -> list[SubprocessGraph]:
    """Those of a large process are made on all cores."""
    interactions = resolved.source.interactions
    subprocesses = list(expand(VertexIndex(interactions), resolved.source.definition))
    size = max(_EFFORT_OF_A_JOB // 3 ** (len(subprocesses[0].initial) + len(subprocesses[0].stable)), 1)
    work = functools.partial(_graphs_of, interactions, dict(resolved.point.masses))
    jobs = [
        Job(functools.partial(work, subprocesses[start : start + size]), _JOB_MEMORY)
        for start in range(0, len(subprocesses), size)
    ]
    done = dict(run_jobs(jobs, available_cores()))
    return [graph for number in sorted(done) for graph in done[number]]


def _graphs_of(
    interactions: Interactions, masses: Mapping[str, float], subprocesses: Sequence[Flavours]
) -> list[SubprocessGraph]:
    index = VertexIndex(interactions)
    return [SubprocessGraph(index, flavours, masses) for flavours in subprocesses]


def graph_tables(graphs: Sequence[SubprocessGraph]) -> dict[str, np.ndarray]:
    """Subprocesses with equal joins share them, so that neighbouring events read the same memory."""
    rows: list[CurrentRow] = []
    joins: list[np.ndarray] = []
    starts: dict[bytes, int] = {}
    ranges = [(max(len(graph.rows) for graph in graphs), 0)]  # the first row holds the largest count
    for graph in graphs:
        if (key := graph.joins.tobytes()) not in starts:
            starts[key] = sum(map(len, joins))
            joins.append(graph.joins)
        ranges.append((len(rows), len(graph.rows)))
        rows += [row._replace(first_join=starts[key] + row.first_join) for row in graph.rows]
    return {
        "current_ranges": np.array(ranges, np.int32),
        "currents": np.array([row[:-2] for row in rows], np.int32),
        "current_reals": np.array([row[-2:] for row in rows], np.float64),
        "joins": np.concatenate(joins),
    }
