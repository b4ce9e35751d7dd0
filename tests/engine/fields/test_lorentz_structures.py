"""The charge-conjugation matrix, Majorana contact terms, and the functions of form factors."""

import cmath
from dataclasses import replace

import numpy as np
import pytest

import sigmakin
from sigmakin.errors import ParameterError, ProcessError
from sigmakin.model.fermion_order import with_madgraph_order
from sigmakin.model.source import SourceTerm, SourceVertex
from sigmakin.model.standard_model import standard_model
from sigmakin.model.structures import lorentz_structure
from sigmakin.process.lorentz import normal_form, rename
from support import assert_close, dot, random_events


def polynomial(text):
    return rename(normal_form(lorentz_structure(text)), range(4))


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("C(2,-1)*Gamma(3,-2,-1)*C(1,-2)", "-Gamma(3,2,1)"),  # C γᵀ C⁻¹
        ("C(2,-1)*Gamma(3,-2,-1)*ProjM(-3,-2)*C(1,-3)", "-Gamma(3,2,-1)*ProjM(-1,1)"),
        ("C(2,-1)*Sigma(3,4,-2,-1)*C(1,-2)", "-Sigma(3,4,2,1)"),
        ("C(2,-1)*C(-1,1)", "-Identity(2,1)"),
        ("C(2,-1)*Gamma(3,-1,-2)*ProjM(-2,1)", "Gamma(3,2,-1)*ProjM(-1,1)"),  # ψᵀC is the conjugate's ψ̄
        ("Gamma(3,2,-1)*C(-1,1)", "Gamma(3,2,1)"),  # and C ψ̄ᵀ is its ψ
        ("ProjP(2,-1)*C(1,-1)", "-ProjP(2,1)"),
        ("Gamma(3,2,-1)*ProjM(1,-1)", "Gamma(3,2,-1)*ProjM(-1,1)"),
    ],
)
def test_charge_conjugation(text, plain):
    assert polynomial(text) == polynomial(plain)


@pytest.mark.parametrize(
    ("text", "message"),
    [("Gamma(3,2,-1)*Gamma(4,1,-1)", "transposed"), ("Gamma(3,-1,-2)*Gamma(4,-2,-1)", "trace")],
)
def test_a_line_that_is_no_fermions(text, message):
    with pytest.raises(ProcessError, match=message):
        polynomial(text)


# Each formula is the form factor of one scalar's coupling to electrons, at x = s / (100 GeV)².
FORMULAS = [
    "cmath.sqrt(x - 2) + cmath.log(x - 3)*cmath.sqrt(yChi - x) + x**theta + 2**(-x)",
    "cmath.atan(x) + cmath.tanh(x)*cmath.tanh(1000*theta*(x - 2))*cmath.cos(x)"
    " + cmath.asin(x/9) + sec(x/9) + abs(x - yChi)",
    "(x if x > 2 else complexconjugate(yChi*x)) + max(x, 3) + (x*yChi).imag + complex(1, x)**-2",
]
ADDED = f"""
import re
from probes import ELECTRONS, L, P, coupling, heavy, structure, vertex

for n, formula in enumerate({[*FORMULAS, "undefined(x)"]}):
    text = re.sub(r"\\bx\\b", "((P(-1,1) + P(-1,2))**2/1e4)", formula)
    chiral = structure([2, 2, 1], f"({{text}})*C(2,-1)*ProjM(-1,1)")
    scalar = heavy(9000040 + n, f"s{{n}}", f"s{{n}}", 1, 100.0, 1.0)
    vertex([*ELECTRONS, scalar], ("1", chiral, coupling("1", QED=1)))
    vertex([P.phi, P.phi, scalar], ("1", structure([1] * 3, "Mass(3)*ee/MS"), coupling("MS", QED=1)))
vertex([P.a, P.phi, scalar], ("1", L.SSS, coupling("1", QED=1)))

# What is left of a heavy phi's exchange between four chi, with the opposite sign.
pairings = ((2, 1, 4, 3), (3, 1, 4, 2), (4, 1, 3, 2))
line = "(yChi*ProjM({{0}},{{1}}) + complexconjugate(yChi)*ProjP({{0}},{{1}}))"
contact = " + ".join(line.format(*legs[:2]) + "*" + line.format(*legs[2:]) for legs in pairings)
vertex([P.chi] * 4, ("1", structure([2] * 4, contact), coupling("(-1)/MS**2", NP=1)))
"""


