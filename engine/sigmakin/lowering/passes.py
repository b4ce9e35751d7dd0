"""Turns helicity currents into a task graph, in passes that each fit the fast memory.

This takes a family's amplitudes and the sums that an observable asks for. It gives the graph of all tasks,
from loading the momenta to writing the outputs, and says which slot holds which output.

All the spin states of a large process do not fit the fast memory at once. So some legs are looped over: a
pass computes the amplitudes for one state of each looped leg. It keeps the currents that it has in common
with the pass before, and computes the others.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.amplitude.helicity_currents import (
    Amplitudes,
    Configuration,
    CurrentFormFactor,
    CurrentPropagator,
    HelicityAxes,
    HelicityCurrent,
    is_chiral,
    needed,
)
from sigmakin.fields.algebra import ONE
from sigmakin.kernel.schedule import Machine
from sigmakin.lowering.helicities import AmplitudeTable, states_of
from sigmakin.lowering.reduction import Parked, Reduction
from sigmakin.lowering.sums import OutputEntry, Sums
from sigmakin.lowering.tiles import Tiling, tile
from sigmakin.model.model import SCALAR, VECTOR
from sigmakin.process.currents import members
from sigmakin.process.family import Symbols
from sigmakin.process.rules import Coefficient, Mass
from sigmakin.process.spin_legs import is_spin_leg
from sigmakin.tasks.graph import Layout, TaskGraph
from sigmakin.tasks.kinematics import Coupling, Denominator, ExternalStates, LegMomentum, NoMomentum, Prefetch
from sigmakin.tasks.spin_vectors import GivenPolarization
from sigmakin.tasks.squares import ABSENT, Write

_MOMENTA, _STATES, _CURRENTS = range(3)  # the first stages
_MASSLESS = CurrentPropagator(Denominator(SCALAR, False, False), None, None)


class Lowered(NamedTuple):
    graph: TaskGraph
    entries: list[OutputEntry]


def lower(
    axes: HelicityAxes,
    symbols: Symbols,
    amplitudes: Amplitudes,
    looped: Sequence[int],
    sums: Sums,
    layout: Layout,
    machine: Machine,
    parked: Parked,
    takes_spin_vector: bool,
) -> Lowered:
    """Build the task graph, with a pass for each combination of the `looped` legs' states."""
    everything = needed(current for row in amplitudes.configurations.values() for current in row)
    lowering = _Lowering(axes, symbols, layout, machine, everything, takes_spin_vector)
    reduction = Reduction(lowering.graph, axes, sums, layout, machine, parked)
    passes = _passes(axes, amplitudes, looped)
    states = np.arange(axes.size(axes.everything))
    stage = _CURRENTS
    for number, (own_states, rows) in enumerate(passes.items()):
        looped_states = {
            leg: state for leg, state in zip(looped, own_states, strict=True) if not is_chiral(axes.legs[leg])
        }
        stage = lowering.add_pass(stage, list(itertools.chain(*rows.values())), looped_states)
        for configuration, row in rows.items():
            firsts = np.array([lowering.first_value[current] if current else 0 for current in row])
            sparsities = tuple(current.sparsity if current else ABSENT for current in row)
            values, own = firsts[:, None] + states, states_of(axes, configuration)
            reduction.add(AmplitudeTable(stage, values, sparsities, own, amplitudes.mirrored))
        # Partial sums would otherwise hold their memory through the later passes.
        condense = number < len(passes) - 1 or (number > 0 and reduction.by_helicity)
        stage = max(stage, reduction.end_pass(condense))
    factor = amplitudes.factor
    # An amplitude with n legs has mass dimension 4 − n, which the event's unit has divided out.
    dimension = lowering.dimension(factor) + (len(axes.legs) - 4) * layout.precision.uses_event_unit
    entries = reduction.finish(Write(2 * dimension, 2 * factor.power), factor)
    return Lowered(lowering.graph, entries)


