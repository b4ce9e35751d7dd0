"""The colour representations and UFO's colour tensors, written as colour lines.

Each tensor is a sum of terms, and each term has a weight and some lines. The numbers on a line are the places
of the tensor's indices. A new representation or tensor needs a row here, in `tags.TAG_COUNTS` and in
`model/color_structures.py`.
"""

import itertools
from collections.abc import Mapping, Sequence

from sigmakin.color.labels import SECOND, Links, junction_labels, renamed, with_seconds

_Terms = Sequence[tuple[complex, Sequence[Sequence[int]]]]
_J = junction_labels(0)  # a junction of the tensor's own
_IDENTITIES: Mapping[int, _Terms] = {  # by the representation of the first index
    1: [(1, [])],
    3: [(1, [(0, 1)])],
    -3: [(1, [(1, 0)])],
    6: [(1, [(0, 1), (SECOND, 1 + SECOND)])],
    -6: [(1, [(1, 0), (1 + SECOND, SECOND)])],
    8: [(2, [(0, 1, 0)])],
}
_TENSORS: Mapping[str, _Terms] = {
    "T": [(1, [(1, 0, 2)])],
    "f": [(-2j, [(0, 1, 2, 0)]), (2j, [(0, 2, 1, 0)])],
    "d": [(2, [(0, 1, 2, 0)]), (2, [(0, 2, 1, 0)])],
    "T6": [(2, [(1, 0, 2), (1 + SECOND, 2 + SECOND)])],  # the generator acts on either index
    "K6": [(1, [(0, 1), (SECOND, 2)])],
    "K6Bar": [(1, [(1, 0), (2, SECOND)])],
    "Epsilon": [(1, [(0, _J[0]), (1, _J[1]), (2, _J[2])])],
    "EpsilonBar": [(1, [(_J[0], 0), (_J[1], 1), (_J[2], 2)])],
}


def identity(color: int, labels: Sequence[int]) -> list[tuple[Links, complex]]:
    """The Kronecker delta whose first index has this representation, with these labels as its indices."""
    return _placed(_IDENTITIES[color], dict(enumerate(labels)))


def named_tensor(name: str, labels: Sequence[int], junction: int) -> list[tuple[Links, complex]]:
    """With these labels as its indices. If the tensor has a junction, that gets the number `junction`."""
    own = zip(_J, junction_labels(junction), strict=True)
    return _placed(_TENSORS[name], dict([*enumerate(labels), *own]))


def _placed(terms: _Terms, names: Mapping[int, int]) -> list[tuple[Links, complex]]:
    return [
        (renamed(itertools.chain(*map(itertools.pairwise, paths)), with_seconds(names)), weight)
        for weight, paths in terms
    ]
