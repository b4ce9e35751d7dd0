import math
import pickle
import re
import shutil

import numpy as np
import pytest

from sigmakin import BridgeSpec, resolve
from sigmakin.errors import ParameterError
from sigmakin.model.catalog import load_model
from sigmakin.model.slha import read_card
from sigmakin.widths import channels
from sigmakin.widths.auto import point_with_widths
from sigmakin.widths.strong_coupling import running_alpha_s
from support import DATA, ROOT

SM = load_model("sm")
CARD = SM.card(SM.point())


def computed(model=SM, card=None, **parameters):
    return point_with_widths(model, card, parameters)


# Values of `compute_widths` in MadGraph5_aMC@NLO 3.5.7.
@pytest.mark.parametrize(
    ("name", "masses", "width"),
    [("WT", {}, 1.491472), ("WZ", {}, 2.441755), ("WW", {}, 2.047910), ("WH", {"MH": 400}, 27.20001)],
)
def test_two_body_widths_are_madgraphs(name, masses, width):
    assert computed(**masses, **{name: "Auto"}).masses[name] == width


def test_a_light_higgs_has_three_body_decays():
    table = computed(WH="auto").decay_tables[25]
    assert next(iter(table.items())) == ((5, -5), pytest.approx(5.390778958e-3, rel=1e-9))
    assert table[24, 11, -12] == pytest.approx(4.30e-5, rel=0.01)  # MadGraph's, within its error
    assert table[24, 11, -12] == pytest.approx(table[12, -11, -24], rel=1e-9)
    assert not any(21 in products or 22 in products for products in table)


def test_the_width_is_continuous_where_a_decay_opens():
    """Below 2 MW the W that is off shell makes a three-body decay, and above it is not counted twice."""
    threshold = 2 * SM.point().masses["MW"]
    below, above = (computed(MH=threshold + step, WH="Auto") for step in (-1, 1))
    assert (24, -24) in above.decay_tables[25].keys() - below.decay_tables[25].keys()
    assert not any(len(products) == 3 and 24 in products for products in above.decay_tables[25])
    assert 1 < above.masses["WH"] / below.masses["WH"] < 3


def test_the_tau_decays_as_fermi_said():
    model = load_model("sm-lepton_masses")
    point = computed(model, WTau="Auto")
    fermi = point.external["Gf"] ** 2 * point.masses["MTA"] ** 5 / (192 * math.pi**3)
    table = point.decay_tables[15]
    assert table[16, 11, -12] == pytest.approx(fermi, rel=1e-3)
    assert table[16, 1, -2] == pytest.approx(3 * fermi, rel=1e-3)


def test_four_body_decays_count_where_nothing_else_is_open():
    point = computed(MH=8, MB=5, MTA=5, WH="Auto", ymb=0, ymtau=0)
    # Far below the W mass, h > W* W* has a closed form: both propagators are −1/MW².
    gf, mass, w_mass = point.external["Gf"], 8, point.masses["MW"]
    x, y = np.meshgrid(*[(np.arange(400) + 0.5) / 400] * 2)
    kallen = np.where(x**0.5 + y**0.5 < 1, (1 - x - y) ** 2 - 4 * x * y, 0)
    leptonic = gf * w_mass**3 / (6 * math.sqrt(2) * math.pi)
    shape = np.mean(kallen**0.5 * (kallen + 12 * x * y))
    expected = gf * mass**7 / (8 * math.sqrt(2) * math.pi**3) * leptonic**2 / w_mass**6 * shape
    assert point.decay_tables[25][13, 12, -11, -14] == pytest.approx(expected, rel=0.02)


def test_auto_means_the_same_in_a_card_and_in_parameters():
    card = CARD.replace("1.250000e+02", "400").replace("6.382339e-03", "AUTO")
    given = resolve(BridgeSpec("h > b b~", param_card=card))
    ids = {
        resolve(BridgeSpec("h > b b~", parameters={"MH": 400, "wh": width})).id
        for width in (" auto", 27.20001)
    }
    assert ids == {given.id}
    assert given.point.warnings == ()
    assert pickle.loads(pickle.dumps(given.point)).decay_tables == given.point.decay_tables
    assert computed(card=card, WH=3).masses["WH"] == 3


def test_a_written_card_has_the_table_and_reads_back():
    stale = CARD.replace("# WH", "\n 1.0 2 22 22")
    point = computed(card=stale, MH=400, WH="Auto")
    written = SM.card(point)
    rows = [row.words for row in read_card(written, {}).decay_rows()[25]]
    assert rows[0] == ["6.065324e-01", "2", "24", "-24"]
    assert sum(float(row[0]) for row in rows) == pytest.approx(1, abs=1e-6)
    assert computed(card=written) == point
    assert SM.card(computed(card=written)) == written


def test_an_auto_width_does_not_depend_on_the_one_it_replaces():
    first, second = (computed(card=CARD.replace("2.047600e+00", w), WW="Auto", WH="Auto") for w in "19")
    assert first == second
    assert first.masses["WH"] == computed(WW=first.masses["WW"], WH="Auto").masses["WH"]


def test_a_model_with_a_majorana_fermion_and_a_running_coupling():
    point = computed(load_model("toy", DATA / "models"), WS="Auto", cOdd=0, cFour=0)
    table, mass = point.decay_tables[9000001], 200
    velocity = math.sqrt(1 - 4 * 50**2 / mass**2)
    mixture = math.cos(0.4) ** 2 * velocity**2 + math.sin(0.4) ** 2
    alpha_s = running_alpha_s(0.118, mass)
    glue = 0.9 * alpha_s / (math.pi * 1000) * (1 + 11 * alpha_s / (4 * math.pi))
    assert table == {
        (11, -11): pytest.approx(0.49 * mass / (8 * math.pi)),
        (9000002, 9000002): pytest.approx(0.49 * mass / (16 * math.pi) * velocity * mixture),
        (21, 21): pytest.approx(glue**2 * mass**3 / (8 * math.pi)),
    }