def _passes(
    axes: HelicityAxes, amplitudes: Amplitudes, looped: Sequence[int]
) -> dict[tuple[int, ...], dict[Configuration, list[HelicityCurrent | None]]]:
    """The amplitudes of each configuration, grouped by the states of the looped legs."""
    passes: dict[tuple[int, ...], dict[Configuration, list[HelicityCurrent | None]]] = {}
    for configuration in sorted(axes.configurations(), key=functools.partial(_gray_rank, axes, looped)):
        # The amplitudes were built with only the massless fermions fixed.
        chiralities = tuple(
            state if is_chiral(leg) else 0 for state, leg in zip(configuration, axes.legs, strict=True)
        )
        if row := amplitudes.configurations.get(chiralities):
            passes.setdefault(tuple(configuration[leg] for leg in looped), {})[configuration] = row
    return passes


def _gray_rank(axes: HelicityAxes, looped: Sequence[int], configuration: Configuration) -> int:
    """The place in a Gray code: one leg changes from pass to pass, and the first looped leg most often."""
    rank = 0
    for leg in reversed(looped):
        size = len(axes.states[leg])
        rank = rank * size + (size - 1 - configuration[leg] if rank % 2 else configuration[leg])
    return rank


class _Lowering:
    """Adds the tasks of currents to a graph, with the momenta, wavefunctions and couplings they need."""

    def __init__(
        self,
        axes: HelicityAxes,
        symbols: Symbols,
        layout: Layout,
        machine: Machine,
        currents: list[HelicityCurrent],
        takes_spin_vector: bool,
    ) -> None:
        self.graph = graph = TaskGraph()
        self.first_value: dict[HelicityCurrent, int] = {}  # the values of a current's states are consecutive
        self._axes, self._symbols, self._machine = axes, symbols, machine
        self._takes_spin_vector = takes_spin_vector
        self._dimensions = [symbol.dimension * layout.precision.uses_event_unit for symbol in self._symbols]
        self._pole = functools.cache(self._add_pole)
        self._form_factor = functools.cache(self._add_form_factor)
        self._coupling = functools.cache(self._add_coupling)
        self._fewest_tasks = 1  # that each kind of current must be divided into
        self._looped_states: dict[int, int] = {}
        self._tiled: dict[HelicityCurrent, Tiling] = {}
        self._tile_limits: dict[object, int] = {}
        self._external = functools.cache(self._add_external)
        self._propagators = {current.legs: current.propagator for current in currents if current.propagator}
        # A custom propagator is a vertex, whose operand has a momentum and no `Denominator`.
        terms = (term for current in currents for term in current.terms)
        moving = {term.operands[leg - 1].legs for term in terms for leg in term.contraction.momenta}
        self._longest_sum = max((legs.bit_count() for legs in (*self._propagators, *moving)), default=0)
        parts = layout.precision.momentum_parts
        self._momenta = graph.values(len(axes.legs) * parts, 4).reshape(-1, parts)
        self._leg_immediates = [(layout.name_of(n), leg.incoming) for n, leg in enumerate(axes.legs)]
        graph.add(_MOMENTA, LegMomentum(), (), self._momenta, self._leg_immediates)
        if machine.parallel_reals and machine.accumulators:
            graph.add(_CURRENTS, Prefetch(), (), ())
        self._no_momentum = functools.cache(self._add_no_momentum)

    def dimension(self, coefficient: Coefficient) -> int:
        """The mass dimension of a coefficient, or 0 if events have no unit of their own."""
        return sum(self._dimensions[symbol] for symbol in coefficient.symbols)

    def add_pass(
        self, first_stage: int, roots: list[HelicityCurrent | None], looped_states: dict[int, int]
    ) -> int:
        """Add the tasks that compute `roots`, and return the first stage that may read them.

        `looped_states` gives the state of each looped leg, except for the massless fermions, whose states are
        built into the currents.
        """
        changed = sum(
            1 << leg for leg, state in looped_states.items() if self._looped_states.get(leg) != state
        )
        self._looped_states = looped_states
        kept = {current: first for current, first in self.first_value.items() if not current.legs & changed}
        currents = needed(roots, kept)
        self.first_value = {current: kept[current] for current in currents if current in kept}
        stages: dict[HelicityCurrent, int] = {}
        for current in currents:
            if current.terms and current not in self.first_value:
                operands = (operand for term in current.terms for operand in term.operands)
                stages[current] = max(stages.get(operand, first_stage - 1) for operand in operands) + 1
        last = max(stages.values(), default=first_stage)
        stages |= {root: last for root in roots if root in stages}
        tilings = self._tilings(stages, footprint(self._axes, currents))
        for current in currents:
            if current in stages:
                self._add_current(stages[current], current, tilings[current])
            elif current.form_factor:
                self.first_value[current] = self._form_factor(current.form_factor)
            elif not current.terms and current.sparsity != ONE:
                leg = current.legs.bit_length() - 1
                self.first_value[current] = self._external(leg) + looped_states.get(leg, current.state)
        return last + 1

    def _tilings(self, stages: dict[HelicityCurrent, int], reals: int) -> dict[HelicityCurrent, Tiling]:
        """Tile the currents of one pass, which takes `reals` of scratch memory.

        Large tiles save loads, but three things limit them. A tile's sums must fit the registers, and a stage
        needs enough tasks for all its threads. And the routines must fit the instruction cache: until they
        do, the tiles of the rarest kinds of current are made smaller.
        """
        machine = self._machine
        is_first = not self._tiled
        fresh = [current for current in stages if current not in self._tiled]
        if not fresh:
            return self._tiled
        kinds = {
            current: (
                frozenset(Counter(current.kinds).items()),
                current.propagator and current.propagator.pole,
            )
            for current in fresh
        }
        in_stage: Counter[int] = Counter()
        of_kind: Counter[object] = Counter()
        for current in fresh:
            in_stage[stages[current]] += self._axes.size(current.legs)
            of_kind[kinds[current]] += self._axes.size(current.legs)
        threads = max(reals / (machine.parallel_reals or np.inf), 1)
        while True:
            for current in fresh:
                limits = (
                    machine.accumulators / sum(current.sparsity),
                    in_stage[stages[current]] / threads,
                    of_kind[kinds[current]] / self._fewest_tasks,
                )
                # Later passes hold fewer new currents, but should not bring new routines.
                most_states = self._tile_limits.setdefault(kinds[current], max(int(min(limits)), 1))
                self._tiled[current] = self._tile(current, most_states)
            code = {
                id(tiling.formula): current.operations * tiling.outputs.shape[1]
                for current, tiling in self._tiled.items()
            }
            is_small = sum(code.values()) <= machine.code_budget or max(self._tile_limits.values()) == 1
            if not is_first or is_small or self._fewest_tasks >= machine.common_tasks:
                return self._tiled
            self._fewest_tasks *= 2
            self._tile_limits.clear()

    def _tile(self, current: HelicityCurrent, most_states: int) -> Tiling:
        terms = tuple(
            (kind, tuple(operand.legs for operand in term.operands))
            for kind, term in zip(current.kinds, current.terms, strict=True)
        )
        axes = tuple((leg, len(self._axes.states[leg])) for leg in self._axes.of(current.legs))
        pole = current.propagator.pole if current.propagator else None
        return tile(
            current.spin, current.sparsity, pole, terms, axes, most_states, self._machine.neighbour_axes
        )

    def _add_current(self, stage: int, current: HelicityCurrent, tiling: Tiling) -> None:
        """Add the tasks of one current. Its sources are listed in the order that `Tiling` describes."""
        sources, signs = [], []
        for number, order, sign in tiling.placed:
            contraction, coefficients, operands = current.terms[number]
            sources += [self.first_value[operands[n]] for n in order if operands[n].sparsity != ONE]
            sources += [
                self._momentum(operands[order[vertex_leg - 1]].legs) for vertex_leg in contraction.momenta
            ]
            for coefficient, kind in zip(coefficients, current.kinds[number].coefficient_kinds, strict=True):
                coefficient = coefficient.scaled(sign / 1j if kind.imaginary else sign)
                if kind.parts:
                    sources.append(self._coupling(coefficient, kind.parts))
                else:
                    signs.append(coefficient.number.real < 0)
        if current.propagator:
            sources += self._pole(current.legs, current.propagator)
        first = self.graph.values(self._axes.size(current.legs), sum(current.sparsity))[0]
        self.first_value[current] = first
        inputs = tiling.offsets + np.array(sources, np.int64)[tiling.sources]
        self.graph.add(stage, tiling.formula, inputs, tiling.outputs + first, signs)

    def _momentum(self, legs: int) -> int:
        """The value that holds the total momentum of those legs."""
        if legs.bit_count() == 1:
            return self._momenta[legs.bit_length() - 1, 0]
        return self._pole(legs, self._propagators.get(legs, _MASSLESS))[0]

    def _mass(self, symbol: int | None) -> int:
        """The number of the constant that holds a mass or a width. Without one, the number is not read."""
        return 0 if symbol is None else self.graph.constant(Coefficient(1, (symbol,)))

    def _add_no_momentum(self) -> int:
        value = self.graph.values(1, 4)
        self.graph.add(_MOMENTA, NoMomentum(), (), value)
        return value[0]

    def _add_pole(self, legs: int, propagator: CurrentPropagator) -> list[int]:
        inputs = self._momenta[members(legs)].ravel().tolist()
        while len(inputs) < self._longest_sum * self._momenta.shape[1]:
            inputs.append(self._no_momentum())
        outputs = [self.graph.values(1, length)[0] for length in (4, propagator.pole.length)]
        immediates = self._mass(propagator.mass), self._mass(propagator.width)
        self.graph.add(_STATES, propagator.pole, inputs, outputs, immediates)
        return outputs

    def _add_form_factor(self, form_factor: CurrentFormFactor) -> int:
        formula, legs, symbols = form_factor
        value = self.graph.values(1, 2)
        numbers = [self.graph.constant(Coefficient(1, (symbol,))) for symbol in symbols]
        self.graph.add(_STATES, formula, self._momenta[list(legs)].ravel(), value, numbers)
        return value[0]

    def _add_coupling(self, coefficient: Coefficient, parts: int) -> int:
        formula = Coupling(parts, self.dimension(coefficient), coefficient.power)
        value = self.graph.values(1, parts)
        self.graph.add(_MOMENTA, formula, (), value, [self.graph.constant(coefficient, parts == 2)])
        return value[0]

    def _add_external(self, number: int) -> int:
        """Add the task for a leg's wavefunctions, and return the value of its first state."""
        leg = self._axes.legs[number]
        particle, incoming = leg.particle, leg.incoming
        states = self._axes.states[number]
        massive = particle.mass is not None
        sparsities = [self._axes.external_sparsity(number, state) for state in range(len(states))]
        outputs = [self.graph.values(1, sum(sparsity))[0] for sparsity in sparsities]
        if self._takes_spin_vector and is_spin_leg(leg):
            immediates = self._leg_immediates[number]
            self.graph.add(_STATES, GivenPolarization(), self._momenta[number], outputs, immediates)
            return outputs[0]
        is_real = particle.spin == VECTOR and not {-1, 1} & set(states)
        formula = ExternalStates(
            particle.spin, massive, incoming and not is_real, tuple(zip(states, sparsities, strict=True))
        )
        mass = self._mass(self._symbols[Mass(particle.mass)] if particle.mass else None)
        self.graph.add(_STATES, formula, self._momenta[number], outputs, (incoming, mass))
        return outputs[0]


def footprint(axes: HelicityAxes, currents: list[HelicityCurrent]) -> int:
    """The reals that the currents take if none is ever freed."""
    return sum(axes.size(current.legs) * sum(current.sparsity) for current in currents)
