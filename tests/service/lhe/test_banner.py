import pytest

from sigmakin.api.subprocess import Subprocess
from sigmakin.errors import InputError
from sigmakin.model.catalog import load_model
from sigmakin_service.lhe import LheWriter, Run
from sigmakin_service.lhe.banner import HelicityFrame, read_banner
from sigmakin_service.madgraph.labels import ProcessLine


def banner(commands, run_card="", release="3.5.7", newline="\n"):
    text = (
        f"<MGVersion>\n{release}\n</MGVersion>\n<MG5ProcCard>\n<![CDATA[\n{commands}\n]]>\n</MG5ProcCard>\n"
        f"<MGRunCard>\n{run_card}\n</MGRunCard>\n<slha>\nBLOCK MASS # a < b\n</slha>"
    )
    return read_banner(text.replace("\n", newline).encode())


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_reads_madevents_header(newline):
    found = banner(
        "import model heft\ngenerate g g &gt; h", "0.0e+01 = polbeam1\n# 80 = polbeam2", newline=newline
    )
    assert (found.model, found.param_card, found.polarised_beam()) == ("heft", "BLOCK MASS # a < b", None)
    assert found.processes(load_model()) == [ProcessLine("g g > h", {}, 1)]


def test_tchannel_widths_follow_the_release_and_the_setting():
    assert banner("generate u d > u d").zero_tchannel_width
    assert not banner("generate u d > u d", release="2.6.7").zero_tchannel_width
    assert not banner("set zerowidth_tchannel False").zero_tchannel_width


@pytest.mark.parametrize(
    ("setting", "legs", "frame"),
    [
        ("[1, 2]", [4, 5], HelicityFrame.INCOMING),
        ("3, 4", [4], HelicityFrame.INCOMING),
        ("3, 4", [4, 5], HelicityFrame.OTHER),
    ],
)
def test_the_frame_of_the_helicities(setting, legs, frame):
    assert banner("generate p p > z z", f"{setting} = me_frame").helicity_frame(legs) is frame


def test_an_nlo_run_is_known_by_its_run_card_too():
    with pytest.raises(InputError, match="NLO"):
        read_banner(b"<MGRunCard>\nHERWIG6 = parton_shower\n</MGRunCard>")


def test_a_later_format_is_refused():
    with pytest.raises(InputError, match="version 99"):
        read_banner(b'<sigmakin>{"version": 99}</sigmakin>')


def test_reads_the_writers_own_header(tmp_path):
    run = Run((11, -11), (45, 45), "e- e+ > q q", "# <&>", 0.118, model="sm-ckm", labels={"q": ["u", "u~"]})
    quarks = Subprocess([11, -11, 2, -2], [0] * 4, [[1] * 4], 1, [[[0, 0]] * 4])
    with LheWriter(tmp_path / "out.lhe", run, [quarks]) as lhe:
        lhe.set_cross_section(1, 0)
    found = read_banner((tmp_path / "out.lhe").read_bytes())
    assert (found.model, found.param_card, found.frame) == ("sm-ckm", "# <&>", HelicityFrame.FILE)
    assert found.processes(load_model()) == [ProcessLine("e- e+ > q q", {"q": ["u", "u~"]}, 1)]
