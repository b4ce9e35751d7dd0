"""`invalid="nan"`."""

import numpy as np
import pytest

import sigmakin
from sigmakin.errors import BatchError
from support import random_events


def test_each_kind_of_bad_row_is_nan_and_the_others_are_untouched(shared_bridge):
    bridge = shared_bridge("g g > t t~")
    good = random_events(bridge, 700)
    columns = {"alpha_s": np.full(700, 0.1), "rndhel": np.full(700, 0.4), "subprocess": np.zeros(700)}
    expected = bridge.sequence(good, outputs=["flow_me"], **columns).columns()
    momenta, weight = good.copy(), np.ones(700)
    momenta[0, 2, 0] += 1
    momenta[255, 3, 1:] *= -1
    momenta[256] = momenta[9] = np.nan
    columns["alpha_s"][300], columns["rndhel"][301], weight[302] = -1, 1.5, np.nan
    columns["subprocess"][[9, 400, 401, 699]] = np.nan, 0.5, 7, np.nan
    weight[9] = 0
    bad = [0, 255, 256, 300, 301, 302, 400, 401, 699]
    for name, blank, skipped in (("me", np.nan, 0), ("flow_me", np.nan, 0), ("helicity_index", -1, -1)):
        expected[name][bad], expected[name][9] = blank, skipped
    result = bridge.sequence(momenta, outputs=["flow_me"], weight=weight, invalid="nan", **columns)
    np.testing.assert_equal(result.columns(), expected)


def test_a_bad_row_does_not_end_a_batch_of_many_launches(shared_bridge, monkeypatch):
    bridge = shared_bridge("g g > t t~")
    monkeypatch.setattr(bridge.evaluator.executor, "most_rows", lambda *_: 256)
    momenta = random_events(bridge, 1000)
    expected = bridge.sequence(momenta).me
    momenta[::7, 0, 0], expected[::7] = 1, np.nan
    np.testing.assert_array_equal(bridge.sequence(momenta, invalid="nan").me, expected)


def test_a_request_that_refuses_is_not_affected_by_its_company(shared_bridge):
    bridge = shared_bridge("g g > t t~")
    momenta = random_events(bridge, 5)
    momenta[3] *= 2
    policies = ("nan", "refuse", "nan")
    first, second, third = bridge.run(
        [sigmakin.Request("sequence", momenta, invalid=each) for each in policies]
    )
    assert isinstance(second, BatchError) and "row 3" in str(second)
    assert np.isnan([first.me, third.me]).tolist() == [[False, False, False, True, False]] * 2


def test_a_bad_batch_or_policy_is_still_refused(shared_bridge):
    bridge = shared_bridge("g g > t t~")
    momenta = random_events(bridge, 5)
    with pytest.raises(BatchError, match="'refuse' or 'nan'"):
        bridge.sequence(momenta, invalid="skip")
    with pytest.raises(BatchError, match="takes 4 particles"):
        bridge.sequence(momenta[:, :3], invalid="nan")
    (refusal,) = bridge.run([sigmakin.Request("unweight", momenta, invalid="nan")])
    assert "give a bad row the weight 0" in str(refusal)
