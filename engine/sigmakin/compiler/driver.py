"""The compiler's driver: from a process to its structure, its diagrams, and the kernels of an observable.

The stages, by the names under which they are timed, are:

- flavours: expands the labels of the process into subprocesses (`process.flavours`).
- currents: finds their off-shell currents, and groups them into families (`process.trees`, `process.family`).
- colour basis: splits each current into colour components (`process.components`, `color.basis`).
- helicity currents: specialises those to the chiralities of the massless fermions (`amplitude`).
- colour matrix: writes the sum over colours as a sum of squares (`color.matrix`).
- tasks: turns the currents and an observable's sums into a task graph (`lowering`).
- tuning: tries other settings for that (`compiler.tuning`).
- tracing: turns the task graph into IR (`lowering.assembly`).
- scheduling: gives each value its place in memory and each task its thread (`Target.encode`).
- machine code: renders the IR and compiles it (`Target.compile`).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sigmakin.amplitude.family import FamilyAmplitudes
from sigmakin.amplitude.widths import WidthScheme
from sigmakin.backends.interface import Binary, Target
from sigmakin.compiler.programs import Program, ProgramSet
from sigmakin.errors import ProcessError
from sigmakin.kernel.ir import Module
from sigmakin.model.model import Interactions
from sigmakin.observables.observable import Observable
from sigmakin.process.currents import VertexIndex
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.diagrams import LeadingFlows, channel_diagrams, propagators
from sigmakin.process.family import families
from sigmakin.process.flavours import expand
from sigmakin.process.rules import RuleBook, Traits
from sigmakin.process.structure import Diagram, FamilyStructure, ProcessStructure, SubprocessStructure
from sigmakin.process.trees import grow
from sigmakin.stopwatch import Stopwatch
from sigmakin.tasks.graph import Layout
from sigmakin.tasks.precision import Precision


@dataclass(frozen=True)
class Source:
    """Everything that kernels depend on. Parameter values are not among it."""

    interactions: Interactions
    definition: ProcessDefinition
    traits: Traits
    precision: Precision
    widths: WidthScheme


class CompiledObservable(NamedTuple):
    binary: Binary
    programs: list[Program]  # one for each family


class Compilation:
    """Compiles one process, and keeps the work that its observables have in common.

    That can take gigabytes, so the object is not kept for long. `known` is the structure that an earlier
    compilation found, which spares this one the search for the best closings.
    """

    def __init__(self, source: Source, known: ProcessStructure | None = None) -> None:
        self.source = source
        self.stopwatch = Stopwatch()
        with self.stopwatch.stage("flavours"):
            self._index = VertexIndex(source.interactions)
            self._rules = RuleBook(source.interactions, source.traits)
            subprocesses = expand(self._index, source.definition)
        with self.stopwatch.stage("currents"):
            self._groups = families(self._index, self._rules, subprocesses)
        closings = [own.closing for own in known.families] if known else [None] * len(self._groups)
        self.families = [
            FamilyAmplitudes(family, self._index, self._rules, source.widths, self.stopwatch, closing)
            for family, closing in zip(self._groups, closings, strict=True)
        ]
        first = self._groups[0]
        order = tuple(first.members[0].order) if len(subprocesses) == 1 else ()
        self._layout = Layout(
            len(first.trees.legs), len(source.definition.initial), len(subprocesses), order, source.precision
        )

    def compile(self, observable: Observable, target: Target) -> CompiledObservable:
        module, programs = self.lower(observable, target)
        with self.stopwatch.stage("machine code"):
            return CompiledObservable(target.compile(module), programs)

    def lower(self, observable: Observable, target: Target) -> tuple[Module, list[Program]]:
        """The observable's IR, and each family's program within it."""
        programs = ProgramSet(target, self._layout, self.stopwatch)
        for family in self.families:
            programs.add(observable.plan(family))
        return programs.finish()

    @cached_property
    def structure(self) -> ProcessStructure:
        """The subprocesses and their families, which are the same for every observable and device."""
        found = [
            FamilyStructure(
                family.legs,
                family.flows,
                family.leading_flows,
                family.amplitudes.good_helicities,
                family.cheapest[0],
            )
            for family in self.families
        ]
        if not any(family.cheapest[1].good_helicities for family in self.families):
            raise ProcessError(
                f"every amplitude of {self.source.definition.text} vanishes for its helicities or colours"
            )
        subprocesses = {}
        for number, family in enumerate(self._groups):
            initial = [leg for leg in family.trees.legs if leg.incoming]
            states = math.prod(len(leg.helicities) * abs(leg.particle.color) for leg in initial)
            for position, flavours, order, symbols in family.members:
                pdg_ids = [leg.pdg for leg in (*flavours.initial, *flavours.stable)]
                subprocesses[position] = SubprocessStructure(
                    number, tuple(order), pdg_ids, symbols, states * flavours.symmetry_factor
                )
        ordered = [subprocesses[position] for position in sorted(subprocesses)]
        return ProcessStructure(self._layout.legs, self._layout.incoming, ordered, found)

    def diagrams(self) -> list[list[Diagram]]:
        """The diagrams of each subprocess that have a channel. They are numbered alike within a family."""
        found = {}
        for family in self._groups:
            leading = LeadingFlows(self._rules)
            flows = [sorted(leading([diagram])) for diagram in channel_diagrams(family.trees.joins)]
            for member in family.members:
                own = channel_diagrams(grow(self._index, member.flavours).joins)
                lines = [[(line.legs, line.particle.pdg) for line in propagators(each)] for each in own]
                found[member.subprocess] = list(map(Diagram, lines, flows))
        return [found[number] for number in sorted(found)]
