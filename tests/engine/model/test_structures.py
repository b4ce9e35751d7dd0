import numpy as np
import pytest

from sigmakin.model.color_structures import color_structure
from sigmakin.model.model import Factor, Product
from sigmakin.model.structures import UnsupportedStructureError, lorentz_structure


def test_sums_and_numbers_are_multiplied_out():
    assert lorentz_structure("-complex(0,1)*(P(3,1) - 2*P(3,2))*Metric(1,2)/4.") == (
        Product(-0.25j, (Factor("P", (3, 1)), Factor("Metric", (1, 2)))),
        Product(0.5j, (Factor("P", (3, 2)), Factor("Metric", (1, 2)))),
    )
    assert color_structure("1", (1, 1, 1)) == (Product(1, ()),)


def test_a_square_contracts_its_index():
    assert lorentz_structure("P(-1,1)**2") == (Product(1, (Factor("P", (-1, 1)),) * 2),)


@pytest.mark.parametrize("text", ["(P(-1,1)*P(-1,2))**2", "P(-1,1)*P(-1,2)*P(-1,1)*P(-1,2)"])
def test_closed_sums_stay_apart(text):
    ((_, factors),) = lorentz_structure(text)
    (a, b, c, d), legs = zip(*(factor.indices for factor in factors), strict=True)
    assert a == b != c == d
    assert legs == (1, 2, 1, 2)


def test_vector_and_spinor_sums_may_share_a_number():
    ((_, (momentum, gamma, projector)),) = lorentz_structure("P(-1,3)*Gamma(-1,2,-1)*ProjM(-1,1)")
    assert momentum.indices[0] == gamma.indices[0] != gamma.indices[2] == projector.indices[0]


def test_summed_indices_may_have_names():
    ((_, (gamma, projector)),) = lorentz_structure("Gamma(3,2,'s1')*ProjM('s1',1)")
    assert gamma.indices[2] == projector.indices[0] < 0
    ((_, (first, middle, last)),) = color_structure("f(1,2,'a1')*f('a1',3,'b1')*f('b1',4,5)", (8,) * 5)
    assert first.indices[2] == middle.indices[0] != middle.indices[2] == last.indices[0] < 0


def test_pslash():
    ((coefficient, (momentum, gamma)),) = lorentz_structure("PSlash(2,1,3)")
    mu = momentum.indices[0]
    assert (coefficient, momentum, gamma) == (1, ("P", (mu, 3)), ("Gamma", (mu, 2, 1)))


def test_sigma_has_the_normalisation_of_aloha():
    pauli = {1: np.array([[0, 1], [1, 0]]), 2: np.array([[0, -1j], [1j, 0]])}
    gamma = {index: np.kron([[0, 1], [-1, 0]], matrix) for index, matrix in pauli.items()}
    sigma = sum(
        weight * gamma[left.indices[0]] @ gamma[right.indices[0]]
        for weight, (left, right) in lorentz_structure("Sigma(1,2,3,4)")
    )
    np.testing.assert_array_equal(sigma, np.diag([0.5, -0.5, 0.5, -0.5]))


@pytest.mark.parametrize(
    ("expand", "text", "feature"),
    [
        (lorentz_structure, "Spinor(2,-1)*ProjM(-1,1)", "Lorentz factor Spinor"),
        (lorentz_structure, "AAA*Metric(1,2)", "Lorentz factor AAA"),
        (lorentz_structure, "tau*Metric(1,2)", "Lorentz factor tau"),
        (lorentz_structure, "Metric(1,2)/P(-1,1)**2", "Lorentz factor"),
        (lorentz_structure, "P(-1,1)**-2", "negative power"),
        (lorentz_structure, "P(-1,1)", "unpaired index"),
        (lorentz_structure, "P(1,", "Lorentz structure"),
    ],
)
def test_other_structures_are_refused_by_name(expand, text, feature):
    with pytest.raises(UnsupportedStructureError, match=feature):
        expand(text)
