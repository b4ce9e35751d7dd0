"""The colour matrix and its sum of squares, against sums over explicit Gell-Mann matrices."""

import itertools

import numpy as np
import pytest

import sigmakin
from sigmakin.color.basis import Basis
from sigmakin.color.matrix import color_sum
from sigmakin.color.overlaps import overlaps
from sigmakin.compiler.driver import Compilation

ROUNDING = 1e-11  # sums of at most a million terms of order 1


def every_flow(quark_lines, gluons):
    """All products of strings and traces. The legs are the triplets, the antitriplets, then the octets."""
    octets = range(2 * quark_lines, 2 * quark_lines + gluons)
    starts, ends = [*range(quark_lines), *octets], [*range(quark_lines, 2 * quark_lines), *octets]
    flows = (tuple(zip(starts, order, strict=True)) for order in itertools.permutations(ends))
    return [flow for flow in flows if all(start != end for start, end in flow)]


def independent(flows):
    return Basis(flows, np.eye(len(flows)), flows)


def evaluate(form, components):
    x = np.array(components)
    for i, j in form.butterflies:
        x[i], x[j] = x[i] + x[j], x[i] - x[j]
    squares = itertools.chain(*form.blocks)
    return form.scale * sum(sign * abs(sum(weight * x[n] for n, weight in row)) ** 2 for sign, row in squares)


def random_components(basis, seed):
    return np.random.default_rng(seed).normal(size=(len(basis.pivots), 2)) @ [1, 1j]


@pytest.mark.parametrize(("quark_lines", "gluons"), [(1, 0), (0, 2), (0, 4), (0, 5), (1, 3), (2, 2), (3, 1)])
def test_overlaps_are_sums_over_colours(su3, quark_lines, gluons):
    flows = every_flow(quark_lines, gluons)
    arrays = np.array([su3.flow(flow).ravel() for flow in flows])
    np.testing.assert_allclose(overlaps(flows), arrays @ arrays.conj().T, atol=ROUNDING)


def test_a_quark_line_with_two_gluons_has_the_textbook_matrix():
    flows = [((0, 2), (2, 3), (3, 1)), ((0, 3), (2, 1), (3, 2))]
    np.testing.assert_allclose(3 * overlaps(flows), [[16, -2], [-2, 16]], atol=ROUNDING)


# With three colours, the flows of four gluons or of four quark lines are dependent: the matrix is singular.
@pytest.mark.parametrize(("quark_lines", "gluons"), [(0, 4), (1, 2), (1, 3), (2, 1), (2, 2), (4, 0)])
def test_the_form_is_the_squared_amplitude(su3, quark_lines, gluons):
    basis = independent(every_flow(quark_lines, gluons))
    components = random_components(basis, 1)
    expected = np.sum(abs(su3.current(basis, components)) ** 2)
    assert evaluate(color_sum([basis], [[True]]), components) == pytest.approx(expected, rel=ROUNDING)


@pytest.mark.parametrize("process", ["g g > g g g", "g g > t t~ g", "u u > u u g"])
def test_the_form_of_a_process_is_its_squared_amplitude(su3, process):
    (family,) = Compilation(sigmakin.resolve(sigmakin.BridgeSpec(process)).source).families
    (basis,) = family.bases
    components = random_components(basis, 2)
    expected = np.sum(abs(su3.current(basis, components)) ** 2)
    assert evaluate(family.color_sum, components) == pytest.approx(expected, rel=ROUNDING)


def test_an_interference_leaves_out_the_squares(su3):
    flows = every_flow(2, 1)
    first, second = independent(flows), independent(flows[:2])
    x, y = random_components(first, 3), random_components(second, 4)
    form = color_sum([first, second], [[False, True], [True, False]])
    expected = 2 * np.vdot(su3.current(first, x), su3.current(second, y)).real
    assert evaluate(form, [*x, *y]) == pytest.approx(expected, rel=ROUNDING)


def test_a_singlet_and_an_octet_exchange_do_not_interfere():
    straight, crossed = every_flow(2, 0)
    octet = Basis([crossed, straight], np.array([[1], [-1 / 3]]), [crossed])
    assert not color_sum([independent([straight]), octet], [[False, True], [True, False]]).blocks


def test_butterflies_split_the_matrix_into_blocks_that_read_different_components():
    basis = independent(every_flow(1, 3))
    form = color_sum([basis], [[True]])
    read = [{n for _, row in block for n, _ in row} for block in form.blocks]
    assert len(read) > 1
    assert sum(map(len, read)) == len(set().union(*read))
    assert sorted(itertools.chain(*form.orbits)) == list(range(len(basis.pivots)))
    assert all(any({i, j} <= set(orbit) for orbit in form.orbits) for i, j in form.butterflies)
