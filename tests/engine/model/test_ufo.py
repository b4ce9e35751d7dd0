import cmath
import json
import math
import sys

import pytest

from sigmakin.errors import ModelError, ParameterError
from sigmakin.model import ufo
from sigmakin.model.catalog import list_models, load_model

PHI, CHI, GRAVITON, SEXTET = 9000001, 9000002, 39, 9000006


def vertices_of(model, *particles):
    return [vertex for vertex in model.interactions.vertices if vertex.particles == particles]


def test_particles_are_those_of_unitary_gauge(toy):
    particles = toy.interactions.particles
    assert {p.name for p in particles.values()} == {
        "a",
        "g",
        "e-",
        "e+",
        "u",
        "u~",
        "phi",
        "chi",
        "grav",
        "six",
        "six~",
    }
    assert (particles[CHI].anti, particles[-2].anti, particles[-2].color) == (CHI, 2, -3)
    assert all(pdg in particles for vertex in toy.interactions.vertices for pdg in vertex.particles)
    assert toy.labels == {}
    assert toy.interactions.orders == {"QCD": (1, None), "QED": (2, None), "NP": (3, 2)}


def test_vertices_are_split_by_order(toy):
    assert [vertex.orders for vertex in vertices_of(toy, -11, 11, 22)] == [(("QED", 1),), (("NP", 1),)]
    for legs, factors in {
        (-11, 11, -2, 2): ["Gamma", "Gamma"],
        (PHI,) * 5: [],
        (22, 22, PHI): ["Epsilon", "P", "P"],
    }.items():
        ((term,),) = (vertex.terms for vertex in vertices_of(toy, *legs))
        assert [factor.name for factor in term.lorentz[0].factors] == factors


def test_values(toy):
    point = toy.point(None, {"theta": 0.3})
    assert point.masses["MChi"] == -50
    assert point.masses["MSix"] == pytest.approx(100 / math.cos(0.3))
    assert point.couplings["GC_5"] == {0: pytest.approx(0.7j * cmath.exp(-0.3j))}
    leading = -0.9j / (4 * math.pi**2 * 1000)
    assert point.couplings["GC_10"] == pytest.approx({2: leading, 4: leading * 11 / (16 * math.pi**2)})
    assert toy.point(None, {"cGlue": 0}).couplings["GC_10"] == {2: 0, 4: 0}


def test_unsupported_particles_are_named(edited_toy):
    toy = edited_toy(("particles.py", '"grav", 5', '"grav", 7'))
    particles = toy.interactions.particles
    features = {pdg: p.unsupported for pdg, p in particles.items() if p.unsupported}
    assert features == {GRAVITON: "the spin 2s + 1 = 7"}
    assert "the spin 2s + 1 = 7 (grav)" in [vertex.unsupported for vertex in toy.interactions.vertices]


@pytest.mark.parametrize(
    ("edit", "feature"),
    [
        (("couplings.py", "cFive/Scale", "cFive*cmath.log(G)"), "GC_8 is not a Laurent polynomial in g_s"),
        (("couplings.py", "cFive/Scale", "nowhere(cFive)"), "unknown name nowhere"),
        (("lorentz.py", '* 5, structure="1"', '* 5, structure="Shape"'), "unknown name Shape"),
        (("lorentz.py", '* 5, structure="1"', '* 5, structure="1/P(-1,6)**2"'), "leg that does not exist"),
        (("lorentz.py", '* 5, structure="1"', '* 5, structure="cmath.exp(P(1,2))"'), "scalar products"),
        (("lorentz.py", '* 5, structure="1"', '* 5, structure="1/(G + P(-1,1)**2)"'), "depends on α_s"),
        (("particles.py", "width=Param.WS", "width=Param.WS, propagator='V1'"), "custom propagator"),
        (("particles.py", "width=Param.WS", "propagating=False"), "non-propagating"),
        (("particles.py", "mass=Param.MS,", "mass=Param.gGlue,"), "mass or width that runs"),
    ],
)
def test_a_model_with_an_unsupported_feature_still_loads(edited_toy, edit, feature):
    model = edited_toy(edit)
    assert feature in vertices_of(model, *[PHI] * 5)[0].unsupported
    assert vertices_of(model, -2, 2, 21)[0].unsupported is None
    assert model.point().couplings["GC_3"] == {1: 1j}


def test_restriction_rules(models):
    model = load_model("toy-simple", models)
    point = model.point()
    assert point.external == {
        "aS": 0.118,
        "ee": 0.3,
        "cFour": 0,
        "cFive": 1,
        "Scale": 2000,
        "MS": 1,
        "MGrav": 900,
        "WS": 2,
    }
    assert model.interactions.particles[CHI].mass is model.interactions.particles[SEXTET].mass is None
    assert not vertices_of(model, 22, 22, PHI)
    assert len(vertices_of(model, -11, 11, 22)) == 1
    assert model.point(None, {"cFour": 4}).couplings["GC_7"] == {0: 1e-6j}
    assert model.point(None, {"ee": 0.6}).couplings["GC_10"][2] == pytest.approx(0.6j / (8000 * math.pi**2))
    with pytest.raises(ParameterError, match=r"cGlue .* ties it to ee, which makes it -0\.3"):
        model.point(None, {"cGlue": 0.3})
    with pytest.raises(ParameterError, match=r"yuk .* fixes it at 1"):
        model.point(None, {"yuk": 0.5})


