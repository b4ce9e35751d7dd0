import json
import math

import numpy as np
import pytest

from estimates import KEEP_ALL, assert_agrees, estimate, mass_of
from sigmakin.beams.evaluate import alpha_s, xf
from sigmakin.beams.sets import load_pdf
from sigmakin.errors import InputError
from sigmakin.generation import adaptation, integral
from sigmakin.generation.collision import PICOBARN_GEV2
from sigmakin.generation.errors import NoEventsError
from sigmakin.generation.generate import adapt, generate
from support import assert_close, assert_identical

TOY = load_pdf("toy")
PROTONS = [{"particle": "p", "energy": 1000, "pdf": "toy"}] * 2
UNEQUAL = [PROTONS[0], {"particle": "p~", "energy": 400, "pdf": "toy"}]
JETS = {"beams": UNEQUAL, "cuts": {"run_card": {"ptj": 30, "etaj": 3, "drjj": 0.4}}}


def gauss(lowest, highest, count=48):
    points, weights = np.polynomial.legendre.leggauss(count)
    return lowest + (highest - lowest) * (points + 1) / 2, weights * (highest - lowest) / 2


def luminosity(first, second, mass, energy, scale):
    """The integral of x₁f₁ x₂f₂ over the rapidity."""
    rapidities, weights = gauss(math.log(mass / energy), -math.log(mass / energy))
    x1, x2 = (mass / energy * np.exp(sign * rapidities) for sign in (1, -1))
    return xf(TOY, first, x1, scale) * xf(TOY, second, x2, scale) @ weights


@pytest.fixture(scope="module")
def jets(bridge_of):
    return bridge_of("u u~ > z g g")


@pytest.fixture(scope="module")
def sampler(jets):
    return json.loads(json.dumps(adapt(jets, events=20_000, **JETS)))


@pytest.mark.parametrize(("beams", "sign"), [(PROTONS, 1), (UNEQUAL, -1)], ids=["pp", "p pbar"])
def test_one_final_particle_has_the_cross_section_of_the_luminosity(bridge_of, beams, sign):
    bridge, energy = bridge_of("p p > z"), 2 * math.sqrt(beams[0]["energy"] * beams[1]["energy"])
    mass, expected = bridge.subprocesses[0].masses[2], 0.0
    at_rest = np.array([[[0.5, 0, 0, 0.5], [0.5, 0, 0, -0.5], [1, 0, 0, 0]]]) * mass
    for index, subprocess in enumerate(bridge.subprocesses):
        me, (first, second, _) = bridge.sequence(at_rest, subprocess=index).me[0], subprocess.pdg_ids
        expected += (
            PICOBARN_GEV2 * math.pi * me / mass**4 * luminosity(first, sign * second, mass, energy, 50)
        )
    assert_agrees(estimate(bridge, 40_000, beams=beams, scales={"factorization": 50}), expected)


def test_drell_yan_has_the_closed_form(bridge_of):
    masses, weights = gauss(30, 60, 8)
    partonic = PICOBARN_GEV2 * 4 * math.pi / 132.507**2 / (9 * masses**2) * (2 / 3) ** 2
    expected = 2 * partonic / masses * [luminosity(2, -2, mass, 2000, mass) for mass in masses] @ weights
    options = {"cuts": {"run_card": {"mmll": 30, "mmllmax": 60}}, "scales": {"dynamical": "partonic_energy"}}
    assert_agrees(estimate(bridge_of("u u~ > mu+ mu- / z"), 40_000, beams=PROTONS, **options), expected)


def test_jets_and_the_cascade_give_one_cross_section(jets, sampler, monkeypatch):
    by_jets = estimate(jets, 30_000, sampler=sampler, **JETS)
    assert_agrees(estimate(jets, 60_000, **JETS), *by_jets, precision=0.05)
    monkeypatch.setattr(integral, "jet_layout", lambda *_: None)
    options = JETS | {"frame": [3]}  # another integral, with the same value
    cascade = adapt(jets, events=60_000, **options)
    assert "grids" in cascade
    assert_agrees(estimate(jets, 60_000, sampler=cascade, **options), *by_jets, precision=0.03)


