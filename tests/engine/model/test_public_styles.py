"""What public UFO folders hold beyond the format's core: old imports, loop parts, cards and running."""

import numpy as np
import pytest

import sigmakin
from sigmakin.errors import ModelError, ProcessError
from support import scattering

COUNTERTERMS = """
import particles as P
import lorentz as L
from object_library import CTParameter, CTVertex, Coupling
CTParameter(name="dG", type="real", value={-1: "G**2", 0: "G**2*cmath.log(MU_R)"}, texname="dG")
UV = Coupling(name="UV_1", value={-1: "dG*G"}, order={"QCD": 3})
P.u.counterterm = {(1, 0, 0): {-1: "dG"}}
CTVertex("V_UV", [P.ubar, P.u, P.g], ["T(3,2,1)"], [L.FFV], {(0, 0, 0): UV}, "UV", [[[P.u]]])
"""


def running(*terms):
    """The edits that give the toy model a running.py with those terms."""
    objects = ", ".join("[" + ", ".join(f"P.{name}" for name in term.split()) + "]" for term in terms)
    text = (
        "import parameters as P\nfrom object_library import Running, all_running_elements\n"
        f"Running(name='RGE', run_objects=[{objects}], value='1/(4*cmath.pi)')\n"
    )
    exposed = "import running\nall_running_elements = running.all_running_elements\n"
    return ("running.py", "", text), ("__init__.py", "", exposed)


def refused(model):
    """The legs of each vertex that needs running, with the parameter that its refusal names."""
    return {
        vertex.particles: vertex.unsupported.split()[4]
        for vertex in model.interactions.vertices
        if "running.py" in (vertex.unsupported or "")
    }


@pytest.mark.parametrize("elsewhere", ["", "import function_library\n"])
def test_init_may_use_files_that_it_does_not_import(edited_toy, toy, elsewhere):
    model = edited_toy(
        ("__init__.py", "import function_library\n", ""),
        ("__init__.py", "import lorentz\n", ""),
        ("__init__.py", "", "function_library.sec, lorentz.FFV\n"),
        ("couplings.py", "", elsewhere),
    )
    assert model.point() == toy.point()
    assert model.interactions == toy.interactions


def test_a_file_runs_once_however_it_is_imported(edited_toy, toy):
    model = edited_toy(("__init__.py", "", "from . import vertices\n"))
    assert model.interactions == toy.interactions


def test_a_loop_model_gives_its_tree_vertices(edited_toy, toy):
    model = edited_toy(
        ("CT_vertices.py", "", COUNTERTERMS),
        ("__init__.py", "", "import CT_vertices\n"),
        ("parameters.py", "", "external('MU_R', 50.0, 'LOOP', 1)\nexternal('MZ', 90.0, 'MASS', 23)\n"),
        ("restrict_simple.dat", "BLOCK MASS\n", "BLOCK MASS\n  23 91.0\n"),
    )
    assert model.interactions == toy.interactions
    # As in MadGraph, a restriction without the block LOOP sets the scale to the Z mass.
    assert edited_toy(name="toy-simple").point().external["MU_R"] == 91


def test_a_parameter_may_be_defined_after_its_use(edited_toy, toy):
    model = edited_toy(
        ("parameters.py", "2*abs(MChi)*sec(theta)", "2*abs(MChi)*stretch"),
        ("parameters.py", "", "internal('stretch', 'sec(theta)')\n"),
    )
    assert model.point() == toy.point()


def test_a_circular_definition_spoils_only_what_needs_it(edited_toy):
    model = edited_toy(("parameters.py", "yuk*cmath.exp", "yChi*cmath.exp"))
    assert "GC_4" not in model.point().couplings
    assert model.point().couplings["GC_3"] == {1: 1j}


