import os
import shutil

import numpy as np
import pytest

from sigmakin.beams.coupling import madevent_coupling
from sigmakin.beams.info import PdfError, read_settings
from sigmakin.beams.labels import pdf_of_card
from sigmakin.beams.sets import load_pdf


def test_a_set_is_found_by_name_member_and_id(install, tmp_path):
    install("First", SetIndex=900)
    install("Second")
    (tmp_path / "pdfsets.index").write_text("# id, name, version\n950 Second 1\n")
    found = [load_pdf(spec) for spec in ("First", " First/3 ", 904, "902", 951)]
    assert [(each.label, each.id) for each in found] == [
        *[("First/0", 900), ("First/3", 903), ("First/4", 904), ("First/2", 902), ("Second/1", 951)]
    ]


def test_the_first_folder_of_the_path_counts_and_its_configuration_is_inherited(
    install, tmp_path, monkeypatch
):
    shutil.copytree(install("Set"), tmp_path / "early" / "Set")
    (tmp_path / "lhapdf.conf").write_text("ForcePositive: 2\n")
    monkeypatch.delenv("LHAPDF_DATA_PATH")
    monkeypatch.setenv("LHAPATH", f"{tmp_path / 'absent'}:{tmp_path / 'early'}:{tmp_path}::")
    found = load_pdf("Set").set
    assert (found.folder, found.info.text("ForcePositive")) == (tmp_path / "early" / "Set", "2")


def test_a_label_has_its_set_and_madevents_own_coupling(install):
    install("NNPDF23_lo_as_0130_qed", SetIndex=247000)
    labelled, plain = load_pdf(pdf_of_card("nn23lo1", 1)), load_pdf(pdf_of_card("LHAPDF", 247000))
    assert labelled.id == plain.id == 247000
    assert np.array_equal(labelled.table, plain.table)
    assert labelled.coupling is madevent_coupling(0.13, 2)
    assert labelled.digest != plain.digest


@pytest.mark.parametrize("label", ["eva", "ilc500ll", "cteq6_m", "edff", "nonsense"])
def test_other_labels_are_refused_by_name(label):
    with pytest.raises(PdfError, match=label):
        pdf_of_card(label, 1)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("Sets", r"\(but Set is\); run `sigmakin pdf install Sets`, or put .* LHAPDF_DATA_PATH"),
        ("nn23lo1", "sigmakin pdf install NNPDF23_lo_as_0130_qed"),
        (905, "no installed PDF set has the id 905"),
        ("Set/5", "has no member 5"),
        ("..", "is not installed"),
        ("./Set", "give an LHAPDF id"),
        ("Set\0", "is not installed"),
        (None, "give an LHAPDF id"),
        (True, "give an LHAPDF id"),
    ],
)
def test_a_missing_set_says_what_to_do_and_shows_no_path(install, tmp_path, spec, message):
    install("Set", SetIndex=900)
    with pytest.raises(PdfError, match=message) as raised:
        load_pdf(spec)
    assert str(tmp_path) not in str(raised.value)


def test_an_id_of_two_sets_is_refused(install):
    install("One", SetIndex=900)
    install("Other", SetIndex=898)
    with pytest.raises(PdfError, match="both One and Other"):
        load_pdf(901)


def test_the_digest_follows_the_numbers_and_nothing_else(install):
    install("Same", SetDesc="another text", SetIndex=5)
    install("Clipped", ForcePositive=1)
    path = install("Changed") / "Changed_0000.dat"
    assert load_pdf("Same").digest == load_pdf("Changed").digest == load_pdf("toy").digest
    shutil.copy(path.with_name("Changed_0001.dat"), path)
    os.utime(path, ns=(1, 1))
    assert len({load_pdf(name).digest for name in ("Same", "Clipped", "Changed")}) == 3


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace(" 0.0\n---", "0.0\n---"),  # zeros that run together
        lambda text: "\ufeff" + text.replace(" ", "\t").rstrip(),
        lambda text: (
            "# a comment\n" + text.replace("\n", "  \n").replace("---  \n", "---\n# more\n") + "\n\n"
        ),
    ],
)
def test_files_as_editors_save_them_give_the_same_grid(install, saved):
    folder = install("Saved")
    for path in (folder / "Saved.info", folder / "Saved_0000.dat"):
        path.write_bytes(saved(path.read_text()).encode())
    assert load_pdf("Saved").digest == load_pdf("toy").digest


def test_settings_may_be_quoted_folded_or_listed_by_line():
    text = "A: 'it''s: # one'\nB: |-\n  two\n  C: lines\nD: [1,\n  2]  # note\nE:\n- 1\n- -2\n"
    assert read_settings(text) == {"A": "it's: # one", "B": "two C: lines", "D": "[1, 2]", "E": "- 1 - -2"}


@pytest.mark.parametrize(
    "settings",
    [
        {"Interpolator": "cubic"},
        {"Extrapolator": "error"},
        {"ForcePositive": 3},
        {"Flavors": [1, 2]},
        {"Particle": 211},
        {"NumMembers": "many"},
        {"AlphaS_Type": "analytic"},
        {"AlphaS_Vals": [0.2, 0.1]},
        {"AlphaS_Qs": [3, 2, 4]},
    ],
    ids=str,
)
def test_a_setting_that_is_not_honoured_is_refused_by_name(install, settings):
    install("Odd", **settings)
    with pytest.raises(PdfError, match=f"has {next(iter(settings))}: "):
        pdf = load_pdf("Odd")
        _ = pdf.column(21), pdf.coupling


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: text[: text.rindex("---", 0, -5) + 4],
        lambda text: text.replace(" 0.0 ", " nan ", 1),
        lambda text: text.replace(" 0.0 ", " ", 1),
        lambda text: "",
    ],
)
def test_a_damaged_grid_is_refused(install, damage):
    path = install("Bad", QMax=1e5) / "Bad_0000.dat"
    path.write_text(damage(path.read_text()))
    with pytest.raises(PdfError, match="grid of Bad/0 is damaged"):
        _ = load_pdf("Bad").table
