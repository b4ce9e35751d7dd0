"""The compiler's driver: from a process to kernels and tables, for one target."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sigmakin.backends.interface import Binary, Target
from sigmakin.color import flows as color_flows
from sigmakin.color.basis import Basis
from sigmakin.color.flows import Flow
from sigmakin.color.matrix import Square, color_sum
from sigmakin.errors import ProcessError
from sigmakin.kernel.ir import Type
from sigmakin.lowering.planning import Plan
from sigmakin.lowering.reduction import Outputs
from sigmakin.model.model import VECTOR, Interactions
from sigmakin.process.components import ColorComponents, StrippedComponents
from sigmakin.process.currents import VertexIndex
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.diagrams import LeadingFlows, channel_diagrams, propagators
from sigmakin.process.family import Family, families
from sigmakin.process.flavours import expand
from sigmakin.process.rules import Mass, RuleBook, Symbol, Traits
from sigmakin.process.trees import CENTRES, close, grow
from sigmakin.programs import Program, compile_programs
from sigmakin.tasks.graph import Layout


@dataclass(frozen=True)
class Source:
    """Everything that kernels depend on. Parameter values are not among it."""

    interactions: Interactions
    definition: ProcessDefinition
    traits: Traits
    real: Type
    zero_tchannel_width: bool


class CompiledSubprocess(NamedTuple):
    family: int
    order: list[int]  # the caller's position of each of the family's legs
    pdg_ids: list[int]  # in the family's order, like all that follows
    helicities: list[tuple[int, ...]]
    massive_vectors: list[bool]
    symbols: list[Symbol | Mass]
    denominator: int  # initial spins and colours, and identical particles


@dataclass(frozen=True, eq=False)
class CompiledFamily:
    summed: Program
    resolved: Program  # writes each good helicity, then each leading flow
    flows: list[Flow]
    leading_flows: list[int]


@dataclass(frozen=True)
class Compiled:
    binary: Binary
    layout: Layout
    subprocesses: list[CompiledSubprocess]
    families: list[CompiledFamily]


@dataclass(frozen=True)
class CompiledDiagrams:
    binary: Binary
    programs: list[Program]  # for each family; writes each of its `Diagram`s


class Diagram(NamedTuple):
    propagators: list[tuple[int, int]]  # the family's legs on one side, and the particle that stands for them
    flows: list[Flow]


class _Compilation:
    """The stages that all products share: flavours and families."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.index = VertexIndex(source.interactions)
        self.rules = RuleBook(source.interactions, source.traits)
        self.flavours = expand(self.index, source.definition)
        self.families = families(self.index, self.rules, self.flavours)
        legs, first = self.families[0].trees.legs, self.families[0].members[0]
        order = tuple(first.order) if len(self.flavours) == 1 else ()
        self.layout = Layout(
            len(legs), len(source.definition.initial), len(self.flavours), order, source.real
        )

    def cheapest_plan(self, family: Family, components: ColorComponents) -> Plan:
        """Try each way of closing the trees, and count its operations."""
        plans: dict[object, Plan] = {}
        for centre in CENTRES:
            trees = grow(self.index, family.members[0].flavours, centre)
            for prefer_real in (True, False):
                roots = [close(self.index, group, trees.legs, prefer_real) for group in trees.groups]
                cuts = frozenset(
                    (j.parts[0].legs, len(j.parts[1].joins)) for root in roots for j in root.joins
                )
                if cuts not in plans:
                    plans[cuts] = Plan(
                        components, family.symbols, trees.legs, roots, self.source.zero_tchannel_width
                    )
        return min(plans.values(), key=lambda plan: plan.operations)


