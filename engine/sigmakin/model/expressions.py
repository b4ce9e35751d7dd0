"""UFO's arithmetic expressions, vetted and compiled. Nothing but arithmetic and known functions can run."""

import ast
import cmath
import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from types import CodeType, SimpleNamespace
from typing import Any

from sigmakin.model.laurent import Evaluated, Laurent
from sigmakin.model.source import InternalParameter, SourceFunction
from sigmakin.model.varied import for_varied

Scope = dict[str, Any]
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")


class ExpressionError(ValueError):
    """Not plain arithmetic."""


def _sqrt(value: Evaluated) -> Evaluated:
    return value**0.5 if isinstance(value, Laurent) else cmath.sqrt(value)


def _complex(real: Evaluated, imaginary: Evaluated = 0.0) -> Evaluated:
    return real + 1j * imaginary


def _public(module: object) -> dict[str, Any]:
    own = {name: value for name, value in vars(module).items() if not name.startswith("_")} | {"sqrt": _sqrt}
    return {name: for_varied(name, value) for name, value in own.items()}


_CMATH = _public(cmath)
_ATTRIBUTES = {*_CMATH, "atan2", "fabs", "pow", "real", "imag", "conjugate"}
_BUILT_IN: Scope = _CMATH | {
    "__builtins__": {},
    "cmath": SimpleNamespace(**_CMATH),
    "math": SimpleNamespace(**_public(math)),
    "abs": abs,
    "complex": _complex,
    "complexconjugate": lambda z: z.conjugate(),
    "float": float,
    "im": lambda z: z.imag,
    "max": max,
    "min": min,
    "pow": pow,
    "re": lambda z: z.real,
}
_OPERATORS = (
    ast.Add,
    ast.Sub,
    ast.Mult,
    ast.Div,
    ast.Pow,
    ast.UAdd,
    ast.USub,
    ast.Not,
    ast.boolop,
    ast.cmpop,
)
_NODES = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call, ast.Load, *_OPERATORS)


def parse(text: str) -> ast.expr:
    """The syntax tree of an expression, with every whole number made a float."""
    try:
        tree = ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError) as error:
        raise ExpressionError("it is not a Python 3 expression") from error
    for node in ast.walk(tree):
        match node:
            case ast.Constant(value=int() | float() | complex() as number):
                node.value = number * 1.0  # 9**9**9 would otherwise never finish
            case ast.Name(id=name) if not name.startswith("__"):
                pass
            case ast.Attribute(attr=name) if name in _ATTRIBUTES:
                pass
            case _ if not isinstance(node, _NODES):
                raise ExpressionError(f"{ast.unparse(node)[:40] or type(node).__name__} is not arithmetic")
    return tree


def _compiled(tree: ast.expr) -> CodeType:
    return compile(ast.Expression(tree), "<model>", "eval")


@lru_cache(maxsize=1 << 16)
def _compiled_text(text: str) -> CodeType:
    return _compiled(parse(text))


def evaluate(expression: str | ast.expr, scope: Scope) -> Evaluated:
    """The value of a text, which is compiled only once, or of a tree from `parse`."""
    return eval(_compiled_text(expression) if isinstance(expression, str) else _compiled(expression), scope)


def new_scope(functions: Iterable[SourceFunction] = ()) -> Scope:
    """The functions that expressions may call. A model's own see its parameters, as in UFO."""
    scope = dict(_BUILT_IN)

    def define(function: SourceFunction) -> None:
        def call(*values: Evaluated) -> Evaluated:
            arguments = dict(zip(function.arguments, values, strict=True))
            return eval(_compiled_text(function.expression), scope, arguments)

        scope[function.name] = call

    for function in functions:
        define(function)
    return scope


def names_in(expression: str) -> list[str]:
    """The names of the parameters and functions that it uses."""
    return _NAME.findall(expression)


def substituted(expression: str, replacement: Callable[[str], str]) -> str:
    """The expression with the replacement of each of its names."""
    return _NAME.sub(lambda name: replacement(name[0]), expression)


def in_order_of_use(parameters: Sequence[InternalParameter]) -> tuple[InternalParameter, ...]:
    """Hand-edited models define some parameters after those that use them, and MadGraph often copes."""
    by_name = {parameter.name: parameter for parameter in parameters}
    uses = {
        name: [word for word in names_in(parameter.expression) if word in by_name]
        for name, parameter in by_name.items()
    }
    position = {name: index for index, name in enumerate(by_name)}
    if all(position[used] < position[name] for name in uses for used in uses[name]):
        return tuple(parameters)
    try:
        return tuple(by_name[name] for name in TopologicalSorter(uses).static_order())
    except CycleError:
        return tuple(parameters)  # only the processes that need a circular definition are refused