def test_photons_are_drawn_as_jets_and_close_to_them(bridge_of, monkeypatch):
    bridge, options = bridge_of("g u > a a u"), {"beams": PROTONS}
    options["cuts"] = {"run_card": {"ptj": 30, "pta": 20, "etaa": 2.5, "draj": 0.02}}
    by_jets = adapt(bridge, events=50_000, **options)
    monkeypatch.setattr(integral, "jet_layout", lambda *_: None)
    cascade = adapt(bridge, events=50_000, frame=[3, 4], **options)
    assert "networks" in by_jets and "grids" in cascade and by_jets["efficiency"] > cascade["efficiency"]
    assert_agrees(
        (by_jets["cross_section"], by_jets["error"]),
        cascade["cross_section"],
        cascade["error"],
        precision=0.03,
    )


@pytest.mark.parametrize("seed", [1, 2])
def test_the_least_training_gives_the_same_cross_section(jets, sampler, seed, monkeypatch):
    monkeypatch.setattr(adaptation, "_FEWEST_EFFECTIVE", 1)
    own = adapt(jets, events=10_000, seed=seed, **JETS)
    assert own["error"] < 0.15 * own["cross_section"]
    assert abs(own["cross_section"] - sampler["cross_section"]) < 4 * math.hypot(
        own["error"], sampler["error"]
    )


def test_too_little_training_is_repeated_and_at_last_refused(jets, monkeypatch):
    monkeypatch.setattr(adaptation, "_ATTEMPTS", 2)
    monkeypatch.setattr(adaptation, "_FEWEST_EFFECTIVE", 2500)  # all that the first trial run has
    own = adapt(jets, events=10_000, **JETS)
    assert own == adapt(jets, events=40_000, **JETS)
    monkeypatch.setattr(adaptation, "_FEWEST_EFFECTIVE", 10_000)
    with pytest.raises(InputError, match=r"after training on 40000 events.*--adapt-events"):
        adapt(jets, events=10_000, **JETS)


def test_events_are_in_the_laboratory_however_the_run_is_split(jets, sampler):
    options = JETS | {"sampler": sampler, "seed": 2}
    sample = generate(jets, events=3000, **options)
    assert sample.summary.accepted > 100
    assert_close(sample.momenta[:, 0], np.outer(sample.x1, [1000, 0, 0, 1000]), 1e-11)
    assert_close(sample.momenta[:, 1], np.outer(sample.x2, [400, 0, 0, -400]), 1e-11)
    assert_close(jets.sequence(sample.momenta, alpha_s=sample.alpha_s).me, sample.me, 1e-9)
    assert 2.8 < abs(np.arctanh(sample.momenta[:, 3:, 3] / sample.momenta[:, 3:, 0])).max() < 3
    later = generate(jets, events=2000, first_event=1000, **options)
    assert np.array_equal(later.momenta, sample.momenta[sample.index >= 1000])
    assert_identical(generate(jets, events=3000, **options), sample)


@pytest.mark.parametrize("choice", ["transverse_mass", "half_transverse_mass", 1, 4])
def test_scales_and_the_coupling(jets, choice):
    scales = {"dynamical": choice, "factor": 0.5, "factorization": [70, None]}
    sample = generate(jets, events=50, seed=1, max_weight=KEEP_ALL, scales=scales, **JETS)
    energy, px, py, pz = sample.momenta[:, 2:].T
    total = energy.sum(axis=0), pz.sum(axis=0)
    mass, transverse = mass_of(sample, 0, 1), np.sqrt(energy**2 - pz**2).sum(axis=0)
    energy, pz = (energy * total[0] - pz * total[1]) / mass, (pz * total[0] - energy * total[1]) / mass
    expected = {
        1: (energy * np.hypot(px, py) / np.sqrt(px**2 + py**2 + pz**2)).sum(axis=0),
        "transverse_mass": transverse,
        "half_transverse_mass": transverse / 2,
        4: mass,
    }[choice] / 2
    assert_close(sample.mu_r, expected, 1e-9)
    assert_close(sample.mu_f, np.stack([np.full_like(expected, 70), expected], axis=1), 1e-9)
    assert_close(sample.scale, np.maximum(expected, 70), 1e-9)
    assert_close(sample.alpha_s, alpha_s(TOY.coupling, expected), 1e-9)


