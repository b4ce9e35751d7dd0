import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sigmakin import BridgeSpec
from sigmakin.errors import ParameterError
from sigmakin.model.catalog import load_model
from sigmakin.model.slha import MAX_CARD_CHARACTERS, read_card

CARD = """\
# A heavier Z and a lighter top
BLOCK SMINPUTS
  1 1.28e+02 # aEWM1
  2 1.2e-05 # Gf
  3 1.3e-01 # aS
BLOCK MASS
  5 4.5
  6 1.71e+02 # MT
  15 1.8
  23 9.2e+01
  25 1.26e+02
BLOCK YUKAWA
  5 3.0
  6 1.6e+02
  15 1.7
DECAY 6 1.4
DECAY 23 2.5
DECAY 24 2.1
DECAY 25 4e-03
"""

SAVED_FORMS = {
    "fortran exponents": CARD.replace("e+", "D+").replace("e-", "d-"),
    "tabs": CARD.replace(" ", "\t"),
    "no-break spaces": CARD.replace(" ", "\xa0"),
    "crlf": CARD.replace("\n", "\r\n"),
    "cr": CARD.replace("\n", "\r"),
    "bom": "\ufeff" + CARD.partition("\n")[2],
    "lower case": CARD.lower(),
    "scales": CARD.replace("YUKAWA", "YUKAWA Q= 9.1e+01 # running"),
    "decay table": CARD.replace("DECAY 6 1.4\n", "DECAY 6 1.4\n# BR NDA\n 0.99 2 5 24\n 1 2 3 24 # s W\n"),
    "long lines": CARD.replace(" 1.71e+02 # MT", " " * 200 + "1.71e+02#" + "x" * 200),
    "banner": f"<header>\n<MGRunCard>\n 6 = x\n</MGRunCard>\n<slha>\n{CARD}</slha>\n<init>",
    "cdata": f"<slha><![CDATA[\n{CARD}]]></slha>",
    "equal repeat": CARD + "BLOCK MASS\n 6 171\n",
    "restricted zeros": CARD + "BLOCK MASS\n 4 0.0\n 1 0\nDECAY 15 0.\n",
    "generator blocks": CARD + "BLOCK SPINFO\n 1 Some Program\n 2 1.2.3\nBLOCK QNUMBERS 99\n 1 0\n",
    "no last newline": CARD.rstrip(),
}


def test_a_card_sets_every_input(sm):
    point = sm.point(CARD, {})
    assert (point.masses["MT"], point.masses["WH"], point.external["ymb"]) == (171, 4e-3, 3)
    assert (point.alpha_s, point.warnings) == (0.13, ())


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_card_as_people_save_it(sm, form):
    assert sm.point(SAVED_FORMS[form], {}) == sm.point(CARD, {})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("DECAY 6 1.4", "DECAY 6 Auto@NLO", r"line 16 .* WT \(DECAY 6\) .* at tree level only"),
        ("DECAY 6 1.4", "DECAY 6 1.4\nDECAY 6 Auto", "line 16 .* another line has Auto"),
        ("DECAY 6 1.4", "DECAY 6 1.4\nDECAY 15 Auto", "WTau .* given as Auto, but model sm fixes it at 0"),
        ("4.5", "Auto", "MB .* expected one finite number"),
        ("  25 1.26e+02\n", "", r"lacks MH \(block MASS 25\)"),
        ("  5 4.5", "  5 4.5\n 4 1.3", r"MC \(block MASS 4\) is given as 1.3, but model sm fixes it at 0"),
        ("  5 4.5", "  5 4.5\n 5 4.6", "MB .* 4.5 on line 7 and to 4.6 on line 8"),
        ("4.5", "nan", "MB .* 'nan'"),
        ("4.5", "1e999", "MB .* finite"),
        ("4.5", "4,5", "MB .* '4,5'"),
        ("4.5", "4_5", "MB .* '4_5'"),
        ("4.5", "4.5 GeV", "MB .* '4.5 GeV'"),
        ("  5 4.5", "  5 4 500", "line 7 .* 1 whole-number index and one value"),
        ("DECAY 6 1.4", "DECAY 6", "line 16"),
        ("DECAY 6 1.4", "DECAY 6 -1.4", "WT .* must not be negative"),
        ("9.2e+01", "-92", "MZ is negative"),
        ("9.2e+01", "60", "MW = .* is not real"),
        ("1.2e-05", "0", "MW = .* divides by zero"),
        ("1.3e-01", "0", "aS .* must be positive"),
        ("# A heavier", "A heavier", "line 1 .* outside any block"),
        ("# A heavier", "<slha>\n#", "cut short"),
        (CARD, " \n", "empty"),
        ("# A", "#" * MAX_CARD_CHARACTERS, "the limit is 1,000,000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_card_is_refused_by_name(sm, old, new, message):
    with pytest.raises(ParameterError, match=message):
        sm.point(CARD.replace(old, new), {})


def test_entries_that_are_not_used_give_warnings(sm):
    point = sm.point(CARD + "BLOCK MASS\n 24 80.0\n 3 0.1\nBLOCK SMEFT\n 2 1.0\n", {})
    assert point.masses == sm.point(CARD, {}).masses
    w_mass, s_mass, unused = point.warnings
    assert "80 for MW" in w_mass
    assert f"{point.masses['MW']:.7g}" in w_mass
    assert "0.1 for s (block MASS 3)" in s_mass
    assert "block SMEFT 2" in unused


def test_parameters_apply_after_the_card_and_fill_its_gaps(sm):
    card = CARD.replace("DECAY 6 1.4", "DECAY 6 auto").replace("  25 1.26e+02\n", "")
    masses = sm.point(card, {"mt": 172.5, "WT": 1, "MH": 120, "MC": 0}).masses
    assert (masses["MT"], masses["WT"], masses["MH"], masses["MZ"]) == (172.5, 1, 120, 92)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"MTOP": 1}, "no parameter 'MTOP'; the closest are MT"),
        ({"MW": 80}, "MW is derived"),
        ({"MC": 1.3}, "MC .* fixes it at 0"),
        ({"MT": 170, "mt": 171}, "MT twice"),
        ({"MZ": "Auto"}, "only a width can be Auto"),
        ({"WZ": "2.5"}, "WZ must be a finite real number, or Auto"),
        ({"WZ": -1}, "WZ .* negative"),
        ({"MH": 1e200}, "lam = .* is not finite"),
        *(
            ({"MT": bad}, "MT must be a finite real")
            for bad in (float("nan"), 10**400, "173", True, None, 1j)
        ),
    ],
)
def test_bad_parameters_are_refused_by_name(sm, parameters, message):
    with pytest.raises(ParameterError, match=message):
        sm.point(None, parameters)


