"""Reads param cards in the SUSY Les Houches Accord format (hep-ph/0311123)."""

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


class CardEntry(NamedTuple):
    """A value as the card spells it. Only those that the model uses have to be numbers."""

    text: str
    line: int

    def number(self, subject: str) -> float:
        if _NUMBER.fullmatch(self.text):
            value = float(plain_number(self.text))
            if math.isfinite(value):
                return value
        raise ParameterError(
            f"line {self.line} of the param card sets {subject} to {self.text[:40]!r}; "
            "expected one finite number such as 1.73e+02"
        )

    @property
    def is_auto(self) -> bool:
        return self.text.lower().startswith("auto")


class CardLine(NamedTuple):
    words: list[str]
    comment: str
    key: CardKey | None = None  # of the entry that it holds, if any


class Section(NamedTuple):
    """A block, a decay table or a table of cross sections, as the card has it."""

    name: str  # a block's name in upper case, DECAY or XSECTION
    heading: CardLine
    rows: list[CardLine]


class Card(dict[CardKey, list[CardEntry]]):
    """The entries, several where the card repeats one. `sections` has all that an event file passes on."""

    def __init__(self) -> None:
        super().__init__()
        self.sections: list[Section] = []

    def decay_rows(self) -> dict[int, list[CardLine]]:
        """The branching ratios of each particle that has any. The last table counts."""
        return {s.heading.key[1][0]: s.rows for s in self.sections if s.heading.key and s.rows}


def plain_number(word: str) -> str:
    """Without a Fortran exponent, which programs in C++ misread. Other words stay as they are."""
    return word.replace("d", "e").replace("D", "E") if _NUMBER.fullmatch(word) else word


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
    card = Card()
    for number, words, comment in _lines(text):
        keyword = words[0].upper()
        if keyword == "BLOCK":
            if len(words) < 2:
                raise ParameterError(f"line {number} of the param card has a BLOCK with no name")
            card.sections.append(Section(words[1].upper(), CardLine(words, comment), []))  # Q=... may follow
        elif keyword == "DECAY":
            key = _add_entry(card, keyword, words[1:], number, {1})
            card.sections.append(Section(keyword, CardLine(words, comment, key), []))
        elif keyword == "XSECTION":
            card.sections.append(Section(keyword, CardLine(words, comment), []))
        elif not card.sections:
            raise ParameterError(
                f"line {number} of the param card, {' '.join(words)[:40]!r}, is outside any block; "
                "expected SLHA text with BLOCK and DECAY lines, and comments after #"
            )
        elif (section := card.sections[-1]).name in ("DECAY", "XSECTION"):
            section.rows.append(CardLine(words, comment))  # these do not affect amplitudes
        else:
            key = _add_entry(card, section.name, words, number, index_counts.get(section.name))
            section.rows.append(CardLine(words, comment, key))
    if not card.sections:
        raise ParameterError("the param card is empty; expected SLHA text, or no card for the defaults")
    return card


def _lines(text: str) -> Iterable[tuple[int, list[str], str]]:
    """Each line's number, words and comment, from the <slha> section if the text is an LHE banner."""
    text = _LINE_BREAK.sub("\n", text.removeprefix("\ufeff"))
    first_line = 1
    if start := _BANNER_START.search(text):
        end = _BANNER_END.search(text, start.end())
        if not end:
            raise ParameterError("the param card's <slha> section has no </slha>; the text is cut short")
        first_line += text.count("\n", 0, start.end())
        text = text[start.end() : end.start()].replace("<![CDATA[", "").replace("]]>", "")
    for number, line in enumerate(text.split("\n"), first_line):
        content, _, comment = line.partition("#")
        if words := content.split():
            yield number, words, comment


def _add_entry(card: Card, block: str, words: list[str], line: int, index_counts: set[int] | None) -> CardKey:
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
    card.setdefault(key, []).append(CardEntry(" ".join(words[indices:]), line))
    return key
