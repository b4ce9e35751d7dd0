"""SU(3) with explicit matrices, against which the symbolic colour algebra is checked."""

import itertools

import numpy as np
import pytest

from sigmakin.color.labels import JUNCTION, SECOND

_GELL_MANN = [
    [[0, 1, 0], [1, 0, 0], [0, 0, 0]],
    [[0, -1j, 0], [1j, 0, 0], [0, 0, 0]],
    [[1, 0, 0], [0, -1, 0], [0, 0, 0]],
    [[0, 0, 1], [0, 0, 0], [1, 0, 0]],
    [[0, 0, -1j], [0, 0, 0], [1j, 0, 0]],
    [[0, 0, 0], [0, 0, 1], [0, 1, 0]],
    [[0, 0, 0], [0, 0, -1j], [0, 1j, 0]],
    np.diag([1, 1, -2]) / np.sqrt(3),
]


def _symmetric(i, j):
    matrix = np.zeros((3, 3))
    matrix[i, j] = matrix[j, i] = 1
    return matrix / np.linalg.norm(matrix)


class SU3:
    generators = np.array(_GELL_MANN) / 2
    _traces = np.einsum("aij,bjk,cki->abc", generators, generators, generators)
    f = (-2j * (_traces - _traces.transpose(0, 2, 1))).real
    d = (2 * (_traces + _traces.transpose(0, 2, 1))).real

    epsilon = np.cross(np.eye(3)[:, None], np.eye(3))
    # The Clebsch–Gordan coefficients of a sextet are an orthonormal basis of the symmetric matrices.
    k6 = np.array([_symmetric(i, j) for i, j in itertools.combinations_with_replacement(range(3), 2)])
    t6 = 2 * np.einsum("mij,ajk,nki->amn", k6, generators, k6)

    @classmethod
    def flow(cls, flow):
        """An array with an axis for each leg, in ascending order. Each link is a summed triplet index."""
        labels = sorted(set(itertools.chain(*flow)))
        legs = [label for label in labels if label < SECOND]
        leaving = {start: len(legs) + n for n, (start, _) in enumerate(flow)}
        arriving = {end: len(legs) + n for n, (_, end) in enumerate(flow)}
        index = leaving | arriving
        operands = []
        for axis, label in enumerate(legs):
            if label in leaving and label in arriving:
                operands += [cls.generators, [axis, arriving[label], leaving[label]]]
            elif label + SECOND in index:
                operands += [cls.k6, [axis, index[label], index[label + SECOND]]]
            else:
                operands += [np.eye(3), [axis, index[label]]]
        for first in [label for label in labels if label >= JUNCTION][::3]:
            operands += [cls.epsilon, [index[first + n] for n in range(3)]]
        return np.einsum(*operands, range(len(legs)), optimize="greedy")

    @classmethod
    def tensor(cls, terms):
        return sum(weight * cls.flow(flow) for flow, weight in terms)

    @classmethod
    def current(cls, basis, components):
        return cls.tensor(zip(basis.flows, basis.matrix @ components, strict=True))


@pytest.fixture(scope="session")
def su3():
    return SU3