def test_generic_points_have_no_accidents(models):
    model = load_model("toy-simple", models)
    values = [value for point in model.generic_points() for value in point.external.values()]
    assert 0 not in values
    assert len(set(values)) == len(values) == 3 * len(model.point().external)


def test_round_off_is_dropped_but_a_small_coupling_is_kept(edited_toy):
    model = edited_toy(
        ("couplings.py", "cFive/Scale", "(Scale/7*cmath.sin(theta)*sec(theta) - Scale*cmath.tan(theta)/7)"),
        ("couplings.py", "cFour/Scale**2", "cFour/Scale**8"),
    )
    assert not vertices_of(model, *[PHI] * 5)
    assert model.point().couplings["GC_7"][0] / 0.5e-24j == pytest.approx(1)


def test_a_coupling_that_appears_far_from_the_defaults_is_not_lost(edited_toy):
    model = edited_toy(("couplings.py", "cFive/Scale", "(cFive if MS > 500 else 0)"))
    with pytest.raises(ParameterError, match=r"GC_8 .* vanishes near the model's defaults"):
        model.point(None, {"MS": 600})


def test_the_default_restriction(edited_toy, models, tmp_path):
    card = (models / "toy" / "restrict_simple.dat").read_text().replace("9000001 2.0", "9000001 Auto")
    model = edited_toy(("restrict_default.dat", "", card))
    assert list_models(tmp_path)[-3:] == ["toy", "toy-simple", "toy-full"]
    assert "yuk" not in model.point(None, {"WS": 1}).external
    assert "yuk" in edited_toy(name="toy-full").point().external
    with pytest.raises(ParameterError, match="no default for WS"):
        model.point()
    with pytest.raises(ModelError, match=r"restrict_default\.dat .* lacks Scale"):
        edited_toy(("restrict_default.dat", "8 2.0e+03", ""))


def test_a_changed_folder_is_noticed_and_never_written_to(edited_toy, toy, tmp_path):
    before = sorted(tmp_path.rglob("*"))
    first = edited_toy()
    assert first is edited_toy()
    assert first.digest == toy.digest
    second = edited_toy(("couplings.py", "(2*ee", "(4*ee"))
    assert second.digest != first.digest
    assert second.point().couplings["GC_2"] == {0: pytest.approx(0.4j)}
    assert sorted(tmp_path.rglob("*")) == before
    assert not {"object_library", "particles", "ufo_model"} & sys.modules.keys()


def test_python_2_boilerplate_and_relative_imports_load(edited_toy, toy):
    model = edited_toy(
        ("object_library.py", "", "\nraise UFOError, 'Python 2'\n"),
        ("write_param_card.py", "", "print 'Python 2'\n"),
        ("__init__.py", "\nimport ", "\nfrom . import "),
        ("__init__.py", "", "from . import write_param_card\nprint('chatter')\n"),
        ("vertices.py", "import particles", "from . import particles"),
    )
    assert model.digest == toy.digest


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print 'hello'", r"line \d+ of particles.py is not Python 3.*Python 2"),
        ("Param.MX", r"line \d+ of particles.py: AttributeError.*MX"),
        ("raise SystemExit", "exited with status 0"),
        ("particle(2, 'c', 'c~', 2)", "two different definitions of particle 2"),
    ],
)
def test_a_broken_model_is_refused_with_its_cause(edited_toy, code, message):
    with pytest.raises(ModelError, match=message):
        edited_toy(("particles.py", "", code))


def test_a_model_that_hangs_is_stopped(edited_toy, monkeypatch):
    monkeypatch.setattr(ufo, "TIME_LIMIT_SECONDS", 0.2)
    with pytest.raises(ModelError, match=r"did not load within 0\.2 s"):
        edited_toy(("particles.py", "", "import time; time.sleep(60)"))


@pytest.mark.parametrize("name", ["../models/toy", "./toy", "toy/", "toy-../toy/restrict_simple", "toy\0"])
def test_a_name_is_never_a_path(models, name):
    with pytest.raises(ModelError, match=r"unknown model|no restriction"):
        load_model(name, models)


def test_description(toy):
    description = json.loads(json.dumps(toy.describe(), allow_nan=False))
    assert {"name": "MS", "default": 200, "block": "MASS", "code": [PHI]} in description["parameters"]
    (positron,) = (p for p in description["particles"] if p["pdg_id"] == -11)
    assert (positron["name"], positron["spin"], positron["charge"]) == ("e+", 0.5, 1)
