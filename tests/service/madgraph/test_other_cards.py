import gzip

import pytest

from sigmakin.errors import InputError, ParameterError
from sigmakin_service.madgraph.param_card import read_param_card
from sigmakin_service.madgraph.run_card import read_run_card

CARD = "BLOCK MASS # a < b\n 6 172.5"
EVENTS = (
    "<LesHouchesEvents>\n<header>\n<!-- see <slha> below -->\n"
    f"<slha>\n{CARD.replace('<', '&lt;')}\n</slha>\n</header>\n<init>\n</init>\n"
    + "<event></event>\n"
    * 100_000
)


@pytest.mark.parametrize("text", [CARD, EVENTS], ids=["card", "events"])
@pytest.mark.parametrize(("name", "pack"), [("a.dat", bytes), ("a.lhe.gz", gzip.compress)])
def test_a_param_card_comes_from_any_file_that_holds_one(tmp_path, text, name, pack):
    (tmp_path / name).write_bytes(pack(("\ufeff" + text.replace("\n", "\r\n")).encode()))
    assert read_param_card(tmp_path / name) == CARD


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.lhe", gzip.compress(CARD.encode()), "a.lhe is not text"),
        ("a.gz", CARD.encode(), "cannot read the param card .*a.gz: Not a gzipped"),
        ("a.gz", gzip.compress(CARD.encode())[:-9], "cannot read the param card"),
        ("a.lhe", b"<LesHouchesEvents>\n<init>\n</init>", "holds no param card"),
    ],
    ids=["packed", "not packed", "cut", "no card"],
)
def test_other_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ParameterError, match=message):
        read_param_card(tmp_path / name)


def test_run_card_values():
    card = read_run_card("# 1 = ptj\n 2d1\t= PTJ ! a = b\n[3, 4] = me_frame\n{6: 1} = pt_min_pdg\nx = etaj")
    assert (card.number("ptj", 0), card.number("ptl", 10), card.integers("me_frame", [])) == (20, 10, [3, 4])
    with pytest.raises(InputError, match="etaj = x; expected a number"):
        card.number("etaj", 5)
