"""Checks a table that the caller gives, and pairs its rows with the process's own."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sigmakin.errors import ProcessError


def check_nesting(given: Any, depth: int, name: str) -> None:
    if not isinstance(given, list | tuple if depth else int):
        wanted = "a list" if depth else "a whole number"
        raise ProcessError(f"numbering: {name} holds {str(given)[:40]!r} where {wanted} belongs")
    for item in given if depth else ():  # type: ignore[union-attr]
        check_nesting(item, depth - 1, name)


def match(name: str, own: Sequence[Any], given: Sequence[Any]) -> dict[int, int]:
    """Pair equal rows up, in order where there are repeats. A given row of None is a placeholder.

    Returns the given row's number for each of the process's own.
    """
    places = defaultdict(list)
    for number, row in enumerate(own):
        places[row].append(number)
    new = {}
    for number, row in enumerate(given):
        if row is not None:
            if not places[row]:
                raise ProcessError(
                    f"numbering: row {number} of {name} is repeated, or not one of the process's {len(own)}"
                )
            new[places[row].pop(0)] = number
    if len(new) != len(own):
        raise ProcessError(f"numbering: {name} has {len(new)} rows, but the process has {len(own)}")
    return new
