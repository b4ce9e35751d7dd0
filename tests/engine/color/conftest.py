"""SU(3) with explicit matrices, against which the symbolic colour algebra is checked."""

import itertools

import numpy as np
import pytest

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


class SU3:
    generators = np.array(_GELL_MANN) / 2
    _traces = np.einsum("aij,bjk,cki->abc", generators, generators, generators)
    f = (-2j * (_traces - _traces.transpose(0, 2, 1))).real
    d = (2 * (_traces + _traces.transpose(0, 2, 1))).real

    @classmethod
    def flow(cls, flow):
        """An array with an axis for each label, in ascending order. Each link is a summed triplet index."""
        labels = sorted(set(itertools.chain(*flow)))
        leaving = {start: len(labels) + n for n, (start, _) in enumerate(flow)}
        arriving = {end: len(labels) + n for n, (_, end) in enumerate(flow)}
        operands = []
        for axis, label in enumerate(labels):
            if label in leaving and label in arriving:
                operands += [cls.generators, [axis, arriving[label], leaving[label]]]
            else:
                operands += [np.eye(3), [axis, (leaving | arriving)[label]]]
        return np.einsum(*operands, range(len(labels)), optimize="greedy")

    @classmethod
    def tensor(cls, terms):
        return sum(weight * cls.flow(flow) for flow, weight in terms)

    @classmethod
    def current(cls, basis, components):
        return cls.tensor(zip(basis.flows, basis.matrix @ components, strict=True))


@pytest.fixture(scope="session")
def su3():
    return SU3
