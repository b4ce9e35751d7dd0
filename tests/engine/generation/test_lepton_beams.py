import math

import numpy as np
import pytest

from estimates import KEEP_ALL, assert_agrees, estimate
from sigmakin.beams.evaluate import xf
from sigmakin.beams.leptons import radiation_exponent
from sigmakin.beams.sets import load_pdf
from sigmakin.generation.collision import PICOBARN_GEV2
from sigmakin.generation.generate import adapt, generate
from support import assert_close, boost

POINT_LIKE = PICOBARN_GEV2 * 4 * math.pi / 132.507**2 / 3  # σ·s of e+ e- > mu+ mu- by a photon


def midpoints(count):
    return (np.arange(count) + 0.5) / count


def test_polarised_beams_weigh_the_helicities(bridge_of):
    bridge, beams = bridge_of("e+ e- > mu+ mu-"), [{"energy": 80, "polarization": p} for p in (0.3, -0.8)]
    sample = generate(bridge, events=4000, seed=1, max_weight=KEEP_ALL, beams=beams)
    helicities = np.array(bridge.subprocesses[0].helicities)
    terms = bridge.sequence(sample.momenta, outputs=["helicity_me"]).helicity_me
    terms = terms * (1 + 0.3 * helicities[:, 0]) * (1 - 0.8 * helicities[:, 1])
    assert_close(sample.me, terms.sum(axis=1))
    expected = (terms[:, helicities[:, 1] < 0].sum(axis=1) / sample.me).mean()
    assert (helicities[sample.helicity_index, 1] < 0).mean() == pytest.approx(expected, abs=0.015)


def test_unequal_energies_only_move_the_events(bridge_of):
    bridge, options = bridge_of("e+ e- > mu+ mu-"), {"events": 200, "seed": 1, "max_weight": KEEP_ALL}
    at_rest = generate(bridge, energy=12, **options)
    moving = generate(bridge, beams=[{"energy": 9}, {"energy": 4}], **options)
    assert_close(moving.weight, at_rest.weight)
    np.testing.assert_allclose(moving.momenta, boost(at_rest.momenta, [0, 0, 5 / 13]), atol=1e-12)


def test_helicities_are_those_of_the_frame(bridge_of):
    bridge, options = (
        bridge_of("e+ e- > z{0} h"),
        {"energy": 500, "events": 50, "seed": 1, "max_weight": KEEP_ALL},
    )
    usual, framed = generate(bridge, **options), generate(bridge, frame=[4], **options)
    np.testing.assert_allclose(framed.momenta, usual.momenta, atol=1e-10)
    seen = np.array([boost(event, -event[3, 1:] / event[3, 0]) for event in usual.momenta])
    assert_close(framed.me, bridge.sequence(seen).me, 1e-9)
    assert not np.allclose(generate(bridge, frame=[3], **options).me, usual.me)


@pytest.mark.parametrize("radiating", [1, 2])
def test_initial_state_radiation(bridge_of, radiating):
    beta = radiation_exponent(100)
    rest = midpoints(2000) ** (1 / beta) * 0.75  # 1 − x, with the pole mapped away
    x = 1 - rest
    soft = (1 + beta * 3 / 4 + beta**2 * (9 / 32 - math.pi**2 / 12)) * beta * rest ** (beta - 1)
    hard = (1 + 3 * x * x) * np.log1p(-rest) / rest + 4 * (1 + x) * np.log(rest) + 5 + x
    chances = (soft - beta * ((1 + x) / 2 + beta / 8 * hard)) * rest / (beta * midpoints(2000) * 2000)
    if radiating == 2:
        x, chances = np.outer(x, x), np.outer(chances, chances)
    expected = POINT_LIKE / 100**2 * (chances / x)[x > 0.25].sum()
    beams = [{"particle": name, "energy": 50, "pdf": "isronlyll"} for name in ("e+", "e-")]
    beams[radiating:] = [{"energy": 50}] * (2 - radiating)
    options = {"beams": beams, "scales": {"factorization": 100}, "cuts": {"mass_min": 50}}
    bridge = bridge_of("e+ e- > mu+ mu- / z")
    sampler = adapt(bridge, events=40_000, **options)
    assert_agrees(estimate(bridge, 40_000, sampler=sampler, **options), expected)


def test_a_lepton_on_a_proton(bridge_of):
    beams = [{"particle": "e-", "energy": 30}, {"particle": "p", "energy": 900, "pdf": "toy"}]
    s, pt = 4 * 30 * 900, 20
    x = np.exp(math.log(4 * pt**2 / s) * midpoints(400))[:, None]
    reach = np.sqrt(1 - 4 * pt**2 / (x * s)) / 2
    y = np.exp(np.log(0.5 - reach) + np.log((0.5 + reach) / (0.5 - reach)) * midpoints(400))
    partonic = (
        1.5
        * POINT_LIKE
        * (2 / 3) ** 2
        / (x * s)
        * (1 + (1 - y) ** 2)
        / y
        * np.log((0.5 + reach) / (0.5 - reach))
    )
    expected = (xf(load_pdf("toy"), 2, x, 20) * partonic).mean() * math.log(s / (4 * pt**2))
    options = {"beams": beams, "scales": {"factorization": 20}, "cuts": {"pt_min": pt}}
    bridge = bridge_of("e- u > e- u / z")
    assert_agrees(
        estimate(bridge, 30_000, sampler=adapt(bridge, events=30_000, **options), **options), expected
    )


def test_photons_from_two_leptons(bridge_of):
    def flux(x):  # x·f, of Frixione, Mangano, Nason and Ridolfi
        ratio = (0.511e-3 * x) ** 2 / (1 - x) / 10**2
        return (
            0.0072992701 / (2 * math.pi) * (-(1 + (1 - x) ** 2) * np.log(ratio) + 2 * (1 - x) * (ratio - 1))
        )

    pt = 5
    depth, share = np.meshgrid(math.log(200**2 / (4 * pt**2)) * midpoints(400), midpoints(100))
    s = 200**2 * np.exp(-depth)
    reach = np.sqrt(1 - 4 * pt**2 / s)  # of cos θ
    partonic = 3 * POINT_LIKE / s * (np.log((1 + reach) / (1 - reach)) - reach)
    fluxes = flux(np.exp(-depth * share)) * flux(np.exp(-depth * (1 - share)))
    expected = (partonic * fluxes * depth).mean() * math.log(200**2 / (4 * pt**2))
    beams = [{"particle": name, "energy": 100, "pdf": "iww"} for name in ("e+", "e-")]
    options = {"beams": beams, "scales": {"factorization": 10}, "cuts": {"pt_min": pt}}
    assert_agrees(estimate(bridge_of("a a > mu+ mu-"), 40_000, **options), expected, precision=0.02)
