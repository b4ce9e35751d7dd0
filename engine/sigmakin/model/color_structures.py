"""The colour representations and colour tensors that a UFO model may use.

This reads a vertex's colour structure, and checks each index against the representation of its leg.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from sigmakin.model.model import Factor, Product, Structure
from sigmakin.model.structures import Expansion, UnsupportedStructureError

REPRESENTATIONS = (1, 3, -3, 6, -6, 8)


class _Signature(NamedTuple):
    """The representation of each index of a tensor, and what charge conjugation turns the tensor into."""

    indices: tuple[int, ...]
    conjugate: str
    order: tuple[int, ...] = (0, 1, 2)
    sign: int = 1


_SIGNATURES = {
    "T": _Signature((8, 3, -3), "T", (0, 2, 1), -1),
    "T6": _Signature((8, 6, -6), "T6", (0, 2, 1), -1),
    "f": _Signature((8, 8, 8), "f"),
    "d": _Signature((8, 8, 8), "d", sign=-1),
    "K6": _Signature((6, -3, -3), "K6Bar"),
    "K6Bar": _Signature((-6, 3, 3), "K6"),
    "Epsilon": _Signature((3, 3, 3), "EpsilonBar"),
    "EpsilonBar": _Signature((-3, -3, -3), "Epsilon"),
}
_TENSORS = {"Identity": "cc"} | {name: "c" * len(each.indices) for name, each in _SIGNATURES.items()}


@lru_cache(maxsize=1 << 12)
def color_structure(text: str, colors: tuple[int, ...]) -> Structure:
    """The structure of a vertex whose legs have these representations. No `Identity` has a summed index.

    Some models write each index in the conjugate representation, which MadGraph takes literally. Charge
    conjugation gives the same squared amplitudes in the usual convention.
    """
    products = []
    for written in map(_without_summed_identities, Expansion("colour", _TENSORS).of(text)):
        fitting = [p for p in (written, _conjugated(written)) if _fits(p.factors, colors)]
        if not fitting:
            legs = ", ".join(map(str, colors))
            raise UnsupportedStructureError(
                f"the colour structure {text[:60]} for the representations {legs}"
            )
        products.append(fitting[0])
    return tuple(products)


def _without_summed_identities(product: Product) -> Product:
    factors = list(product.factors)
    while summed := [f for f in factors if f.name == "Identity" and max(f.indices) > min(f.indices) < 0]:
        factors.remove(summed[0])
        old, new = sorted(summed[0].indices)
        factors = [Factor(name, tuple(new if i == old else i for i in indices)) for name, indices in factors]
    return Product(product.coefficient, tuple(factors))


def _conjugated(product: Product) -> Product:
    identities = [factor for factor in product.factors if factor.name == "Identity"]
    others = [(_SIGNATURES[name], indices) for name, indices in product.factors if name != "Identity"]
    factors = (Factor(each.conjugate, tuple(indices[n] for n in each.order)) for each, indices in others)
    return Product(product.coefficient * math.prod(each.sign for each, _ in others), (*identities, *factors))


def _fits(factors: Sequence[Factor], colors: tuple[int, ...]) -> bool:
    """Whether each coloured leg has one index of its own representation, and each sum joins conjugates."""
    legs = {leg: color for leg, color in enumerate(colors, start=1) if color != 1}
    if sorted(index for factor in factors for index in factor.indices if index >= 0) != list(legs):
        return False
    expected = dict(legs)
    for name, indices in factors:
        if name == "Identity":
            if min(indices) < 0 or legs[indices[0]] != _conjugate(legs[indices[1]]):
                return False
            continue
        for index, color in zip(indices, _SIGNATURES[name].indices, strict=True):
            if expected.get(index, color) != color:
                return False
            expected[index] = _conjugate(color)
    return True


def _conjugate(color: int) -> int:
    return color if color == 8 else -color
