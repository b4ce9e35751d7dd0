import random

import pytest

from sigmakin.errors import ProcessError
from sigmakin.model.catalog import load_model
from sigmakin_service.madgraph.labels import ProcessLine
from sigmakin_service.madgraph.process_card import read_process_card

CARD = """
# generate nothing
\x1b[1;31m#* a development version *\x1b[1;0m
set group_subprocesses Auto
set lhapdf /opt/bin/lhapdf-config --no_save
set gauge Feynman
set gauge unitary
define p = g u u~
generate e+ e- > z # replaced below
import model /home/user/models/heft-full/ -modelname
define q = p / 21
define p = p d; define j p
generate p p > t t~ @0 # inclusive
add process q q > t t~ 2j QED=2 --no_warning=duplicate
define q = d
output somewhere -nojpeg
launch
set nevents 100
0"""


def lines(text, model="sm"):
    return [command.line(load_model(model)) for command in read_process_card(text).processes]


def test_follows_a_card():
    card = read_process_card(CARD)
    assert (card.model, card.model_folder, card.model_changed_by) == ("heft-full", "/home/user/models", None)
    assert [each.answers for each in card.launches] == [["set nevents 100", "0"]]
    assert lines(CARD) == [
        ProcessLine("p p > t t~ @0", {"p": ["g", "u", "u~", "d"]}, 0),
        ProcessLine("q q > t t~ 2j QED=2", {"q": ["2", "-2"], "j": ["g", "u", "u~", "d"]}, 2),
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "  \n"])
def test_lines_may_be_continued_anywhere(newline):
    chance = random.Random(1)
    for _ in range(50):
        broken = "".join(c + "\\\n" * (chance.random() < 0.05) for c in CARD)
        assert read_process_card(broken.replace("\n", newline)) == read_process_card(CARD)


@pytest.mark.parametrize(
    ("commands", "text"),
    [
        ("define v = z | a\ngenerate e+ e- > v > mu+ mu-", "e+ e- > z | a > mu+ mu-"),
        (
            "define v z|a\ndefine x = v | h\ngenerate u u~ > x w+ > 4j QED=4",
            "u u~ > z w+ | a w+ | h w+ > 4j QED=4",
        ),
        ("define v = z | a\ngenerate e+ e- > z h, h > z > mu+ mu- z", "e+ e- > z h, h > z > mu+ mu- z"),
    ],
)
def test_alternatives_are_spelt_out_between_the_arrows(commands, text):
    assert lines(commands)[0].text == text


def test_the_usual_labels_follow_the_model():
    commands = (
        "define p = g u c d s u~ c~ d~ s~\nimport model sm-no_b_mass\ndefine q = p / g\ngenerate p q > z"
    )
    (line,) = lines(commands, "sm-no_b_mass")
    assert {label: sorted(map(int, members)) for label, members in line.labels.items()} == {
        "q": [-5, -4, -3, -2, -1, 1, 2, 3, 4, 5]
    }


def test_importing_a_model_undoes_changes_to_the_last_one():
    assert read_process_card("customize_model --save=x").model_changed_by == "customize_model --save=x"
    assert not read_process_card("add model x\nset EWscheme MZ_MW_alpha\nimport sm").model_changed_by


def test_an_option_after_launch_still_counts():
    assert not read_process_card("launch\nset nevents 1\nset zerowidth_tchannel F").zero_tchannel_width


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ("set gauge Feynman", "gauge feynman"),
        ("set zerowidth_tchannel maybe", "True or False"),
        ("set EWscheme MZ_MW_alpha", "EWscheme"),
        ("set new_option 1", "`set new_option 1`: this option"),
        ("set default_unset_couplings 0\ngenerate p p > z QED=1", "default_unset_couplings 0"),
        ("generate p p > t t~ [QCD]", "NLO"),
        ("generate p p > t t~ --diagram_filter", "--diagram_filter"),
        ("import model_v4 mssm", "MadGraph 4"),
        ("import command other.mg5", "only `import model NAME`"),
        ("import model --last", "only `import model NAME`"),
        ("!sed -i s/a/b/ matrix.f", "this command"),
        ("define q", "a label and its particles"),
        ("define v = a | z\n" + "define v = v v\n" * 40 + "generate v v > z", "alternatives"),
    ],
)
def test_what_is_not_honoured_is_refused_by_name(commands, message):
    with pytest.raises(ProcessError, match=message):
        lines(commands)
