"""A model with its restriction applied: its interactions, and its numbers for any param card."""

import functools
import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from sigmakin.errors import ParameterError
from sigmakin.model.card_writer import quantum_numbers, write_card
from sigmakin.model.complex_masses import COMPLEX_MASS, FIXED, ComplexMasses
from sigmakin.model.derivation import Derivation, FormulaFault
from sigmakin.model.fermion_order import with_madgraph_order
from sigmakin.model.inputs import AUTO, CARD_PRECISION, Choice, Inputs, card_value, listing
from sigmakin.model.interactions import build_interactions
from sigmakin.model.model import ParameterPoint, Vertex, is_fermion
from sigmakin.model.names import default_labels
from sigmakin.model.plain_structures import with_plain_structures
from sigmakin.model.slha import Card, describe_key
from sigmakin.model.source import CardKey, ExternalParameter, ModelSource
from sigmakin.model.survey import ROUND_OFF, generic_values, survey

# Blocks that describe a spectrum calculation or new particles' quantum numbers, and set nothing.
_INFORMATIVE_BLOCKS = {"QNUMBERS", "SPINFO", "DCINFO", "MODSEL", "MINPAR", "EXTPAR"}


class Model:
    def __init__(self, inputs: Inputs, complex_masses: ComplexMasses | None = None) -> None:
        as_written = inputs
        source = with_plain_structures(with_madgraph_order(inputs.source))
        self.inputs = inputs = replace(inputs, source=source)
        self._complex_masses = complex_masses
        self.width_scheme = COMPLEX_MASS if complex_masses else FIXED
        generic = generic_values(inputs)
        self._survey = survey(inputs, generic)
        self.name = inputs.model
        refused = complex_masses.refused if complex_masses else {}
        self.interactions = build_interactions(source, self._survey, refused)
        reached = {pdg for vertex in self.interactions.vertices for pdg in vertex.particles}
        propagators = [item for item in as_written.source.propagators.items() if item[0] in reached]
        self.digest = self._digest(as_written, as_written.source, propagators)
        # Stored samplers hold this one, so what goes into it must never change. What it leaves out, the
        # values of form factors and the custom propagators, can cost a sampler only its efficiency.
        written = as_written.source.written_vertices or as_written.source.vertices
        self.sampler_digest = self._digest(as_written, replace(as_written.source, vertices=written), [])
        particles = self.interactions.particles
        self.labels = default_labels(
            particles, with_photon="QED" in source.orders and source.orders["QED"].perturbed
        )
        # A model's own names stay valid beside the conventional ones.
        self.pdg_by_name = {p.name: p.pdg for p in particles.values()}
        for particle in source.particles:
            if particle.pdg in particles and particle.name not in self.pdg_by_name:
                self.pdg_by_name.setdefault(particle.name.lower(), particle.pdg)
        self._generic_points = tuple(self._derive(values, strict=False) for values in generic)

    def __repr__(self) -> str:
        return f"<Model {self.name}>"

    @functools.cached_property
    def with_real_masses(self) -> "Model":
        """The model from whose couplings widths are computed. It has the same free parameters."""
        return Model(self._complex_masses.real) if self._complex_masses else self

    def choose(
        self, param_card: str | None = None, parameters: Mapping[str, float | str] = MappingProxyType({})
    ) -> Choice:
        """The free parameters of a card (the defaults without one), with `parameters` applied after it."""
        return self.inputs.choose(param_card, parameters)

    def point(
        self, param_card: str | None = None, parameters: Mapping[str, float | str] = MappingProxyType({})
    ) -> ParameterPoint:
        """The numbers for `choose`'s parameters. `widths.auto.point_with_widths` also takes Auto widths."""
        choice = self.choose(param_card, parameters)
        if auto := [name for name, value in choice.values.items() if value is None]:
            raise ParameterError(
                f"model {self.name} has no default for {listing(auto)} where it is {AUTO}; give a number, "
                "or let `sigmakin.resolve` compute it"
            )
        free = {name: value for name, value in choice.values.items() if value is not None}
        return self.with_card(self.derive(free), choice)

    def derive(self, free: Mapping[str, float]) -> ParameterPoint:
        """The masses and couplings that follow from a value for each free parameter."""
        point = self._derive(free, strict=True)
        for particle in self.interactions.particles.values():
            if not is_fermion(particle.spin) and point.masses.get(particle.mass or "", 0) < 0:
                raise ParameterError(f"the mass {particle.mass} is negative; only a fermion's mass may be")
        return point

    def with_card(self, point: ParameterPoint, choice: Choice) -> ParameterPoint:
        """The point with the card that it came from, and warnings of the entries that had no effect."""
        warnings = () if choice.card is None else tuple(self._overridden(choice.card, point))
        warnings += tuple(
            f"{name} is {point.masses[name]:.7g} GeV: in the complex-mass scheme it follows from the "
            f"formula for that particle's mass in model {self.name}"
            for name in self._derived_widths
        )
        return replace(point, warnings=warnings + point.warnings, card=choice.header_card)

    @functools.cached_property
    def _derived_widths(self) -> list[str]:
        """Those that the complex-mass scheme derives, of the particles that a process can have."""
        if not self._complex_masses:
            return []
        usable = (vertex for vertex in self.interactions.vertices if not vertex.unsupported)
        widths = {self.interactions.particles[pdg].width for vertex in usable for pdg in vertex.particles}
        return [name for name in self._complex_masses.derived_widths if name in widths]

    def generic_points(self) -> tuple[ParameterPoint, ...]:
        """Seeded points at which nothing is zero, real or equal by accident."""
        return self._generic_points

    def card(self, point: ParameterPoint) -> str:
        """SLHA text that reads back to the same point.

        For showers it also has derived masses, new particles' quantum numbers, the decay tables of Auto
        widths, and whatever else the user's card had.
        """
        values = self.inputs.complete(point.external)
        entries = [(p.key, values[p.name], p.name) for p in self.inputs.source.external]
        entries += [(key, value, name) for key, (value, name) in self._dependent_entries(point).items()]
        particles = self.interactions.particles
        declared = [quantum_numbers(p, particles) for p in self.inputs.source.particles]
        return write_card(entries, filter(None, declared), point.decay_tables, point.card or Card())

    def vanishes(self, vertex: Vertex, point: ParameterPoint) -> bool:
        """Whether all its couplings are zero at this point. It need not be supported."""
        names = (
            self._couplings[vertex.particles] if vertex.unsupported else [t.coupling for t in vertex.terms]
        )
        return all(name in point.couplings and not any(point.couplings[name].values()) for name in names)

    @functools.cached_property
    def _couplings(self) -> dict[tuple[int, ...], list[str]]:
        """By a vertex's particles, its couplings that can differ from zero or have no known value."""
        found: dict[tuple[int, ...], list[str]] = defaultdict(list)
        for particles, terms in self.inputs.source.vertices:
            found[particles] += [
                name
                for *_, name in terms
                if self._survey.powers.get(name) or name in self._survey.faulty_couplings
            ]
        return found

    def describe(self) -> dict[str, Any]:
        inputs = self.inputs
        charges = {particle.pdg: particle.charge for particle in inputs.source.particles}
        particles = self.interactions.particles
        return {
            "name": self.name,
            "particles": [
                {
                    "name": particle.name,
                    "pdg_id": particle.pdg,
                    "spin": (particle.spin - 1) / 2,
                    "color": particle.color,
                    "charge": charges[particle.pdg] + 0.0,
                    "mass": particle.mass,
                    "width": particle.width,
                    "unsupported": particle.unsupported,
                }
                for particle in particles.values()
            ],
            "parameters": [
                {"name": p.name, "default": inputs.defaults[p.name], "block": p.block, "code": list(p.code)}
                for p in inputs.source.external
                if p.name in inputs.defaults
            ],
            "restricted": [
                {"name": p.name, "block": p.block, "code": list(p.code), "value": inputs.fixed.get(p.name)}
                for p in inputs.source.external
                if p.name not in inputs.defaults
            ],
            "orders": {name: order.hierarchy for name, order in self.interactions.orders.items()},
            "labels": {label: [particles[pdg].name for pdg in ids] for label, ids in self.labels.items()},
        }

    def _digest(self, inputs: Inputs, source: ModelSource, propagators: Sequence[object]) -> str:
        content = [source, inputs.defaults, inputs.fixed, inputs.tied, *propagators]
        content += [COMPLEX_MASS] if self._complex_masses else []
        return hashlib.sha256(repr(tuple(content)).encode()).hexdigest()

    def _derive(self, free: Mapping[str, float], *, strict: bool) -> ParameterPoint:
        found = self._survey
        external = self.inputs.complete(free)
        derivation = Derivation(self.inputs.source, external, truncated=found.not_real if strict else None)
        masses = {}
        for name in found.masses:
            mass = derivation.mass(name)
            if isinstance(mass, FormulaFault):
                raise self._no_value(mass)
            masses[name] = mass
        couplings = {}
        for name, powers in found.powers.items():
            terms = derivation.coupling(name)
            if isinstance(terms, FormulaFault):
                if powers:
                    raise self._no_value(terms)
            elif any(abs(value) > ROUND_OFF for power, value in terms.items() if power not in powers):
                raise self._no_value(FormulaFault(name, "has a term that vanishes near the model's defaults"))
            elif powers:
                couplings[name] = {power: complex(terms.get(power, 0)) for power in powers}
        return ParameterPoint(free, masses, couplings, derivation.alpha_s)

    def _no_value(self, fault: FormulaFault) -> ParameterError:
        formulas = {p.name: p.expression for p in self.inputs.source.internal}
        formulas |= {name: coupling.expression for name, coupling in self.inputs.source.couplings.items()}
        formula = formulas.get(fault.origin, fault.origin)
        quantity = formula if formula == fault.origin else f"{fault.origin} = {formula[:200]}"
        return ParameterError(
            f"with these parameters, {quantity} {fault.reason} in model {self.name}; "
            "change the parameters that it depends on"
        )

    def _dependent_entries(self, point: ParameterPoint) -> dict[CardKey, tuple[float, str]]:
        """The masses and widths that a card lists although the model does not read them."""
        entries: dict[CardKey, tuple[float, str]] = {}
        for particle in self.interactions.particles.values():
            if particle.pdg > 0 and not particle.unsupported:
                for block, name in (("MASS", particle.mass), ("DECAY", particle.width)):
                    entries[block, (particle.pdg,)] = point.masses.get(name or "", 0.0), name or particle.name
        for parameter in self.inputs.source.external:
            entries.pop(parameter.key, None)
        return entries

    def _overridden(self, card: Card, point: ParameterPoint) -> Iterator[str]:
        dependent = self._dependent_entries(point)
        for key, (value, name) in dependent.items():
            if key in card and card[key][0].is_auto:
                yield f"{describe_key(key)} is {AUTO}, but model {self.name} sets it to {value:.7g}"
            elif key in card:
                given = card_value(card[key], ExternalParameter(name, value, *key))
                if not math.isclose(given, value, rel_tol=CARD_PRECISION):
                    yield (
                        f"the param card gives {given:.7g} for {name} ({describe_key(key)}), "
                        f"but model {self.name} derives {value:.7g}, which is used"
                    )
        source = self.inputs.source
        known = {parameter.key for parameter in source.external}
        known |= {(block, (p.pdg,)) for p in source.particles if p.pdg > 0 for block in ("MASS", "DECAY")}
        unused = [key for key in card if key not in known and key[0] not in _INFORMATIVE_BLOCKS]
        if unused:
            yield f"model {self.name} does not use the param card's {listing(map(describe_key, unused))}"