def compile_process(source: Source, target: Target) -> Compiled:
    compilation = _Compilation(source)
    jobs, flow_tables, has_amplitudes = [], [], False
    for family in compilation.families:
        components = ColorComponents(compilation.rules)
        plan = compilation.cheapest_plan(family, components)
        bases = [components.basis(root) for root in plan.roots]
        color = color_sum(bases, family.trees.interferes)
        flows = sorted({flow for basis in bases for flow in basis.flows}, key=color_flows.madgraph_rank)
        leading = LeadingFlows(compilation.rules)(family.trees.joins)
        flow_tables.append((flows, [number for number, flow in enumerate(flows) if flow in leading]))
        shares = [_flow_squares(bases, flow) for flow in flows if flow in leading]
        has_amplitudes |= bool(plan.amplitudes.configurations)
        if not color.blocks:  # an interference between orthogonal colour structures
            plan.vanish()
        jobs += [(plan, Outputs(color)), (plan, Outputs(color, by_helicity=True, shares=shares))]
    if not has_amplitudes:
        raise ProcessError(
            f"every amplitude of {source.definition.text} vanishes for its helicities or colours"
        )
    binary, programs = compile_programs(target, compilation.layout, jobs)

    subprocesses = {}
    for number, family in enumerate(compilation.families):
        legs = family.trees.legs
        states = math.prod(len(leg.helicities) * abs(leg.particle.color) for leg in legs if leg.incoming)
        vectors = [leg.particle.spin == VECTOR and leg.particle.mass is not None for leg in legs]
        for position, flavours, order, symbols in family.members:
            pdg_ids = [slot.pdg for slot in (*flavours.initial, *flavours.stable)]
            helicities, denominator = [leg.helicities for leg in legs], states * flavours.symmetry_factor
            subprocesses[position] = CompiledSubprocess(
                number, order, pdg_ids, helicities, vectors, symbols, denominator
            )
    compiled = [
        CompiledFamily(programs[2 * n], programs[2 * n + 1], *tables) for n, tables in enumerate(flow_tables)
    ]
    return Compiled(binary, compilation.layout, [subprocesses[n] for n in sorted(subprocesses)], compiled)


def _flow_squares(bases: Sequence[Basis], flow: Flow) -> tuple[Square, ...]:
    starts = itertools.accumulate((len(basis.pivots) for basis in bases), initial=0)
    rows = [
        (start, b.matrix[b.flows.index(flow)])
        for start, b in zip(starts, bases, strict=False)
        if flow in b.flows
    ]
    signed = [(start, row * np.sign(row[row != 0][0])) for start, row in rows]
    return tuple(
        Square(1, tuple((start + int(n), float(row[n])) for n in np.flatnonzero(row)))
        for start, row in signed
    )


def compile_diagrams(source: Source, target: Target) -> CompiledDiagrams:
    """Kernels for each diagram's square, summed over helicities and stripped of colour."""
    compilation = _Compilation(source)
    jobs = []
    for family in compilation.families:
        legs, components = family.trees.legs, StrippedComponents(compilation.rules)
        roots = [
            close(compilation.index, [diagram], legs, True)
            for diagram in channel_diagrams(family.trees.joins)
        ]
        numbers = itertools.count()
        shares = [tuple(Square(1, ((next(numbers), 1.0),)) for _ in components[root]) for root in roots]
        jobs.append(
            (
                Plan(components, family.symbols, legs, roots, source.zero_tchannel_width),
                Outputs(None, shares=shares),
            )
        )
    return CompiledDiagrams(*compile_programs(target, compilation.layout, jobs))


def list_diagrams(source: Source) -> list[list[Diagram]]:
    """For each subprocess, in the order in which its family's kernel writes them."""
    compilation, found = _Compilation(source), {}
    for family in compilation.families:
        leading = LeadingFlows(compilation.rules)
        flows = [sorted(leading([diagram])) for diagram in channel_diagrams(family.trees.joins)]
        for member in family.members:
            diagrams = channel_diagrams(grow(compilation.index, member.flavours).joins)
            lines = [
                [(line.legs, line.particle.pdg) for line in propagators(diagram)] for diagram in diagrams
            ]
            found[member.subprocess] = list(map(Diagram, lines, flows))
    return [found[number] for number in sorted(found)]
