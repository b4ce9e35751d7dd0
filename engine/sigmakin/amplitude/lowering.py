"""Turns waves into a graph of tasks, in passes that each fit the fast memory."""

import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.amplitude.algebra import ONE
from sigmakin.amplitude.reduction import Helicities, Outputs, Reduction
from sigmakin.amplitude.sources import Coupling, ExternalStates, LegMomentum, NoMomentum, Pole, Prefetch
from sigmakin.amplitude.squares import ABSENT, Output
from sigmakin.amplitude.tasks import Layout, TaskGraph
from sigmakin.amplitude.tiles import Tiling, tile
from sigmakin.amplitude.waves import Amplitudes, Axes, Propagator, Sector, Wave, is_chiral, needed
from sigmakin.kernel.schedule import Machine
from sigmakin.model.model import FERMION, SCALAR
from sigmakin.process.currents import members
from sigmakin.process.family import Symbols
from sigmakin.process.rules import Coefficient, Mass

_MOMENTA, _STATES, _CURRENTS = range(3)  # the first stages
_MASSLESS = Propagator(Pole(SCALAR, False, False), None, None)


class Lowered(NamedTuple):
    graph: TaskGraph
    helicities: list[Helicities]  # of the first outputs, if the kernel keeps helicities apart
    factor: Coefficient  # constants 0 and 1 are its squared modulus, times `weights` and the averaging
    weights: tuple[float, float]
    mirrored: bool  # each of `helicities` also stands for its reverse


def lower(
    axes: Axes,
    symbols: Symbols,
    amplitudes: Amplitudes,
    outer: Sequence[int],
    outputs: Outputs,
    layout: Layout,
    machine: Machine,
) -> Lowered:
    """A pass takes one state of each `outer` leg.

    It keeps what it shares with the last, and recomputes the rest.
    """
    passes: dict[tuple[int, ...], dict[Sector, list[Wave | None]]] = {}
    for sector in sorted(axes.sectors(), key=lambda sector: _gray_rank(axes, outer, sector)):
        chiralities = tuple(state * is_chiral(leg) for state, leg in zip(sector, axes.legs, strict=True))
        if row := amplitudes.sectors.get(chiralities):
            passes.setdefault(tuple(sector[leg] for leg in outer), {})[sector] = row
    everything = needed(wave for row in amplitudes.sectors.values() for wave in row)
    lowering = _Lowering(axes, symbols, layout, machine, everything)
    reduction = Reduction(lowering.graph, axes, outputs, machine)
    states, stage = np.arange(axes.size(axes.everything)), _CURRENTS
    for number, (outer_states, rows) in enumerate(passes.items()):
        sliced = {
            leg: state
            for leg, state in zip(outer, outer_states, strict=True)
            if not is_chiral(axes.legs[leg])
        }
        stage = lowering.add_pass(stage, list(itertools.chain(*rows.values())), sliced)
        for sector, row in rows.items():
            values = np.array([lowering.first_value[wave] if wave else 0 for wave in row])[:, None] + states
            reduction.add(stage, sector, values, [wave.pattern if wave else ABSENT for wave in row])
        if number < len(passes) - 1 or (number and outputs.by_helicity):
            reduction.condense(1)
    factor = amplitudes.factor
    dimension = lowering.dimension(factor) + (len(axes.legs) - 4) * (layout.real == "f32")
    reduction.finish(Output(2 * dimension, 2 * factor.power), 0, 1)
    copies = 1 + amplitudes.mirrored
    color = outputs.color.scale * (1 if outputs.by_helicity else copies) if outputs.color else 0
    weights = color / reduction.excess, copies / reduction.excess
    return Lowered(lowering.graph, reduction.helicities, factor, weights, amplitudes.mirrored)


def _gray_rank(axes: Axes, outer: Sequence[int], sector: Sector) -> int:
    """An order in which one leg changes at a time, and the first outer leg most often."""
    rank = 0
    for leg in reversed(outer):
        size = len(axes.states[leg])
        rank = rank * size + (size - 1 - sector[leg] if rank % 2 else sector[leg])
    return rank


