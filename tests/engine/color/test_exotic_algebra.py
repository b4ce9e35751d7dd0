"""Sextets and the colour ε, against sums over explicit matrices."""

import itertools

import numpy as np
import pytest

from sigmakin.color.charges import radiate
from sigmakin.color.flows import external, join, madgraph_rank, vertex_tensors
from sigmakin.color.labels import SECOND, junction_labels
from sigmakin.color.overlaps import overlaps
from sigmakin.color.tags import connections, les_houches_tags
from sigmakin.model.color_structures import color_structure
from sigmakin.model.structures import UnsupportedStructureError

ROUNDING = 1e-11  # short sums of terms of order 1
CASIMIRS = {3: 4 / 3, 6: 10 / 3, 8: 3}
# The legs' representations, and the numbers of junctions and of antijunctions that a flow may have.
LEGS = [
    ((6, -3, -3, 8), [(0, 0), (1, 1)]),
    ((6, -6, 8, 8), [(0, 0)]),
    ((3, 3, 3, 8), [(1, 0), (2, 1)]),
    ((3, 3, -3, -3, 8), [(0, 0), (1, 1)]),
    ((-6, -3, 8, 8), [(0, 1)]),
    ((6, 6, 6, 8), [(2, 0)]),
]


def explicit(su3, text, colors):
    """The structure as it is written. Each `Identity` of these tests is of a sextet."""
    arrays = {"T": su3.generators, "T6": su3.t6, "K6": su3.k6, "Epsilon": su3.epsilon, "Identity": np.eye(6)}
    operands = []
    for factor in text.split("*"):
        name, indices = factor.rstrip(")").split("(")
        operands += [arrays[name.removesuffix("Bar")], [10 + int(index) for index in indices.split(",")]]
    return np.einsum(*operands, range(11, 11 + len(colors)), optimize="greedy")


def as_flows(su3, text, colors):
    tensors = vertex_tensors(color_structure(text, colors), colors)
    return sum(phase * su3.tensor(tensor) for phase, tensor in tensors)


def random_flows(colors, junction_counts, count=12):
    """Any way to link these legs and junctions, bare lines between junctions and vanishing flows included."""
    rng, flows = np.random.default_rng(3), []
    while len(flows) < count:
        plain, anti = junction_counts[len(flows) % len(junction_counts)]
        sides = []
        for sign, numbers in ((1, range(plain, plain + anti)), (-1, range(plain))):
            labels = [leg for leg, color in enumerate(colors) if color == 8 or sign * color > 0]
            labels += [leg + SECOND for leg, color in enumerate(colors) if sign * color == 6]
            sides.append([*labels, *itertools.chain(*map(junction_labels, numbers))])
        flow = tuple(sorted(zip(sides[0], rng.permutation(sides[1]).tolist(), strict=True)))
        flows += [flow] if all(start != end for start, end in flow) else []
    return flows


@pytest.mark.parametrize(
    ("text", "colors"),
    [
        ("K6(3,1,2)", (-3, -3, 6)),
        ("T6(1,3,2)", (8, -6, 6)),
        ("Identity(1,2)", (-6, 6)),
        ("T6(1,-1,3)*T6(2,4,-1)", (8, 8, -6, 6)),
        ("K6(-1,1,2)*K6Bar(-1,3,4)", (-3, -3, 3, 3)),
        ("K6(1,-1,-2)*K6Bar(2,-2,-1)", (6, -6)),
        ("T6(-1,1,2)*T6(-1,3,4)", (6, -6, 6, -6)),
        ("Epsilon(2,1,3)", (3, 3, 3)),
        ("Epsilon(-1,1,2)*EpsilonBar(3,-1,4)", (3, 3, -3, -3)),
        ("Epsilon(-1,1,2)*T(5,-2,-1)*EpsilonBar(-2,3,4)", (3, 3, -3, -3, 8)),
        ("K6(2,-1,-2)*T(3,-1,-4)*Epsilon(1,-2,-3)*T(4,-4,-3)", (3, 6, 8, 8)),
        ("K6(1,-1,-2)*K6(2,-3,-4)*K6(3,-5,-6)*Epsilon(-1,-3,-5)*Epsilon(-2,-4,-6)", (6, 6, 6)),
    ],
)
def test_a_structure_equals_its_flows(su3, text, colors):
    np.testing.assert_allclose(as_flows(su3, text, colors), explicit(su3, text, colors), atol=ROUNDING)


def test_a_sextet_on_one_junction_vanishes():
    colors = (6, 3)
    assert not vertex_tensors(color_structure("K6(1,-1,-2)*Epsilon(-1,-2,2)", colors), colors)


