"""Brings a function of scalar products of momenta into the few operations that a kernel can compute.

Each part of it that holds no momentum becomes a constant, which is computed once for a parameter point.
"""

import ast
import copy
import re
from collections.abc import Iterable, Mapping

from sigmakin.model.expressions import ExpressionError, names_in, parse
from sigmakin.model.source import FormFactor, SourceFunction
from sigmakin.model.structures import UnsupportedStructureError

_SCALAR_PRODUCT = re.compile(r"p(\d+)_dot_p(\d+)")
_LONGEST = 50_000  # characters; functions that call one another can grow without bound
# What remains besides arithmetic and whole powers. `less` gives 0 or 1, and `where` tests for non-zero.
_PRIMITIVES = {"sqrt": 1, "exp": 1, "log": 1, "re": 1, "im": 1, "abs": 1, "less": 2, "where": 3}
_DEFINITIONS = {
    "complex": "x + 1j*y",
    "complexconjugate": "re(x) - 1j*im(x)",
    "float": "re(x)",
    "fabs": "abs(x)",
    "pow": "x**y",
    "max": "where(less(x, y), y, x)",
    "min": "where(less(x, y), x, y)",
    "log10": "log(x)/log(10)",
    "sinh": "(exp(x) - exp(-x))/2",
    "cosh": "(exp(x) + exp(-x))/2",
    "tanh": "1 - 2/(exp(2*x) + 1)",
    "sin": "-1j*sinh(1j*x)",
    "cos": "cosh(1j*x)",
    "tan": "sin(x)/cos(x)",
    "atan": "0.5j*(log(1 - 1j*x) - log(1 + 1j*x))",
    "asin": "-1j*log(1j*x + sqrt(1 - x**2))",
    "acos": "cmath.pi/2 - asin(x)",
}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_COMPARISONS = {
    ast.Lt: "less({0}, {1})",
    ast.Gt: "less({1}, {0})",
    ast.LtE: "(1 - less({1}, {0}))",
    ast.GtE: "(1 - less({0}, {1}))",
    ast.Eq: "(1 - less(0, abs({0} - {1})))",
    ast.NotEq: "less(0, abs({0} - {1}))",
}


def scalar_product(first: int, second: int) -> str:
    """Its name in a form factor, for two legs that count from 0."""
    return f"p{min(first, second)}_dot_p{max(first, second)}"


def scalar_products_in(expression: str) -> dict[str, tuple[int, int]]:
    """By name, the two legs of each."""
    found = filter(None, map(_SCALAR_PRODUCT.fullmatch, names_in(expression)))
    return {name[0]: (int(name[1]), int(name[2])) for name in found}


def has_momenta(expression: str) -> bool:
    return bool(scalar_products_in(expression))


def form_factor(expression: str, functions: Iterable[SourceFunction]) -> FormFactor:
    """`functions` are the model's own, which are written out where their arguments hold momenta."""
    reduction = _Reduction({function.name: function for function in functions})
    try:
        return FormFactor(reduction.text(parse(expression)), tuple(reduction.constants))
    except (ExpressionError, RecursionError) as error:
        raise UnsupportedStructureError(f"the form factor {expression[:60]}") from error


class _Reduction:
    def __init__(self, functions: Mapping[str, SourceFunction]) -> None:
        self._functions = functions
        self.constants: dict[str, str] = {}  # the name of each in the form factor

    def text(self, node: ast.expr) -> str:
        source = ast.unparse(node)
        if isinstance(node, ast.Constant):
            return source
        if not has_momenta(source):
            return self.constants.setdefault(source, f"c{len(self.constants)}")
        if len(source) > _LONGEST or len(reduced := self._varying(node)) > _LONGEST:
            raise ExpressionError("it is too long")
        return reduced

    def _varying(self, node: ast.expr) -> str:
        match node:
            case ast.Name(id=name):
                return name
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign):
                return f"({'-' * isinstance(sign, ast.USub)}{self.text(node.operand)})"
            case ast.BinOp(op=ast.Pow()):
                return self._power(self.text(node.left), node.right)
            case ast.BinOp(op=operator):
                return f"({self.text(node.left)} {_OPERATORS[type(operator)]} {self.text(node.right)})"
            case ast.Compare(left=left, ops=[relation], comparators=[right]) if (
                type(relation) in _COMPARISONS
            ):
                return _COMPARISONS[type(relation)].format(self.text(left), self.text(right))
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return f"where({self.text(test)}, {self.text(body)}, {self.text(otherwise)})"
            case ast.Attribute(attr="real" | "imag" as part):
                return f"{part[:2]}({self.text(node.value)})"
            case ast.Call(func=ast.Attribute(value=number, attr="conjugate"), args=[]):
                return self._built_in("complexconjugate", [number])
            case ast.Call(func=ast.Name(id=name)) if name in self._functions:
                own = self._functions[name]
                return self._written_out(own.expression, own.arguments, node.args)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(value=ast.Name(), attr=name)):
                return self._built_in(name, node.args)
        raise ExpressionError("it is not arithmetic")

    def _power(self, base: str, exponent: ast.expr) -> str:
        whole = re.fullmatch(r"(-?\d\d?)\.0", ast.unparse(exponent))
        if whole:
            return f"({base}**{whole[1]})"
        return f"where({base}, exp({self.text(exponent)} * log({base})), 0)"

    def _built_in(self, name: str, arguments: list[ast.expr]) -> str:
        if _PRIMITIVES.get(name) == len(arguments):
            return f"{name}({', '.join(map(self.text, arguments))})"
        if name not in _DEFINITIONS:
            raise UnsupportedStructureError(
                f"a form factor with the function {name}, for which the model gives no expression"
            )
        names = sorted({"x", "y"}.intersection(names_in(_DEFINITIONS[name])))
        return self._written_out(_DEFINITIONS[name], names, arguments)

    def _written_out(self, body: str, names: Iterable[str], arguments: list[ast.expr]) -> str:
        names = list(names)
        if len(names) != len(arguments):
            raise ExpressionError("a function has the wrong number of arguments")
        return self.text(_Substitution(dict(zip(names, arguments, strict=True))).visit(parse(body)))


class _Substitution(ast.NodeTransformer):
    def __init__(self, values: Mapping[str, ast.expr]) -> None:
        self._values = values

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return copy.deepcopy(self._values.get(node.id, node))
