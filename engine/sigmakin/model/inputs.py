"""A model's external parameters: which of them a restriction leaves free, and their values in a card."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real

from sigmakin.errors import ParameterError
from sigmakin.model.slha import Card, Entry, describe_key, read_card
from sigmakin.model.source import ExternalParameter, ModelSource

CARD_PRECISION = 1e-6  # cards are written with seven digits


@dataclass(frozen=True)
class Inputs:
    model: str
    source: ModelSource
    defaults: Mapping[str, float | None]  # the free parameters; None for a width left as Auto
    fixed: Mapping[str, float]
    tied: Mapping[str, tuple[str, float]]  # the free parameter that each follows, and a sign

    def read(self, text: str) -> Card:
        return read_card(text, index_counts(self.source))

    def choose(self, card: Card | None, overrides: Mapping[str, float]) -> dict[str, float]:
        """The free parameters: from `overrides`, else from the card, or the defaults when there is none."""
        given = self._named(overrides)
        values, missing = {}, []
        for parameter in self.source.external:
            name = parameter.name
            if name not in self.defaults:
                continue
            if name in given:
                values[name] = given[name]
            elif card is not None and parameter.key in card:
                values[name] = card_value(card[parameter.key], parameter)
            elif card is None and (default := self.defaults[name]) is not None:
                values[name] = default
            else:
                missing.append(parameter)
            _check_range(parameter, values.get(name))
        if missing:
            origin = "the param card lacks" if card is not None else f"model {self.model} has no default for"
            raise ParameterError(
                f"{origin} {listing(map(subject, missing))}; give each in a card or in `parameters`"
            )
        self._check_restricted(card or {}, given, values)
        return values

    def complete(self, free: Mapping[str, float]) -> dict[str, float]:
        """Every external parameter."""
        tied = {name: sign * free[leader] for name, (leader, sign) in self.tied.items()}
        return {**free, **self.fixed, **tied}

    def _named(self, overrides: Mapping[str, float]) -> dict[str, float]:
        given: dict[str, float] = {}
        for spelling, value in overrides.items():
            name = self._external_name(spelling)
            if name in given:
                raise ParameterError(f"`parameters` sets {name} twice; give it once")
            if isinstance(value, bool) or not isinstance(value, Real) or not abs(value) < 1e308:
                raise ParameterError(f"parameter {name} must be a finite real number")
            given[name] = float(value)
        return given

    def _external_name(self, spelling: str) -> str:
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

    def _check_restricted(self, card: Card, given: Mapping[str, float], free: Mapping[str, float]) -> None:
        """Refuses a value that the restriction would overrule."""
        expected = self.complete(free)
        for parameter in self.source.external:
            name = parameter.name
            leader = self.tied[name][0] if name in self.tied else None
            if name in free:
                continue
            if name in given:
                value = given[name]
            elif parameter.key in card and leader not in given:
                value = card_value(card[parameter.key], parameter)
            else:
                continue
            if not math.isclose(value, expected[name], rel_tol=CARD_PRECISION):
                rule = f"ties it to {leader}, which makes it" if leader else "fixes it at"
                raise ParameterError(
                    f"{subject(parameter)} is given as {value:.7g}, but model {self.model} {rule} "
                    f"{expected[name]:.7g}; use that value, or a restriction that leaves it free, "
                    "such as -full"
                )


def index_counts(source: ModelSource) -> dict[str, set[int]]:
    counts = {"MASS": {1}}
    for parameter in source.external:
        counts.setdefault(parameter.block, set()).add(len(parameter.code))
    return counts


def card_value(entries: list[Entry], parameter: ExternalParameter) -> float:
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
