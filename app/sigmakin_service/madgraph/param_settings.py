"""A param card with the changes that `set` makes to it."""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Protocol

from sigmakin.errors import ParameterError
from sigmakin.model.inputs import AUTO, is_auto
from sigmakin.model.slha import read_card
from sigmakin.model.source import CardKey
from sigmakin_service.madgraph.scans import Scan, is_scan, read_scan, scan_points
from sigmakin_service.madgraph.values import read_number

Parameters = dict[str, float | str]  # as a bridge takes them

_ASSIGNMENT = re.compile(r"(.+?)[ =]+(scan\s*\d*\s*:.*|[^ =]+)", re.IGNORECASE)


class DescribedModel(Protocol):
    """A model here, or one that only a service has."""

    def describe(self) -> dict[str, Any]: ...


def card_names(parameters: Sequence[dict[str, Any]]) -> dict[CardKey, str]:
    """The names of a description's `parameters`, by their places in a card."""
    return {(each["block"], tuple(each["code"])): each["name"] for each in parameters}


class ParamSettings:
    def __init__(self, model: DescribedModel) -> None:
        self._model = described = model.describe()
        self._names = card_names(described["parameters"])
        self._defaults = {each["name"]: each["default"] for each in described["parameters"]}
        self.fixed_values = {each["name"]: each.get("value") for each in described.get("restricted", [])}
        # Cards may set what a restriction fixes. The bridge accepts that if the value is the fixed one.
        self._by_place = {
            place: name
            for (block, code), name in (card_names(described.get("restricted", [])) | self._names).items()
            for place in [(name.lower(),), (block.lower(), name.lower()), (block.lower(), *map(str, code))]
        }
        self.replace_card(None)

    def copy(self) -> "ParamSettings":
        other = copy.copy(self)
        other._changes = dict(self._changes)
        return other

    def replace_card(self, text: str | None) -> None:
        """Earlier changes go with the card that they were made to. None is the model's default card."""
        self.card = text
        self._changes: dict[str, float | str | Scan] = {}
        # What the card says of each free parameter, with None for anything but a number.
        self.card_values: dict[str, float | None] = {} if text else dict(self._defaults)
        for key, entries in read_card(text, {}).items() if text else ():
            if name := self._names.get(key):
                self.card_values[name] = None
                with suppress(ParameterError):
                    self.card_values[name] = entries[-1].number(name)
                if is_scan(entries[-1].text):
                    self._changes[name] = read_scan(entries[-1].text)

    def has_block(self, word: str) -> bool:
        return word == "width" or any(block == word.upper() for block, _ in self._names)

    def has_parameter(self, word: str) -> bool:
        return (word,) in self._by_place

    def names_in(self, block: str) -> list[str]:
        return [name for key, name in self._names.items() if key[0] == block]

    def follow(self, assignment: str) -> None:
        """`assignment` is what follows `set`, such as `mass 6 172` or `MT = scan:[170, 175]`."""
        if not (match := _ASSIGNMENT.fullmatch(assignment)):
            raise ParameterError("expected a parameter and its value")
        self.assign(match[1].lower().split(), match[2])

    def assign(self, place: Sequence[str], text: str) -> None:
        """`place` is a name, or a block followed by a name, by the indices or by `all`. All is lower case."""
        for name in self._named(place):
            if text.lower() != "default":
                self._changes[name] = _value(name, text)
            elif name in self._defaults:
                self._set_to_default(name)

    def compute_width(self, particle: str) -> None:
        pdgs = {each["name"]: each["pdg_id"] for each in self._model["particles"]}
        for name in self._model["labels"].get(particle, [particle]):
            self.assign(["decay", str(pdgs.get(name, name)).lstrip("-")], AUTO)

    def missing(self) -> list[str]:
        """The free parameters that neither the card nor a change gives. MadGraph's cards omit block LOOP."""
        absent = self._defaults.keys() - self.card_values.keys() - self._changes.keys()
        return [name for key, name in self._names.items() if name in absent and key[0] != "LOOP"]

    def fill_missing(self) -> None:
        for name in self.missing():
            self._set_to_default(name)

    def points(self) -> Iterator[tuple[Parameters, dict[str, float]]]:
        """For each point of the scan, or for the only one: all changes to the card, and the scanned ones."""
        fixed = {name: value for name, value in self._changes.items() if not isinstance(value, Scan)}
        # As in MadGraph, the entry that comes last in a card changes fastest.
        keys = sorted(self._names, key=lambda key: (key[0] == "DECAY", key)) if fixed != self._changes else []
        in_order = [*(self._names[key] for key in keys), *self._changes]
        scans = {name: scan for name in in_order if isinstance(scan := self._changes.get(name), Scan)}
        for point in scan_points(scans):
            yield {**fixed, **point}, point

    def _set_to_default(self, name: str) -> None:
        default = self._defaults[name]
        self._changes[name] = AUTO if default is None else default

    def _named(self, place: Sequence[str]) -> list[str]:
        block, *rest = place
        block = "decay" if block == "width" and rest else block
        if rest == ["all"] and (names := self.names_in(block.upper())):
            return names
        if name := self._by_place.get((block, *(re.sub(r"^0+(?=\d)", "", word) for word in rest))):
            return [name]
        raise ParameterError(
            f"{' '.join(place)[:60]} is no free parameter of model {self._model['name']}; it is unknown, "
            "derived from others, or fixed by the restriction"
        )


def _value(name: str, text: str) -> float | str | Scan:
    if text.lower() == "auto@nlo":
        raise ParameterError("widths are computed at tree level only; give Auto or a number")
    if is_auto(text):
        return AUTO
    try:
        return read_scan(text) if is_scan(text) else read_number(text)
    except ParameterError:
        raise
    except ValueError:
        raise ParameterError(f"{name} is set to {text[:40]!r}; expected a number, Auto or a scan") from None