class _Lowering:
    def __init__(
        self, axes: Axes, symbols: Symbols, layout: Layout, machine: Machine, waves: list[Wave]
    ) -> None:
        self.graph = graph = TaskGraph()
        graph.constants += [(Coefficient(0), False)] * 2  # kept for the overall factor
        self.first_value: dict[Wave, int] = {}
        self._axes, self._symbols, self._machine = axes, symbols, machine
        self._dimensions = [symbol.dimension * (layout.real == "f32") for symbol in self._symbols]
        self._pole, self._coupling = functools.cache(self._add_pole), functools.cache(self._add_coupling)
        self._fewest_tasks = 1
        self._sliced: dict[int, int] = {}
        self._tiled: dict[Wave, Tiling] = {}
        self._tile_limits: dict[object, int] = {}
        self._external = functools.cache(self._add_external)
        self._propagators = {wave.legs: wave.propagator for wave in waves if wave.propagator}
        self._longest_sum = max((legs.bit_count() for legs in self._propagators), default=0)
        parts = 2 if layout.real == "f32" else 1
        self._momenta = graph.values(len(axes.legs) * parts, 4).reshape(-1, parts)
        positions = layout.order if layout.subprocesses == 1 else range(layout.legs)
        words = [(position, leg.incoming) for position, leg in zip(positions, axes.legs, strict=True)]
        graph.add(_MOMENTA, LegMomentum(), (), self._momenta, words)
        if machine.parallel_reals and machine.accumulators:
            graph.add(_CURRENTS, Prefetch(), (), ())
        self._no_momentum = functools.cache(self._add_no_momentum)

    def dimension(self, coefficient: Coefficient) -> int:
        return sum(self._dimensions[symbol] for symbol in coefficient.symbols)

    def add_pass(self, first_stage: int, roots: list[Wave | None], sliced: dict[int, int]) -> int:
        """`sliced` gives the state of each outer leg that the waves hold as dense.

        Returns when the roots are ready.
        """
        changed = sum(1 << leg for leg, state in sliced.items() if self._sliced.get(leg) != state)
        kept, self._sliced = (
            {wave: first for wave, first in self.first_value.items() if not wave.legs & changed},
            sliced,
        )
        waves = needed(roots, kept)
        self.first_value = {wave: kept[wave] for wave in waves if wave in kept}
        stages: dict[Wave, int] = {}
        for wave in waves:
            if wave.terms and wave not in self.first_value:
                stages[wave] = (
                    max(stages.get(w, first_stage - 1) for term in wave.terms for w in term.operands) + 1
                )
        last = max(stages.values(), default=first_stage)
        stages |= {root: last for root in roots if root in stages}
        tilings = self._tilings(stages, footprint(self._axes, waves))
        for wave in waves:
            if wave in stages:
                self._add_wave(stages[wave], wave, tilings[wave])
            elif not wave.terms and wave.pattern != ONE:
                self.first_value[wave] = self._external(leg := wave.legs.bit_length() - 1) + sliced.get(
                    leg, wave.state
                )
        return last + 1

    def _tilings(self, stages: dict[Wave, int], reals: int) -> dict[Wave, Tiling]:
        """Large tiles save loads.

        But a stage needs tasks for all its threads, and rare tasks are not worth their code.
        """
        is_first, machine = not self._tiled, self._machine
        if not (fresh := [wave for wave in stages if wave not in self._tiled]):
            return self._tiled
        kinds = {
            wave: (frozenset(Counter(wave.kinds).items()), wave.propagator and wave.propagator.pole)
            for wave in fresh
        }
        in_stage: Counter[int] = Counter()
        of_kind: Counter[object] = Counter()
        for wave in fresh:
            in_stage[stages[wave]] += self._axes.size(wave.legs)
            of_kind[kinds[wave]] += self._axes.size(wave.legs)
        threads = max(reals / (machine.parallel_reals or np.inf), 1)
        while True:
            for wave in fresh:
                limits = (
                    machine.accumulators / sum(wave.pattern),
                    in_stage[stages[wave]] / threads,
                    of_kind[kinds[wave]] / self._fewest_tasks,
                )
                # Later passes hold fewer new waves, but should not bring new routines.
                self._tiled[wave] = self._tile(
                    wave, self._tile_limits.setdefault(kinds[wave], max(int(min(limits)), 1))
                )
            code = {
                id(tiling.formula): wave.operations * tiling.outputs.shape[1]
                for wave, tiling in self._tiled.items()
            }
            is_small = sum(code.values()) <= machine.code_budget or max(self._tile_limits.values()) == 1
            if not is_first or is_small or self._fewest_tasks >= machine.not_rare:
                return self._tiled
            self._fewest_tasks *= 2
            self._tile_limits.clear()

    def _tile(self, wave: Wave, most_states: int) -> Tiling:
        terms = tuple(
            (kind, tuple(w.legs for w in term.operands))
            for kind, term in zip(wave.kinds, wave.terms, strict=True)
        )
        axes = tuple((leg, len(self._axes.states[leg])) for leg in self._axes.of(wave.legs))
        pole = wave.propagator.pole if wave.propagator else None
        return tile(wave.spin, wave.pattern, pole, terms, axes, most_states, self._machine.neighbour_axes)

    def _add_wave(self, stage: int, wave: Wave, tiling: Tiling) -> None:
        sources, signs = [], []
        for number, order, sign in tiling.placed:
            contraction, coefficients, operands = wave.terms[number]
            sources += [self.first_value[operands[n]] for n in order if operands[n].pattern != ONE]
            sources += [self._momentum(operands[order[slot - 1]].legs) for slot in contraction.momenta]
            for coefficient, scale in zip(coefficients, wave.kinds[number].scales, strict=True):
                coefficient = coefficient.scaled(sign / 1j if scale.imaginary else sign)
                if scale.parts:
                    sources.append(self._coupling(coefficient, scale.parts))
                else:
                    signs.append(coefficient.number.real < 0)
        if wave.propagator:
            sources += self._pole(wave.legs, wave.propagator)
        first = self.first_value[wave] = self.graph.values(self._axes.size(wave.legs), sum(wave.pattern))[0]
        inputs = tiling.offsets + np.array(sources, np.int64)[tiling.sources]
        self.graph.add(stage, tiling.formula, inputs, tiling.outputs + first, signs)

    def _momentum(self, legs: int) -> int:
        if legs.bit_count() == 1:
            return self._momenta[legs.bit_length() - 1, 0]
        return self._pole(legs, self._propagators.get(legs, _MASSLESS))[0]

    def _mass(self, symbol: int | None) -> int:
        return 0 if symbol is None else self.graph.constant(Coefficient(1, (symbol,)))

    def _add_no_momentum(self) -> int:
        self.graph.add(_MOMENTA, NoMomentum(), (), value := self.graph.values(1, 4))
        return value[0]

    def _add_pole(self, legs: int, propagator: Propagator) -> list[int]:
        inputs = self._momenta[members(legs)].ravel().tolist()
        while len(inputs) < self._longest_sum * self._momenta.shape[1]:
            inputs.append(self._no_momentum())
        outputs = [self.graph.values(1, width)[0] for width in (4, propagator.pole.width)]
        self.graph.add(
            _STATES,
            propagator.pole,
            inputs,
            outputs,
            (self._mass(propagator.mass), self._mass(propagator.width)),
        )
        return outputs

    def _add_coupling(self, coefficient: Coefficient, parts: int) -> int:
        formula, value = (
            Coupling(parts, self.dimension(coefficient), coefficient.power),
            self.graph.values(1, parts),
        )
        self.graph.add(_MOMENTA, formula, (), value, [self.graph.constant(coefficient, parts == 2)])
        return value[0]

    def _add_external(self, number: int) -> int:
        (particle, incoming, _), states = self._axes.legs[number], self._axes.states[number]
        massive = particle.mass is not None
        patterns = [self._axes.external_pattern(number, state) for state in range(len(states))]
        outputs = [self.graph.values(1, sum(pattern))[0] for pattern in patterns]
        is_real = particle.spin != FERMION and not {-1, 1} & set(states)
        formula = ExternalStates(
            particle.spin, massive, incoming and not is_real, tuple(zip(states, patterns, strict=True))
        )
        mass = self._mass(self._symbols[Mass(particle.mass)] if particle.mass else None)
        self.graph.add(_STATES, formula, self._momenta[number], outputs, (incoming, mass))
        return outputs[0]


def footprint(axes: Axes, waves: list[Wave]) -> int:
    """The reals that the waves take if none is ever freed."""
    return sum(axes.size(wave.legs) * sum(wave.pattern) for wave in waves)
