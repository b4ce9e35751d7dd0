import numpy as np
import pytest

from sigmakin.errors import BatchError
from support import assert_close, assert_shares, random_events


def test_the_terms_are_those_that_the_choices_are_made_from(shared_bridge):
    bridge = shared_bridge("g g > t t~")
    momenta = random_events(bridge)
    result = bridge.sequence(momenta, outputs=["helicity_me", "flow_me", "amp2"])
    assert_close(result.helicity_me.sum(axis=1), bridge.sequence(momenta).me)
    assert_close(result.helicity_me[:, 5], bridge.sequence(momenta, helicity=5).me)
    assert_close(result.amp2, bridge.sequence(momenta, amp2=True).amp2)
    assert_shares(bridge, momenta[:1], "rndcol", result.flow_me[0])


def test_flows_are_averaged_as_the_sum_is(shared_bridge):
    """With one flow, only the colour factor of a quark line sets them apart."""
    bridge = shared_bridge("t > b w+")
    result = bridge.sequence(random_events(bridge), outputs=["flow_me"])
    assert_close(3 * result.flow_me[:, 0], result.me)


def test_mixed_subprocesses_are_padded_and_skipped_rows_are_zero(shared_bridge):
    mixed = shared_bridge("u u~ > q q~ QCD^2==2", labels={"q": ["u", "c"], "q~": ["u~", "c~"]})
    momenta, subprocess, weight = random_events(mixed, 6), [0, 1, 0, 1, 0, 99], [1, 1, 1, 1, 0, 0]
    result = mixed.sequence(momenta, subprocess=subprocess, weight=weight, outputs=["helicity_me", "amp2"])
    assert_close(result.helicity_me.sum(axis=1), result.me)
    channels = [len(table) for table in mixed.channels()]
    assert np.count_nonzero(result.amp2, axis=1).tolist() == [*channels, *channels, 0, 0]


def test_a_wrong_output_is_named(shared_bridge):
    bridge = shared_bridge("g g > t t~")
    momenta = random_events(bridge, 2)
    with pytest.raises(BatchError, match=r"unknown output 'helicities'.*helicity_me"):
        bridge.sequence(momenta, outputs=["helicities"])
    with pytest.raises(BatchError, match="give a list of names"):
        bridge.sequence(momenta, outputs="flow_me")
    with pytest.raises(AttributeError, match="must be named in `outputs`"):
        _ = bridge.sequence(momenta).flow_me


def test_a_small_kernel_chooses_as_its_written_terms_do(shared_bridge):
    """Asking for the terms makes the choice take its way through memory."""
    bridge = shared_bridge("p p > a j", labels={"p": ["u", "g", "u~"], "j": ["u", "g"]})
    random, rows = np.random.default_rng(4), 400
    columns = {
        "subprocess": random.integers(len(bridge.subprocesses), size=rows),
        "weight": random.integers(8, size=rows),
        "rndhel": np.append(random.random(rows - 2), [0, np.nextafter(1, 0)]),
        "rndcol": random.random(rows),
    }
    momenta = random_events(bridge, rows)
    chosen, expected = (bridge.sequence(momenta, outputs=own, **columns) for own in ([], ["flow_me"]))
    assert all("total" in own.kernel.parameters for own in bridge.evaluator.code.programs["terms"])
    assert_close(chosen.me, expected.me)
    assert (chosen.helicity_index == expected.helicity_index).all()
    assert (chosen.color_index == expected.color_index).all()
    assert ((chosen.helicity_index < 0) == (columns["weight"] == 0)).all()
