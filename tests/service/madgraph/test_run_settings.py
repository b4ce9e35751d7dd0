import random
import re

import pytest

from sigmakin.errors import InputError
from sigmakin.model.catalog import load_model
from sigmakin_service.madgraph.answers import Cards
from sigmakin_service.madgraph.run_settings import RunSettings
from sigmakin_service.madgraph.scans import read_scan, scan_points


def after(*answers, folder=None):
    cards = Cards(load_model("sm"), RunSettings(), [folder] if folder else [])
    for answer in answers:
        cards.follow(answer)
    return cards


def changed(settings):
    return {name: value for name, value in settings.items() if value != RunSettings()[name]}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("set ptj 3d1", {"ptj": 30}),
        ("set PTJ=30", {"ptj": 30}),
        ("set run_card ptj = 60/2", {"ptj": 30}),
        ("set nevents 50k", {"nevents": 50_000}),
        ("set nevents 1e6", {"nevents": 10**6}),
        ("set cut_decays .TRUE.", {"cut_decays": True}),
        ("set lhc 13.6", {"ebeam1": 6800, "ebeam2": 6800}),
        ("set lep 200", {"lpp1": 0, "lpp2": 0, "ebeam1": 100, "ebeam2": 100}),
        ("set lpp2 p~", {"lpp2": -1}),
        ("set dynamical_scale_choice HT/2", {"dynamical_scale_choice": 3}),
        ("set pdlabel 'lhapdf'", {"pdlabel1": "lhapdf", "pdlabel2": "lhapdf"}),
        ("set pt_min_pdg {6: 100, '25': 5e1}", {"pt_min_pdg": {"6": 100, "25": 50}}),
        ("set pt_min_pdg 6 100", {"pt_min_pdg": {"6": 100}}),
        ("set me_frame [3, 4]", {"me_frame": [3, 4]}),
        (
            "set systematics_arguments ['--mur=1,2', '--dyn=3']",
            {"systematics_arguments": ["--mur=1,2", "--dyn=3"]},
        ),
        ("set systematics_arguments --mur=1,2 --dyn=3", {"systematics_arguments": ["--mur=1,2", "--dyn=3"]}),
        ("set hel_recycling False", {}),
        ("shower=OFF madspin = off", {}),
        ("done", {}),
    ],
)
def test_spellings(answer, expected):
    assert changed(after(answer).run) == expected


def test_later_answers_undo_earlier_ones():
    assert not changed(after("set ptj 5", "set ptj default").run)
    assert not changed(after("set fixed_scale 50", "set run_card default").run)
    assert after("set mmll 50", "set no_parton_cut").run.items() >= {"mmll": 0, "etaj": -1}.items()


@pytest.mark.parametrize(
    "answer",
    ["set MT 170", "set mt=170", "set mass 6 170", "set param_card mass 6 = 1.7d2", "set mass mt 170"],
)
def test_spellings_of_a_parameter(answer):
    assert list(after(answer).param.points()) == [({"MT": 170}, {})]


@pytest.mark.parametrize(
    "answer", ["set wt auto", "set width 6 Auto", "set decay 6 auto", "compute_widths t~"]
)
def test_spellings_of_a_computed_width(answer):
    assert list(after(answer).param.points()) == [({"WT": "Auto"}, {})]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("set ptjj 30", "ptjj is neither"),
        ("set run_card ptjj 30", "the closest are ptj"),
        ("set ptj 30,5", "ptj = 30,5; expected a number"),
        ("set ptj", "expected a number"),
        ("set ptj 1/0", "expected a number"),
        ("set nevents 1.5", "a whole number"),
        ("set lhc", "expected a number"),
        ("set mass 24 80", "mass 24 is no free parameter"),
        ("set wt auto@NLO", "tree level"),
        ("madspin=ON", "MadSpin"),
        ("decay t > b w+", "MadSpin"),
        ("reweight=myplugin", "plugins are not run"),
        ("3", "what is installed"),
        ("nowhere/run_card.dat", "path of a file"),
        ("set mh scan:[__import__('os').getpid()]", "not a scan"),
        ("set mh scan:range(10**9)", "not a scan"),
        ("set mh scan:[9**9**9]", "not a scan"),
    ],
)
def test_refusals(answer, message):
    with pytest.raises(InputError, match=message):
        after(answer)


def test_programs_that_are_not_run_are_named():
    cards = after("shower=Pythia8", "set JetMatching:qCut 30")
    assert len(cards.warnings) == 2
    assert "shower=pythia8" in cards.warnings[0]


def test_a_path_replaces_the_card_that_it_holds(tmp_path):
    model = load_model("sm")
    (tmp_path / "a card").write_bytes(b"\xef\xbb\xbf 7 = nevents ! few\r\n\t4000 = EBEAM1\r\n")
    text = re.sub(r"\S+( +# MH)", r"scan:[120, 130]\1", model.card(model.point()))
    (tmp_path / "b").write_text(text)
    cards = after("set ptj 99", "set mt 99", "a card", "b", "set ptl 5", folder=tmp_path)
    assert changed(cards.run) == {"nevents": 7, "ebeam1": 4000, "ptl": 5}
    assert [changes for changes, _ in cards.param.points()] == [{"MH": 120}, {"MH": 130}]


def test_scans_combine_unless_they_share_a_number():
    texts = {"a": "scan1:[1, 2]", "b": "scan: [10**x for x in range(2)]", "c": "scan1:range(5, 9, 2)"}
    points = scan_points({name: read_scan(text) for name, text in texts.items()})
    assert [(p["a"], p["b"], p["c"]) for p in points] == [(1, 1, 5), (1, 10, 5), (2, 1, 7), (2, 10, 7)]
    with pytest.raises(InputError, match="unequal"):
        list(scan_points({"a": read_scan("scan1:[1]"), "b": read_scan("scan1:[1, 2]")}))


def test_a_written_card_reads_back():
    rng = random.Random(1)
    for _ in range(20):
        settings = after("set pt_min_pdg 6 1", "set mxx_only_part_antipart 6 T", "set pdlabel2 iww").run
        for name in ("ptj", "etal", "mmllmax", "ebeam1", "scalefact"):
            settings[name] = rng.uniform(-1, 1) * 10 ** rng.randint(-9, 9)
        settings["fixed_fac_scale1"] = rng.random() < 0.5
        assert RunSettings.read(settings.text()) == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 = nevents\n0.01 = req_acc", "NLO"),
        ("", "no setting"),
        ("1 = nevents\nptj 30", "line 2"),
        ("ptj = 30", "'30'"),
    ],
)
def test_bad_cards(text, message):
    with pytest.raises(InputError, match=message):
        RunSettings.read(text)
