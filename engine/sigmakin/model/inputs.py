"""A model's external parameters: which of them a restriction leaves free, and their values in a card."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

from sigmakin.errors import ParameterError
from sigmakin.model.slha import Card, CardEntry, describe_key, read_card
from sigmakin.model.source import ExternalParameter, ModelSource

CARD_PRECISION = 1e-6  # cards are written with seven digits
AUTO = "Auto"  # in place of a width, asks for it to be computed
_Z_MASS = "MASS", (23,)

ParameterSettings = Mapping[str, float | None]  # the free parameters, with None for a width that is Auto


class Choice(NamedTuple):
    """What a card and `parameters` ask for, before anything is derived."""

    values: ParameterSettings
    before: ParameterSettings  # without `parameters`
    card: Card | None  # the user's
    header_card: Card | None  # the user's, or else the one that the model's defaults come from


@dataclass(frozen=True)
class Inputs:
    model: str
    source: ModelSource
    defaults: ParameterSettings
    fixed: Mapping[str, float]
    tied: Mapping[str, tuple[str, float]]  # the free parameter that each follows, and a sign
    default_card: str | None = None  # the text that the defaults come from, for its decay tables

    def read(self, text: str) -> Card:
        return read_card(text, index_counts(self.source))

    def choose(self, param_card: str | None, overrides: Mapping[str, float | str]) -> Choice:
        """The free parameters: from `overrides`, else from the card, or the defaults when there is none."""
        card = None if param_card is None else self.read(param_card)
        given = self._named(overrides)
        before, missing = dict(self.defaults), []
        for parameter in self.source.external:
            name = parameter.name
            if card is None or name not in self.defaults:
                continue
            try:
                before[name] = _card_setting(card[parameter.key], parameter)
            except KeyError:
                # MadGraph leaves a loop model's scale out of tree-level cards, and takes the Z mass.
                if parameter.block == "LOOP":
                    before[name] = card[_Z_MASS][0].number("MZ") if _Z_MASS in card else before[name]
                elif name not in given:
                    missing.append(parameter)
            except ParameterError:
                if name not in given:
                    raise
        if missing:
            raise ParameterError(
                f"the param card lacks {listing(map(subject, missing))}; "
                "give each in a card or in `parameters`"
            )
        values = {name: given.get(name, value) for name, value in before.items()}
        for parameter in self.source.external:
            _check_range(parameter, values.get(parameter.name))
        self._check_restricted(card or Card(), given, values)
        if card is None and self.default_card is not None:
            return Choice(values, before, None, self.read(self.default_card))
        return Choice(values, before, card, card)

    def complete(self, free: Mapping[str, float]) -> dict[str, float]:
        """Every external parameter."""
        tied = {name: sign * free[leader] for name, (leader, sign) in self.tied.items()}
        return {**free, **self.fixed, **tied}

    def free_name(self, spelling: str) -> str:
        """The free parameter that a caller means. One that the restriction fixes or ties is refused."""
        name = self.external_name(spelling)
        if name not in self.defaults:
            rule = (
                f"ties it to {self.tied[name][0]}"
                if name in self.tied
                else f"fixes it at {self.fixed[name]:g}"
            )
            raise ParameterError(
                f"{name} cannot vary, since model {self.model} {rule}; "
                "use a restriction that leaves it free, such as -full"
            )
        return name

    def _named(self, overrides: Mapping[str, float | str]) -> ParameterSettings:
        given: dict[str, float | None] = {}
        widths = [parameter.name for parameter in self.source.external if parameter.block == "DECAY"]
        for spelling, value in overrides.items():
            name = self.external_name(spelling)
            if name in given:
                raise ParameterError(f"`parameters` sets {name} twice; give it once")
            if name in widths and is_auto(value):
                given[name] = None
            elif (number := _finite(value)) is not None:
                given[name] = number
            else:
                other = f", or {AUTO}" if name in widths else f"; only a width can be {AUTO}" * is_auto(value)
                raise ParameterError(f"parameter {name} must be a finite real number{other}")
        return given

    def external_name(self, spelling: str) -> str:
        if spelling in self.defaults:
            return spelling
        external = [parameter.name for parameter in self.source.external]
        names = external + [parameter.name for parameter in self.source.internal]
        folded = str(spelling)[:100].lower()
        matches = [spelling] if spelling in names else [name for name in names if name.lower() == folded]
        if len(matches) == 1 and matches[0] in external:
            return matches[0]
        free = {name.lower(): name for name in self.defaults}
        if len(matches) == 1:
            raise ParameterError(
                f"parameter {matches[0]} is derived in model {self.model} and cannot be set; "
                f"the free parameters are {listing(self.defaults, 30)}"
            )
        close = [free[name] for name in difflib.get_close_matches(folded, free)]
        raise ParameterError(
            f"model {self.model} has no parameter {str(spelling)[:40]!r}; "
            + (f"the closest are {listing(close)}" if close else f"it has {listing(self.defaults, 30)}")
        )

    def _check_restricted(self, card: Card, given: ParameterSettings, free: ParameterSettings) -> None:
        """Refuses a value that the restriction would overrule."""
        expected = self.complete({name: value or 0.0 for name, value in free.items()})
        for parameter in self.source.external:
            name = parameter.name
            leader = self.tied[name][0] if name in self.tied else None
            if name in free:
                continue
            if name in given:
                value = given[name]
            elif parameter.key in card and leader not in given:
                value = _card_setting(card[parameter.key], parameter)
            else:
                continue
            if value is None or not math.isclose(value, expected[name], rel_tol=CARD_PRECISION):
                rule = f"ties it to {leader}, which makes it" if leader else "fixes it at"
                spelling = AUTO if value is None else f"{value:.7g}"
                raise ParameterError(
                    f"{subject(parameter)} is given as {spelling}, but model {self.model} {rule} "
                    f"{expected[name]:.7g}; use that value, or a restriction that leaves it free, "
                    "such as -full"
                )


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == AUTO.lower()


def _finite(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, Real):
        return None
    try:
        return float(value) if math.isfinite(value) else None
    except OverflowError:
        return None


def _card_setting(entries: list[CardEntry], parameter: ExternalParameter) -> float | None:
    if parameter.block != "DECAY" or not any(entry.is_auto for entry in entries):
        return card_value(entries, parameter)
    for entry in entries:
        if not is_auto(entry.text):
            advice = "widths are computed at tree level only" if entry.is_auto else f"another line has {AUTO}"
            raise ParameterError(
                f"line {entry.line} of the param card sets {subject(parameter)} to {entry.text[:30]!r}, but "
                f"{advice}; give either {AUTO} or a number in GeV"
            )
    return None


def index_counts(source: ModelSource) -> dict[str, set[int]]:
    counts = {"MASS": {1}}
    for parameter in source.external:
        counts.setdefault(parameter.block, set()).add(len(parameter.code))
    return counts


def card_value(entries: list[CardEntry], parameter: ExternalParameter) -> float:
    first, *repeats = entries
    name = subject(parameter)
    value = first.number(name)
    for repeat in repeats:
        if repeat.number(name) != value:
            raise ParameterError(
                f"the param card sets {name} to {first.text[:30]} on line {first.line} and to "
                f"{repeat.text[:30]} on line {repeat.line}; keep one"
            )
    return value


def subject(parameter: ExternalParameter) -> str:
    return f"{parameter.name} ({describe_key(parameter.key)})"


def listing(items: Iterable[str], most: int = 8) -> str:
    everything = list(items)
    rest = len(everything) - most
    return ", ".join(everything[:most]) + (f" and {rest} more" if rest > 0 else "")


def _check_range(parameter: ExternalParameter, value: float | None) -> None:
    if value is None:
        return
    if parameter.block == "DECAY" and value < 0:
        raise ParameterError(f"the width {subject(parameter)} is {value:.7g}; it must not be negative")
    if parameter.name == "aS" and value <= 0:
        raise ParameterError(f"{subject(parameter)} is {value:.7g}; it must be positive")
