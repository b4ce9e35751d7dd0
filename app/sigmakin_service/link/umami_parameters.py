"""The names by which UMAMI's callers know a model's parameters, and their values."""

import re

import sigmakin
from sigmakin.model.slha import read_card
from sigmakin.model.source import CardKey
from sigmakin_service.link.bridges import Spec

_CARD_ENTRY = re.compile(r"(\w+)((?:\s+[-+]?\d{1,10})+)")


class Parameters:
    """A name is the UFO's, with or without MadGraph's mdl_, or a place in the card such as `mass 6`."""

    def __init__(self, spec: Spec, models: str | None) -> None:
        self._spec = spec
        self._resolved = sigmakin.resolve(sigmakin.BridgeSpec(**spec), models)
        described = self._resolved.model.describe()["parameters"]
        self._free: dict[CardKey, str] = {
            (each["block"], tuple(each["code"])): each["name"] for each in described
        }

    def value(self, name: str) -> float | None:
        """Of a free parameter, a derived mass or width, or any entry of the card."""
        model, point = self._resolved.model, self._resolved.point
        if key := _card_key(name):
            entries = read_card(model.card(point), {key[0]: {len(key[1])}}).get(key)
            return entries[0].number(name) if entries else None
        values = {**point.masses, **point.external}
        return values.get(_spelling(name, list(values)) or "")

    def changed(self, name: str, value: float) -> Spec | None:
        """The spec with that value, or None if the parameter is not free."""
        names = list(self._free.values())
        key = _card_key(name)
        if not (chosen := self._free.get(key) if key else _spelling(name, names)):
            return None
        kept = {
            each: old for each, old in self._spec["parameters"].items() if _spelling(each, names) != chosen
        }
        return self._spec | {"parameters": kept | {chosen: value}}


def _card_key(name: str) -> CardKey | None:
    found = _CARD_ENTRY.fullmatch(name.strip())
    return (found[1].upper(), tuple(map(int, found[2].split()))) if found else None


def _spelling(name: str, names: list[str]) -> str | None:
    """Letter case matters only where it tells two parameters apart."""
    for form in (name, re.sub("^mdl_", "", name, flags=re.IGNORECASE)):
        matches = [form] if form in names else [each for each in names if each.lower() == form.lower()]
        if len(matches) == 1:
            return matches[0]
    return None
