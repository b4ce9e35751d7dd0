import pytest

from sigmakin.errors import InputError
from sigmakin_service.madgraph.reweight_card import (
    CardOptions,
    ReweightCard,
    card_launches,
    load_reweight_card,
)

CLEAN = """change helicity False
launch --rwgt_name=first
set mass 6 170
set WT Auto
launch
set MZ 90
"""


def launches(text, warn=pytest.fail):
    return card_launches(ReweightCard(text), warn)


def meaning(found):
    return [(each.options, each.name, [line for _, line in each.edits]) for each in found]


def test_each_launch_has_its_name_its_edits_and_the_options_so_far():
    summed = CardOptions(helicity=False)
    assert meaning(launches(CLEAN)) == [
        (summed, "first", ["set mass 6 170", "set WT Auto"]),
        (summed, None, ["set MZ 90"]),
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", " \t").replace("\n", "\n\n   "),
        lambda text: text.replace("\n", " # launch\n"),
        lambda text: text.replace("\n", "   ! a remark\n"),
        lambda text: text.replace("\n", "; "),
        lambda text: text.replace("mass 6", "ma\\\nss 6"),
        lambda text: text.replace("=first", '="first"').replace("False", ".false."),
        lambda text: text.replace("launch\n", "done\n"),
        lambda text: text.replace("launch\n", "0\nlaunch\n") + "quit\nlaunch",
        lambda text: (
            "change mode NLO\nchange rwgt_dir ./x\nchange output default\nchange multicore F\n" + text
        ),
    ],
)
def test_other_spellings_mean_the_same(change):
    assert meaning(launches(change(CLEAN))) == meaning(launches(CLEAN))


def test_changes_hold_for_all_later_launches():
    first, second, third = launches(
        "launch\nchange model ../toy-simple --modelname\nchange process a a > e+ e-\n"
        "change process a a > u u~ @7 --add\nlaunch --rwgt_info='two of them'\n"
        "change process e+ e- > a a\nlaunch"
    )
    assert first.options == CardOptions()
    assert [(each.text, each.number) for each in second.options.processes] == [
        ("a a > e+ e-", 1),
        ("a a > u u~ @7", 7),
    ]
    assert (second.info, third.info) == ("two of them", None)
    assert (third.options.model, len(third.options.processes)) == ("../toy-simple", 1)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("change output 2.0", "weights are only added"),
        ("change output unweight", "weights are only added"),
        ("change systematics --mur=1,2", "sigmakin run"),
        ("change boost lambda p: p.pid == 6", "in the frame"),
        ("change identical_particle_in_prod_and_decay max", "averaged"),
        ("change tree_path /some/where", "Fortran is not run"),
        ("change virtual_path /some/where", "tree-level"),
        ("change helicty False", "or write `helicity`"),
        ("change helicity maybe", "True or False"),
        ("change helicity", "one value"),
        ("change model sm --last", "--last is not supported"),
        ("change process p p > h [QCD]", "NLO"),
        ("change process p p > h --add", "an earlier `change process`"),
        ("launch --keep_card", "--keep_card is not supported"),
        ("launch --rwgt_name=a<b", "without <"),
        ("launch --rwgt_name=Λ1", "printable ASCII"),
        ("import events.lhe", "neither a command"),
        ("/no/such/param_card.dat", "nor the path of a file"),
    ],
)
def test_what_is_not_honoured_is_refused_with_its_line(line, reason):
    with pytest.raises(InputError, match="line 2 of the reweight card") as caught:
        launches(f"# a comment\n{line}\nlaunch")
    assert line in str(caught.value)
    assert reason in str(caught.value)


def test_a_card_without_a_launch_is_refused():
    with pytest.raises(InputError, match="no `launch`"):
        launches("change helicity False")


def test_a_misspelt_name_is_reported_once():
    warnings = []
    assert [each.name for each in launches("launch --rewgt_name=a\n" * 2, warnings.append)] == [None, None]
    assert ["--rewgt_name" in warning for warning in warnings] == [True]


def test_a_change_after_the_last_launch_is_reported():
    warnings = []
    assert launches("launch\nchange process p p > t{L} t~", warnings.append)[0].options == CardOptions()
    assert "has no effect" in warnings[0]


def test_a_loaded_card_holds_the_param_cards_that_it_names(tmp_path):
    (tmp_path / "other.dat").write_text("BLOCK MASS\n 6 170\n")
    (tmp_path / "card.dat").write_text("\ufefflaunch\n other.dat # beside the card\n")
    card, files = load_reweight_card(tmp_path / "card.dat")
    assert card.param_cards == {"other.dat": "BLOCK MASS\n 6 170\n"}
    assert files == [tmp_path / "card.dat", tmp_path / "other.dat"]