def test_a_decay_that_is_not_supported_is_refused_by_name(tmp_path):
    shutil.copytree(DATA / "models" / "toy", tmp_path / "toy")
    particles = tmp_path / "toy" / "particles.py"
    particles.write_text(particles.read_text().replace("color=6", "color=10"))
    with pytest.raises(ParameterError, match=r"WS is Auto.* six.*: the colour repr.* Give WS in GeV"):
        computed(load_model("toy", tmp_path), WS="Auto", MS=400)


def test_the_search_is_bounded(monkeypatch):
    monkeypatch.setattr(channels, "MAX_DIAGRAMS", 5)
    with pytest.raises(ParameterError, match="more than 5 diagrams"):
        computed(MH=124.5, WH="Auto")


def test_a_coloured_particles_slow_decays_are_left_out_with_a_warning():
    point = computed(load_model("sm-ckm"), WT="Auto", AWS=3)
    assert list(point.decay_tables[6]) == [(24, 5)]
    assert "partial widths below 0.1 GeV are left out" in point.warnings[0]


def test_a_coloured_particle_with_only_slow_decays_keeps_them():
    point = computed(MT=60, WT="Auto")
    assert {len(products) for products in point.decay_tables[6]} == {3}
    assert point.masses["WT"] > 0
    assert "slower than hadronisation" in point.warnings[0]


def test_a_particle_that_cannot_decay_has_no_width():
    point = computed(MT=4, WT="Auto")
    assert (point.masses["WT"], point.decay_tables[6]) == (0, {})


def test_quarks_with_little_energy_give_a_warning():
    assert "hadrons take the place of quarks" in computed(MT=5.7, WT="Auto").warnings[-1]


@pytest.mark.parametrize(("scale", "flavours"), [(1.2, 3), (3, 4), (50, 5), (5000, 5)])
def test_alpha_s_solves_its_two_loop_equation(scale, flavours):
    low, middle, high = (running_alpha_s(0.118, scale * math.exp(step)) for step in (-1e-4, 0, 1e-4))
    a = middle / (4 * math.pi)
    slope = -middle * a * (11 - 2 * flavours / 3 + (102 - 38 * flavours / 3) * a)
    assert (high - low) / 4e-4 == pytest.approx(slope, rel=1e-6)
    assert running_alpha_s(0.118, 91.188) == pytest.approx(0.118, rel=1e-14)


@pytest.mark.parametrize(
    ("card", "parameters", "warning"),
    [
        (
            None,
            {"MH": 400},
            "MH is 400 GeV, but WH is still 0.006382339 GeV, the width at 125 GeV; set WH=Auto",
        ),
        (CARD.replace("1.250000e+02", "400"), {}, "WH is still"),
        (CARD.replace("1.491500e+00", "1.3"), {"MT": 200}, "WT is still 1.3 GeV"),
        (CARD.replace("# WH", "\n 1.0 2 5 -5"), {"MB": 4}, "branching ratios of h are kept"),
        (CARD.replace("# WH", "\n 1.0 2 5 -5"), {"ymtau": 1}, "as in WH=Auto"),
        (CARD.replace("# WH", "\n 1.0 2 5 -5"), {"WH": 1, "WZ": 2}, None),
        (None, {"MT": 172.5}, None),
        (None, {"MH": 400, "WH": 27}, None),
        (None, {"MT": 300, "WT": 0}, None),
    ],
    ids=range(9),
)
def test_what_a_changed_parameter_outdates_gives_a_warning(card, parameters, warning):
    warnings = computed(card=card, **parameters).warnings
    assert [warning in each for each in warnings] == [True] * bool(warning)


def test_the_manuals_example_runs(capsys):
    exec(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "widths.md").read_text(), re.DOTALL)[0], {})
    assert "400 GeV: 27.2 GeV, 61% into W pairs" in capsys.readouterr().out


def test_a_vertex_that_is_not_supported_does_no_harm_while_its_coupling_is_zero():
    point = computed(load_model("toy", DATA / "models"), WS="Auto", MS=400, yuk=0)
    assert (21, 21) in point.decay_tables[9000001]


def test_a_width_that_depends_on_the_gauge_gives_a_warning():
    """h > t t~ is just closed, and h > t b~ w- lacks the diagram with a W that can be on shell."""
    point = computed(MH=990, MT=500, ymt=4000, WT=40, WH="Auto")
    assert "of the Auto width of h depends on the gauge" in point.warnings[0]


def test_a_restriction_card_makes_auto_the_default(tmp_path):
    folder = shutil.copytree(DATA / "models" / "toy", tmp_path / "toy")
    toy = load_model("toy", DATA / "models")
    (folder / "restrict_default.dat").write_text(toy.card(toy.point()).replace("2.000000e+00", "Auto"))
    light, heavy = (
        resolve(BridgeSpec("e+ e- > chi chi", "toy", parameters=parameters), tmp_path).point
        for parameters in ({"MS": 20}, {"MS": 40})
    )
    assert light.masses["WS"] == pytest.approx(sum(light.decay_tables[9000001].values()), rel=1e-6)
    assert heavy.masses["WS"] == pytest.approx(2 * light.masses["WS"], rel=0.01)
