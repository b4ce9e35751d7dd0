"""Flat phase space draws the same events whatever the cuts are, so each cut must keep exactly a known set."""

import functools
from types import SimpleNamespace

import numpy as np
import pytest

from estimates import KEEP_ALL
from sigmakin.errors import InputError
from sigmakin.generation.cuts.run_card import EVENT_CUTS
from sigmakin.generation.generate import generate

# With every cut on but loose, one kernel serves all the cases.
LOOSE = {name: 1e-9 if off == 0 else 1e9 for name, off in EVENT_CUTS.items()}
LOOSE |= dict.fromkeys(
    ["xptb", "ptj3min", "ptj4min", "ptl2min", "ptl3min", "ptl4min", "xetamin", "deltaeta"], 0
)
LOOSE |= {
    "ptj": 1e-6,
    "drjj": 1e-6,
    "pta": 1e-6,
    "r0gamma": 1e-6,
    "ej": 1e-9,
    "etajmin": 1e-9,
    "drjjmax": 99,
    "ptllmin": 1e-9,
}
W_AND_JETS, B_QUARKS = "u d~ > w+ g g a, w+ > e+ ve", "e+ e- > b b~ z"
LEPTON, NEUTRINO, JETS, PHOTON = 0, 1, [2, 3], 4


def accepted(bridge, card):
    beams = [{"energy": 400}, {"energy": 100}]
    options = {"events": 2000, "seed": 3, "sampler": "flat", "max_weight": KEEP_ALL}
    return generate(bridge, beams=beams, cuts={"run_card": card, "mass_window": "off"}, **options)


def kinematics(sample):
    final = sample.momenta[:, 2:]
    energy, px, py, pz = np.moveaxis(final, -1, 0)
    pt, y, phi = np.hypot(px, py), np.arctanh(pz / energy), np.arctan2(py, px)

    def total(*legs):
        return final[:, legs].sum(axis=1)

    return SimpleNamespace(
        pt=pt,
        y=y,
        energy=(energy * 500 - pz * 300) / 400,  # in the rest frame of the collision
        mass=lambda *legs: np.sqrt(total(*legs) ** 2 @ [1, -1, -1, -1]),
        pt_of=lambda *legs: np.hypot(*total(*legs)[:, 1:3].T),
        apart=lambda a, b: np.hypot(y[:, a] - y[:, b], np.angle(np.exp(1j * (phi[:, a] - phi[:, b])))),
    )


def is_isolated(k, partners, radius, power, share):
    distances = np.stack([k.apart(PHOTON, leg) for leg in partners], axis=1)
    inside = (k.pt[:, None, partners] * (distances[:, None, :] <= distances[:, :, None])).sum(axis=2)
    allowed = share * k.pt[:, [PHOTON]] * ((1 - np.cos(distances)) / (1 - np.cos(radius))) ** power
    return ((distances > radius) | (inside <= allowed)).all(axis=1)


