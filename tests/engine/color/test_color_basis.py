"""Colour bases, against currents that are contracted with explicit Gell-Mann matrices."""

import itertools
import math

import numpy as np
import pytest

import sigmakin
from sigmakin.color.basis import Attachment, basis_of, decompose, with_fewer_products
from sigmakin.color.flows import external, vertex_tensors
from sigmakin.compiler.driver import Compilation
from sigmakin.model.model import Factor, Product

ROUNDING = 1e-11  # short sums of terms of order 1


def structure(*factors):
    return (Product(1, tuple(Factor(name, tuple(indices)) for name, *indices in factors)),)


((GLUON_PHASE, THREE_GLUONS),) = vertex_tensors(structure(("f", 1, 2, 3)), (8, 8, 8))
((_, QUARK_GLUON),) = vertex_tensors(structure(("T", 3, 1, 2)), (3, -3, 8))


class Currents:
    """Builds currents of external legs, and checks each against the explicit contraction of its vertices.

    A current is a basis, random values of its components, and its legs.
    """

    def __init__(self, su3):
        self.su3, self.random = su3, np.random.default_rng(5)
        self.vertices = {THREE_GLUONS: su3.f / GLUON_PHASE, QUARK_GLUON: su3.generators.transpose(1, 2, 0)}

    def leg(self, number, color):
        return basis_of(external(number, color)), np.ones(1), (number,)

    def join(self, *vertices, simplify=False):
        """Each vertex is a tensor, two of its legs, and the currents on them. It gets a random coupling."""
        attachments = [Attachment(tensor, at, (a[0], b[0])) for tensor, at, a, b in vertices]
        basis, components = decompose(tuple(attachments))
        if simplify:
            basis, components = with_fewer_products(basis, components)
        self.products = sum(len(products) for own in components for products in own.values())
        values, expected = np.zeros(len(components)), 0
        for attachment, (tensor, at, *parts) in zip(attachments, vertices, strict=True):
            coupling = self.random.normal()
            for number, own in enumerate(components):
                for weight, combinations in own.get(attachment, ()):
                    factors = [
                        sum(factor * part[1][n] for n, factor in combination)
                        for part, combination in zip(parts, combinations, strict=True)
                    ]
                    values[number] += coupling * weight * math.prod(factors)
            legs = sorted(parts[0][2] + parts[1][2])
            operands = [self.vertices[tensor], [20, 21, 22]]
            for (own_basis, own_values, own_legs), vertex_leg in zip(parts, at, strict=True):
                operands += [self.su3.current(own_basis, own_values), [*own_legs, 20 + vertex_leg]]
            expected += coupling * np.einsum(*operands, [*legs, 23 - sum(at)], optimize="greedy")
        np.testing.assert_allclose(self.su3.current(basis, values), expected, atol=ROUNDING)
        return basis, values, tuple(legs)

    def gluons(self, count):
        """The current of each set of the legs 0, …, count − 1."""
        found = {(leg,): self.leg(leg, 8) for leg in range(count)}
        for legs in subsets(range(count), smallest=2):
            pairs = [(a, b) for a, b in splits(legs) if legs[0] in a]
            found[legs] = self.join(*((THREE_GLUONS, (0, 1), found[a], found[b]) for a, b in pairs))
        return found


def subsets(legs, smallest):
    return [part for size in range(smallest, len(legs) + 1) for part in itertools.combinations(legs, size)]


def splits(legs):
    """Into two parts, of which only the first may be empty."""
    return [(tuple(n for n in legs if n not in part), part) for part in subsets(legs, smallest=1)]


