import pytest

from sigmakin.model.expressions import ExpressionError, evaluate, new_scope
from sigmakin.model.laurent import Laurent, NotPolynomialError, terms_of


def in_powers_of_g(text):
    return terms_of(evaluate(text, new_scope() | {"G": Laurent({1: 1.0})}))


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("1/2 + abs(-3) + cmath.sqrt(-4)", {0: 3.5 + 2j}),
        ("(1 - G)**2", {0: 1, 1: -2, 2: 1}),
        ("2/G - G**3/(2*G)", {-1: 2, 2: -0.5}),
        ("cmath.sqrt(4*G**2)", {1: 2}),
        ("complexconjugate(complex(G, G**2))", {1: 1, 2: -1j}),
        ("abs(-2j*G) + im(3j*G**2) + re(1j*G**3)", {1: 2, 2: 3}),
        ("cmath.cos(G - G)/(G + 0*G**2)", {-1: 1}),
    ],
)
def test_powers_of_g_are_exact(text, terms):
    assert in_powers_of_g(text) == terms


@pytest.mark.parametrize(
    "text",
    ["cmath.log(G)", "1/(1 + G)", "cmath.sqrt(G)", "2**G", "abs(1 - G)", "1 if G > 1 else 2", "max(G, 1)"],
)
def test_other_functions_of_g_are_noticed(text):
    with pytest.raises(NotPolynomialError):
        in_powers_of_g(text)


@pytest.mark.parametrize(
    "text", ["__import__", "G.terms", "[1][0]", "'a'*2", "(lambda: 1)()", "abs(x=1)", "1 +"]
)
def test_only_arithmetic_is_accepted(text):
    with pytest.raises(ExpressionError):
        in_powers_of_g(text)
