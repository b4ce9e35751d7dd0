"""A bridge as a function of its free parameters: which couplings and masses it reads, and their settings."""

import copy
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sigmakin.compiler.outline import FamilyOutline, Unit
from sigmakin.compiler.resolution import Resolved
from sigmakin.compiler.store import units_of
from sigmakin.errors import ComplexityError, ParameterError
from sigmakin.model.inputs import AUTO, ParameterSettings
from sigmakin.model.model import ParameterPoint, Particle
from sigmakin.process.rules import Mass, Symbol
from sigmakin.process.skeleton import CONSTANT
from sigmakin.widths.auto import point_with_widths

MAX_NAMES = 1000
STRONG_POWERS = {
    "aS": 2,
    "G": 1,
}  # the names that a model may give the strong coupling, with their power of g_s


class AlikeSubprocesses(NamedTuple):
    """A *variant* of a family: subprocesses with the same symbols, such as `u g > u g` and `g u > u g`."""

    subprocesses: list[int]
    symbols: Sequence[Symbol | Mass]


class FamilyInputs(NamedTuple):
    outline: FamilyOutline
    read: list[int]  # the symbols of its vertices and propagators
    variants: list[AlikeSubprocesses]


class Subject:
    def __init__(self, resolved: Resolved) -> None:
        self.resolved, self.inputs, self.point = resolved, resolved.model.inputs, resolved.point
        self.settings = resolved.model.choose(resolved.spec.param_card, resolved.spec.parameters).values
        self.families = list(map(self._family, Unit.of_all(units_of(resolved)).families))
        self.symbols = list(
            dict.fromkeys(
                variant.symbols[n]
                for family in self.families
                for variant in family.variants
                for n in family.read
            )
        )

    def free_names(self, spellings: Sequence[str]) -> tuple[str, ...]:
        """The model's own spellings."""
        if len(spellings) > MAX_NAMES:
            raise ComplexityError(f"{len(spellings)} parameters are named; the limit is {MAX_NAMES}")
        names = tuple(map(self.inputs.free_name, spellings))
        for place, name in enumerate(names):
            if name in names[:place]:
                raise ParameterError(f"{name} is named twice; give it once")
        return names

    def at(self, changes: ParameterSettings, point: ParameterPoint) -> "Subject":
        """The same kernels at the `changed_point`."""
        moved = copy.copy(self)
        moved.settings, moved.point = {**self.settings, **changes}, point
        return moved

    def changed_point(self, changes: ParameterSettings) -> ParameterPoint:
        """That of a bridge whose `parameters` also hold these changes. It may lack warnings."""
        settings = {**self.settings, **changes}
        numbers = {name: value for name, value in settings.items() if value is not None}
        return (
            self.resolved.model.derive(numbers) if numbers == settings else self.point_with_warnings(changes)
        )

    def point_with_warnings(self, changes: ParameterSettings) -> ParameterPoint:
        settings = spelt_out({**self.settings, **changes})
        return point_with_widths(self.resolved.model, self.resolved.spec.param_card, settings)

    @functools.cached_property
    def external_masses(self) -> dict[str, Particle]:
        """By a mass's name, an external particle that has it."""
        members = (member for family in self.families for member in family.outline.members)
        legs = (leg for member in members for leg in (*member.flavours.initial, *member.flavours.stable))
        return _by_mass(self.resolved.model.interactions.particles[leg.pdg] for leg in legs)

    def _family(self, outline: FamilyOutline) -> FamilyInputs:
        currents, masses, t_channel_widths = outline.skeleton
        read = {symbol for bones in currents for bone in bones for symbol in bone.symbols} - {CONSTANT}
        read |= masses | t_channel_widths if self.resolved.source.widths.in_t_channels else masses
        alike: dict[tuple[Symbol | Mass, ...], list[int]] = {}
        for member in outline.members:
            alike.setdefault(tuple(member.symbols), []).append(member.subprocess)
        return FamilyInputs(
            outline, sorted(read), [AlikeSubprocesses(own, symbols) for symbols, own in alike.items()]
        )


def spelt_out(settings: ParameterSettings) -> Mapping[str, float | str]:
    """As a caller gives them."""
    return {name: AUTO if value is None else value for name, value in settings.items()}


def _by_mass(particles: Iterable[Particle]) -> dict[str, Particle]:
    return {particle.mass: particle for particle in sorted(particles, key=lambda p: p.pdg) if particle.mass}
