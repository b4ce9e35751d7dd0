import pytest

from sigmakin_service.lhe import Run
from sigmakin_service.lhe.banner import Banner, ProcessLine, read_banner
from sigmakin_service.lhe.reader import EventFileError


def banner(commands, run_card="", release="3.5.7", newline="\n"):
    text = (
        f"<MGVersion>\n{release}\n</MGVersion>\n<MG5ProcCard>\n<![CDATA[\n{commands}\n]]>\n</MG5ProcCard>\n"
        f"<MGRunCard>\n{run_card}\n</MGRunCard>\n<slha>\nBLOCK MASS # a < b\n</slha>"
    )
    return read_banner(text.replace("\n", newline).encode())


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_follows_a_process_card(newline):
    commands = """
# generate nothing
define p = g u u~
define l+ = e+ mu+
generate e+ e- > z
import model /home/user/models/heft-full --modelname
define q = p / g
define p = p d; define j p
generate p p > t t~ @0 # inclusive
add process q q > t t~ 2j QE\\
D=2
output somewhere"""
    assert banner(commands, newline=newline) == Banner(
        [
            ProcessLine("p p > t t~ @0", {"p": ["g", "u", "u~", "d"]}, 0),
            ProcessLine("q q > t t~ 2j QED=2", {"q": ["u", "u~"], "j": ["g", "u", "u~", "d"]}, 2),
        ],
        "heft-full",
        "BLOCK MASS # a < b",
        zero_tchannel_width=True,
    )


def test_tchannel_widths_follow_the_release_and_the_setting():
    assert not banner("generate u d > u d", release="2.6.7").zero_tchannel_width
    assert not banner("set zerowidth_tchannel False").zero_tchannel_width


@pytest.mark.parametrize(
    ("commands", "run_card", "message"),
    [
        ("set complex_mass_scheme True", "", "complex-mass"),
        ("generate e+ e- > z h", " -80.0 = polbeam2 ! beam = 2", "polbeam2 = -80.0"),
        ("generate e+ e- > z{0} h", " 3 = me_frame", "me_frame = 3"),
        ("define q = u d / 21", "", "define q"),
    ],
)
def test_settings_that_would_give_wrong_weights_are_refused(commands, run_card, message):
    with pytest.raises(EventFileError, match=message):
        banner(commands, run_card)


def test_harmless_run_cards_pass():
    assert banner(
        "generate e+ e- > z{0} h", "0.0e+01 = polbeam1\n# 80 = polbeam2\n[1, 2] = me_frame"
    ).processes


def test_reads_the_writers_own_header():
    run = Run((11, -11), (45, 45), "e- e+ > q q", "# <&>", 0.118, model="sm-ckm", labels={"q": ["u", "u~"]})
    expected = Banner([ProcessLine("e- e+ > q q", {"q": ["u", "u~"]})], "sm-ckm", "# <&>")
    assert read_banner(run.opening(1, 0, 1)) == expected