def test_a_sampler_knows_its_beams_and_its_own_damage(jets, sampler):
    assert sampler["version"] == 3
    assert sampler["efficiency"] > 0.03
    for other in ({"beams": [beam | {"pdf": "toy/1"} for beam in UNEQUAL]}, {"scales": {"factor": 2}}):
        with pytest.raises(InputError, match="not adapted to"):
            generate(jets, events=1, sampler=sampler, **JETS | other)
    for networks in (sampler["networks"][:-8], "?", None):
        with pytest.raises(InputError, match="networks are damaged"):
            generate(jets, events=1, sampler=sampler | {"networks": networks}, **JETS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beams": PROTONS[:1]}, "a list of two objects"),
        ({"energy": 100}, "energy or beams, not both"),
        ({"beams": [PROTONS[0], {"particle": "p", "energy": 1}]}, "must name a set of parton densities"),
        ({"beams": [PROTONS[0], PROTONS[0] | {"pdf": "toy/1"}]}, "different parton densities"),
        ({"beams": [PROTONS[0], PROTONS[0] | {"polarization": 1}]}, "cannot be polarised"),
        ({"beams": [PROTONS[0], {"particle": "mu-", "energy": 9, "pdf": "isronlyll"}]}, "needs 'e-' or"),
        ({"beams": [PROTONS[0], {"energy": -1}]}, "energy of the second beam is -1"),
        ({"beams": [PROTONS[0], {"energy": 9, "lpp": 1}]}, "no setting 'lpp'"),
        ({"scales": {"dynamical": 0}}, "dynamical scale is 0"),
        ({"scales": {"factorization": [1, 2, 3]}}, "factorization scale is"),
        ({"frame": [6]}, "counted from 1 to 5"),
        ({"frame": [4]}, "massless"),
        ({"sampler": "flat"}, "needs a fixed energy"),
    ],
)
def test_bad_options_are_named(jets, options, message):
    with pytest.raises(InputError, match=message):
        generate(jets, events=1, **JETS | options)


@pytest.mark.parametrize(
    "options",
    [
        {"beams": [PROTONS[0], {"particle": "e-", "energy": 50}]},
        {"beams": [PROTONS[0] | {"energy": 40}] * 2},
        {"cuts": {"run_card": {"ptj": 900, "drjj": 0.4}}},
    ],
)
def test_a_process_without_events_can_be_told_apart(jets, options):
    with pytest.raises(NoEventsError):
        generate(jets, events=1, **JETS | options)


@pytest.mark.parametrize(
    ("process", "too_few", "enough"),
    [
        ("u u~ > mu+ mu- / z", {"etal": 2.5}, {"mmll": 10}),
        ("u u~ > z g", {"etaj": 5}, {"ptj1min": 10}),
        ("u u~ > z g", {}, {"pt_min_pdg": {"23": 10}}),
        ("u u~ > z g g", {"ptj": 20}, {"ptj": 20, "mmjj": 5}),
        ("u u~ > z g g", {"ptj1min": 20, "drjj": 0.4}, {"ptj2min": 20, "drjj": 0.4}),
    ],
)
def test_divergences_of_a_varying_energy(bridge_of, process, too_few, enough):
    with pytest.raises(InputError, match="diverges"):
        integral.pose(bridge_of(process), None, {"run_card": too_few}, None, beams=PROTONS)
    assert integral.pose(bridge_of(process), None, {"run_card": enough}, None, beams=PROTONS).layout


@pytest.mark.parametrize(
    ("process", "has_layout"),
    [("u u~ > e+ e- mu+ mu-", False), ("u u~ > z z, z > e+ e-", True)],
)
def test_a_core_with_rival_cascades_is_left_to_the_diagrams(bridge_of, process, has_layout):
    cuts = {"mmll": 5, "pta": 25, "ptj": 20, "draj": 0.4, "dral": 0.4}
    posed = integral.pose(bridge_of(process), None, {"run_card": cuts}, None, beams=PROTONS)
    assert (posed.layout is not None) == has_layout
