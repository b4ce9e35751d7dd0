"""Scans of parameters, such as `scan:[100, 200]` and `scan1:[10**x for x in range(3)]`.

MadGraph hands the text to Python's `eval`. Here it is only interpreted, so that a card can run no code.
"""

import ast
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from sigmakin.errors import ParameterError

MOST_POINTS = 10_000

_SCAN = re.compile(r"scan\s*(\d{0,9})\s*:\s*(.{1,20000})", re.IGNORECASE)
_MOST_STEPS = 50 * MOST_POINTS
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"float": float, "int": int, "abs": abs, "pow": math.pow}
_FUNCTIONS |= {f"math.{name}": getattr(math, name) for name in ("sqrt", "exp", "log", "log10", "pow")}


class Scan(NamedTuple):
    group: str  # scans of one group advance together; those without one are combined in every way
    values: tuple[float, ...]


def is_scan(text: str) -> bool:
    return text.lower().startswith("scan")


def read_scan(text: str) -> Scan:
    try:
        if not (match := _SCAN.fullmatch(text)):
            raise ValueError
        values = tuple(map(float, _Interpreter().value(ast.parse(match[2], mode="eval").body, {})))
        if not 0 < len(values) <= MOST_POINTS or not all(map(math.isfinite, values)):
            raise ValueError
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError):
        raise ParameterError(
            f"{text[:60]!r} is not a scan of 1 to {MOST_POINTS} numbers, such as scan:[100, 200], "
            "scan:range(100, 300, 50) or scan:[10**x for x in range(3)]"
        ) from None
    return Scan(match[1], values)


def scan_points(scans: Mapping[str, Scan]) -> Iterator[dict[str, float]]:
    """The values of each point by name. Without any scan there is one point, which is empty."""
    groups: dict[str, dict[str, tuple[float, ...]]] = {}
    for name, scan in scans.items():
        groups.setdefault(scan.group or name, {})[name] = scan.values
    axes = []
    for group in groups.values():
        if len(set(map(len, group.values()))) > 1:
            raise ParameterError(
                f"{' and '.join(group)} are scanned together, but over lists of unequal length"
            )
        axes.append([dict(zip(group, row, strict=True)) for row in zip(*group.values(), strict=True)])
    if (points := math.prod(map(len, axes))) > MOST_POINTS:
        raise ParameterError(f"the scan has {points} points; the limit is {MOST_POINTS}")
    for parts in itertools.product(*axes):
        yield {name: value for part in parts for name, value in part.items()}


class _Interpreter:
    """Numbers are floats, so none grows without bound, and the steps are counted."""

    def __init__(self) -> None:
        self._steps = 0

    def value(self, node: ast.expr, names: Mapping[str, float]) -> Any:
        self._spend(1)
        match node:
            case ast.Constant(int() | float() as number):
                return float(number)
            case ast.Name(name) if name in names:
                return names[name]
            case ast.List(items) | ast.Tuple(items):
                return [self.value(item, names) for item in items]
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.value(operand, names))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.value(left, names), self.value(right, names))
            case ast.ListComp(item, [ast.comprehension(ast.Name(name), source, [])]):
                return [self.value(item, {**names, name: each}) for each in self.value(source, names)]
            case ast.Call(function, arguments, []):
                return self._call(ast.unparse(function), [self.value(each, names) for each in arguments])
        raise ValueError

    def _call(self, name: str, arguments: list[Any]) -> Any:
        if name == "range" and all(each == int(each) for each in arguments):
            numbers = range(*map(int, arguments))
            self._spend(len(numbers))
            return list(map(float, numbers))
        if name == "list":
            return list(*arguments)
        if name not in _FUNCTIONS:
            raise ValueError
        return float(_FUNCTIONS[name](*arguments))

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise ValueError
