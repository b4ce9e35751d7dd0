import math
import pickle

import pytest

from sigmakin.errors import ModelError
from sigmakin.model.catalog import list_models, load_model


def couplings_of(model, particles):
    point = model.point()
    (vertex,) = (v for v in model.interactions.vertices if v.particles == particles)
    return [point.couplings[term.coupling] for term in vertex.terms]


def test_electroweak_values_follow_from_the_inputs(sm):
    point = sm.point()
    mw, mz = point.masses["MW"], point.masses["MZ"]
    assert mw == pytest.approx(80.419002, rel=1e-8)  # MadGraph's
    assert mw**2 * (1 - mw**2 / mz**2) == pytest.approx(math.pi / 132.507 / (math.sqrt(2) * 1.16639e-5))
    assert couplings_of(sm, (-11, 11, 22)) == [{0: pytest.approx(-1j * math.sqrt(4 * math.pi / 132.507))}]
    vev = (math.sqrt(2) * 1.16639e-5) ** -0.5
    assert couplings_of(sm, (-6, 6, 25)) == [{0: pytest.approx(-173j / vev)}]


def test_strong_couplings_are_exact_powers_of_g(sm):
    assert couplings_of(sm, (21, 21, 21)) == [{1: -1}]
    assert couplings_of(sm, (21, 21, 21, 21)) == [{2: 1j}] * 3
    changed = sm.point(None, {"aS": 0.2})
    assert (changed.alpha_s, changed.couplings) == (0.2, sm.point().couplings)


@pytest.mark.parametrize(
    ("name", "vertices", "massive_fermions"),
    [
        ("sm", 56, {5, 6, 15}),
        ("sm-no_b_mass", 55, {6, 15}),
        ("sm-ckm", 68, {5, 6, 15}),
        ("sm-c_mass", 57, {4, 5, 6, 15}),
        ("sm-lepton_masses", 58, {5, 6, 11, 13, 15}),
        ("sm-no_masses", 54, {6}),
        ("sm-no_tau_mass", 55, {5, 6}),
        ("sm-no_widths", 56, {5, 6, 15}),
        ("sm-zeromass_ckm", 66, {6}),
        ("sm-full", 71, {4, 5, 6, 11, 13, 15}),
    ],
)
def test_restrictions(name, vertices, massive_fermions):
    model = load_model(name, None)
    particles = model.interactions.particles
    assert name in list_models(None)
    assert len(model.interactions.vertices) == vertices
    assert {pdg for pdg in range(1, 17) if pdg in particles and particles[pdg].mass} == massive_fermions
    assert (5 in model.labels["p"]) == (-5 in model.labels["j"]) == (5 not in massive_fermions)
    assert any(particle.width for particle in particles.values()) == (name != "sm-no_widths")


def test_charged_currents_are_hermitian():
    model = load_model("sm-ckm", None)
    ((up,), (down,)) = couplings_of(model, (-2, 5, 24)), couplings_of(model, (-5, 2, -24))
    assert up[0].real != 0
    assert up[0] / 1j == pytest.approx((down[0] / 1j).conjugate())


def test_each_restriction_has_one_name_and_digest(sm):
    assert load_model("sm-default", None) is sm
    names = list_models(None)
    assert len({load_model(name, None).digest for name in names}) == len(names)


def test_a_model_survives_pickling(sm):
    copy = pickle.loads(pickle.dumps(sm))
    assert (copy.digest, copy.point(None, {"MT": 170})) == (sm.digest, sm.point(None, {"MT": 170}))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mssm", "unknown model 'mssm'.*sm, toy"),
        ("sm-nob", "no restriction 'nob'.*no_b_mass"),
        ("", "unknown"),
    ],
)
def test_unknown_names(name, message, models):
    with pytest.raises(ModelError, match=message):
        load_model(name, models)
