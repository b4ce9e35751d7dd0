"""The option `variations`, whose keys are the arguments of MadGraph's `systematics`."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sigmakin.errors import InputError

OWN_SCALE = -1  # the `dyn` that keeps the scales with which the event was generated
DYNAMICAL_NAMES = {1: "sum pt", 2: "HT", 3: "HT/2", 4: "sqrts"}  # as `systematics` calls them
VARIED = ("mur", "muf", "alps", "dyn", "pdf")
_LARGEST_FACTOR = 1000
_PLACEHOLDER = re.compile(r"%%|%\((mur|muf|alps|dyn|pdf|id)\)[0-9]{0,2}(\.[0-9])?[sdifeg]|%\([sn]\)s")


class VariationOptions(NamedTuple):
    mur: Sequence[float] = (0.5, 1.0, 2.0)  # factors on the renormalisation scale
    muf: Sequence[float] = (0.5, 1.0, 2.0)  # on the factorisation scale
    alps: Sequence[float] = (1.0,)  # on the scales of the emissions, in MLM merging
    dyn: Sequence[int] = (OWN_SCALE, *DYNAMICAL_NAMES)
    pdf: Sequence[str] = ("errorset",)
    together: Sequence[Sequence[str]] = (("mur", "muf", "dyn"),)  # what is varied in all combinations
    start_id: int = 1
    weight_format: str | None = None
    weight_info: str | None = None

    @classmethod
    def of(cls, option: Mapping[str, Any]) -> "VariationOptions":
        if not isinstance(option, Mapping):
            raise InputError(f"variations is {option!r:.80}; give an object, such as {{}} for the defaults")
        for key, value in option.items():
            if key not in _RULES:
                raise InputError(f"variations has the unknown key {key!r:.40}; it takes {', '.join(_RULES)}")
            is_valid, accepted = _RULES[key]
            if not is_valid(value):
                raise InputError(f"{key} of the variations is {value!r:.80}; give {accepted}")
        return cls(**option)


def variation_option(arguments: Sequence[str]) -> dict[str, Any]:
    """The option that a run card's `systematics_arguments` stand for."""
    option: dict[str, Any] = {}
    for argument in filter(None, map(str.strip, arguments)):
        name, _, text = argument.partition("=")
        key, text = name.replace("-", ""), text.strip().strip("'\"")
        if key not in _RULES:
            raise InputError(
                f"systematics_arguments has {argument!r:.60}, which is not supported; "
                f"it takes --{', --'.join(_RULES)}"
            )
        words = [word.strip() for word in text.split(",")]
        try:
            if key in VARIED:
                read = {"pdf": str, "dyn": int}.get(key, float)
                option.setdefault(key, []).extend(map(read, words))
            elif key == "together":
                option.setdefault(key, []).append(words)
            else:
                option[key] = int(text) if key == "start_id" else text
        except ValueError as error:
            raise InputError(f"systematics_arguments has {argument!r:.60}; give {_RULES[key][1]}") from error
    VariationOptions.of(option)
    return option


def _list_of(is_valid: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list | tuple) and len(value) > 0 and all(map(is_valid, value))


def _is_factor(value: Any) -> bool:
    return type(value) in (int, float) and 1 / _LARGEST_FACTOR <= value <= _LARGEST_FACTOR


def _is_format(value: Any) -> bool:
    is_text = type(value) is str and 0 < len(value) <= 200 and value.isprintable()
    return is_text and "%" not in _PLACEHOLDER.sub("", value)


_FACTORS = _list_of(_is_factor), f"a list of factors from {1 / _LARGEST_FACTOR} to {_LARGEST_FACTOR}"
_FORMAT = _is_format, "a text with placeholders, such as MUR%(mur).1f_MUF%(muf).1f_PDF%(pdf)i"
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(("mur", "muf", "alps"), _FACTORS),
    "dyn": (
        _list_of(lambda value: type(value) is int and value in (OWN_SCALE, *DYNAMICAL_NAMES)),
        "a list of the scale choices -1, 1, 2, 3 and 4",
    ),
    "pdf": (
        _list_of(lambda value: type(value) in (str, int)),
        "a list of errorset, central, SET or SET@MEMBER",
    ),
    "together": (_list_of(_list_of(VARIED.__contains__)), f"lists of names from {', '.join(VARIED)}"),
    "start_id": (lambda value: type(value) is int and 0 <= value < 10**9, "a whole number, not negative"),
    **dict.fromkeys(("weight_format", "weight_info"), _FORMAT),
}