CONE = {"ptgmin": 15, "r0gamma": 1.5, "xn": 2, "epsgamma": 0.9}
CASES = [
    ({"ptj": 30, "ptamax": 70}, lambda k: (k.pt[:, JETS] > 30).all(1) & (k.pt[:, PHOTON] < 70)),
    ({"ej": 40, "eamax": 90}, lambda k: (k.energy[:, JETS] > 40).all(1) & (k.energy[:, PHOTON] < 90)),
    ({"etaa": 1, "etajmin": 0.3}, lambda k: (abs(k.y[:, PHOTON]) < 1) & (abs(k.y[:, JETS]) > 0.3).all(1)),
    ({"drjj": 1, "drjjmax": 3}, lambda k: abs(k.apart(*JETS) - 2) < 1),
    ({"ptl": 40, "drjl": 2, "pta": 40}, lambda k: k.pt[:, PHOTON] > 40),
    ({"ptl": 40, "dral": 2, "cut_decays": True}, lambda k: (k.pt[:, LEPTON] > 40) & (k.apart(0, PHOTON) > 2)),
    ({"mmjj": 80, "mmjjmax": 150}, lambda k: abs(k.mass(*JETS) - 115) < 35),
    ({"mmjj": 150, "mmjjmax": 80}, lambda k: abs(k.mass(*JETS) - 115) > 35),
    ({"misset": 30, "missetmax": 90}, lambda k: abs(k.pt[:, NEUTRINO] - 60) < 30),
    ({"mmnl": 80, "mmnlmax": 160}, lambda k: abs(k.mass(LEPTON, NEUTRINO) - 120) < 40),
    ({"ptllmin": 40, "ptllmax": 100}, lambda k: abs(k.pt_of(LEPTON, NEUTRINO) - 70) < 30),
    ({"xptj": 70, "xptl": 30}, lambda k: (k.pt[:, JETS].max(1) > 70) & (k.pt[:, LEPTON] > 30)),
    ({"ptj1min": 70, "ptj2max": 40}, lambda k: (k.pt[:, JETS].max(1) > 70) & (k.pt[:, JETS].min(1) < 40)),
    (
        {"ptj1min": 90, "ptj2max": 30, "cutuse": 1},
        lambda k: (k.pt[:, JETS].max(1) > 90) | (k.pt[:, JETS].min(1) < 30),
    ),
    ({"ptl1min": 30, "ptl1max": 70}, lambda k: abs(k.pt[:, LEPTON] - 50) < 20),
    ({"htjmin": 90, "ht2max": 150, "ht3min": 999}, lambda k: abs(k.pt[:, JETS].sum(1) - 120) < 30),
    ({"deltaeta": 1.5}, lambda k: (k.y[:, JETS].prod(1) < 0) & (abs(k.y[:, JETS]).sum(1) > 1.5)),
    (
        CONE,
        lambda k: (
            (k.pt[:, PHOTON] > 15) & is_isolated(k, JETS, 1.5, 2, 0.9) & is_isolated(k, [0], 1.5, 2, 0.9)
        ),
    ),
    (CONE | {"isoem": False}, lambda k: (k.pt[:, PHOTON] > 15) & is_isolated(k, JETS, 1.5, 2, 0.9)),
]
MASSIVE_CASES = [
    ({"etab": 1.2, "drbb": 2}, lambda k: (abs(k.y[:, :2]) < 1.2).all(1) & (k.apart(0, 1) > 2)),
    ({"ptj": 50, "ptb": 90, "maxjetflavor": 5}, lambda k: (k.pt[:, :2] > 50).all(1)),
    ({"ihtmin": 150, "ptheavy": 60}, lambda k: (k.pt[:, :2].sum(1) > 150) & (k.pt[:, 2] > 60)),
    (
        {"eta_max_pdg": {"23": 0.8}, "pt_min_pdg": {23: 50}, "mmbb": 150},
        lambda k: (abs(k.y[:, 2]) < 0.8) & (k.pt[:, 2] > 50) & (k.mass(0, 1) > 150),
    ),
]


@pytest.fixture(scope="module")
def uncut():
    return functools.cache(lambda bridge: accepted(bridge, LOOSE if bridge.structure.legs > 5 else {}))


@pytest.mark.parametrize(
    ("process", "card", "rule"),
    [(W_AND_JETS, LOOSE | card, rule) for card, rule in CASES]
    + [(B_QUARKS, *case) for case in MASSIVE_CASES],
    ids=[" ".join(card) for card, _ in CASES + MASSIVE_CASES],
)
def test_exactly_the_events_within_the_cuts_are_kept(bridge_of, uncut, process, card, rule):
    everything = uncut(bridge_of(process))
    passes = rule(kinematics(everything))
    assert len(passes) == 2000
    assert 100 < passes.sum() < 1900
    assert np.array_equal(accepted(bridge_of(process), card).index, np.flatnonzero(passes))


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ([20], "must be an object"),
        ({"PTJ": 20}, "no cut 'PTJ'"),
        ({"ptj": "20"}, "give a number"),
        ({"ptj": float("nan")}, "give a number"),
        ({"cut_decays": 1}, "true or false"),
        ({"maxjetflavor": 4.5}, "whole number"),
        ({"bwcutoff": 0}, "give a number from"),
        ({"pt_min_pdg": 20}, "by PDG code"),
        ({"pt_min_pdg": {"t": 20}}, "positive PDG code"),
    ],
)
def test_bad_cuts_are_named(bridge_of, card, message):
    with pytest.raises(InputError, match=message):
        accepted(bridge_of(B_QUARKS), card)
