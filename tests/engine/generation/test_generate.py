import json
import math

import numpy as np
import pytest

from sigmakin import Sample
from sigmakin.errors import InputError
from sigmakin.generation import collector
from sigmakin.generation import sampler as sampling
from sigmakin.generation.adaptation import EXCESS, suggest_max_weight
from sigmakin.generation.generate import adapt, generate

SETTINGS = {"energy": 1000, "cuts": {"pt_min": {"g": 30}}, "seed": 11}


@pytest.fixture(scope="module")
def bridge(bridge_of):
    return bridge_of("g g > t t~ g")


@pytest.fixture(scope="module")
def sampler(bridge):
    return adapt(bridge, events=50_000, **SETTINGS)


def test_calls_may_be_split_anywhere_and_the_state_may_travel_as_json(bridge, sampler):
    whole = generate(bridge, events=3000, sampler=sampler, **SETTINGS)
    travelled = json.loads(json.dumps(sampler))
    first = generate(bridge, events=1001, sampler=travelled, **SETTINGS)
    second = generate(bridge, events=1999, first_event=1001, sampler=travelled, **SETTINGS)
    assert np.array_equal(whole.index, np.concatenate([first.index, second.index + 1001]))
    for name in Sample.FIELDS[1:]:
        assert isinstance(getattr(whole, name), np.ndarray)
        assert np.array_equal(
            getattr(whole, name), np.concatenate([getattr(first, name), getattr(second, name)])
        )
    assert whole.summary.max_weight == sampler["max_weight"]
    assert whole.summary.accepted / 3000 == pytest.approx(sampler["efficiency"], abs=0.04)
    assert whole.phases["phase_space"] > 0


@pytest.mark.parametrize("choice", [None, "flat"])
def test_chunks_do_not_show_even_when_the_bound_is_the_largest_weight(bridge, choice, monkeypatch):
    whole = generate(bridge, events=3000, sampler=choice, **SETTINGS)
    monkeypatch.setattr(sampling, "_CHUNK_BYTES", 768 * 160)
    monkeypatch.setattr("sigmakin.runtime.executor._MOST_ROWS", 256)
    chunked = generate(bridge, events=3000, sampler=choice, **SETTINGS)
    assert whole.summary.accepted > 0
    for name in Sample.FIELDS:
        assert np.array_equal(getattr(whole, name), getattr(chunked, name))
    assert vars(chunked.summary) == pytest.approx(vars(whole.summary), rel=1e-12)


def test_rows_survive_when_the_first_chunks_promise_too_few(bridge, sampler, monkeypatch):
    settings = SETTINGS | {
        "events": 20_000,
        "sampler": sampler,
        "max_weight": 1500 * sampler["cross_section"],
    }
    whole = generate(bridge, **settings)
    monkeypatch.setattr(sampling, "_CHUNK_BYTES", 1)
    assert whole.index[0] >= 256
    assert np.array_equal(generate(bridge, **settings).momenta, whole.momenta)


def test_overweights_keep_the_sample_unbiased(bridge, sampler):
    sample = generate(bridge, events=20_000, sampler=sampler, max_weight=sampler["cross_section"], **SETTINGS)
    assert sample.summary.overweight > 1000
    assert sample.weight.sum() == pytest.approx(sample.summary.sum_weights, rel=0.02)


def test_no_events_and_a_fresh_seed(bridge):
    settings = SETTINGS | {"seed": None}
    assert generate(bridge, events=0, **settings).momenta.shape == (0, 5, 4)
    fresh = generate(bridge, events=500, **settings)
    again = generate(bridge, events=500, **SETTINGS | {"seed": fresh.summary.seed})
    assert np.array_equal(fresh.momenta, again.momenta)


def test_the_suggested_bound_leaves_the_stated_excess():
    weights = np.random.default_rng(1).lognormal(size=10_000) * np.resize([1, -1], 10_000)
    excess = (np.abs(weights) - suggest_max_weight(weights)).clip(0).sum()
    assert excess == pytest.approx(EXCESS * np.abs(weights).sum())


def test_one_outlier_does_not_set_the_bound():
    weights = np.random.default_rng(1).random(10_000)
    assert suggest_max_weight(np.append(weights, 300.0)) < 1.1 * suggest_max_weight(weights)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problem": "other"}, "not adapted to this"),
        ({"grids": [[1, 2]]}, "grids must be"),
        ({"grids": "text"}, "grids must be"),
        ({"subprocesses": [0]}, "subprocesses must be 1 numbers"),
        ({"subprocesses": [math.nan]}, "subprocesses must be"),
        ({"splittings": None}, "splittings must be"),
        ({"max_weight": -1}, "positive number"),
    ],
)
def test_a_damaged_sampler_is_refused(bridge, sampler, change, message):
    with pytest.raises(InputError, match=message):
        generate(bridge, events=1, sampler=sampler | change, **SETTINGS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"energy": 1001}, "not adapted to this"),
        ({"cuts": {"pt_min": {"g": 31}}}, "not adapted to this"),
        ({"energy": 300}, "more than 346 GeV"),
        ({"energy": None}, "centre-of-mass energy"),
        ({"events": -1}, "events is -1"),
        ({"events": 1.5}, "whole number"),
        ({"seed": -1}, "seed is -1"),
        ({"max_weight": 0}, "max_weight is 0"),
        ({"subprocess": 1}, "from 0 to 0"),
        ({"sampler": "vegas"}, '"flat"'),
    ],
)
def test_bad_settings_are_refused(bridge, sampler, change, message):
    with pytest.raises(InputError, match=message):
        generate(bridge, **SETTINGS | {"events": 1, "sampler": sampler} | change)


def test_a_reply_past_the_limit_is_refused(bridge, monkeypatch):
    monkeypatch.setattr(collector, "MOST_ACCEPTED_BYTES", 2000)
    with pytest.raises(InputError, match="split it into several calls"):
        generate(bridge, events=1000, max_weight=1e-9, **SETTINGS)


def test_several_initial_states_need_a_choice(bridge_of):
    bridge = bridge_of("l+ l- > ve ve~")
    with pytest.raises(InputError, match="several initial states"):
        generate(bridge, energy=200, events=10)
    assert set(generate(bridge, energy=200, events=100, subprocess=1).subprocess) == {1}
