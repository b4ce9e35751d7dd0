"""Reads and writes param cards in the SUSY Les Houches Accord format (hep-ph/0311123)."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from sigmakin.errors import ParameterError
from sigmakin.model.source import CardKey

MAX_CARD_CHARACTERS = 1_000_000

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[ed][+-]?[0-9]+)?", re.IGNORECASE)
_INDEX = re.compile(r"[+-]?[0-9]{1,10}")
_BANNER_START = re.compile(r"^[ \t]*(?:<\w+>[ \t]*)?<slha>", re.IGNORECASE | re.MULTILINE)
_BANNER_END = re.compile(r"</slha>", re.IGNORECASE)
_LINE_BREAK = re.compile(r"\r\n?")


class Entry(NamedTuple):
    """A value as the card spells it. Only those that the model uses have to be numbers."""

    text: str
    line: int

    def number(self, subject: str) -> float:
        if _NUMBER.fullmatch(self.text):
            value = float(self.text.lower().replace("d", "e"))
            if math.isfinite(value):
                return value
        if self.is_auto:
            raise ParameterError(
                f"line {self.line} of the param card sets {subject} to {self.text[:20]!r}; widths are not "
                "computed here, so give a number in GeV"
            )
        raise ParameterError(
            f"line {self.line} of the param card sets {subject} to {self.text[:40]!r}; "
            "expected one finite number such as 1.73e+02"
        )

    @property
    def is_auto(self) -> bool:
        return self.text.lower().startswith("auto")


Card = dict[CardKey, list[Entry]]  # several where a card repeats an entry


def describe_key(key: CardKey) -> str:
    block, code = key
    return " ".join(["DECAY" if block == "DECAY" else f"block {block[:40]}", *map(str, code)])


def read_card(text: str, index_counts: dict[str, set[int]]) -> Card:
    """The entries of every block. `index_counts` says how many indices the model's own blocks have."""
    if len(text) > MAX_CARD_CHARACTERS:
        raise ParameterError(
            f"the param card has {len(text):,} characters; the limit is {MAX_CARD_CHARACTERS:,}. "
            "From an event file, send only the <slha> section"
        )
    card: Card = {}
    block = None
    for number, line in _lines(text):
        words = line.split()
        keyword = words[0].upper()
        if keyword == "BLOCK":
            if len(words) < 2:
                raise ParameterError(f"line {number} of the param card has a BLOCK with no name")
            block = words[1].upper()  # a scale, Q=..., may follow
        elif keyword == "DECAY":
            _add_entry(card, "DECAY", words[1:], number, {1})
            block = "DECAY"
        elif keyword == "XSECTION":
            block = "DECAY"
        elif block is None:
            raise ParameterError(
                f"line {number} of the param card, {line.strip()[:40]!r}, is outside any block; "
                "expected SLHA text with BLOCK and DECAY lines, and comments after #"
            )
        elif block != "DECAY":  # rows of branching ratios and cross sections do not affect amplitudes
            _add_entry(card, block, words, number, index_counts.get(block))
    if block is None:
        raise ParameterError("the param card is empty; expected SLHA text, or no card for the defaults")
    return card


def _lines(text: str) -> Iterable[tuple[int, str]]:
    """Numbered lines without comments, from the <slha> section if the text is an LHE banner."""
    text = _LINE_BREAK.sub("\n", text.removeprefix("\ufeff"))
    first_line = 1
    if start := _BANNER_START.search(text):
        end = _BANNER_END.search(text, start.end())
        if not end:
            raise ParameterError("the param card's <slha> section has no </slha>; the text is cut short")
        first_line += text.count("\n", 0, start.end())
        text = text[start.end() : end.start()].replace("<![CDATA[", "").replace("]]>", "")
    for number, line in enumerate(text.split("\n"), first_line):
        content = line.partition("#")[0]
        if content.strip():
            yield number, content


def _add_entry(card: Card, block: str, words: list[str], line: int, index_counts: set[int] | None) -> None:
    indices = 0
    while indices < len(words) - 1 and _INDEX.fullmatch(words[indices]):
        indices += 1
    if index_counts is not None and indices not in index_counts:
        expected = min(index_counts)
        raise ParameterError(
            f"line {line} of the param card, {' '.join(words)[:60]!r} in {describe_key((block, ()))}, should "
            f"be {expected} whole-number {'index' if expected == 1 else 'indices'} and one value"
        )
    key = block, tuple(map(int, words[:indices]))
    card.setdefault(key, []).append(Entry(" ".join(words[indices:]), line))


def write_card(entries: Iterable[tuple[CardKey, float, str]]) -> str:
    """SLHA text for (key, value, comment) entries. Values have the digits to be read back exactly."""
    lines = []
    current = None
    for (block, code), value, comment in sorted(
        entries, key=lambda entry: (entry[0][0] == "DECAY", entry[0])
    ):
        if block not in (current, "DECAY"):
            lines.append(f"BLOCK {block}")
        current = block
        number = f"{value:.6e}" if float(f"{value:.6e}") == value else f"{value:.16e}"
        indices = " ".join(f"{index:>4}" for index in code)
        remark = re.sub(r"[^\w+~-]", "_", comment, flags=re.ASCII)  # the card may be embedded in XML
        lines.append(f"{'DECAY' if block == 'DECAY' else ' '} {indices} {number} # {remark}")
    return "\n".join(lines) + "\n"
