"""Numbers, switches, lists and tables as MadGraph's cards spell them. Each reader raises ValueError."""

import math
import re

_TRUE = ("true", "t", ".true.", "1", "on")
_FALSE = ("false", "f", ".false.", "0", "off")
_FACTOR = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[edED][+-]?[0-9]+)?) *([kM]?)")
_MULTIPLES = {"": 1, "k": 1e3, "M": 1e6}
_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|((?:[^\s,'"\[\]]|(?<==)['"][^'"]*['"])+)""")
_OPTION = re.compile(r"""--\w+=(?:'[^']*'|"[^"]*"|[^\s'"]+)""")


def read_number(text: str) -> float:
    """With a Fortran exponent, k for thousands, M for millions, and products such as 13*1000/2."""
    value = 1.0
    pieces = re.split(r"([*/])", "*" + text)
    for operator, piece in zip(pieces[1::2], pieces[2::2], strict=True):
        if not (match := _FACTOR.fullmatch(piece.strip())):
            raise ValueError("a number")
        factor = float(match[1].lower().replace("d", "e")) * _MULTIPLES[match[2]]
        value = value * factor if operator == "*" else value / factor if factor else math.nan
    if not math.isfinite(value):
        raise ValueError("a number")
    return value


def read_integer(text: str) -> int:
    if re.fullmatch(r"[+-]?[0-9]{1,19}", text):  # a seed may have more digits than a float
        return int(text)
    try:
        if (value := read_number(text)).is_integer():
            return int(value)
    except ValueError:
        pass
    raise ValueError("a whole number")


def read_truth(text: str) -> bool:
    if text.lower() not in _TRUE + _FALSE:
        raise ValueError("True or False")
    return text.lower() in _TRUE


def read_word(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] in "'\"" else text


def read_words(text: str) -> list[str]:
    """A list with or without brackets and quotes. The commas within `--mur=0.5,1,2` do not divide it."""
    if text.startswith("--"):
        if _OPTION.sub("", text).strip(", "):
            raise ValueError("options such as --mur=0.5,1,2")
        return [option.rstrip(",") for option in _OPTION.findall(text)]
    return [word for groups in _WORD.findall(text) if (word := "".join(groups).strip())]


def read_table(text: str) -> dict[str, str]:
    """`{6: 100, 25: 50}`, or one entry as `6: 100` or `6 100`."""
    is_whole = text.startswith("{") and text.endswith("}")
    entries = filter(str.strip, text[1:-1].split(",")) if is_whole else [text]
    pairs = [re.split(r"\s*[:,]\s*|\s+", entry.strip()) for entry in entries]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("a table such as {6: 100}")
    return {read_word(key): read_word(value) for key, value in pairs}
