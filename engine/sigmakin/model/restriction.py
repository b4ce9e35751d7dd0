"""Restriction cards, which fix some external parameters, tie others together, and set the defaults."""

from collections.abc import Mapping
from dataclasses import replace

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
    """The value of every external parameter, or None for an Auto width."""
    values = _card_values(text, source)
    z_mass = next((values.get(p.name) for p in source.external if p.key == ("MASS", (23,))), None)
    if z_mass is not None:  # MadGraph's renormalisation scale for a card that has none
        values = {p.name: z_mass for p in source.external if p.block == "LOOP"} | values
    if missing := [parameter for parameter in source.external if parameter.name not in values]:
        raise ParameterError(f"it lacks {listing(map(subject, missing))}")
    return values


def with_defaults(inputs: Inputs, text: str) -> Inputs:
    """Takes the defaults of free parameters from a card. What the restriction fixes or ties stays so."""
    values = _card_values(text, inputs.source)
    values |= {name: _FREE_SPELLINGS[value] for name, value in values.items() if value in _FREE_SPELLINGS}
    defaults = {name: values.get(name, default) for name, default in inputs.defaults.items()}
    return replace(inputs, defaults=defaults, default_card=text)


def _card_values(text: str, source: ModelSource) -> dict[str, float | None]:
    card = read_card(text, index_counts(source))
    return {
        p.name: None if p.block == "DECAY" and card[p.key][0].is_auto else card_value(card[p.key], p)
        for p in source.external
        if p.key in card
    }
