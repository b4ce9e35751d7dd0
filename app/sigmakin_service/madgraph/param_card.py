"""Reads a card from a file, and takes a param card from any file that holds one."""

import gzip
import zlib
from pathlib import Path

from sigmakin.errors import InputError, ParameterError
from sigmakin_service.madgraph.sections import MAX_HEADER_BYTES, section


def read_card_text(path: Path, subject: str, fault: type[InputError] = InputError) -> str:
    """A card, a script, or an LHE file up to its events. A name that ends in .gz means gzip."""
    try:
        text = _up_to_the_events(path)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise fault(f"cannot read the {subject} {path}: {cause}") from error
    if "\0" in text:
        raise fault(
            f"the {subject} {path} is not text; expected ASCII or UTF-8, or gzip with a name that ends in .gz"
        )
    return text


def read_param_card(path: Path) -> str:
    """The SLHA text of a card, a banner or an LHE file."""
    text = read_card_text(path, "param card", ParameterError)
    card = section(text, "slha")
    if not card and "<LesHouchesEvents" in text:
        raise ParameterError(f"the header of {path} holds no param card in <slha>")
    return card or text


def _up_to_the_events(path: Path) -> str:
    lines, room = [], MAX_HEADER_BYTES
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:  # only comments exceed ASCII
        while line := file.readline(room):
            lines.append(line)
            room -= len(line)
            if "</init>" in line or "\0" in line:
                break
    return "".join(lines)
