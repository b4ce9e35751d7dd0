import json

import pytest

from estimates import assert_agrees, estimate
from sigmakin.errors import InputError
from sigmakin.generation.generate import adapt, generate
from sigmakin.generation.integral import pose

MASSIVE = "sm-lepton_masses"


def advice(bridge, energy, cuts=None):
    """The cuts that a refusal names; none if the process is accepted."""
    try:
        pose(bridge, energy, cuts, None)
    except InputError as refusal:
        return json.loads(str(refusal).partition("add the cuts")[2])
    return {}


def joined(cuts, more):
    return {name: (cuts or {}).get(name, {}) | more.get(name, {}) for name in (cuts or {}) | more}


def names(cuts):
    return {f"{name} {particles}" for name, entries in cuts.items() for particles in entries}


@pytest.mark.parametrize(
    ("process", "cuts", "needed"),
    [
        ("g g > t t~ g", None, {"pt_min g"}),
        ("g g > t t~ g", {"eta_max": {"g": 2}}, {"pt_min g"}),
        ("g g > t t~ g", {"mass_min": {"t g": 200}}, {"pt_min g"}),
        ("g g > t t~ g", {"mass_min": {"t g": 200}, "eta_max": {"g": 2}}, set()),
        ("e+ e- > e+ e-", None, {"pt_min e+"}),
        ("e+ e- > e+ e-", {"eta_max": {"e+": 3}}, set()),
        (
            "e+ e- > mu+ mu- a",
            None,
            {"pt_min a", "delta_r_min mu+ a", "delta_r_min mu- a", "mass_min mu+ mu-"},
        ),
        ("z > b b~ g", None, {"pt_min g"}),
        ("e+ e- > z mu+ mu-", None, {"mass_min mu+ mu-"}),
        ("e+ e- > z mu+ mu-", {"delta_r_min": {"mu+ mu-": 0.4}}, {"mass_min mu+ mu-"}),
        ("e+ e- > z mu+ mu-", {"pt_min": {"mu+": 10}}, {"delta_r_min mu+ mu-"}),
        ("e+ e- > z mu+ mu-", {"delta_r_min": {"mu+ mu-": 0.4}, "eta_max": {"mu+": 2}}, set()),
        ("e+ e- > z a", {"pt_min": {"z": 5}}, set()),
        ("e+ e- > ve ve~ z", None, set()),
        ("e+ e- > ve ve~ a", None, {"pt_min a"}),
        ("e+ e- > e- ve~ w+", None, {"pt_min e-"}),
        ("e+ e- > ta- vt~ u d~ / z h", None, {"mass_min u d~"}),
        # These beams can decay, and a product can hit the other beam.
        ("e- z > z e-", None, {"pt_min e-"}),
        ("e- z > z e-", {"eta_max": {"e-": 2}}, set()),
        ("e- z > z e-", {"pt_min": {"e-": 5}}, {"pt_min e-"}),
        ("e- w+ > ve z", None, {"pt_min z"}),
    ],
)
def test_a_refusal_names_the_cuts_that_are_needed_and_no_more(bridge_of, process, cuts, needed):
    bridge = bridge_of(process, zero_tchannel_width=process.startswith("e+ e-"))
    energy = 1000 if process.index(">") > 2 else None
    advised = advice(bridge, energy, cuts)
    assert names(advised) == needed
    assert generate(bridge, energy=energy, cuts=joined(cuts, advised), events=200).summary.sum_weights > 0
    for name, entries in advised.items():
        for left_out in entries:
            fewer = advised | {name: {key: value for key, value in entries.items() if key != left_out}}
            assert advice(bridge, energy, joined(cuts, fewer))


def test_the_advised_cut_leaves_room_at_a_low_energy(bridge_of):
    assert advice(bridge_of("e+ e- > e+ e-"), 10) == {"pt_min": {"e+": 0.5}}


def test_an_exchanged_particle_goes_on_shell_only_at_the_angle_that_kinematics_gives(bridge_of):
    """In e Z → Z e the exchanged electron is real where cos θ of the final one is such that u = 0."""
    bridge, energy, mass = bridge_of("e- z > z e-"), 200, 91.188
    size = (energy**2 - mass**2) / (2 * energy)
    cosine = (mass**2 / (2 * size) - (energy - size)) / size
    across = size * (1 - cosine**2) ** 0.5
    assert advice(bridge, energy, {"pt_min": {"z": 0.99 * across}})
    assert not advice(bridge, energy, {"pt_min": {"z": 1.01 * across}})
    assert not advice(bridge, 0.99 * 2**0.5 * mass)


def test_an_exchanged_w_on_its_shell_is_finite_only_with_its_width(bridge_of):
    process, energy = "t b > b t QCD=0 / a z h", 300
    with pytest.raises(InputError, match="the unstable beam can decay to b and a real w"):
        pose(bridge_of(process, zero_tchannel_width=True), energy, None, None)
    bridge = bridge_of(process)
    found = estimate(bridge, 50_000, energy=energy, sampler=adapt(bridge, energy=energy, events=50_000))
    assert_agrees(found, *estimate(bridge, 200_000, energy=energy, sampler="flat"), precision=0.03)


@pytest.mark.parametrize(("zero_tchannel_width", "expected"), [(True, 316.0), (False, 341.0)])
def test_vector_boson_scattering_in_both_conventions(bridge_of, zero_tchannel_width, expected):
    bridge = bridge_of("w+ w- > z z", zero_tchannel_width=zero_tchannel_width)
    sampler = adapt(bridge, energy=10_000, events=20_000)
    assert_agrees(estimate(bridge, 30_000, energy=10_000, sampler=sampler), expected, 0.5, precision=0.003)


def test_a_resonance_without_a_width_is_refused_and_no_cut_on_a_neutrino_is_named(bridge_of):
    bridge = bridge_of("t > b e+ ve", "sm-no_b_mass", WW=0.0)
    with pytest.raises(InputError, match="e\\+ ve have the mass of w") as refusal:
        generate(bridge, events=1)
    assert "mass_m" not in str(refusal.value)
    assert generate(bridge, events=100, cuts={"mass_max": {"e+ ve": 60}}).summary.sum_weights > 0


def test_a_peak_that_only_a_tiny_mass_keeps_finite_needs_a_cut_where_it_cannot_be_resolved(bridge_of):
    bridge = bridge_of("e+ e- > a a", MASSIVE)
    assert not advice(bridge, 200)
    with pytest.raises(InputError, match="too small to resolve"):
        pose(bridge, 10_000, None, None)
