"""UFO's arithmetic expressions, vetted and compiled. Nothing but arithmetic and known functions can run."""

import ast
import cmath
import math
from collections.abc import Iterable
from functools import lru_cache
from types import CodeType, SimpleNamespace
from typing import Any

from sigmakin.model.laurent import Evaluated, Laurent
from sigmakin.model.source import SourceFunction

Scope = dict[str, Any]


class ExpressionError(ValueError):
    """Not plain arithmetic."""


def _sqrt(value: Evaluated) -> Evaluated:
    return value**0.5 if isinstance(value, Laurent) else cmath.sqrt(value)


def _complex(real: Evaluated, imaginary: Evaluated = 0.0) -> Evaluated:
    return real + 1j * imaginary


def _public(module: object) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}


_CMATH = _public(cmath) | {"sqrt": _sqrt}
_ATTRIBUTES = {*_CMATH, "atan2", "fabs", "pow", "real", "imag", "conjugate"}
_BUILT_IN: Scope = _CMATH | {
    "__builtins__": {},
    "cmath": SimpleNamespace(**_CMATH),
    "math": SimpleNamespace(**_public(math) | {"sqrt": _sqrt}),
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
