"""The parts of the propagators' numerators that hold a mass μ, by its power, as vertices of two legs.

They are those of `fields.wavefunctions.propagate`, multiplied out. A derivative by the mass needs them apart.
"""

import functools

from sigmakin.fields.contraction import Contraction, contraction
from sigmakin.model.model import FERMION, SCALAR, TENSOR, VECTOR, VECTOR_SPINOR, is_fermion
from sigmakin.process.lorentz import LEFT, RIGHT, SymbolicVector

_P = ("momentum", 1)  # outgoing; a spinor's numerator holds its opposite
_MU, _ALPHA = ("field", 0), ("field", 1)  # the index of the result, and that of the source
_NU, _BETA = ("index", 0), ("index", 1)  # likewise, the further index of spin 3/2 and 2

# A term is a weight, the vectors that are slashed before a spinor, and pairs of vectors that are multiplied.
_Term = tuple[float, list[SymbolicVector], list[tuple[SymbolicVector, SymbolicVector]]]
_PARTS: dict[int, dict[int, list[_Term]]] = {
    SCALAR: {},
    FERMION: {1: [(1, [], [])]},
    VECTOR: {-2: [(-1, [], [(_MU, _P), (_ALPHA, _P)])]},
    VECTOR_SPINOR: {
        1: [(-1, [], [(_NU, _BETA)]), (1 / 3, [_NU, _BETA], [])],
        -1: [
            (4 / 3, [], [(_NU, _P), (_BETA, _P)]),
            (-1 / 3, [_P, _BETA], [(_NU, _P)]),
            (-1 / 3, [_NU, _P], [(_BETA, _P)]),
        ],
        -2: [(-2 / 3, [_P], [(_NU, _P), (_BETA, _P)])],
    },
    TENSOR: {
        -2: [
            (-1, [], [(_MU, _P), (_ALPHA, _P), (_NU, _BETA)]),
            (-1, [], [(_NU, _P), (_BETA, _P), (_MU, _ALPHA)]),
            (1 / 3, [], [(_MU, _P), (_NU, _P), (_ALPHA, _BETA)]),
            (1 / 3, [], [(_ALPHA, _P), (_BETA, _P), (_MU, _NU)]),
        ],
        -4: [(2 / 3, [], [(_MU, _P), (_NU, _P), (_ALPHA, _P), (_BETA, _P)])],
    },
}


@functools.cache
def parts_with_mass(spin: int) -> dict[int, Contraction]:
    """The numerator is Σ μ^key × value, and terms without μ."""

    def vertex(terms: list[_Term]) -> Contraction:
        polynomial = []
        for weight, slashed, pairs in terms:
            chains = [[("chain", 0, 1, side, tuple(slashed))] for side in (LEFT, RIGHT)]
            for chain in chains if is_fermion(spin) else [[]]:
                polynomial.append(((*chain, *(("dot", *pair) for pair in pairs)), complex(weight)))
        return contraction((spin, spin), (tuple(polynomial),))

    return {power: vertex(terms) for power, terms in _PARTS[spin].items()}
