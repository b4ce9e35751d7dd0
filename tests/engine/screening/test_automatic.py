import numpy as np

from sigmakin.screening import automatic

SETTINGS = {"energy": 800.0, "cuts": {"pt_min": {"j": 30}}}


def test_a_light_process_gets_no_screen(tops):
    assert "screen" not in tops.bridge.adapt(events=10_000, **SETTINGS)


def test_generate_uses_the_screen_of_its_sampler(tops, monkeypatch):
    for name, value in (("_NETWORK_OPERATIONS", 0), ("_LEAST_GAIN", 1), ("_ROWS", 5000)):
        monkeypatch.setattr(automatic, name, value)
    sampler = tops.bridge.adapt(events=10_000, **SETTINGS)
    without = {name: part for name, part in sampler.items() if name != "screen"}
    screened, plain = (
        tops.bridge.generate(events=40_000, seed=1, sampler=each, **SETTINGS) for each in (sampler, without)
    )
    kept = np.isin(plain.index, screened.index)
    assert kept.sum() == len(screened.index) > 0.99 * len(plain.index)
    np.testing.assert_array_equal(screened.momenta, plain.momenta[kept])
    assert screened.summary.evaluated < 1.3 * plain.summary.accepted < plain.summary.evaluated
    assert (
        abs(screened.summary.sum_weights - plain.summary.sum_weights) ** 2 < plain.summary.sum_weights_squared
    )
