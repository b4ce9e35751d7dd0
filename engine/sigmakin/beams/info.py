"""The settings of an LHAPDF 6 set (arXiv:1412.7420): a flat YAML mapping of numbers, words and lists."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from sigmakin.errors import InputError

# What a set inherits where no lhapdf.conf is found: the values of the one that LHAPDF installs.
DEFAULTS = {
    "Interpolator": "logcubic",
    "Extrapolator": "continuation",
    "ForcePositive": "0",
    "AlphaS_Type": "analytic",
    "MZ": "91.1876",
    "MUp": "0.002",
    "MDown": "0.005",
    "MStrange": "0.10",
    "MCharm": "1.29",
    "MBottom": "4.19",
    "MTop": "172.9",
}
_KEY = re.compile(r"^(\w+)[ \t]*:(?=\s|$)", re.MULTILINE)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_QUOTED = re.compile(r"""'((?:[^']|'')*+)'|"((?:[^"\\]|\\.)*+)\"""", re.DOTALL)
_BLOCK_OPENING = re.compile(r"[|>][-+]?\s")
_BETWEEN_ITEMS = re.compile(r"[\[\],]|(?<!\S)-(?!\S)")


class PdfError(InputError):
    """A set of parton densities that is missing, damaged, or has a setting that is not supported."""


def read_settings(text: str) -> dict[str, str]:
    """Each value as one line of text."""
    pieces = _KEY.split(text)[1:]
    return {key: _plain(value.strip()) for key, value in zip(pieces[::2], pieces[1::2], strict=True)}


def _plain(value: str) -> str:
    if quoted := _QUOTED.match(value):
        value = quoted[2] if quoted[1] is None else quoted[1].replace("''", "'")
    elif opening := _BLOCK_OPENING.match(value):
        value = value[opening.end() :]
    else:
        value = _COMMENT.sub("", value).removesuffix("\n---")
    return " ".join(value.split())


@dataclass(frozen=True)
class Info:
    """Typed access to the settings. Errors name the `owner`, which is a set or one of its members."""

    owner: str
    settings: Mapping[str, str]

    def __contains__(self, key: str) -> bool:
        return key in self.settings

    def text(self, key: str, default: str | None = None) -> str:
        if (value := self.settings.get(key, default)) is None:
            raise PdfError(f"the PDF set {self.owner} lacks the setting {key}")
        return value

    def choice(self, key: str, supported: Collection[str], default: str | None = None) -> str:
        if (value := self.text(key, default).lower()) not in supported:
            raise self.refusal(key, f"sigmakin supports {', '.join(supported)}")
        return value

    def numbers(self, key: str, default: float | None = None) -> np.ndarray:
        words = _BETWEEN_ITEMS.sub(" ", self.text(key, None if default is None else str(default))).split()
        try:
            numbers = [float(word) for word in words]
        except ValueError:
            numbers = []
        if not (numbers and all(map(math.isfinite, numbers))):
            raise self.refusal(key, "it must hold finite numbers")
        return np.array(numbers)

    def number(self, key: str, default: float | None = None) -> float:
        if len(numbers := self.numbers(key, default)) != 1:
            raise self.refusal(key, "it must be one number")
        return float(numbers[0])

    def integer(self, key: str, default: int | None = None) -> int:
        if not (number := self.number(key, default)).is_integer():
            raise self.refusal(key, "it must be a whole number")
        return int(number)

    def refusal(self, key: str, reason: str) -> PdfError:
        return PdfError(f"the PDF set {self.owner} has {key}: {self.settings.get(key, ''):.60}; {reason}")