@pytest.mark.parametrize("file", ["paramcard_simple.dat", "param_simple.dat"])
def test_defaults_come_from_the_card_beside_the_restriction(edited_toy, file):
    card = "BLOCK TOY\n 1 0.25\n 2 0.5\n 4 1.0\n 5 0.0\n 7 0.25\nDECAY 9000001 3.5\n"
    model = edited_toy((file, "", card), name="toy-simple")
    point = model.point()
    # The card's 0 and 1 restrict nothing, and Scale, which it lacks, keeps the restriction's value.
    expected = {"ee": 0.25, "cFour": 1, "cFive": 0, "WS": 3.5, "Scale": 2000}
    assert {name: point.external[name] for name in expected} == expected
    assert point.couplings["GC_6"] == {0: 1j}  # the restriction still fixes yuk at 1
    assert model.point(None, {"cFive": 2}).couplings["GC_8"] == {0: 1e-3j}
    assert edited_toy(name="toy-full").point().external["ee"] == 0.3


def test_a_broken_card_of_defaults_is_named(edited_toy):
    with pytest.raises(ModelError, match=r"paramcard_simple\.dat of model toy .* line 2"):
        edited_toy(("paramcard_simple.dat", "", "BLOCK TOY\n 1 big\n"), name="toy-simple")


def test_only_a_process_that_needs_running_is_refused(edited_toy, tmp_path):
    edited_toy(*running("cFour cFour aS"))
    with pytest.raises(ProcessError, match=r"cFour runs by the model's running\.py"):
        sigmakin.Bridge("e+ e- > u u~ NP=1", model="toy", models=tmp_path)
    bridge = sigmakin.Bridge("e+ e- > u u~ NP=0", model="toy", models=tmp_path)
    angles = np.array([0.4, 2.0])
    me = bridge.sequence(scattering([0] * 4, 100.0, angles)).me
    np.testing.assert_allclose(me, 3 * (2 / 3) ** 2 * 0.3**4 * (1 + np.cos(angles) ** 2), rtol=1e-12)


FOUR_FERMIONS, FIVE_SCALARS, GLUONS = (-11, 11, -2, 2), (9000001,) * 5, (21, 21, 9000001)


@pytest.mark.parametrize(
    ("name", "terms", "expected"),
    [
        ("toy", ["cFour cFive G"], {FOUR_FERMIONS: "cFour"}),
        ("toy", ["cGlue cGlue G G"], {GLUONS: "cGlue"}),  # through the internal parameter gGlue
        # The restriction fixes cOdd at zero. It stays there unless another parameter feeds it.
        ("toy-simple", ["cOdd cOdd aS", "cFour cOdd aS"], {}),
        (
            "toy-simple",
            ["cFive cOdd aS", "cOdd cFour aS"],
            {FIVE_SCALARS: "cFive", (22, 22, 9000001): "cOdd", (-11, 11, 22): "cOdd"},
        ),
    ],
)
def test_running_reaches_the_vertices_that_depend_on_it(edited_toy, name, terms, expected):
    assert refused(edited_toy(*running(*terms), name=name)) == expected


def test_a_running_mass_is_named(edited_toy):
    model = edited_toy(*running("MS MS aS"))
    assert "MS runs by the model's running.py" in model.interactions.particles[9000001].unsupported


@pytest.mark.parametrize(("marked", "supported"), [(True, True), (False, False)])
def test_a_model_for_feynman_gauge_needs_its_goldstone_bosons_marked(edited_toy, marked, supported):
    model = edited_toy(
        ("__init__.py", "gauge = [0]", "gauge = [1]"),
        ("particles.py", "goldstone=True", f"mass=Param.MS, goldstone={marked}"),
        ("particles.py", "", "particle(23, 'Z', 'Z', 3, mass=Param.MS)\n"),
    )
    particles = model.interactions.particles
    assert (particles[23].unsupported is None) == supported
    assert particles[22].unsupported is None


def test_digests_stay_those_that_stored_samplers_were_made_with(sm, toy, edited_toy):
    assert (sm.digest[:16], toy.digest[:16]) == ("ff520c933468867a", "d101b8afad547ff8")
    assert edited_toy(*running("cFour cFour aS")).digest != toy.digest
