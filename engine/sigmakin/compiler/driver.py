"""The compiler's driver: from a process to its structure, its diagrams, and the kernels of an observable.

The stages, by the names under which they are timed, are:

- flavours: expands the labels of the process into subprocesses (`process.flavours`).
- currents: finds their off-shell currents, and groups them into families (`process.trees`, `process.family`).
- colour basis: splits each current into colour components (`process.components`, `color.basis`).
- helicity currents: specialises those to the chiralities of the massless fermions (`amplitude`).
- expansion: only for a polynomial or a gradient, expands them in parameters (`amplitude.expansion`).
- colour matrix: writes the sum over colours as a sum of squares (`color.matrix`).
- tasks: turns the currents and an observable's sums into a task graph (`lowering`).
- tuning: tries other settings for that (`compiler.tuning`).
- tracing: turns the task graph into IR (`lowering.assembly`).
- scheduling: gives each value its place in memory and each task its thread (`Target.encode`).
- machine code: renders the IR and compiles it (`Target.compile`).

After the first two, a large process is divided into units (`compiler.outline`), which go through the others
independently.
"""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from sigmakin.amplitude.family import FamilyAmplitudes
from sigmakin.amplitude.pattern import Pattern
from sigmakin.amplitude.widths import WidthScheme
from sigmakin.backends.interface import Binary, Target
from sigmakin.compiler.outline import Unit, find_units
from sigmakin.compiler.programs import Program, ProgramSet
from sigmakin.errors import ProcessError
from sigmakin.kernel.ir import Module
from sigmakin.model.model import Interactions
from sigmakin.observables import expansion
from sigmakin.observables.observable import Observable
from sigmakin.process.currents import Current, VertexIndex, below
from sigmakin.process.definition import ProcessDefinition
from sigmakin.process.diagrams import LeadingFlows, channel_diagrams, propagators
from sigmakin.process.family import Family, Member, families
from sigmakin.process.flavours import Flavours
from sigmakin.process.rules import RuleBook, Traits
from sigmakin.process.structure import FamilyDiagrams, FamilyStructure, ProcessStructure, SubprocessStructure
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

    def units(self, stopwatch: Stopwatch | None = None) -> list[Unit]:
        return find_units(self.interactions, self.definition, self.traits, stopwatch or Stopwatch())


class CompiledObservable(NamedTuple):
    binary: Binary
    programs: list[Program]  # one for each family of the unit


class UnitStructure(NamedTuple):
    families: dict[int, FamilyStructure]  # this and the next by their numbers in the whole process
    subprocesses: dict[int, SubprocessStructure]


class Compilation:
    """Compiles one unit, by default all families as one, and keeps the work that its observables share.

    That can take gigabytes, so the object is not kept for long. `known` is the structure that an earlier
    compilation found, which spares this one the search for the best closings.
    """

    def __init__(
        self,
        source: Source,
        unit: Unit | None = None,
        known: UnitStructure | None = None,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        self.stopwatch = stopwatch = stopwatch or Stopwatch()
        unit = unit or Unit.of_all(source.units(stopwatch))
        with stopwatch.stage("currents"):
            self._index = VertexIndex(source.interactions)
            self._rules = RuleBook(source.interactions, source.traits)
            self._families = {own.number: self._regrown(own.members) for own in unit.families}
        closings = {number: own.closing for number, own in known.families.items()} if known else {}
        self.families = [
            FamilyAmplitudes(family, self._index, self._rules, source.widths, stopwatch, closings.get(number))
            for number, family in self._families.items()
        ]
        first = unit.families[0].members[0]
        order = tuple(first.order) if unit.subprocesses == 1 else ()
        self._layout = Layout(
            len(first.order), len(source.definition.initial), unit.subprocesses, order, source.precision
        )

    def compile(self, observable: Observable | Pattern, target: Target) -> CompiledObservable:
        module, programs = self.lower(observable, target)
        with self.stopwatch.stage("machine code"):
            return CompiledObservable(target.compile(module), programs)

    def lower(self, observable: Observable | Pattern, target: Target) -> tuple[Module, list[Program]]:
        """The IR of an observable or of an expansion, and each family's program within it."""
        programs = ProgramSet(target, self._layout, self.stopwatch)
        for number, family in zip(self._families, self.families, strict=True):
            if isinstance(observable, Pattern):
                with self.stopwatch.stage("expansion"):
                    plan = expansion.plan(family, number, observable)
            else:
                plan = observable.plan(family)
            programs.add(plan)
        return programs.finish()

    @functools.cached_property
    def structure(self) -> UnitStructure:
        """The subprocesses and their families, which are the same for every observable and device."""
        found = UnitStructure({}, {})
        for (number, family), own in zip(self._families.items(), self.families, strict=True):
            closing, cheapest = own.cheapest
            found.families[number] = FamilyStructure(
                own.legs,
                own.flows,
                own.leading_flows,
                own.amplitudes.good_helicities,
                closing,
                vanishes=not cheapest.good_helicities,
                squared_orders=own.squared_orders,
            )
            initial = [leg for leg in own.legs if leg.incoming]
            states = math.prod(len(leg.helicities) * abs(leg.particle.color) for leg in initial)
            for position, flavours, order, symbols, _ in family.members:
                pdg_ids = [leg.pdg for leg in (*flavours.initial, *flavours.stable)]
                found.subprocesses[position] = SubprocessStructure(
                    number, tuple(order), pdg_ids, symbols, states * flavours.symmetry_factor
                )
        return found

    def diagrams(self) -> list[FamilyDiagrams]:
        """For each family. This needs neither its colour basis nor its helicities."""
        return list(map(self._diagrams, self._families.values()))

    def _diagrams(self, family: Family) -> FamilyDiagrams:
        origins: dict[Current, Current] = {}
        diagrams = channel_diagrams(family.trees.joins, origins)
        numbers: dict[Current, int] = {}
        trees = [
            tuple(numbers.setdefault(origins[line], len(numbers)) for line in propagators(diagram))
            for diagram in diagrams
        ]
        # The members' graphs of currents are alike, so a current has the same place in each.
        places = {current: place for place, current in enumerate(below(family.trees.joins))}

        @functools.cache
        def particles(flavours: Flavours) -> tuple[int, ...]:
            currents = below(grow(self._index, flavours).joins)
            return tuple(currents[places[current]].particle.pdg for current in numbers)

        leading = LeadingFlows(self._rules)
        return FamilyDiagrams(
            [current.legs for current in numbers],
            {member.subprocess: particles(member.flavours) for member in family.members},
            trees,
            [tuple(leading([diagram])) for diagram in diagrams],
        )

    def _regrown(self, members: list[Member]) -> Family:
        """A unit holds no trees, since they are quick to grow and slow to pickle."""
        (family,) = families(self._index, self._rules, [members[0].flavours])
        return replace(family, members=members)


def whole_structure(source: Source, units: Iterable[UnitStructure]) -> ProcessStructure:
    whole = UnitStructure({}, {})
    for unit in units:
        whole.families.update(unit.families)
        whole.subprocesses.update(unit.subprocesses)
    if all(family.vanishes for family in whole.families.values()):
        raise ProcessError(
            f"every amplitude of {source.definition.text} vanishes for its helicities or colours"
        )
    return ProcessStructure(
        len(whole.families[0].legs),
        len(source.definition.initial),
        [whole.subprocesses[number] for number in sorted(whole.subprocesses)],
        [whole.families[number] for number in sorted(whole.families)],
    )
