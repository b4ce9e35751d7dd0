"""A param card with the changes that `set` makes to it."""

from collections.abc import Iterator, Sequence

from sigmakin.errors import ParameterError
from sigmakin.model.catalog import Model
from sigmakin.model.inputs import AUTO, is_auto
from sigmakin.model.slha import read_card
from sigmakin.model.source import CardKey
from sigmakin_service.madgraph.scans import Scan, is_scan, read_scan, scan_points
from sigmakin_service.madgraph.values import read_number

Parameters = dict[str, float | str]  # as a bridge takes them


class ParamSettings:
    def __init__(self, model: Model) -> None:
        self._model = model
        free = model.describe()["parameters"]
        self._names: dict[CardKey, str] = {
            (each["block"], tuple(each["code"])): each["name"] for each in free
        }
        self._defaults = {each["name"]: each["default"] for each in free}
        self.card: str | None = None
        self._changes: dict[str, float | str | Scan] = {}

    def replace_card(self, text: str | None) -> None:
        """Earlier changes go with the card that they were made to. None is the model's default card."""
        self.card, self._changes = text, {}
        for key, entries in read_card(text, {}).items() if text else ():
            if key in self._names and is_scan(entries[-1].text):
                self._changes[self._names[key]] = read_scan(entries[-1].text)

    def has_block(self, word: str) -> bool:
        return word == "width" or any(block == word.upper() for block, _ in self._names)

    def has_parameter(self, word: str) -> bool:
        return any(name.lower() == word for name in self._names.values())

    def assign(self, place: Sequence[str], text: str) -> None:
        """`place` is a name, or a block followed by a name, by the indices or by `all`. All is lower case."""
        for name in self._named(place):
            if text.lower() != "default":
                self._changes[name] = _value(name, text)
            else:
                default = self._defaults[name]
                self._changes[name] = AUTO if default is None else default

    def compute_width(self, particle: str) -> None:
        pdgs = self._model.labels.get(particle) or [self._model.pdg_by_name.get(particle, particle)]
        for pdg in pdgs:
            self.assign(["decay", str(pdg).lstrip("-")], AUTO)

    def points(self) -> Iterator[tuple[Parameters, dict[str, float]]]:
        """For each point of the scan, or for the only one: all changes to the card, and the scanned ones."""
        fixed = {name: value for name, value in self._changes.items() if not isinstance(value, Scan)}
        # As in MadGraph, the entry that comes last in a card changes fastest.
        in_order = (self._names[key] for key in sorted(self._names, key=lambda key: (key[0] == "DECAY", key)))
        scans = {name: scan for name in in_order if isinstance(scan := self._changes.get(name), Scan)}
        for point in scan_points(scans):
            yield {**fixed, **point}, point

    def _named(self, place: Sequence[str]) -> list[str]:
        block, *rest = place
        block = "DECAY" if block == "width" else block.upper()
        keys: list[CardKey] = [key for key in self._names if key[0] == block or not rest]
        if rest == ["all"]:
            return [self._names[key] for key in keys]
        for key in keys:
            if rest == list(map(str, key[1])) or [self._names[key].lower()] == (rest or [place[0]]):
                return [self._names[key]]
        raise ParameterError(
            f"{' '.join(place)[:60]} is no free parameter of model {self._model.name}; it is unknown, "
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
