"""Processes that only the leptons' masses keep finite."""

import math

import pytest

import sigmakin
from estimates import assert_agrees, estimate
from sigmakin.errors import InputError
from sigmakin.generation.collision import PICOBARN_GEV2
from sigmakin.generation.generate import adapt, generate

MASSIVE = "sm-lepton_masses"
TWO_PHOTON = "e+ e- > e+ e- mu+ mu- / e- z h"  # without the radiation of a pair by an electron


def adapted_estimate(bridge, events, **settings):
    return estimate(bridge, events, sampler=adapt(bridge, events=events, **settings), **settings)


@pytest.mark.parametrize(("energy", "expected"), [(200, (298_880, 340)), (500, (404_230, 440))])
def test_two_photon_muon_pairs_need_no_cut(bridge_of, energy, expected):
    """The figures are from a separate integration in light-cone variables, with the gauge terms removed."""
    found = adapted_estimate(bridge_of(TWO_PHOTON, MASSIVE), 60_000, energy=energy)
    assert_agrees(found, *expected)


def test_a_peak_beyond_double_precision_asks_for_the_least_pair_mass(bridge_of):
    bridge = bridge_of(TWO_PHOTON, MASSIVE)
    with pytest.raises(InputError, match="cannot be integrated without a cut: it needs mass_min on 'mu"):
        generate(bridge, energy=1000, events=1)
    assert generate(bridge, energy=1000, events=100, cuts={"mass_min": {"mu+ mu-": 0.6}}).summary.sum_weights


def test_annihilation_into_photons_matches_dirac(bridge_of):
    bridge = bridge_of("e+ e- > a a", MASSIVE)
    point = bridge.resolved.point
    logarithm = math.log(100**2 / point.masses["Me"] ** 2)
    expected = PICOBARN_GEV2 * 2 * math.pi / (point.external["aEWM1"] * 100) ** 2 * (logarithm - 1)
    assert_agrees(adapted_estimate(bridge, 30_000, energy=100), expected, precision=0.002)


def test_elastic_scattering_diverges_whatever_the_masses(bridge_of):
    with pytest.raises(InputError, match=r"diverges without a cut: it needs pt_min on '[^']*' [^;,]*;"):
        generate(bridge_of("e- mu- > e- mu-", MASSIVE), energy=10, events=1)


def test_single_precision_cannot_follow_an_electron_down_the_beam(backend):
    bridge = sigmakin.Bridge("e- a > e- mu+ mu- / e- z h", model=MASSIVE, precision="single", backend=backend)
    with pytest.raises(InputError, match="too narrow for single precision"):
        generate(bridge, energy=10, events=1)


def test_a_width_that_spoils_the_gauge_cancellation_is_refused(bridge_of):
    process = "e- a > e- w+ w- / z h"
    with pytest.raises(InputError, match="spoils gauge invariance"):
        generate(bridge_of(process, MASSIVE), energy=400, events=1)
    bridge = bridge_of(process, MASSIVE, zero_tchannel_width=True)
    assert generate(bridge, energy=400, events=100).summary.sum_weights > 0