@pytest.mark.parametrize(
    ("text", "colors", "usual", "sign"),
    [
        ("T(3,1,2)", (-3, 3, 8), "T(3,2,1)", -1),
        ("T6(1,2,-1)*T6(4,-1,3)", (8, -6, 6, 8), "T6(4,3,-1)*T6(1,-1,2)", 1),
        ("Epsilon(1,2,3)", (-3, -3, -3), "EpsilonBar(1,2,3)", 1),
    ],
)
def test_a_structure_in_the_conjugate_representations_is_charge_conjugated(su3, text, colors, usual, sign):
    np.testing.assert_allclose(
        as_flows(su3, text, colors), sign * explicit(su3, usual, colors), atol=ROUNDING
    )


@pytest.mark.parametrize(
    ("text", "colors"),
    [
        ("1", (3, -3, 1)),
        ("Identity(1,2)", (3, 3, 1)),
        ("Identity(1,2)", (1, 1, 1)),
        ("T(3,2,1)", (-6, 6, 8)),
        ("Epsilon(1,2,3)", (3, 3, -3)),
        ("K6(3,1,1)", (-3, -3, 6)),
        ("Epsilon(-1,1,2)*Epsilon(-1,3,4)", (3, 3, 3, 3)),
    ],
)
def test_a_structure_that_does_not_fit_its_legs_is_refused(text, colors):
    with pytest.raises(UnsupportedStructureError, match="for the representations"):
        color_structure(text, colors)


@pytest.mark.parametrize(("colors", "junction_counts"), LEGS)
def test_overlaps_are_sums_over_colours(su3, colors, junction_counts):
    flows = random_flows(colors, junction_counts)
    arrays = np.array([su3.flow(flow).ravel() for flow in flows])
    assert abs(arrays).max() > 0.01
    np.testing.assert_allclose(overlaps(flows), arrays @ arrays.conj().T, atol=ROUNDING)


@pytest.mark.parametrize(("colors", "junction_counts"), LEGS)
def test_colour_charges_sum_to_zero_and_square_to_casimirs(colors, junction_counts):
    def square(tensor):
        flows, weights = zip(*tensor, strict=True)
        return weights @ overlaps(flows) @ weights

    for flow in random_flows(colors, junction_counts, count=2):
        charges = [radiate(flow, leg, len(colors)) for leg in range(len(colors))]
        assert square(list(itertools.chain(*charges))) == pytest.approx(0, abs=ROUNDING)
        casimirs = [CASIMIRS[abs(color)] * square([(flow, 1)]) for color in colors]
        assert list(map(square, charges)) == pytest.approx(casimirs, abs=ROUNDING)


@pytest.mark.parametrize(
    ("inner", "inner_colors", "outer", "outer_colors"),
    [
        ("K6Bar(3,1,2)", (3, 3, -6), "T6(2,1,3)", (6, 8, -6)),
        ("K6Bar(3,1,2)", (3, 3, -6), "K6(1,2,3)", (6, -3, -3)),
        ("Epsilon(1,2,3)", (3, 3, 3), "EpsilonBar(2,1,3)", (-3, -3, -3)),
        ("Epsilon(1,2,3)", (3, 3, 3), "K6(3,1,2)", (-3, -3, 6)),
    ],
)
def test_two_vertices_join_as_their_arrays_do(su3, inner, inner_colors, outer, outer_colors):
    """Legs 0 and 1 make a current, which meets leg 2 at the outer vertex."""

    def joined(text, colors, *parts):
        ((_, tensor),) = vertex_tensors(color_structure(text, colors), colors)
        return [
            (flow, a * b * weight)
            for (first, a), (second, b) in itertools.product(*parts)
            for flow, weight in join(tensor, (0, 1), (first, second))
        ]

    current = joined(inner, inner_colors, external(0, inner_colors[0]), external(1, inner_colors[1]))
    whole = joined(outer, outer_colors, current, external(2, outer_colors[1]))
    expected = np.tensordot(explicit(su3, inner, inner_colors), explicit(su3, outer, outer_colors), 1)
    np.testing.assert_allclose(su3.tensor(whole), expected, atol=ROUNDING)


def test_flows_that_differ_only_in_their_junctions_have_different_tags():
    flows = [
        tuple(zip([0, *chosen, *sorted({1, 2, 3, 4, 5} - {*chosen})], range(3000, 3006), strict=True))
        for chosen in itertools.combinations(range(1, 6), 2)
    ]
    assert len({connections(les_houches_tags(flow, 6, 2)) for flow in flows}) == len(flows)
    assert sorted(set(flows), key=madgraph_rank) == flows
