"""Reweight cards, from the command to the weights. The reader has its own tests."""

import json
import re
import shutil

import numpy as np
import pyarrow.parquet as pq
import pylhe
import pytest

import sigmakin
from service.reweight.event_files import CARD, document, events_of, ratios
from service.reweight.test_origin import MODELS, bridge, contact_me, toy_file
from service.reweight.test_reweight import CLEAN, ENERGIES, breit_wigner_ratio
from sigmakin.model.catalog import load_model
from sigmakin.widths.auto import point_with_widths
from sigmakin_service.local import LocalService
from sigmakin_service.madgraph.sections import section
from sigmakin_service.reweight import blocks
from support import random_events

MUONS = "e+ e- > mu+ mu-"


@pytest.fixture
def with_card(reweight, tmp_path):
    def run(text, card, *options, **names):
        (tmp_path / "reweight_card.dat").write_text(card)
        return reweight(text, "--reweight-card", tmp_path / "reweight_card.dat", *options, **names)

    return run


def names(path):
    return [*next(iter(pylhe.LHEFile.fromfile(path).events)).weights]


def test_each_launch_starts_from_the_files_card(with_card, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_WEIGHTS", 15)  # two events at a time
    (tmp_path / "wide.dat").write_text(CARD.replace("2.441404e+00", "4"))
    card = """
        launch --rwgt_name=by_name
            set wz = 3
        launch
        launch --rwgt_name=rwgt_7
            set param_card DECAY 23 2d0
            set mass 4 0   # as the restriction has it
        launch --rwgt_name=scan
            set width 23 scan:[1 + x / 2 for x in range(2)]
        launch
            set WZ 9
            wide.dat
        launch --rwgt_info=edited
            wide.dat
            set decay wz 5
    """
    path = with_card(CLEAN, card)
    assert names(path) == ["by_name", "rwgt_1", "rwgt_7", "scan_0", "scan_1", "rwgt_8", "rwgt_9"]
    widths = np.array([3, 2.441404, 2, 1, 1.5, 4, 5])
    np.testing.assert_allclose(ratios(path), breit_wigner_ratio(ENERGIES[:, None], widths), rtol=1e-5)
    assert '<weight id="by_name">WZ=3</weight>' in path.read_text()
    assert '<weight id="rwgt_9">edited</weight>' in path.read_text()


def test_a_second_card_continues_madgraphs_group_and_overwrites_nothing(with_card):
    first = with_card(CLEAN, "launch --rwgt_name=wide\nset WZ 3\nlaunch").read_text()
    assert "have a weight called wide already" in with_card(first, "launch --rwgt_name=wide")
    path = with_card(first, "launch\nset WZ 2")
    assert names(path) == ["wide", "rwgt_1", "rwgt_2"]
    assert re.findall('<weightgroup name="(.*?)"', path.read_text()) == ["mg_reweighting"]


def test_of_two_launches_with_one_name_the_later_counts(with_card, capsys):
    found = ratios(with_card(CLEAN, "launch --rwgt_name=a\nset WZ 2\nlaunch --rwgt_name=a\nset WZ 3"))
    np.testing.assert_allclose(found, breit_wigner_ratio(ENERGIES[:, None], 3), rtol=1e-5)
    assert "two launches are called a" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ("launch\nset WX 2", "line 2 of the reweight card, `set WX 2`: wx is no free parameter"),
        ("launch\nset WZ wide", "expected a number"),
        (
            "launch\nset WZ 3\nlaunch --rwgt_name=charm\nset MC 1.3",
            "charm: MC (block MASS 4) is given as 1.3",
        ),
        ("launch\nset WZ 3\nlaunch\nset WZ -1", "the launch on line 3: the width WZ"),
        ("launch\nupdate to_slha1", "not supported"),
        ("change process p p > z > e+ e-\nlaunch", "`change allow_missing_finalstate True`"),
        ("change keep_ordering True\nlaunch", "`change keep_ordering True` needs the same order"),
    ],
)
def test_faults_are_named(with_card, card, message):
    assert message in with_card(CLEAN, card)