@pytest.mark.parametrize(
    ("factors", "colors", "subscripts"),
    [
        ([("f", 1, 2, 3)], (8, 8, 8), "abc"),
        ([("d", 1, 2, 3)], (8, 8, 8), "abc"),
        ([("T", 3, 1, 2)], (3, -3, 8), "cab"),
        ([("f", -1, 1, 2), ("f", 3, 4, -1)], (8, 8, 8, 8), "xab,cdx"),
        ([("T", -1, 1, 2), ("T", -1, 3, 4)], (3, -3, 3, -3), "xab,xcd"),
        ([("T", 3, 1, -1), ("T", 4, -1, 2)], (3, -3, 8, 8), "cax,dxb"),
        ([("f", -1, 3, 4), ("T", -1, 1, 2)], (3, -3, 8, 8), "xcd,xab"),
    ],
)
def test_a_colour_structure_equals_its_flows(su3, factors, colors, subscripts):
    arrays = [{"T": su3.generators, "f": su3.f, "d": su3.d}[name] for name, *_ in factors]
    expected = np.einsum(f"{subscripts}->{'abcd'[: len(colors)]}", *arrays)
    found = sum(phase * su3.tensor(tensor) for phase, tensor in vertex_tensors(structure(*factors), colors))
    np.testing.assert_allclose(found, expected, atol=ROUNDING)


def test_gluon_currents_obey_the_kleiss_kuijf_relations(su3):
    for legs, (basis, _, _) in Currents(su3).gluons(4).items():
        assert len(basis.flows) == math.factorial(len(legs))
        assert len(basis.pivots) == math.factorial(len(legs) - 1)
        pivot_rows = [basis.flows.index(flow) for flow in basis.pivots]
        assert len(legs) == 1 or (basis.matrix[pivot_rows] == np.eye(len(pivot_rows))).all()


def test_a_quark_current_has_a_component_for_each_order_of_its_gluons(su3):
    currents = Currents(su3)
    gluons, quarks = currents.gluons(3), {(): currents.leg(3, 3)}
    for legs in gluons:
        quarks[legs] = currents.join(*((QUARK_GLUON, (0, 2), quarks[a], gluons[b]) for a, b in splits(legs)))
        assert len(quarks[legs][0].pivots) == math.factorial(len(legs))


def test_the_term_in_one_over_n_needs_no_component_of_its_own(su3):
    currents = Currents(su3)
    gluon = currents.join((QUARK_GLUON, (0, 1), currents.leg(0, 3), currents.leg(1, -3)))
    basis, _, _ = currents.join((QUARK_GLUON, (0, 2), currents.leg(2, 3), gluon))
    ((first,), (second,)) = basis.matrix
    assert sorted([first / second, second / first]) == pytest.approx([-3, -1 / 3])


def test_a_change_of_basis_leaves_the_current_with_fewer_products(su3):
    """Two identical quarks, each of which may emit the gluon that makes the other and the antiquark."""
    currents = Currents(su3)
    first, antiquark, second = currents.leg(0, 3), currents.leg(1, -3), currents.leg(2, 3)
    vertices = [
        (QUARK_GLUON, (0, 2), emitter, currents.join((QUARK_GLUON, (0, 1), partner, antiquark)))
        for emitter, partner in ((first, second), (second, first))
    ]
    currents.join(*vertices)
    assert currents.products == 4
    currents.join(*vertices, simplify=True)
    assert currents.products < 4


@pytest.mark.parametrize(
    ("process", "components", "flows"),
    [
        ("e+ e- > mu+ mu-", 1, 1),
        ("g g > g g", 2, 6),  # (n − 2)! of (n − 1)! traces
        ("g g > g g g", 6, 24),
        ("g g > t t~ g", 6, 6),  # a quark line with n gluons has n! of each
        ("u d > u d", 1, 2),
        ("u u > u u", 2, 2),
    ],
)
def test_an_amplitude_has_the_known_number_of_components(process, components, flows):
    (family,) = Compilation(sigmakin.resolve(sigmakin.BridgeSpec(process)).source).families
    amplitudes = family.amplitudes.along(family.amplitudes.axes())
    assert {len(row) for row in amplitudes.configurations.values()} == {components}
    assert len(family.flows) == flows
