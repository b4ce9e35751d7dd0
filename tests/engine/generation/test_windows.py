import numpy as np
import pytest

import sigmakin
from estimates import KEEP_ALL, assert_agrees, estimate, mass_of
from sigmakin.errors import InputError
from sigmakin.generation.generate import adapt, generate

Z_CHAIN = "e+ e- > z h, z > mu+ mu-"
W_CHAIN = "e+ e- > w+ w-, w+ > mu+ vm, w- > u~ d"


def widths_off_shell(bridge, sample, name, *legs):
    masses = bridge.resolved.point.masses
    return np.abs(mass_of(sample, *legs) - masses["M" + name]) / masses["W" + name]


@pytest.mark.parametrize("sampler", [None, "flat"])
@pytest.mark.parametrize(("cuts", "widths"), [(None, 15), ({"mass_window": 2.5}, 2.5)])
def test_events_fill_the_window_and_stay_in_it(bridge_of, sampler, cuts, widths):
    bridge = bridge_of(Z_CHAIN)
    sample = generate(bridge, energy=400, cuts=cuts, events=20_000, sampler=sampler, max_weight=KEEP_ALL)
    assert 0.97 * widths < widths_off_shell(bridge, sample, "Z", 2, 3).max() <= widths + 1e-9
    assert sampler or sample.summary.accepted == 20_000  # none is drawn outside


def test_a_window_is_a_cut_on_the_chain_without_one(bridge_of):
    bridge = bridge_of(Z_CHAIN)
    cuts = {"mass_window": "off"}
    whole = generate(bridge, energy=400, cuts=cuts, events=50_000, max_weight=1e-7, seed=2)
    distance = widths_off_shell(bridge, whole, "Z", 2, 3)
    assert distance.max() > 40
    inside = whole.weight[distance < 1]
    expected = inside.sum() / 50_000, np.sqrt(np.square(inside).sum()) / 50_000
    assert_agrees(estimate(bridge, 50_000, energy=400, cuts={"mass_window": 1}), *expected)


def test_each_resonance_may_have_its_own_window(bridge_of):
    bridge, cuts = bridge_of(W_CHAIN, zero_tchannel_width=True), {"mass_window": {"w-": "off", "*": 3}}
    sample = generate(bridge, energy=200, cuts=cuts, events=5000, max_weight=KEEP_ALL, seed=1)
    assert widths_off_shell(bridge, sample, "W", 2, 3).max() <= 3 + 1e-9
    assert widths_off_shell(bridge, sample, "W", 4, 5).max() > 20


@pytest.mark.parametrize(
    ("cuts", "expected"), [(None, (0.6847, 0.0012)), ({"mass_window": "off"}, (0.692, 0.003))]
)
def test_w_pairs_with_decays_need_no_cut(bridge_of, cuts, expected):
    """The figure within the default window is from MadEvent 3.5.7."""
    bridge, settings = bridge_of(W_CHAIN, zero_tchannel_width=True), {"energy": 200, "cuts": cuts}
    sampler = adapt(bridge, events=40_000, **settings)
    assert_agrees(estimate(bridge, 60_000, sampler=sampler, **settings), *expected)


def test_nested_resonances_each_have_a_window(bridge_of):
    bridge = bridge_of("e+ e- > t t~, (t > b w+, w+ > e+ ve)")
    sample = generate(bridge, energy=500, cuts={"mass_window": 4}, events=3000, max_weight=KEEP_ALL, seed=1)
    assert 3.5 < widths_off_shell(bridge, sample, "T", 2, 3, 4).max() <= 4 + 1e-9
    assert 3.5 < widths_off_shell(bridge, sample, "W", 3, 4).max() <= 4 + 1e-9


def test_a_closed_decay_is_refused_unless_the_user_opens_the_window(bridge_of):
    bridge = bridge_of("e+ e- > z h, h > w+ w-")
    for cuts in (None, {"mass_window": 1000}):
        with pytest.raises(InputError, match=r"h > w\+ w- is closed"):
            generate(bridge, energy=500, cuts=cuts, events=1)
    sample = generate(bridge, energy=500, cuts={"mass_window": "off"}, events=200)
    assert mass_of(sample, 3, 4).min() > 160


def test_a_width_far_too_small_for_the_decay_is_refused(bridge_of):
    with pytest.raises(InputError, match="WH=Auto"):
        generate(bridge_of("e+ e- > z h, h > w+ w-", MH=400.0), energy=1000, events=1)


def test_a_closed_decay_among_open_ones_is_left_out(backend):
    bridge = sigmakin.Bridge("e+ e- > z h, h > x x", labels={"x": ["w+", "w-", "b", "b~"]}, backend=backend)
    sample = generate(bridge, energy=300, events=500, max_weight=KEEP_ALL)
    assert {abs(bridge.subprocesses[index].pdg_ids[-1]) for index in sample.subprocess} == {5}


def test_an_energy_below_the_windows_is_refused(bridge_of):
    with pytest.raises(InputError, match="widen mass_window"):
        generate(bridge_of(Z_CHAIN), energy=150, events=1)


@pytest.mark.parametrize(
    ("process", "window", "message"),
    [
        (Z_CHAIN, 0, 'above 0, or "off"'),
        (Z_CHAIN, None, 'above 0, or "off"'),
        (Z_CHAIN, {"z": "none"}, 'above 0, or "off"'),
        (Z_CHAIN, {"h": 5}, "no particle that this process decays"),
        ("e+ e- > mu+ mu-", 5, "no particle that this process decays"),
    ],
)
def test_a_bad_window_is_refused(bridge_of, process, window, message):
    with pytest.raises(InputError, match=message):
        generate(bridge_of(process), energy=400, cuts={"mass_window": window}, events=1)
