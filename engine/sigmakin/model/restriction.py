"""Restriction cards, which fix some external parameters, tie others together, and set the defaults."""

from collections.abc import Mapping

from sigmakin.errors import ParameterError
from sigmakin.model.inputs import Inputs, card_value, index_counts, listing, subject
from sigmakin.model.slha import read_card
from sigmakin.model.source import ModelSource

# A restriction card spells zero and one this way to leave the parameter free.
_FREE_SPELLINGS = {0.000001e-99: 0.0, 9.999999e-1: 1.0}


def restrict(model: str, source: ModelSource, card: Mapping[str, float | None] | None) -> Inputs:
    """Applies a restriction card's values, by name, with MadGraph's rules. Without one, all stay free."""
    defaults: dict[str, float | None] = {}
    fixed = {}
    tied = {}
    leaders: dict[tuple[str, float], tuple[str, float]] = {}
    masses = {name for particle in source.particles for name in (particle.mass, particle.width)}
    for name, default, block, _ in source.external:
        value = default if card is None else card[name]
        if value is None:
            defaults[name] = None
        elif value in _FREE_SPELLINGS:
            defaults[name] = _FREE_SPELLINGS[value]
        elif card is not None and (value == 0 or (value == 1 and name not in masses)):
            fixed[name] = value
        elif card is not None and (block, abs(value)) in leaders:
            leader, leader_value = leaders[block, abs(value)]
            tied[name] = leader, value / leader_value
        else:
            defaults[name] = float(f"{value:.6e}")  # MadGraph runs on the card that it writes
            if block != "DECAY" and value != 1:
                leaders[block, abs(value)] = name, value
    return Inputs(model, source, defaults, fixed, tied)


def read_restriction(text: str, source: ModelSource) -> dict[str, float | None]:
    card = read_card(text, index_counts(source))
    if missing := [parameter for parameter in source.external if parameter.key not in card]:
        raise ParameterError(f"it lacks {listing(map(subject, missing))}")
    return {
        p.name: None if p.block == "DECAY" and card[p.key][0].is_auto else card_value(card[p.key], p)
        for p in source.external
    }
