"""Tiling, on the currents of real processes. Each state is worked out again here from the legs' states."""

import functools
import itertools
import math

import numpy as np
import pytest

import sigmakin
from sigmakin.amplitude.helicity_currents import needed
from sigmakin.compiler.driver import Compilation
from sigmakin.fields.algebra import ONE
from sigmakin.lowering.tiles import tile

# Between them: four-gluon vertices, massive and massless fermions, legs of three states, and a scalar.
PROCESSES = ["g g > t t~ g", "e+ e- > w+ w- h"]


@functools.cache
def currents_of(process):
    """The first five arguments of `tile`, for each different current."""
    (family,) = Compilation(sigmakin.resolve(sigmakin.BridgeSpec(process)).source).families
    axes = family.amplitudes.axes()
    found = []
    for current in needed(itertools.chain(*family.amplitudes.along(axes).configurations.values())):
        if current.terms:
            legs = [tuple(operand.legs for operand in term.operands) for term in current.terms]
            sizes = tuple((leg, len(axes.states[leg])) for leg in axes.of(current.legs))
            pole = current.propagator and current.propagator.pole
            terms = tuple(zip(current.kinds, legs, strict=True))
            found.append((current.spin, current.sparsity, pole, terms, sizes))
    return list(dict.fromkeys(found))


def restricted(states, sizes, legs):
    """The states of an operand of those legs that go into the given states of the whole current."""
    result = np.zeros_like(states)
    for position, (leg, size) in enumerate(sizes):
        if legs >> leg & 1:
            stride = math.prod(later for _, later in sizes[position + 1 :])
            result = result * size + states // stride % size
    return result


@pytest.mark.parametrize("process", PROCESSES)
@pytest.mark.parametrize(("most_states", "neighbour_axes"), [(1, 0), (2, 2), (4, 0), (6, 2), (16, 2)])
def test_each_state_is_computed_once_from_the_right_operands(process, most_states, neighbour_axes):
    for spin, sparsity, pole, terms, sizes in currents_of(process):
        tiling = tile(spin, sparsity, pole, terms, sizes, most_states, neighbour_axes)
        shape = tiling.formula.tile
        assert tiling.outputs.shape[1] == math.prod(shape) <= most_states
        assert sorted(tiling.outputs.ravel()) == list(range(math.prod(size for _, size in sizes)))
        assert sorted(placed.term for placed in tiling.placed) == list(range(len(terms)))

        sources = (tiling.offsets[:, tiling.sources == n] for n in itertools.count())
        for (number, order, sign), (placed_kind, axes) in zip(
            tiling.placed, tiling.formula.terms, strict=True
        ):
            kind, legs = terms[number]
            assert (order, sign) in kind.contraction.symmetries
            assert placed_kind.sparsities == tuple(kind.sparsities[n] for n in order)
            for n, own_axes in zip(order, axes, strict=True):
                if kind.sparsities[n] != ONE:
                    own_shape = [size if axis in own_axes else 1 for axis, size in enumerate(shape)]
                    read = np.broadcast_to(
                        next(sources).reshape(-1, *own_shape), (len(tiling.outputs), *shape)
                    )
                    expected = restricted(tiling.outputs, sizes, legs[n])
                    assert (read.reshape(expected.shape) == expected).all()
            couplings = [each for each in kind.coefficient_kinds if each.parts]
            for _ in (*kind.contraction.momenta, *couplings):
                assert next(sources).tolist() == [[0]] * len(tiling.outputs)
        assert sum(next(sources).shape[1] for _ in range(3)) == (2 if pole else 0)


@pytest.mark.parametrize("process", PROCESSES)
def test_larger_tiles_need_fewer_loads(process):
    loads = [sum(tile(*each, most, 0).offsets.size for each in currents_of(process)) for most in (1, 4, 16)]
    assert loads[0] > loads[1] > loads[2]


@pytest.mark.parametrize("process", PROCESSES)
def test_the_formula_does_not_depend_on_the_numbers_of_the_legs(process):
    def reverse(legs):
        return int(f"{legs:08b}"[::-1], 2)

    for spin, sparsity, pole, terms, sizes in currents_of(process):
        other_terms = tuple((kind, tuple(map(reverse, legs))) for kind, legs in terms)
        other_sizes = tuple(sorted((7 - leg, size) for leg, size in sizes))
        first = tile(spin, sparsity, pole, terms, sizes, 4, 0)
        assert tile(spin, sparsity, pole, other_terms, other_sizes, 4, 0).formula == first.formula
