"""Numbers as Fortran's list-directed input, `read(unit, *)`, takes them. The LHE format is defined by it."""

import math
import re
from collections.abc import Sequence

# An optional repeat count, a number whose exponent may lack its letter, and a separator.
_VALUE = re.compile(
    rb"\s*(?:([1-9]\d{0,8})\*)?([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:(?:[edq]|(?=[+-]))([+-]?\d+))?"
    rb"(?:\s*,|\s|$|(?=[/<]))",
    re.IGNORECASE,
)


def read_values(lines: Sequence[bytes], start: int, count: int) -> tuple[list[float], int]:
    """`count` numbers from `lines[start:]`, and the next line's index. The rest of the last is passed over.

    Fewer come back if something else comes first, such as text or a value left empty between commas.
    """
    values: list[float] = []
    for index in range(start, len(lines)):
        line, position = lines[index], 0
        while len(values) < count and (match := _VALUE.match(line, position)):
            value = float(match[2] + b"e" + (match[3] or b"0"))
            if not math.isfinite(value):
                break
            values += [value] * min(int(match[1] or 1), count - len(values))
            position = match.end()
        if len(values) == count or line[position:].strip():
            return values, index + 1
    return values, len(lines)
