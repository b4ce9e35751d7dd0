"""Takes a param card from any file that holds one."""

import gzip
import zlib
from pathlib import Path

from sigmakin.errors import ParameterError
from sigmakin_service.madgraph.sections import MAX_HEADER_BYTES, section


def read_param_card(path: Path) -> str:
    """The SLHA text of a card, a banner or an LHE file. A name that ends in .gz means gzip."""
    try:
        text = _up_to_the_events(path)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise ParameterError(f"cannot read the param card {path}: {cause}") from error
    if "\0" in text:
        raise ParameterError(
            f"the param card {path} is not text; expected SLHA or LHE in ASCII or UTF-8, "
            "or gzip with a name that ends in .gz"
        )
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
