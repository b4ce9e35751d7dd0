"""Per-diagram weights, and the choices that depend on them."""

import numpy as np
import pytest

from sigmakin.errors import BatchError
from support import assert_close, assert_shares, random_events

CHANCES = (np.arange(500) + 0.5) / 500


@pytest.fixture
def bridge(shared_bridge):
    return shared_bridge("g g > t t~")


def channel_of(bridge, pdg):
    (table,) = bridge.channels()
    return [abs(channel["propagators"][0]["pdg_id"]) for channel in table].index(pdg)


def test_amp2_is_each_diagram_squared_and_summed_over_helicities(shared_bridge):
    bridge = shared_bridge("e+ e- > mu+ mu-")
    momenta = random_events(bridge)
    photon = shared_bridge("e+ e- > mu+ mu- / z").sequence(momenta).me
    assert_close(bridge.sequence(momenta, amp2=True).amp2[:, channel_of(bridge, 22)], 4 * photon)


@pytest.mark.parametrize(
    ("process", "count"), [("g g > t t~", 3), ("g g > t t~ g", 15), ("g g > t t~ g g", 105)]
)
def test_channels_are_the_diagrams_without_four_gluon_vertices(shared_bridge, process, count):
    assert len(shared_bridge(process).channels()[0]) == count


def test_mixed_channels_equal_one_row_calls(bridge):
    momenta, channels = random_events(bridge, 6), [0, 1, 2, 0, 1, 2]
    plain = bridge.sequence(momenta, amp2=True)
    result = bridge.sequence(momenta, channel=channels, rndcol=0.4)
    assert_close(result.me, plain.me * plain.amp2[range(6), channels] / plain.amp2.sum(axis=1))
    for row, channel in enumerate(channels):
        alone = bridge.sequence(momenta[[row]], channel=channel, rndcol=0.4)
        assert (alone.me[0], alone.color_index[0]) == (result.me[row], result.color_index[row])
    assert_close(bridge.unweight(momenta, channel=channels, rndacc=0.0).me, result.me)


@pytest.mark.parametrize("column", ["channel", "color_channel"])
@pytest.mark.parametrize("index", [3, -1])
def test_a_channel_that_does_not_exist_is_refused(bridge, column, index):
    momenta = random_events(bridge, 2)
    with pytest.raises(BatchError, match=f"row 1: {column} is {index}"):
        bridge.sequence(momenta, **{column: [0, index]})
    assert (bridge.sequence(momenta, **{column: [0, 2]}).me > 0).all()


def test_a_channel_restricts_the_colour_flows(bridge):
    (table,) = bridge.channels()
    assert sorted(channel["color_flows"] for channel in table) == [[0], [0, 1], [1]]
    momenta = np.repeat(random_events(bridge, 1), len(CHANCES), axis=0)
    gluon = channel_of(bridge, 21)
    plain, enhanced = bridge.sequence(momenta).me, bridge.sequence(momenta, channel=gluon).me
    for number, channel in enumerate(table):
        for columns, me in [
            ({"channel": number}, None),
            ({"color_channel": number}, plain),
            ({"color_channel": number, "channel": gluon}, enhanced),
        ]:
            result = bridge.sequence(momenta, rndcol=CHANCES, **columns)
            assert np.unique(result.color_index).tolist() == channel["color_flows"]
            if me is not None:
                assert_close(result.me, me)


def test_a_top_exchange_has_the_flow_of_its_propagator(bridge):
    """The gluon next to the top hands it its colour."""
    for channel in bridge.channels()[0]:
        (line,) = channel["propagators"]
        if abs(line["pdg_id"]) == 6:
            side = line["legs"] if 2 in line["legs"] else sorted({0, 1, 2, 3} - set(line["legs"]))
            flow = bridge.subprocesses[0].color_flows[channel["color_flows"][0]]
            assert flow[side[0]][0] == flow[2][0]


def test_rnddiagram_chooses_by_share_of_amp2(shared_bridge):
    bridge = shared_bridge("g g > t t~ g")
    momenta = random_events(bridge, 1)
    assert_shares(bridge, momenta[0], "rnddiagram", bridge.sequence(momenta, amp2=True).amp2[0])
