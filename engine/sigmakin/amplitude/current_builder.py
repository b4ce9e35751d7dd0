"""Builds helicity currents from the currents of `process.currents`, split into colour components.

Terms that vanish are dropped. While currents are built, the fixed legs are the massless fermions, so that the
helicities which vanish by chirality drop out for any momenta.
"""

import functools
import itertools
from collections.abc import Sequence

from sigmakin.amplitude.current_algebra import CurrentAlgebra
from sigmakin.amplitude.helicity_currents import (
    Amplitudes,
    CurrentFormFactor,
    CurrentPropagator,
    CurrentTerm,
    HelicityAxes,
    HelicityCurrent,
    ScaledCurrent,
)
from sigmakin.amplitude.widths import WidthScheme
from sigmakin.color.basis import Combination
from sigmakin.fields.contraction import apply_rule, times_scalar
from sigmakin.fields.wavefunctions import propagator_phase
from sigmakin.model.model import FERMION, SCALAR, is_fermion
from sigmakin.process.components import Components
from sigmakin.process.currents import Current, Join, members
from sigmakin.process.family import Symbols
from sigmakin.process.lorentz import parity
from sigmakin.process.rules import Coefficient, Mass, common_factor
from sigmakin.tasks.form_factors import FormFactorValue

_STATE_BITS = 2  # a configuration is packed into an integer, with so many bits for each leg
_STATE_MASK = (1 << _STATE_BITS) - 1


