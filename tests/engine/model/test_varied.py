import cmath

import numpy as np
import pytest

from sigmakin.model.expressions import evaluate, new_scope
from sigmakin.model.laurent import Laurent
from sigmakin.model.varied import DependenceError, Exact, FirstOrder

FUNCTIONS = "sqrt exp log log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
SMOOTH = [
    *(f"cmath.{name}(x*y + 0.2j)" for name in FUNCTIONS.split()),
    "math.sin(x)/cmath.sqrt(1 - y**2)",
    "x**y + 2**x + y**-1.5 + x**3 + x**0",
    "abs(complex(x, y)) + abs(-x)",
    "re(x*(1 + 2j)*complexconjugate(1j*y + x)) + im(1j*x/y)",
    "(x if x < y else 2*x) + (y if x >= y else 3*y) + max(x, y) + (1 if x == 0 else y)",
    "cmath.asin(4*x) + cmath.acos(-4*x) + cmath.sqrt(-x)",  # on a branch cut
]


def value(formula, **parameters):
    return evaluate(formula, new_scope() | parameters)


@pytest.mark.parametrize("formula", SMOOTH)
def test_derivatives_agree_with_differences(formula):
    point, step = {"x": 0.37, "y": 0.61}, 1e-6
    terms = value(formula, **{name: FirstOrder.of(name, own) for name, own in point.items()}).terms
    assert cmath.isclose(terms[()], value(formula, **point), rel_tol=1e-14)
    for name, own in point.items():
        above, below = (value(formula, **point | {name: own + shift}) for shift in (step, -step))
        assert cmath.isclose(terms.get((name,), 0), (above - below) / (2 * step), rel_tol=1e-8)


def test_a_polynomial_has_the_formulas_value_everywhere():
    formula = "(1 + 2*x - 1j*y)**3/7 - re(complex(x, y)**2)*complexconjugate(1j*x) + 5"
    terms = value(formula, x=Exact.of("x"), y=Exact.of("y")).terms
    for x, y in np.random.default_rng(0).normal(size=(5, 2)).tolist():
        total = sum(own * x ** key.count("x") * y ** key.count("y") for key, own in terms.items())
        assert cmath.isclose(total, value(formula, x=x, y=y), rel_tol=1e-13)


def test_what_cancels_leaves_a_plain_number():
    assert value("cmath.sqrt(4 + 0.1*x + 0.2*x - 0.3*x + 0/x)", x=Exact.of("x")) == 2


def test_the_strong_coupling_stays_apart():
    result = value("x*G**2/3 + G*(x - x) + x", x=Exact.of("x"), G=Laurent({1: 1.0}))
    assert {power: own.terms for power, own in result.terms.items()} == {2: {("x",): 1 / 3}, 0: {("x",): 1}}


@pytest.mark.parametrize(
    "formula", ["1/x", "x**0.5", "x**-2", "2**x", "cmath.exp(x)", "abs(x)", "max(x, 1)", "1 if x else 2"]
)
def test_what_is_no_polynomial_is_refused_by_name(formula):
    with pytest.raises(DependenceError, match="takes cW through"):
        value(formula, x=Exact.of("cW"))


@pytest.mark.parametrize(
    "formula", ["cmath.sqrt(x)", "abs(x)", "max(x, 0)", "1 if x == 0 else x", "float(x)"]
)
def test_a_kink_has_no_derivative(formula):
    with pytest.raises(DependenceError, match="takes cW through"):
        value(formula, x=FirstOrder.of("cW", 0.0))