def test_a_card_is_not_mixed_with_other_points(with_card):
    assert "leave out --set" in with_card(CLEAN, "launch", "--set", "WZ=3")


def test_an_external_mass_cannot_change_in_any_point(with_card):
    taus = bridge("e+ e- > ta+ ta-")
    text = document(events_of(taus, random_events(taus, 2, 90.0)), "generate e+ e- > ta+ ta-")
    message = with_card(text, "launch\nset WZ 3\nlaunch --rwgt_name=heavy\nset mass 15 2")
    assert "heavy changes the mass of the external particle" in message


def test_widths_change_only_where_a_launch_says_so(with_card, capsys):
    muons, model = bridge(MUONS), load_model()
    momenta, point = random_events(muons, 4, 91.5), point_with_widths(model, None, {"WZ": "Auto"})
    text = document(events_of(muons, momenta), f"generate {MUONS}", card=model.card(point))
    old, kept, auto = (
        bridge(MUONS, parameters=each).sequence(momenta).me
        for each in [{"WZ": "Auto"}, {"MZ": 92, "WZ": point.external["WZ"]}, {"MZ": 92, "WZ": "Auto"}]
    )
    np.testing.assert_allclose(
        ratios(with_card(text, "launch\nset MZ 92\nset aS 0.2"))[:, 0], kept / old, 1e-6
    )
    warnings = capsys.readouterr().err
    assert "as in `set WZ Auto`" in warnings
    assert "each event keeps the α_s" in warnings
    found = ratios(with_card(text, "launch\nset MZ 92\nset WZ AUTO\nlaunch\nset MZ 92\ncompute_widths z"))
    np.testing.assert_allclose(found.T, [auto / old] * 2, rtol=1e-6)


def test_whole_cards_share_a_scan_and_keep_their_own_values(with_card, tmp_path):
    muons, model = bridge(MUONS), load_model()
    momenta = random_events(muons, 4, 91.5)
    points = [
        {"MZ": 92, "WZ": "Auto"},
        {"WZ": "Auto"},
        {"WZ": 3},
        {"Gf": 1.2e-5},
        {"Gf": 1.3e-5, "WZ": "Auto"},
    ]
    for place, point in enumerate(points):
        card = model.card(model.point(None, point | {"WZ": 7} if point.get("WZ") == "Auto" else point))
        (tmp_path / f"{place}.dat").write_text(card.replace("7.000000e+00", "Auto"))
    text = document(events_of(muons, momenta), f"generate {MUONS}")
    found = ratios(with_card(text, "".join(f"launch\n{place}.dat\n" for place in range(len(points)))))
    expected = [bridge(MUONS, parameters=point).sequence(momenta).me for point in points]
    np.testing.assert_allclose(found.T, expected / muons.sequence(momenta).me, rtol=1e-6)


def test_helicities_are_summed_from_the_line_that_says_so(with_card):
    muons, heavier = bridge(MUONS), bridge(MUONS, parameters={"MZ": 92})
    momenta = random_events(muons, 4, 90.0)
    helicity = np.full(4, muons.subprocesses[0].helicities.index([1, -1, 1, -1]))
    text = document(events_of(muons, momenta, helicity), f"generate {MUONS}")
    card = "launch\nset MZ 92\nchange helicity False\nlaunch\nset MZ 92"
    own, summed = (
        heavier.sequence(momenta, **columns).me / muons.sequence(momenta, **columns).me
        for columns in ({"helicity": helicity}, {})
    )
    np.testing.assert_allclose(ratios(with_card(text, card)).T, [own, summed], rtol=1e-6)
    np.testing.assert_allclose(ratios(with_card(text, card, "--sum-helicities")).T, [summed] * 2, rtol=1e-6)


