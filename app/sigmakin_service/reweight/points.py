"""Turns a parameter point, as the user gives it, into a hypothesis."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sigmakin.errors import InputError, ParameterError
from sigmakin.model.inputs import AUTO, CARD_PRECISION, listing
from sigmakin.model.slha import read_card
from sigmakin_service.madgraph.param_card import read_param_card
from sigmakin_service.madgraph.param_settings import ParamSettings
from sigmakin_service.reweight.hypothesis import Hypothesis, NewWeight

Assignments = list[tuple[str, float | str]]  # a width may be "Auto"

ALPHA_S = "aS"
_ALPHA_S_PLACE = "SMINPUTS", (3,)  # in every SLHA card


def new_point(
    old: Hypothesis,
    changed: Hypothesis,
    given: Path | Assignments,
    common: Assignments,
    warn: Callable[[str], None],
) -> Hypothesis:
    """`changed` has the new processes and model, and still the file's own parameters.

    `given` is this point's card or its changes, and `common` has the changes of all points. The point's name
    is empty if nothing changes.
    """
    path, own = (given, []) if isinstance(given, Path) else (None, given)
    point = replace(changed, parameters=_checked([*own, *common]))
    if path:
        point = replace(point, param_card=read_param_card(path))
        warn_of_alpha_s(old, point.param_card, str(path), warn)
    return replace(point, name=described(old, point, [str(path)] * bool(path)))


def described(old: Hypothesis, new: Hypothesis, card_files: Sequence[str]) -> str:
    words = [f"model {new.model}"] * (new.model != old.model)
    words += [f"'{line.text}'" for line in new.processes if new.processes != old.processes]
    values = [
        f"{name}={x if isinstance(x, str) else format(x, '.15g')}" for name, x in new.parameters.items()
    ]
    return " ".join([*words, *card_files, *values])


def as_changes_to(base: ParamSettings, point: Hypothesis) -> Hypothesis:
    """The same point, with the card of `base`."""
    if point.param_card == base.card:
        return point
    own, given = base.copy(), {name.lower() for name in point.parameters}
    own.replace_card(point.param_card)
    changes = {
        name: AUTO if value is None else value
        for name, value in own.card_values.items()
        if name.lower() not in given and (value is None or value != base.card_values.get(name))
    }
    return replace(point, param_card=base.card, parameters=changes | dict(point.parameters))


def common_point(weights: Sequence[NewWeight], names: Sequence[str]) -> tuple[NewWeight, list[str]]:
    """What the weights share, and the parameters of the one polynomial that gives them all.

    Those are `names`, or without any, the parameters in which the weights differ.
    """
    first = weights[0].hypothesis
    for each in weights:
        own = replace(each.hypothesis, name=first.name, parameters=first.parameters)
        if (own, each.treatment) != (first, weights[0].treatment):
            raise InputError(
                f"{each.hypothesis.name} has another model, process, param card or `change` than "
                f"{first.name}, so no one polynomial gives both"
            )
    points = [each.hypothesis.parameters for each in weights]
    given = dict.fromkeys(name for point in points for name in point)
    varied = [name for name in given if any(point.get(name) != points[0].get(name) for point in points)]
    lowered = {name.lower() for name in names}
    if names and (others := [name for name in varied if name.lower() not in lowered]):
        raise InputError(f"the points differ in {listing(others)} too; add those to --polynomial")
    if not (names := names or varied):
        raise InputError("--polynomial needs names, as in --polynomial ctG,cG, or points that differ")
    return weights[0], list(names)


def _checked(assignments: Assignments) -> dict[str, float | str]:
    names = [name for name, _ in assignments]
    for name in names:
        if names.count(name) > 1:
            raise ParameterError(f"{name} is set twice in one point; give each point its own --point")
        if name.lower() == ALPHA_S.lower():
            raise ParameterError(f"{name} cannot be changed: each event keeps the α_s that the file gives it")
    return dict(assignments)


def warn_of_alpha_s(old: Hypothesis, card: str | None, file: str, warn: Callable[[str], None]) -> None:
    before, after = _alpha_s(old.param_card, "the file's own card"), _alpha_s(card, file)
    if before and after and not math.isclose(before, after, rel_tol=CARD_PRECISION):
        warn(f"{file} has another aS than the file's card, but each event keeps the α_s that it has")


def _alpha_s(card: str | None, name: str) -> float:
    """0 if the card has none."""
    try:
        entries = read_card(card, {}).get(_ALPHA_S_PLACE) if card else None
        return entries[0].number(ALPHA_S) if entries else 0.0
    except ParameterError as error:
        raise ParameterError(f"{name}: {error}") from error