class CurrentBuilder(CurrentAlgebra):
    """Builds helicity currents on demand, from the amplitude down to the external legs.

    A current is returned with the factor that was taken out of it, or as None if it vanishes.
    """

    def __init__(
        self, components: Components, symbols: Symbols, axes: HelicityAxes, widths: WidthScheme
    ) -> None:
        super().__init__(symbols)
        self._components, self._widths, self._axes = components, widths, axes
        legs = axes.legs
        self._fermions = sum(1 << n for n, leg in enumerate(legs) if is_fermion(leg.particle.spin))
        self._incoming = sum(1 << n for n, leg in enumerate(legs) if leg.incoming)
        self._known: dict[tuple[Current, Combination, int], ScaledCurrent | None] = {}
        self._configuration_mask = functools.cache(
            lambda legs: sum(_STATE_MASK << _STATE_BITS * leg for leg in members(legs & axes.fixed))
        )
        self._sign = functools.cache(self._fermion_sign)
        self._form_factor = functools.cache(
            lambda own: HelicityCurrent(next(self._serials), 0, SCALAR, (True, True), form_factor=own)
        )

    def amplitudes(self, roots: Sequence[Current]) -> Amplitudes:
        """The colour components of the first root, then those of the second, and so on."""
        found = {}
        for configuration in self._axes.configurations():
            packed = sum(state << _STATE_BITS * leg for leg, state in enumerate(configuration))
            rows = [
                self._terms(root, n, packed) for root in roots for n in range(len(self._components[root]))
            ]
            if any(rows):
                found[configuration] = [self._factorized(terms) for terms in rows]
        if not found:
            return Amplitudes()
        factor = common_factor(
            c for rows in found.values() for terms in rows for t in terms for c in t.coefficients
        )
        currents = {
            configuration: [self._current(terms, factor, None) if terms else None for terms in rows]
            for configuration, rows in found.items()
        }
        return Amplitudes(currents, factor)

    def _combination(
        self, off_shell: Current, combination: Combination, configuration: int
    ) -> ScaledCurrent | None:
        """A linear combination of a current's colour components. Only its own legs' states matter."""
        key = off_shell, combination, configuration & self._configuration_mask(off_shell.legs)
        if key in self._known:
            return self._known[key]
        if len(combination) > 1:
            parts = []
            for number, weight in combination:
                if component := self._combination(off_shell, ((number, 1.0),), configuration):
                    current, factor = component
                    parts.append((current, factor.scaled(weight)))
            found = self._sum(parts)
        elif off_shell.joins:
            ((number, _),) = combination
            found = self._component(off_shell, number, configuration)
        else:
            found = self._external(off_shell.legs.bit_length() - 1, configuration), Coefficient(1)
        self._known[key] = found
        return found

    def _external(self, number: int, configuration: int) -> HelicityCurrent:
        state = (configuration >> _STATE_BITS * number) & _STATE_MASK
        sparsity = self._axes.external_sparsity(number, state)
        spin = self._axes.legs[number].particle.spin
        return HelicityCurrent(next(self._serials), 1 << number, spin, sparsity, state=state)

    def _component(self, off_shell: Current, number: int, configuration: int) -> ScaledCurrent | None:
        """One colour component of a current, with its propagator."""
        if not (terms := self._factorized(self._terms(off_shell, number, configuration))):
            return None
        if off_shell.amputated:
            return self._normalized(terms, None)
        particle = off_shell.particle
        is_t_channel = (off_shell.legs & self._incoming) not in (0, self._incoming)
        width = self._widths.width(particle, is_t_channel)
        if vertex := self._components.rules.propagator(particle, bool(width)):
            source, factor = self._normalized(terms, None)
            join = Join(vertex, (vertex.particles.index(particle.pdg),), (off_shell,))
            weights = (1,) * len(self._components.rules[vertex][0].pieces)
            terms = self._vertex(join, weights, [source], factor)
            return self._normalized(terms, None) if terms else None
        pole = self._widths.denominator(particle, is_t_channel, off_shell.helicities)
        masses = (self._symbols[Mass(name)] if name else None for name in (particle.mass, width))
        current, factor = self._normalized(terms, CurrentPropagator(pole, *masses))
        return current, factor.scaled(propagator_phase(particle.spin))

    def _terms(self, off_shell: Current, number: int, configuration: int) -> list[CurrentTerm]:
        """The vertices that contribute to one colour component of a current."""
        terms = []
        for join, weight, weights, combinations in self._components[off_shell][number]:
            currents = []
            factor = Coefficient(weight)
            for part, combination in zip(join.parts, combinations, strict=True):
                if (found := self._combination(part, combination, configuration)) is None:
                    break
                currents.append(found[0])
                factor = factor.times(found[1])
            else:
                terms += self._vertex(join, weights, currents, factor)
        return terms

    def _vertex(
        self, join: Join, weights: tuple[complex, ...], currents: list[HelicityCurrent], factor: Coefficient
    ) -> list[CurrentTerm]:
        """A term for each form factor of the vertex, which becomes a scalar operand."""
        rule, symbols = self._components.rules[join.vertex]
        terms = []
        for form_factor, own in rule.by_form_factor(weights):
            for term in self._term(join, own, currents, factor):
                if form_factor:
                    on_leg = dict(zip(join.vertex_legs, (current.legs for current in currents), strict=True))
                    legs = [members(on_leg.get(leg, 0)) for leg in range(len(rule.spins))]
                    formula = FormFactorValue(*form_factor[:2], tuple(map(len, legs)))
                    numbers = tuple(self._symbols[symbols[n]] for n in form_factor.symbols)
                    scalar = self._form_factor(
                        CurrentFormFactor(formula, (*itertools.chain(*legs),), numbers)
                    )
                    term = term._replace(
                        contraction=times_scalar(term.contraction), operands=(scalar, *term.operands)
                    )
                terms.append(term)
        return terms

    def _term(
        self, join: Join, weights: tuple[complex, ...], currents: list[HelicityCurrent], factor: Coefficient
    ) -> list[CurrentTerm]:
        """The vertex of `join` on these currents, as a list that is empty if it vanishes."""
        rule, symbols = self._components.rules[join.vertex]
        chiralities = tuple(
            (current.sparsity[0], current.sparsity[4]) if current.spin == FERMION else (True, True)
            for current in currents
        )
        if (applied := apply_rule(rule, weights, join.vertex_legs, chiralities)) is None:
            return []
        contraction = applied.contraction
        operands = [currents[part] for part in applied.order]
        order, sign = min(
            contraction.symmetries, key=lambda symmetry: [operands[n].legs for n in symmetry[0]]
        )
        fermion_sign = self._sign(rule.spins, join.vertex_legs, tuple(current.legs for current in currents))
        factor = factor.scaled(sign * fermion_sign)

        def renumbered(coefficient: Coefficient) -> Coefficient:
            """A rule numbers its symbols within the vertex, and a term within the family."""
            if not coefficient.symbols:
                return coefficient
            return coefficient._replace(symbols=tuple(self._symbols[symbols[n]] for n in coefficient.symbols))

        coefficients = tuple(factor.times(renumbered(coefficient)) for coefficient in applied.coefficients)
        return [CurrentTerm(contraction, coefficients, tuple(operands[n] for n in order))]

    def _fermion_sign(
        self, spins: tuple[int, ...], vertex_legs: tuple[int, ...], parts: tuple[int, ...]
    ) -> int:
        """The sign from Fermi statistics, for currents of the legs `parts` on `vertex_legs`.

        It is that of the permutation which takes the external fermions from the order in which the vertex
        lists them into ascending order. A fermion on the vertex's open leg goes first.
        """
        fermions = {leg: members(part & self._fermions) for leg, part in zip(vertex_legs, parts, strict=True)}
        sequence: list[int] = []
        for vertex_leg, spin in enumerate(spins):
            if vertex_leg in fermions:
                sequence += fermions[vertex_leg]
            elif is_fermion(spin):
                sequence.append(-1)
        return parity(sequence)
