"""Seeds are fixed, and a result must lie within four standard errors."""

import math

import numpy as np
import pytest

import sigmakin
from estimates import assert_agrees, estimate
from sigmakin.generation.collision import PICOBARN_GEV2
from sigmakin.generation.generate import adapt, generate

RADIATIVE = {
    "energy": 200,
    "cuts": {"pt_min": {"a": 10}, "delta_r_min": {"a *": 0.4}, "mass_min": {"l+ l-": 20}},
}


@pytest.mark.parametrize("sampler", ["flat", None])
def test_muon_pairs(bridge_of, sampler):
    found = estimate(bridge_of("e+ e- > mu+ mu-"), 200_000, energy=1500, sampler=sampler)
    assert_agrees(found, 0.047228, precision=0.002)


def test_top_pairs_match_the_textbook_formula(bridge_of):
    bridge = bridge_of("g g > t t~", WT=0.0)
    rho = (2 * 173 / 1500) ** 2
    beta = math.sqrt(1 - rho)
    bracket = (1 + rho + rho**2 / 16) * math.log((1 + beta) / (1 - beta)) - beta * (7 / 4 + 31 * rho / 16)
    expected = PICOBARN_GEV2 * math.pi * bridge.resolved.point.alpha_s**2 / (3 * 1500**2) * bracket
    sampler = adapt(bridge, energy=1500, events=30_000)
    assert_agrees(estimate(bridge, 100_000, energy=1500, sampler=sampler), expected, precision=0.001)


def test_top_decay_matches_the_integral_over_the_w_mass(bridge_of):
    bridge = bridge_of("t > b e+ ve", "sm-no_b_mass")
    point = bridge.resolved.point
    top, w, width = (point.masses[name] for name in ("MT", "MW", "WW"))
    y = np.linspace(0, 1, 200_001)
    shape = (1 - y) ** 2 * (1 + 2 * y) * w**4 / ((y * top**2 - w**2) ** 2 + (w * width) ** 2)
    expected = point.external["Gf"] ** 2 * top**5 / (96 * math.pi**3) * np.trapezoid(shape, y)
    assert_agrees(estimate(bridge, 100_000, sampler=adapt(bridge, events=30_000)), expected, precision=0.002)


def test_pulls_over_seeds_are_standard_normal(bridge_of):
    bridge = bridge_of("e+ e- > mu+ mu-")
    results = np.array([estimate(bridge, 2000, energy=1500, seed=seed) for seed in range(100)])
    pulls = (results[:, 0] - 0.047228) / results[:, 1]
    assert abs(pulls.mean()) < 0.4
    assert 0.75 < pulls.std() < 1.25


def test_any_valid_state_gives_the_flat_result(bridge_of):
    bridge = bridge_of("g g > t t~ g")
    settings = {"energy": 800, "cuts": {"pt_min": 60, "mass_max": {"t t~": 600}}}
    sampler, rng = adapt(bridge, events=10_000, **settings), np.random.default_rng(5)
    for name in ("splittings", "grids"):
        sampler[name] = rng.integers(1000, 4000, np.shape(sampler[name])).tolist()
    flat = estimate(bridge, 100_000, sampler="flat", **settings)
    assert_agrees(estimate(bridge, 100_000, sampler=sampler, **settings), *flat)


def test_massive_beams_give_the_flat_result(bridge_of):
    bridge = bridge_of("w+ b > t z")
    flat = estimate(bridge, 50_000, energy=400, sampler="flat")
    assert_agrees(estimate(bridge, 50_000, energy=400), *flat)


def test_subprocesses_are_summed_and_a_closed_one_is_left_out(backend):
    bridge = sigmakin.Bridge(
        "e+ e- > q q~", labels={"q": ["u", "d", "t"], "q~": ["u~", "d~", "t~"]}, backend=backend
    )
    light = [index for index, each in enumerate(bridge.subprocesses) if each.pdg_ids[2] != 6]
    parts = np.array([estimate(bridge, 50_000, energy=200, subprocess=index, seed=2) for index in light])
    sampler = adapt(bridge, energy=200, events=20_000)
    for choice in (sampler, "flat"):
        assert_agrees(
            estimate(bridge, 50_000, energy=200, sampler=choice), parts[:, 0].sum(), parts[:, 1].sum()
        )
    sample = generate(bridge, energy=200, events=50_000, sampler=sampler, seed=3)
    assert set(sample.subprocess) == set(light)
    assert np.mean(sample.subprocess == light[0]) == pytest.approx(parts[0, 0] / parts[:, 0].sum(), abs=0.015)


def test_adaptation_beats_flat_sampling_at_a_pole(bridge_of):
    bridge = bridge_of("e+ e- > mu+ mu- a")
    sampler = adapt(bridge, events=100_000, **RADIATIVE)
    adapted = estimate(bridge, 100_000, sampler=sampler, **RADIATIVE)
    flat = estimate(bridge, 100_000, sampler="flat", **RADIATIVE)
    assert_agrees(adapted, *flat)
    assert adapted[1] < flat[1] / 5


@pytest.mark.parametrize(
    ("process", "energy", "cuts", "madevent"),
    [
        ("e+ e- > e+ e-", 200, {"eta_max": 2.5}, (962.4, 3.0)),
        ("e+ e- > z a", 250, {"pt_min": {"a": 10}}, (10.366, 0.008)),
        ("e+ e- > ve ve~ z", 500, None, (0.3745, 0.0007)),
        ("e+ e- > ve ve~ a", 200, {"pt_min": {"a": 10}}, (1.9506, 0.0024)),
        ("e+ e- > e- ve~ w+", 500, {"pt_min": {"e-": 10}}, (1.4519, 0.0024)),
    ],
)
def test_lepton_collider_processes_match_madevent(bridge_of, process, energy, cuts, madevent):
    """The figures are from MadEvent 3.5.7."""
    bridge, settings = bridge_of(process, zero_tchannel_width=True), {"energy": energy, "cuts": cuts}
    sampler = adapt(bridge, events=20_000, **settings)
    assert_agrees(estimate(bridge, 30_000, sampler=sampler, **settings), *madevent)