def test_added_processes_add_up_unless_the_events_number_chooses(with_card):
    text, momenta = toy_file()
    parts = "change process e+ e- > u u~ NP^2==1\nchange process e+ e- > u u~ NP=0 --add\n"
    found = ratios(with_card(text, f"{parts}launch\nchange use_eventid True\nlaunch", "--models", MODELS))
    plus, minus = (contact_me(momenta, each) for each in (0.5, -0.5))
    none = bridge("e+ e- > u u~ NP=0", model="toy", models=MODELS).sequence(momenta).me
    linear = (plus - minus) / 2
    np.testing.assert_allclose(found.T, [(none + linear) / plus, linear / plus], rtol=1e-6)


def test_events_that_the_new_process_lacks_get_zero_if_the_card_allows_it(with_card):
    found = ratios(
        with_card(CLEAN, "change allow_missing_finalstate T\nchange process p p > z > e+ e-\nlaunch")
    )
    has_electrons = ["\n11 1" in text for text in CLEAN.split("<event>")[1:]]
    np.testing.assert_allclose(found[:, 0], has_electrons, atol=1e-9)


def test_keep_ordering_takes_identical_particles_as_they_are_listed(with_card):
    process = "h > z z, z > e+ e-"
    old, new = (sigmakin.Bridge(process, parameters=each, backend="cpu") for each in ({}, {"WZ": 2.5}))
    momenta = old.flat_momenta(4, 125.0, seed=1)[0].reshape(4, 5, 4)
    text = document(events_of(old, momenta), f"generate {process}")
    found = ratios(with_card(text, "change keep_ordering True\nlaunch\nset WZ 2.5"))[:, 0]
    np.testing.assert_allclose(found, new.sequence(momenta).me / old.sequence(momenta).me, rtol=1e-6)


@pytest.fixture
def two_models(tmp_path):
    """`moved` has the parameters of `toy`, but two have changed places. It has two more."""
    models = shutil.copytree(MODELS, tmp_path / "models")
    path = shutil.copytree(MODELS / "toy", models / "moved") / "parameters.py"
    text = (
        path.read_text()
        .replace('0.3, "TOY", 1', '0.1, "TOY", 8')
        .replace('1000.0, "TOY", 8', '5.0, "TOY", 1')
    )
    more = 'cNew = external("cNew", 0.0, "NEW", 1)\nsize = external("size", 3.0, "NEW", 2)\n'
    path.write_text(text.replace("\nG = ", f"{more}\nG = "))
    couplings = path.with_name("couplings.py")
    couplings.write_text(couplings.read_text().replace("*cFour/", "*(cFour + size*cNew)/"))
    return models


def test_another_model_takes_the_files_parameters_by_name(with_card, two_models):
    text, momenta = toy_file()
    options = "--models", MODELS
    start = f"change model {two_models}/moved\nlaunch\n"
    assert "model moved needs size, which the param card lacks" in with_card(text, start, *options)
    card = f"{start}set size 1\nlaunch\nupdate missing\nset cNew 0.5\nlaunch\nset new all 2"
    expected = [contact_me(momenta, each) / contact_me(momenta, 0.5) for each in (0.5, 2, 4.5)]
    np.testing.assert_allclose(ratios(with_card(text, card, *options)).T, expected, rtol=1e-7)


def test_a_service_may_be_the_only_one_to_have_the_models(with_card, two_models):
    text, momenta = toy_file()
    card = "launch\nset toy 4 2\nchange model moved\nlaunch\nset size 1\nset cNew 1.5"
    with LocalService("--models", str(two_models), "--backend", "cpu") as service:
        found = ratios(with_card(text, card, "--url", service.url))
        terms = ratios(with_card(text, "launch", "--polynomial", "cFour", "--url", service.url))
    expected = contact_me(momenta, 2) / contact_me(momenta, 0.5)
    np.testing.assert_allclose([*found.T, terms @ [1, 2, 4]], [expected] * 3, rtol=1e-7)


def test_a_veto_of_resonances_is_refused(reweight):
    for option in ("--process", "--old-process"):
        assert "the single $" in reweight(CLEAN, option, "p p > l+ l- $ z", "--set", "WZ=3")
    np.testing.assert_allclose(ratios(reweight(CLEAN, "--process", "p p > z > l+ l- $$ h")), 1)


