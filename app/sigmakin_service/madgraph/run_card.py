"""Reads a run card, whose lines are `value = name ! comment`, and its values as MadGraph spells them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from sigmakin.errors import InputError
from sigmakin_service.madgraph.values import read_number, read_truth


@dataclass(frozen=True)
class RunCard:
    """Values stay text until they are asked for, so that only those that matter can be refused."""

    values: Mapping[str, str] = field(default_factory=dict)  # by name in lower case

    def number(self, name: str, default: float) -> float:
        if name not in self.values:
            return default
        try:
            return read_number(self.values[name])
        except ValueError:
            raise InputError(f"the run card has {self.line(name)}; expected a number") from None

    def integers(self, name: str, default: list[int]) -> list[int]:
        if name not in self.values:
            return default
        words = re.findall(r"[^\s,\[\]]+", self.values[name])
        if not all(re.fullmatch(r"[+-]?[0-9]{1,10}", word) for word in words):
            raise InputError(f"the run card has {self.line(name)}; expected whole numbers")
        return [int(word) for word in words]

    def line(self, name: str) -> str:
        """The setting, for a message."""
        return f"{name} = {self.values[name][:40]}"

    @property
    def is_nlo(self) -> bool:
        """Only the run cards of aMC@NLO have these settings."""
        return "req_acc" in self.values or "parton_shower" in self.values


def read_run_card(text: str) -> RunCard:
    """As in MadGraph, a line with no `=` is passed over, and the last of repeated settings counts."""
    values: dict[str, str] = {}
    for line in text.splitlines():
        value, equals, name = re.split(r"[!#]", line)[0].rpartition("=")
        if equals:
            values.pop(name.strip().lower(), None)  # the order matters where two names set one thing
            values[name.strip().lower()] = value.strip()
    return RunCard(values)


def read_switch(name: str, text: str) -> bool:
    try:
        return read_truth(text)
    except ValueError:
        raise InputError(f"{name} is {text[:40]!r}; expected True or False") from None
