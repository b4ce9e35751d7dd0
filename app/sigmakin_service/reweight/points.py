"""Turns a parameter point, as the user gives it, into a hypothesis."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sigmakin.errors import ParameterError
from sigmakin.model.inputs import CARD_PRECISION
from sigmakin.model.slha import read_card
from sigmakin_service.madgraph.param_card import read_param_card
from sigmakin_service.reweight.hypothesis import Hypothesis

Assignments = list[tuple[str, float | str]]  # a width may be "Auto"

_ALPHA_S = "SMINPUTS", (3,)  # its place in every SLHA card


def new_point(
    old: Hypothesis,
    changed: Hypothesis,
    given: Path | Assignments,
    common: Assignments,
    warn: Callable[[str], None],
) -> Hypothesis:
    """`changed` has the new processes and model, and still the file's own parameters.

    `given` is this point's card or its changes, and `common` has the changes of all points.
    """
    path, own = (given, []) if isinstance(given, Path) else (None, given)
    parameters = _checked([*own, *common])
    words = [f"model {changed.model}"] * (changed.model != old.model)
    words += [f"'{line.text}'" for line in changed.processes if changed.processes != old.processes]
    words += [str(path)] * bool(path)
    words += [f"{name}={x if isinstance(x, str) else format(x, '.15g')}" for name, x in parameters.items()]
    if not words:
        raise ParameterError("there is no new parameter point; give --set, --point or --param-card")
    card = read_param_card(path) if path else old.param_card
    if path and _differ_in_alpha_s(old.param_card, card, path):
        warn(f"{path} has another aS than the file's card, but each event keeps the α_s that it has")
    return replace(changed, name=" ".join(words), param_card=card, parameters=parameters)


def _checked(assignments: Assignments) -> dict[str, float | str]:
    names = [name for name, _ in assignments]
    for name in names:
        if names.count(name) > 1:
            raise ParameterError(f"{name} is set twice in one point; give each point its own --point")
        if name.lower() == "as":
            raise ParameterError(f"{name} cannot be changed: each event keeps the α_s that the file gives it")
    return dict(assignments)


def _differ_in_alpha_s(old: str | None, new: str | None, path: Path) -> bool:
    before = _alpha_s(old, "the file's own card")
    after = _alpha_s(new, str(path))
    return bool(before and after) and not math.isclose(before, after, rel_tol=CARD_PRECISION)


def _alpha_s(card: str | None, name: str) -> float:
    """0 if the card has none."""
    try:
        entries = read_card(card, {}).get(_ALPHA_S) if card else None
        return entries[0].number("aS") if entries else 0.0
    except ParameterError as error:
        raise ParameterError(f"{name}: {error}") from error
