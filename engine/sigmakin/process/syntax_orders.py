"""The coupling orders of a process line, with the meaning that MadGraph gives them."""

import re
from typing import Literal, NamedTuple

from sigmakin.errors import ProcessError
from sigmakin.model.catalog import Model
from sigmakin.model.inputs import listing
from sigmakin.process.definition import OrderLimit

_CONSTRAINT = re.compile(
    r"(?<![^\s}])(?P<name>[A-Za-z]\w*)\s*(?P<squared>\^\s*2)?\s*"
    r"(?P<relation>[<>!=]+)\s*(?P<value>-?[0-9]+)(?![^\s/$])"
)
_RELATIONS: dict[str, Literal["<=", "==", ">"]] = {"=": "<=", "<=": "<=", "==": "==", ">": ">"}
_MAX_VALUE = 9999


class Orders(NamedTuple):
    amplitude: tuple[OrderLimit, ...]
    squared: tuple[OrderLimit, ...]
    words: tuple[str, ...]  # the canonical spelling


def extract_orders(line: str, model: Model) -> tuple[str, Orders]:
    """The line without its order constraints, and what they mean."""
    names = _order_names(model)
    limits: dict[tuple[bool, str, bool], OrderLimit] = {}

    def take(match: re.Match[str]) -> str:
        known = names.get(match["name"]) or names.get(match["name"].lower())
        after_arrow = ">" in line[: match.start()]
        if match["relation"] == ">" and not match["squared"] and not (known and after_arrow):
            return match[0]  # a particle, the arrow and a PDG code
        if not known:
            valid = listing([*model.interactions.orders, "WEIGHTED"], 12)
            raise ProcessError(f"model {model.name} has no coupling order {match['name']!r}; it has {valid}")
        name, counts_alphas = known
        if counts_alphas and match["squared"]:
            raise ProcessError(f"{match['name']} already counts powers in the squared amplitude; drop the ^2")
        squared = counts_alphas or bool(match["squared"])
        limit = _limit(match, name, 2 if counts_alphas else 1)
        if limits.setdefault((squared, name, limit.relation == ">"), limit) != limit:
            raise ProcessError(f"the coupling order {name} is given twice, with different values; keep one")
        return " "

    rest = _CONSTRAINT.sub(take, line)
    if stray := re.search(r"\S*[=<^]\S*", rest):
        raise ProcessError(
            f"cannot read {stray[0]!r}; coupling orders follow the particles and look like QED=2, QCD<=1 "
            "or QED^2==2"
        )
    amplitude = [limit for (squared, *_), limit in sorted(limits.items()) if not squared]
    interference = [limit for (squared, *_), limit in sorted(limits.items()) if squared]
    words = [f"{name}{relation}{value}" for name, relation, value in amplitude]
    words += [f"{name}^2{relation}{value}" for name, relation, value in interference]
    if all(limit.relation == ">" for limit in amplitude):
        # With no upper limit on amplitudes, MadGraph takes those of the squared amplitude.
        amplitude += [
            OrderLimit(name, "<=", value) for name, relation, value in interference if relation != ">"
        ]
    return rest, Orders(tuple(amplitude), tuple(interference), tuple(words))


def _limit(match: re.Match[str], name: str, scale: int) -> OrderLimit:
    if match["relation"] not in _RELATIONS:
        raise ProcessError(f"{match[0]!r} is not supported; a coupling order takes =, <=, == or >")
    value = int(match["value"])
    if value < 0:
        raise ProcessError(
            f"negative coupling orders, as in {match[0]!r}, are not supported; give the order itself"
        )
    if value * scale > _MAX_VALUE:
        raise ProcessError(f"{match[0][:40]!r} is too large; a coupling order is at most {_MAX_VALUE}")
    return OrderLimit(name, _RELATIONS[match["relation"]], value * scale)


def _order_names(model: Model) -> dict[str, tuple[str, bool]]:
    """Each spelling's order, and whether it counts powers of α rather than of the coupling."""
    orders = [*model.interactions.orders, "WEIGHTED"]
    names = {}
    for alias, order, counts_alphas in (
        ("ew", "QED", False),
        ("qed", "EW", False),
        ("aew", "QED", True),
        ("aew", "EW", True),
        ("as", "QCD", True),
    ):
        if order in orders:
            names[alias] = order, counts_alphas
    folded = [order.lower() for order in orders]
    # SMEFT models have orders that differ only by case, and those must be spelt exactly.
    names |= {order.lower(): (order, False) for order in orders if folded.count(order.lower()) == 1}
    return names | {order: (order, False) for order in orders}
