"""The caller's own helicity, colour-flow and channel tables."""

import numpy as np
import pytest

from sigmakin.errors import BatchError, ProcessError
from support import assert_close, random_events

TOPS = "g g > t t~"
CHANCES = (np.arange(1000) + 0.5) / 1000
S, T, U = ({"propagators": [{"legs": [0, leg], "pdg_id": pdg}]} for leg, pdg in [(1, 21), (2, 6), (3, -6)])
FLOW = [[1, 2], [2, 3], [1, 0], [0, 3]]


def test_reversed_tables_give_reversed_choices(shared_bridge):
    plain = shared_bridge(TOPS)
    own = plain.subprocesses[0]
    flows = [[[tag and tag + 100 for tag in leg] for leg in flow] for flow in own.color_flows[::-1]]
    bridge = shared_bridge(TOPS, numbering={"helicities": own.helicities[::-1], "color_flows": flows})
    assert bridge.id != plain.id
    assert bridge.subprocesses[0].helicities == own.helicities[::-1]
    assert bridge.subprocesses[0].color_flows == flows

    momenta = random_events(plain, len(CHANCES))
    expected = plain.sequence(momenta, rndhel=CHANCES, rndcol=CHANCES)
    result = bridge.sequence(momenta, rndhel=1 - CHANCES, rndcol=1 - CHANCES)
    assert_close(result.me, expected.me)
    assert (result.helicity_index == 15 - expected.helicity_index).all()
    assert (result.color_index == 1 - expected.color_index).all()


def test_channels_are_matched_by_their_propagators(shared_bridge):
    other_side = {"propagators": [{"legs": [3, 2], "pdg_id": 21}], "color_flows": [1]}
    first = shared_bridge(TOPS, numbering={"channels": [S, T, U]})
    second = shared_bridge(TOPS, numbering={"channels": [U, {"propagators": None}, other_side, T]})
    momenta = random_events(first)
    amp2 = second.sequence(momenta, amp2=True).amp2
    assert (amp2[:, [2, 3, 0]] == first.sequence(momenta, amp2=True).amp2).all()
    assert not amp2[:, 1].any()
    assert ((amp2[:, 3] > amp2[:, 0]) == (momenta[:, 2, 3] > 0)).all()  # a forward top favours T
    assert_close(second.sequence(momenta, channel=3).me, first.sequence(momenta, channel=1).me)
    assert set(second.sequence(momenta, channel=2, rndcol=0.0).color_index) == {1}
    assert 1 not in second.sequence(momenta, rnddiagram=np.linspace(0, 0.999, len(momenta))).diagram_index
    with pytest.raises(BatchError, match="row 0: channel is 1"):
        second.sequence(momenta, channel=1)


def test_a_bridge_accepts_the_tables_that_it_publishes(shared_bridge):
    plain = shared_bridge("g g > t t~ g")
    bridge = shared_bridge("g g > t t~ g", numbering={"channels": plain.channels()[0]})
    assert bridge.channels() == plain.channels()


@pytest.mark.parametrize(
    ("numbering", "message"),
    [
        ([1], "numbering must be a mapping"),
        ({"helicity": []}, "unknown key 'helicity'"),
        ({"helicities": [[1, 1, 1, 1]]}, "helicities has 1 rows, but the process has 16"),
        ({"helicities": [[1, 1, 1, 1]] * 16}, "row 1 of helicities is repeated"),
        ({"helicities": [[1, 1, 1, 0]]}, "row 0 of helicities"),
        ({"helicities": [[1, 1, 1, "1"]]}, "where a whole number belongs"),
        ({"helicities": 16}, "where a list belongs"),
        ({"color_flows": [FLOW, FLOW]}, "row 1 of color_flows"),
        ({"color_flows": [[leg[::-1] for leg in FLOW]]}, "row 0 of color_flows"),
        ({"channels": [S, T]}, "channels has 2 rows, but the process has 3"),
        ({"channels": [S, T, T]}, "row 2 of channels"),
        ({"channels": [{"propagators": [{"legs": [0, 1], "pdg_id": 23}]}]}, "row 0 of channels"),
        ({"channels": [{"propagators": [{"legs": [0, 4], "pdg_id": 21}]}]}, "leg outside 0 to 3"),
        ({"channels": [S | {"color_flows": [2]}, T, U]}, "channel 0 allows flow 2"),
        ({"channels": [[0, 1]]}, "does not have the form"),
        ({"channels": S}, "must be a list"),
    ],
)
def test_a_mismatch_is_refused(shared_bridge, numbering, message):
    with pytest.raises(ProcessError, match=message):
        shared_bridge(TOPS, numbering=numbering)


def test_several_subprocesses_take_no_numbering(shared_bridge):
    with pytest.raises(ProcessError, match="one subprocess"):
        shared_bridge("e+ e- > l+ l-", numbering={"channels": []})