def test_the_terms_give_every_point(reweight, with_card):
    text, momenta = toy_file()
    path = reweight(text, "--models", MODELS, "--polynomial", "cFour")
    record = json.loads(section(path.read_text(), "sigmakin_polynomial"))
    weights = ["term", "term_cFour_1", "term_cFour_2"]
    assert record == {"version": 1, "names": ["cFour"], "powers": [[0], [1], [2]], "weights": weights}
    assert names(path) == weights
    terms = ratios(path)
    for value in (0.5, -3):
        expected = contact_me(momenta, value) / contact_me(momenta, 0.5)
        np.testing.assert_allclose(terms @ value ** np.arange(3), expected, rtol=1e-7)

    card = "launch\nset cFour 0\nset ee 0.3\nlaunch\nset cFour 1"
    table = pq.read_table(with_card(text, card, "--models", MODELS, "--polynomial", output="out.parquet"))
    assert json.loads(table.schema.metadata[b"sigmakin.reweight"])["polynomial"] == record
    np.testing.assert_allclose([table[name] for name in weights], 2 * terms.T, rtol=1e-9)


@pytest.mark.parametrize(
    ("card", "names", "message"),
    [
        ("launch\nset cFour 1\nlaunch\nset ee 1", ["cFour"], "the points differ in ee too"),
        ("launch\nchange helicity False\nlaunch\nset cFour 1", [], "no one polynomial gives both"),
        ("launch", [], "--polynomial needs names"),
        ("launch", ["Scale"], "Scale"),
    ],
)
def test_points_that_no_polynomial_gives_are_refused(with_card, card, names, message):
    assert message in with_card(toy_file()[0], card, "--models", MODELS, "--polynomial", *names)


def test_a_weight_cannot_take_the_name_of_a_parquet_column(with_card):
    assert "cannot be called scale" in with_card(CLEAN, "launch --rwgt_name=scale", output="out.parquet")


def test_terms_are_at_the_helicities_of_the_events_that_have_them(reweight):
    process, toy = "a a > e+ e- NP=1", load_model("toy", MODELS)
    old, new = (
        bridge(process, model="toy", models=MODELS, parameters=p) for p in ({}, {"cOdd": -2, "yuk": 3})
    )
    momenta = random_events(old, 4, 210.0)
    helicity = np.array([old.subprocesses[0].helicities.index([1, 1, 1, 1])] * 2 + [-1] * 2)
    events = [*events_of(old, momenta[:2], helicity), *events_of(old, momenta[2:])]
    text = document(events, f"import model toy\ngenerate {process}", card=toy.card(toy.point()))
    path = reweight(text, "--models", MODELS, "--polynomial", "cOdd,yuk")
    powers = json.loads(section(path.read_text(), "sigmakin_polynomial"))["powers"]
    expected = new.sequence(momenta, helicity=helicity).me / old.sequence(momenta, helicity=helicity).me
    np.testing.assert_allclose(ratios(path) @ np.prod(np.power([-2, 3], powers), axis=1), expected, rtol=1e-6)


def test_the_output_does_not_depend_on_the_number_of_threads(with_card, monkeypatch):
    card = "launch\nset WZ scan:[2, 3]"
    one = with_card(CLEAN, card, output="one.lhe.gz").read_bytes()
    monkeypatch.setattr(blocks, "writing_threads", lambda: 8)
    assert with_card(CLEAN, card, output="many.lhe.gz").read_bytes() == one


def test_what_the_restriction_fixes_is_no_parameter_of_the_polynomial(with_card):
    card = "launch\nset ymb 1\nset mass 4 0\nlaunch\nset ymb 2"
    record = json.loads(section(with_card(CLEAN, card, "--polynomial").read_text(), "sigmakin_polynomial"))
    assert record["names"] == ["ymb"]
    assert "MC" in with_card(CLEAN, card + "\nset mass 4 1.5", "--polynomial")