@pytest.mark.parametrize("name", ["sm", "sm-full", "toy", "toy-simple"])
def test_a_written_card_reads_back_exactly(name, models):
    model = load_model(name, models)
    for point in (model.point(), *model.generic_points()):
        assert model.point(model.card(point), {}) == point


EXTRAS = """\
Block MODSEL # kind of model
  1 1 # <mSUGRA> & more
BLOCK MASS
  7 5.0D+02 # a particle that the model lacks
BLOCK HMIX Q= 4.67e+02
  1 3.5e+02
DECAY 7 1.0
  1.0 2 6 -24
XSECTION 1.3e+04 2212 2212 2 7 -7
  0 0 0 1.0 1.0 0 3.1e-01 Program
"""


def sections(card):
    return {
        " ".join(s.heading.words[:3]).upper(): [" ".join(row.words) for row in s.rows]
        for s in read_card(card, {}).sections
    }


def test_a_written_card_keeps_decay_tables_and_every_block(sm):
    card = SAVED_FORMS["scales"].replace("DECAY 6 1.4\n", "DECAY 6 1.4\n 9.9D-01 2 5 24\n .01 2 3 24\n")
    written = sm.card(sm.point(card + EXTRAS, {"WT": 1.5, "MT": 170}))
    found = sections(written)
    assert found["DECAY 6 1.500000E+00"] == ["9.9E-01 2 5 24", ".01 2 3 24"]
    assert found["DECAY 7 1.0"] == ["1.0 2 6 -24"]
    assert {"6 1.700000e+02", "7 5.0E+02"} < set(found["BLOCK MASS"])
    assert (found["BLOCK MODSEL"], found["BLOCK HMIX Q="]) == (["1 1"], ["1 3.5e+02"])
    assert "BLOCK YUKAWA Q= 9.1e+01" in written
    assert found["XSECTION 1.3E+04 2212"] == ["0 0 0 1.0 1.0 0 3.1e-01 Program"]
    assert not set("<>&") & set(written)
    assert sm.card(sm.point(written)) == written


def test_a_written_card_declares_each_new_particle_once(sm, toy):
    assert "QNUMBERS" not in sm.card(sm.point())
    written = toy.card(toy.point())
    found = sections(written)
    assert found["BLOCK QNUMBERS 9000002"] == ["1 0", "2 2", "3 1", "4 0"]
    assert found["BLOCK QNUMBERS 9000006"] == ["1 4", "2 1", "3 6", "4 1"]
    assert "QNUMBERS 9000006 # six six~\n" in written
    assert not {"BLOCK QNUMBERS 82", "BLOCK QNUMBERS 250"} & found.keys()  # a ghost and a Goldstone boson
    assert toy.card(toy.point(written)) == written


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.float32(170), np.float16(170), np.int64(170), np.array(170.0)])
def test_numpy_numbers_are_parameters(sm, value):
    parameters = BridgeSpec("g g > t t~", parameters={"MT": value}).parameters
    assert json.dumps(parameters) == '{"MT": 170.0}'
    assert sm.point(None, {"MT": value[()]}) == sm.point(None, {"MT": 170})


WORDS = st.sampled_from(
    [*CARD.split(), "\n", "\n", "Auto", "<slha>", "</slha>", "Q=", "-1", "0", "1e308", "1e-320", "9" * 5000]
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, CARD.count(" ")), WORDS | st.text(max_size=4)), max_size=3))
def test_a_damaged_card_gives_a_point_or_a_parameter_error(sm, edits):
    words = CARD.split(" ")
    for position, word in edits:
        words[position] = word
    with contextlib.suppress(ParameterError):
        point = sm.point(" ".join(words), {})
        assert sm.point(sm.card(point), {}).couplings == point.couplings


def test_a_card_may_leave_out_the_scale_of_a_loop_model(edited_toy):
    model = edited_toy(("parameters.py", "\nG = ", '\nMU_R = external("MU_R", 91.188, "LOOP", 1)\nG = '))
    card = model.card(model.point()).replace("BLOCK LOOP", "BLOCK OTHER")
    assert model.point(card).external["MU_R"] == 91.188
    assert model.point(card + "BLOCK MASS\n 23 90\n").external["MU_R"] == 90
