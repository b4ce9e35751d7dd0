"""Takes the scalar factors out of a Lorentz structure: parameters, and functions of the momenta.

A structure such as `Lam**2/(Lam**2 + P(-1,3)**2) * Metric(1,2)` becomes a sum of parts, each of which is a
constant × a function of scalar products × a structure with plain numbers as its coefficients.
"""

import ast
import copy
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from sigmakin.model.expressions import names_in
from sigmakin.model.form_factors import has_momenta, scalar_product
from sigmakin.model.model import Factor, Product, Structure
from sigmakin.model.structures import LORENTZ_TENSORS, NUMBER_NAMES, Expansion, UnsupportedStructureError


class StructurePart(NamedTuple):
    """Each is the text of an expression, or empty for a factor that is absent."""

    constant: str
    form_factor: str
    tensors: str


@lru_cache(maxsize=1 << 14)
def structure_parts(text: str) -> tuple[StructurePart, ...]:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for coefficient, factors in _WithScalars("Lorentz", LORENTZ_TENSORS).of(text):
        scalars = sorted(factor.name for factor in factors if not factor.indices)
        constant, form_factor = (
            "*".join(scalar for scalar in scalars if has_momenta(scalar) == varies)
            for varies in (False, True)
        )
        tensors = [f"{name}({', '.join(map(str, indices))})" for name, indices in factors if indices]
        groups[constant, form_factor].append("*".join([_number_text(coefficient), *tensors]))
    return tuple(StructurePart(*key, " + ".join(products)) for key, products in groups.items())


class _WithScalars(Expansion):
    """Keeps a scalar factor as a `Factor` without indices, whose name is its text."""

    def _expand(self, node: ast.expr) -> Structure:
        if _is_number(node) or _is_tensor(node):
            return super()._expand(node)
        if not _has_tensors(node) or not isinstance(node, ast.BinOp | ast.UnaryOp):
            return _scalar(self._text(node))
        match node:
            case ast.BinOp(op=ast.Div()) if not _is_number(node.right):
                return self._multiply(self._expand(node.left), _scalar(f"1/({self._text(node.right)})"))
            case ast.BinOp(op=ast.Pow()) if not self._is_count(node.right):
                return _scalar(f"({self._text(node.left)})**({self._text(node.right)})")
        return super()._expand(node)

    def _is_count(self, node: ast.expr) -> bool:
        return _is_number(node) and self._number(node) in range(100)

    def _text(self, node: ast.expr) -> str:
        """A scalar in terms of scalar products. Brackets are kept where possible, to keep the digits."""
        if not _has_tensors(node):
            return ast.unparse(node)
        operands = (node.left, node.right) if isinstance(node, ast.BinOp) else ()
        if _is_tensor(node) or not all(self._is_closed(self._expand(each)) for each in operands):
            return " + ".join(map(self._product_text, self._expand(node))) or "0"
        rewritten = copy.copy(node)
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(rewritten, field, [self._child(each) for each in value])
            else:
                setattr(rewritten, field, self._child(value))
        return ast.unparse(rewritten)

    def _child(self, node: object) -> object:
        if isinstance(node, ast.expr) and _has_tensors(node):
            return ast.parse(self._text(node), mode="eval").body
        return node

    def _is_closed(self, structure: Structure) -> bool:
        return all(uses == 2 for product in structure for uses in self._summed(product).values())

    def _product_text(self, product: Product) -> str:
        """Of momenta that are contracted in pairs, directly or by a metric."""
        texts = [_number_text(product.coefficient)]
        joined = {i: j for name, own in product.factors if name == "Metric" for i, j in [own]}
        legs: dict[int, list[int]] = defaultdict(list)
        for name, indices in product.factors:
            if not indices:
                texts.append(name)
            elif name == "P":
                legs[joined.get(indices[0], indices[0])].append(indices[1])
        are_paired = all(index < 0 and len(pair) == 2 and min(pair) > 0 for index, pair in legs.items())
        others = {name for name, indices in product.factors if indices} - {"P", "Metric"}
        if others or not are_paired or not legs.keys() >= set(joined.values()):
            raise UnsupportedStructureError("a function of anything but scalar products of momenta")
        return "*".join([*texts, *(scalar_product(first - 1, second - 1) for first, second in legs.values())])


def _scalar(text: str) -> Structure:
    return (Product(1 + 0j, (Factor(f"({text})", ()),)),)


def _number_text(number: complex) -> str:
    return f"({number!r})" if number.imag else f"({number.real!r})"


def _is_number(node: ast.expr) -> bool:
    return set(names_in(ast.unparse(node))) <= NUMBER_NAMES


def _is_tensor(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in LORENTZ_TENSORS


def _has_tensors(node: ast.expr) -> bool:
    return any(map(_is_tensor, ast.walk(node)))
