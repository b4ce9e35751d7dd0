"""Expands UFO's colour and Lorentz structures into sums of products of the tensors the compiler knows."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from itertools import count

from sigmakin.model.expressions import ExpressionError, evaluate, new_scope, parse
from sigmakin.model.model import FERMION, SCALAR, TENSOR, VECTOR, VECTOR_SPINOR, Factor, Product, Structure

# The kind of each index of a tensor: vector, spinor, colour, or the leg whose momentum it is.
LORENTZ_TENSORS = {
    "P": "vp",
    "Metric": "vv",
    "Epsilon": "vvvv",
    "Gamma": "vss",
    "Gamma5": "ss",
    "ProjM": "ss",
    "ProjP": "ss",
    "Identity": "ss",
    "C": "ss",
    "Sigma": "vvss",
    "PSlash": "ssp",
}
# The kind of each index of a leg, and what UFO adds to the leg's number to name it.
_LEG_INDICES = {
    SCALAR: (),
    FERMION: (("s", 0),),
    VECTOR: (("v", 0),),
    VECTOR_SPINOR: (("v", 0), ("s", 0)),
    TENSOR: (("v", 1000), ("v", 2000)),
}
_NUMBER_FUNCTIONS = {"complex", "sqrt"}
NUMBER_NAMES = {*_NUMBER_FUNCTIONS, "cmath"}
_FIRST_FRESH_INDEX = -1001  # far from any that a model uses
_NAMED_INDEX = re.compile(r"""(['"])(\w+)\1""")  # early UFO models call summed indices 's1' or 'a1'

_TENSOR_CALL = re.compile(rf"\b({'|'.join(LORENTZ_TENSORS)})\s*\([^()]*\)")
_POSITIVE_INDEX = re.compile(r"(?<![\w'\"-])\d+\b")


class UnsupportedStructureError(ValueError):
    """Its text is a phrase that names the feature."""


@lru_cache(maxsize=1 << 14)
def lorentz_structure(text: str) -> Structure:
    return Expansion("Lorentz", LORENTZ_TENSORS).of(text)


@lru_cache(maxsize=1 << 14)
def fitting_structure(text: str, spins: tuple[int, ...]) -> Structure:
    """A Lorentz structure, in each product of which every index of every leg must stand once."""
    expected = Counter(
        (kind, leg + offset) for leg, spin in enumerate(spins, 1) for kind, offset in _LEG_INDICES[spin]
    )
    structure = lorentz_structure(text)
    for _, factors in structure:
        slots = [slot for name, own in factors for slot in zip(LORENTZ_TENSORS[name], own, strict=True)]
        if Counter(slot for slot in slots if slot[0] != "p" and slot[1] >= 0) != expected or any(
            kind == "p" and not 0 < leg <= len(spins) for kind, leg in slots
        ):
            raise UnsupportedStructureError(
                f"a Lorentz structure whose indices do not fit its legs ({text[:60]})"
            )
    return structure


def renumbered(text: str, numbers: Mapping[int, int]) -> str:
    """A Lorentz structure with new numbers for some of its tensors' positive indices."""

    def call(tensor: re.Match[str]) -> str:
        return _POSITIVE_INDEX.sub(lambda index: str(numbers.get(int(index[0]), index[0])), tensor[0])

    return _TENSOR_CALL.sub(call, text)


class Expansion:
    """Multiplies out a structure of one `space`. `tensors` gives the kind of each index of its tensors."""

    def __init__(self, space: str, tensors: Mapping[str, str]) -> None:
        self._space = space
        self._tensors = tensors
        self._fresh = count(_FIRST_FRESH_INDEX, -1)

    def of(self, text: str) -> Structure:
        try:
            products = self._expand(parse(self._with_numbered_indices(text)))
        except (ExpressionError, ArithmeticError) as error:
            raise UnsupportedStructureError(f"the {self._space} structure {text[:60]}") from error
        if any(uses != 2 for product in products for uses in self._summed(product).values()):
            raise UnsupportedStructureError(f"an unpaired index in the {self._space} structure {text[:60]}")
        return tuple(self._with_distinct_kinds(product) for product in products if product.coefficient)

    def _with_numbered_indices(self, text: str) -> str:
        numbers: defaultdict[str, int] = defaultdict(lambda: next(self._fresh))
        return _NAMED_INDEX.sub(lambda index: str(numbers[index[2]]), text)

    def _expand(self, node: ast.expr) -> Structure:
        match node:
            case ast.UnaryOp(op=ast.UAdd()):
                return self._expand(node.operand)
            case ast.UnaryOp(op=ast.USub()):
                return _scaled(self._expand(node.operand), -1)
            case ast.BinOp(op=ast.Add()):
                return self._expand(node.left) + self._expand(node.right)
            case ast.BinOp(op=ast.Sub()):
                return self._expand(node.left) + _scaled(self._expand(node.right), -1)
            case ast.BinOp(op=ast.Mult()):
                return self._multiply(self._expand(node.left), self._expand(node.right))
            case ast.BinOp(op=ast.Div()):
                return _scaled(self._expand(node.left), 1 / self._number(node.right))
            case ast.BinOp(op=ast.Pow()):
                return self._power(node.left, self._number(node.right))
            case ast.Call(func=ast.Name(id=name)) if name not in _NUMBER_FUNCTIONS:
                return self._tensor(name, node.args)
        return (Product(self._number(node), ()),)

    def _number(self, node: ast.expr) -> complex:
        if isinstance(node, ast.Constant):
            return complex(node.value)  # type: ignore[arg-type]
        # Any other name is the model's, even `e` or `tau`, which cmath has too.
        scope = {name: value for name, value in new_scope().items() if name in NUMBER_NAMES}
        try:
            return complex(evaluate(node, scope | {"__builtins__": {}}))  # type: ignore[arg-type]
        except (NameError, TypeError) as error:
            raise UnsupportedStructureError(f"the {self._space} factor {ast.unparse(node)[:60]}") from error

    def _power(self, base: ast.expr, exponent: complex) -> Structure:
        factor = self._expand(base)
        if not any(product.factors for product in factor):
            return (Product(sum(product.coefficient for product in factor) ** exponent, ()),)
        if exponent.imag or exponent.real < 0 or exponent.real % 1:
            raise UnsupportedStructureError(f"a fractional or negative power of {ast.unparse(base)[:60]}")
        result: Structure = (Product(1 + 0j, ()),)
        for _ in range(int(exponent.real)):
            result = self._multiply(result, factor)
        return result

    def _tensor(self, name: str, arguments: list[ast.expr]) -> Structure:
        if len(self._tensors.get(name, "")) != len(arguments) or not arguments:
            raise UnsupportedStructureError(f"the {self._space} factor {name}")
        try:
            indices = tuple(int(ast.literal_eval(argument)) for argument in arguments)
        except (ValueError, TypeError) as error:
            raise ExpressionError("an index is not a number") from error
        if name == "PSlash":
            row, column, leg = indices
            mu = next(self._fresh)
            return (Product(1 + 0j, (Factor("P", (mu, leg)), Factor("Gamma", (mu, row, column)))),)
        if name == "Sigma":  # ALOHA's is i/4 [γ^μ, γ^ν], half the textbook σ^μν
            mu, nu, row, column = indices
            inner = next(self._fresh)
            return tuple(
                Product(weight, (Factor("Gamma", (a, row, inner)), Factor("Gamma", (b, inner, column))))
                for weight, a, b in ((0.25j, mu, nu), (-0.25j, nu, mu))
            )
        return (Product(1 + 0j, (Factor(name, indices),)),)

    def _multiply(self, left: Structure, right: Structure) -> Structure:
        products = []
        for first in left:
            for second in right:
                first_apart = self._kept_apart(first, second)
                second_apart = self._kept_apart(second, first_apart)
                factors = first_apart.factors + second_apart.factors
                products.append(Product(first.coefficient * second.coefficient, factors))
        return tuple(products)

    def _kept_apart(self, product: Product, other: Product) -> Product:
        """Renames the sums that `product` has already closed, where `other` uses the same index."""
        if not other.factors or not product.factors:
            return product
        taken = self._summed(other)
        clashes = [index for index, uses in self._summed(product).items() if uses == 2 and index in taken]
        return self._renamed(product, clashes)

    def _with_distinct_kinds(self, product: Product) -> Product:
        """UFO lets a vector sum and a spinor sum share a number."""
        summed = self._summed(product)
        return self._renamed(product, [(k, i) for k, i in summed if k == "s" and ("v", i) in summed])

    def _summed(self, product: Product) -> Counter[tuple[str, int]]:
        return Counter(slot for factor in product.factors for slot in self._slots(factor) if slot[1] < 0)

    def _slots(self, factor: Factor) -> list[tuple[str, int]]:
        return list(zip(self._tensors.get(factor.name, ""), factor.indices, strict=True))

    def _renamed(self, product: Product, slots: list[tuple[str, int]]) -> Product:
        if not slots:
            return product
        fresh = {slot: next(self._fresh) for slot in slots}
        factors = (
            Factor(factor.name, tuple(fresh.get(slot, slot[1]) for slot in self._slots(factor)))
            for factor in product.factors
        )
        return Product(product.coefficient, tuple(factors))


def _scaled(structure: Structure, factor: complex) -> Structure:
    return tuple(Product(product.coefficient * factor, product.factors) for product in structure)
