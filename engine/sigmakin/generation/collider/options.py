"""Checks of the JSON values that beams and scales are made of."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

from sigmakin.errors import InputError


def checked_object(subject: str, given: object, keys: Collection[str]) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{subject} is {given!r:.40}; give an object with any of {', '.join(keys)}")
    for key in given:
        if key not in keys:
            raise InputError(f"{subject} has no setting {key!r:.40}; choose from {', '.join(keys)}")
    return given


def checked_number(subject: str, given: object, lowest: float, highest: float) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not lowest <= given <= highest:  # type: ignore[operator]
        raise InputError(f"{subject} is {given!r:.40}; give a number from {lowest:g} to {highest:g}")
    return float(given)
