"""The complex-mass scheme: its parameters, and the gauge invariance that it is there for."""

import cmath
import math

import pytest

import sigmakin
from sigmakin.errors import InputError, ParameterError, ProcessError
from sigmakin.model.catalog import load_model
from support import assert_close, boost, random_events, resolve

COMPLEX = {"width_scheme": "complex_mass"}
WIDE = {"WW": 15.0, "WZ": 11.0, "WT": 20.0}


def test_a_photon_decouples_from_a_boost(shared_bridge):
    """A boost changes its polarisation vectors by a gauge transformation. W, Z, top and Higgs all occur."""
    bridge = shared_bridge("u d~ > b b~ ta+ vt a QCD=0", parameters=WIDE, **COMPLEX)
    momenta = random_events(bridge, 16, energy=400.0)
    assert_close(bridge.sequence(boost(momenta, [0.5, -0.3, 0.6])).me, bridge.sequence(momenta).me, 1e-11)


def test_the_w_mass_is_an_input_and_yukawa_masses_follow_their_particles():
    model = load_model("sm", None, "complex_mass")
    point = model.point(None, {"MW": 80.0, "MT": 170.0, **WIDE})
    assert model.point().external["MW"] == 80.419
    top, w, z = (cmath.sqrt(m * m - 1j * m * width) for m, width in ((170, 20), (80, 15), (91.188, 11)))
    vev = 2 * w * cmath.sqrt(1 - w**2 / z**2) / math.sqrt(4 * math.pi / 132.507)
    (yukawa,) = (v.terms[0].coupling for v in model.interactions.vertices if v.particles == (-6, 6, 25))
    assert point.couplings[yukawa][0] == pytest.approx(-1j * top / vev, rel=1e-14)
    assert model.point(model.card(point)).couplings == point.couplings
    for name in ("Gf", "ymt"):
        with pytest.raises(ParameterError, match=f"{name} is derived"):
            model.point(None, {name: 1.0})


def test_a_card_of_the_fixed_scheme_is_read_with_a_warning():
    fixed = load_model("sm")
    point = load_model("sm", None, "complex_mass").point(fixed.card(fixed.point(None, {"MZ": 92.0})))
    assert point.masses["MW"] == pytest.approx(fixed.point(None, {"MZ": 92.0}).masses["MW"])
    assert any("does not use" in warning and "YUKAWA 6" in warning for warning in point.warnings)


def test_an_auto_width_comes_from_real_couplings():
    fixed, complex_ = (resolve("e+ e- > mu+ mu-", parameters={"WW": "Auto"}, **own) for own in ({}, COMPLEX))
    assert complex_.point.masses["WW"] == pytest.approx(fixed.point.masses["WW"], rel=2e-6)
    assert complex_.point.couplings == complex_.model.derive(complex_.point.external).couplings


def test_a_negative_majorana_mass_keeps_its_sign(shared_bridge):
    """A narrow width changes little, while the sign of the mass decides the interference."""
    options = {"model": "probe", "parameters": {"Wglu": 1e-7, "Wsq": 0.0}}
    fixed, complex_ = (shared_bridge("u u > sq sq NP=0", **options, **own) for own in ({}, COMPLEX))
    momenta = random_events(fixed, 4)
    assert_close(complex_.sequence(momenta).me, fixed.sequence(momenta).me, 1e-8)


def test_an_unstable_leg_is_warned_of():
    assert "t~, t, whose mass is complex" in resolve("g g > t t~", **COMPLEX).point.warnings[0]
    assert not resolve("g g > t t~", parameters={"WT": 0.0}, **COMPLEX).point.warnings


DERIVED_MASSES = """
import parameters as Param
from probes import LEFT, ELECTRONS, P, qed, vertex

for code, name, formula in ((9000030, "tied", "2*Mv"), (9000031, "loose", "300*ee")):
    mass, width = Param.internal(f"M{name}", formula), Param.external(f"W{name}", 1.0, "DECAY", code)
    vertex([*ELECTRONS, P.particle(code, name, name, 3, mass=mass, width=width)], ("1", LEFT, qed("1")))
"""


def test_a_derived_mass_brings_its_own_width(extended_probe):
    models = extended_probe("derived", DERIVED_MASSES)
    point = load_model("derived", models, "complex_mass").point()
    assert (point.masses["Mtied"], point.masses["Wtied"]) == pytest.approx((180, 6))
    assert any("Wtied is 6 GeV" in warning for warning in point.warnings)
    with pytest.raises(ProcessError, match=r"loose: a complex mass that is derived from real inputs"):
        sigmakin.Bridge("e+ e- > e+ e- NP=0", model="derived", models=models, **COMPLEX)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width_scheme": "running"}, "choose fixed or complex_mass"),
        ({"zero_tchannel_width": True, **COMPLEX}, "keeps every width"),
    ],
)
def test_a_scheme_that_does_not_exist(options, message):
    with pytest.raises(InputError, match=message):
        resolve("e+ e- > mu+ mu-", **options)
