"""The parameter point of a card and `parameters`, with every Auto width computed."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

from sigmakin.errors import ParameterError, ProcessError
from sigmakin.model.inputs import AUTO, CARD_PRECISION, listing
from sigmakin.model.model import ParameterPoint
from sigmakin.model.restricted import Model
from sigmakin.widths.stale import stale_values
from sigmakin.widths.tables import Decays, decay_table

_FIRST_GUESS = 1.0  # GeV; it matters only to a model whose couplings depend on widths
_MOST_ROUNDS = 12  # for such a model's widths to settle


def point_with_widths(
    model: Model, param_card: str | None = None, parameters: Mapping[str, float | str] = MappingProxyType({})
) -> ParameterPoint:
    """As `Model.point`, with Auto widths, and with warnings of what a changed parameter has outdated."""
    choice = model.choose(param_card, parameters)
    real = model.with_real_masses
    point = model.with_card(_computed(real, tuple(choice.values.items())), choice)
    point = replace(point, warnings=(*point.warnings, *stale_values(real, choice, point)))
    return point if real is model else replace(point, couplings=model.derive(point.external).couplings)


@functools.lru_cache(maxsize=64)
def _computed(model: Model, settings: tuple[tuple[str, float | None], ...]) -> ParameterPoint:
    auto = [name for name, value in settings if value is None]
    point = model.derive({name: _FIRST_GUESS if value is None else value for name, value in settings})
    if not auto:
        return point
    for _ in range(_MOST_ROUNDS):
        decays = {name: _decays(model, point, name, frozenset(auto)) for name in auto}
        widths = {name: _common_width(model, name, decays[name]) for name in auto}
        previous, point = point, model.derive({**point.external, **widths})
        if (point.couplings, point.masses) == (previous.couplings, {**previous.masses, **widths}) or all(
            math.isclose(widths[name], previous.external[name], rel_tol=CARD_PRECISION) for name in auto
        ):
            found = {pdg: each for by_particle in decays.values() for pdg, each in by_particle.items()}
            return replace(
                point,
                decay_tables={pdg: each.table for pdg, each in found.items()},
                warnings=tuple(warning for each in found.values() for warning in each.warnings),
            )
    raise ParameterError(
        f"the couplings of model {model.name} depend on {listing(auto)}, and {AUTO} finds no consistent "
        "value; give numbers in GeV"
    )


def _decays(model: Model, point: ParameterPoint, width: str, unknown: frozenset[str]) -> dict[int, Decays]:
    """Of each particle that has this width."""
    found = {}
    for particle in model.interactions.particles.values():
        if particle.width == width and particle.pdg >= particle.anti:
            try:
                found[particle.pdg] = decay_table(model, point, particle.pdg, unknown)
            except ProcessError as cause:
                raise ParameterError(
                    f"{width} is {AUTO}, but the width of {particle.name} cannot be computed: {cause}. "
                    f"Give {width} in GeV"
                ) from cause
    return found


def _common_width(model: Model, name: str, decays: Mapping[int, Decays]) -> float:
    """With the digits of a card, so that one machine's rounding does not reach a bridge's id."""
    widths = [sum(each.table.values()) for each in decays.values()]
    if not widths or not math.isclose(min(widths), max(widths), rel_tol=CARD_PRECISION):
        owners = listing(model.interactions.particles[pdg].name for pdg in decays)
        problem = f"is shared by {owners}, whose widths differ" if widths else "is no particle's width"
        raise ParameterError(f"{name} cannot be {AUTO}: in model {model.name} it {problem}. Give it in GeV")
    return float(f"{widths[0]:.6e}")