@pytest.fixture(scope="module")
def added_bridge(extended_probe, backend):
    models = extended_probe("added", ADDED)
    return lambda process, **own: sigmakin.Bridge(
        process, model="added", models=models, backend=backend, **own
    )


@pytest.mark.parametrize("number", range(len(FORMULAS)))
def test_a_form_factor_has_the_value_of_its_formula(added_bridge, number):
    bridge = added_bridge(f"e+ e- > s{number} > phi phi", parameters={"MS": 10.0})
    momenta = np.concatenate([random_events(bridge, 1, energy) for energy in (60.0, 150.0, 250.0)])
    s = dot(*[momenta[:, :2].sum(axis=1)] * 2)
    scope = {"cmath": cmath, "theta": 0.4, "yChi": 0.7 * cmath.exp(0.4j), "complexconjugate": np.conj}
    scope["sec"] = lambda x: 1 / cmath.cos(x)
    values = np.array([eval(FORMULAS[number], scope, {"x": x}) for x in (s / 1e4).tolist()])
    assert_close(bridge.sequence(momenta).me, s / 8 * abs(values * 30 / (s - 1e4 + 100j)) ** 2)


def test_a_gradient_is_refused_only_for_a_parameter_that_stands_with_the_momenta(added_bridge):
    bridge = added_bridge("e+ e- > s0 > phi phi", parameters={"MS": 10.0})
    momenta = random_events(bridge, 2)
    result = bridge.gradient(momenta, ["ee"])
    assert_close(result.gradient[:, 0], 2 * result.me / 0.3)
    with pytest.raises(ParameterError, match="theta stands in a form factor"):
        bridge.gradient(momenta, ["theta"])


@pytest.mark.parametrize(
    ("process", "message"),
    [
        ("s3 > e+ e-", "the function undefined, for which the model gives no expression"),
        ("s3 > phi a", "a Lorentz structure whose indices do not fit its legs"),
    ],
)
def test_a_structure_without_a_value(added_bridge, process, message):
    with pytest.raises(ProcessError, match=message):
        added_bridge(process, parameters={"MS": 10.0})


def test_four_majorana_fermions_cancel_a_heavy_exchange(added_bridge):
    exchange, both = (
        added_bridge(f"chi chi > chi chi / v {own}", parameters={"MS": 1e6})
        for own in ("QED=2 NP=0", "QED=2 NP=2")
    )
    momenta = random_events(both, 8, energy=300.0)
    assert (both.sequence(momenta).me < 1e-10 * exchange.sequence(momenta).me).all()


def test_a_backward_vertex_on_a_line_that_reverses_twice_is_refused(exotic_bridge):
    with pytest.raises(ProcessError, match=r"vertex of e- u vlq~: .* on a fermion line that reverses"):
        exotic_bridge("e+ e- > vlq vlq~ NP=0")


@pytest.mark.parametrize(
    ("text", "is_exchanged"), [("Gamma(-1,2,1)*Gamma(-1,4,3)", True), ("Gamma(-1,4,1)*Gamma(-1,2,3)", False)]
)
def test_four_fermions_are_read_backwards_only_where_madgraph_takes_them(text, is_exchanged):
    vertex = SourceVertex((11, 2, -11, -2), (SourceTerm("Identity(2,4)", text, "ee"),))
    (read,) = with_madgraph_order(replace(standard_model(), vertices=(vertex,))).vertices
    assert read.terms[0].lorentz == (text.replace("2,1", "1,2") if is_exchanged else text)
