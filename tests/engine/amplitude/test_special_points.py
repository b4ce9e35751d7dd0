"""Events at which spinors and polarisation vectors are often written with a singularity."""

import numpy as np
import pytest

import sigmakin
from support import assert_close, boost, random_events, rotate, scattering

# A neighbour 1e-9 rad or 1e-9 c away differs by about that much times the process's slope.
NEIGHBOUR = 1e-6


@pytest.mark.parametrize("process", ["g g > t t~", "e+ e- > w+ w-"])
def test_particles_along_the_beam_axis_are_like_their_neighbours(shared_bridge, process):
    bridge = shared_bridge(process)
    momenta = scattering(bridge.subprocesses[0].masses, 500.0, [0, np.pi, 1e-9, np.pi - 1e-9])
    me = bridge.sequence(momenta).me
    assert_close(me[:2], me[2:], NEIGHBOUR)
    assert_close(bridge.sequence(momenta * [1, 1, -1, -1]).me, me)  # the first beam along −z


@pytest.mark.parametrize("sign", [1, -1])
def test_an_outgoing_gluon_on_the_z_axis(shared_bridge, sign):
    bridge = shared_bridge("g g > t t~ g")
    (event,) = random_events(bridge, 1)
    _, px, py, pz = event[4]
    turned = rotate(rotate(event, -np.arctan2(py, px), axes=(1, 2)), -np.arctan2(np.hypot(px, py), pz))
    turned[4, 1:3] = 0
    assert_close(bridge.sequence([turned * [1, 1, sign, sign]]).me, bridge.sequence([event]).me)


@pytest.mark.parametrize("process", ["g g > t t~", "e+ e- > w+ w-"])
@pytest.mark.parametrize("left_over", [0, 1e-14, -1e-14, 1e-160])
def test_a_particle_at_rest(shared_bridge, process, left_over):
    bridge = shared_bridge(process)
    (event,) = random_events(bridge, 1)
    event = boost(event, -event[2, 1:] / event[2, 0])
    neighbour = boost(event, [1e-9, 0, 0])
    events = np.tile(event, (3, 1, 1))
    events[:, 2, 1:] = left_over * np.eye(3)
    assert_close(bridge.sequence(events).me, bridge.sequence([neighbour]).me[0], NEIGHBOUR)


@pytest.mark.parametrize("process", ["e+ e- > mu+ mu-", "e+ e- > w+ w-", "g g > t t~ g", "u d > u d s s~"])
@pytest.mark.parametrize("angle", [1e-12, 1e-8, 1e-6, 1e-4])
def test_a_tiny_rotation_off_the_beam_axis(shared_bridge, process, angle):
    bridge = shared_bridge(process)
    momenta = random_events(bridge)
    assert_close(bridge.sequence(rotate(momenta, angle)).me, bridge.sequence(momenta).me)


def test_a_special_first_batch_filters_no_helicity(shared_bridge, backend):
    bridge = sigmakin.Bridge("g g > t t~", backend=backend)
    bridge.sequence(scattering(bridge.subprocesses[0].masses, 500.0, np.zeros(300)), rndhel=0.5)
    momenta = boost(scattering(bridge.subprocesses[0].masses, 400.0, 1.0), [0.3, -0.7, 0.6])
    chances = (np.arange(100_000) + 0.5) / 100_000
    result = bridge.sequence(np.repeat(momenta, len(chances), axis=0), rndhel=chances)
    assert_close(result.me, shared_bridge("g g > t t~").sequence(momenta).me[0])
    assert len(set(result.helicity_index)) == bridge.subprocesses[0].good_helicities == 16


def test_a_mass_that_leaves_zero_brings_its_helicities_back(backend):
    light, heavy = (
        sigmakin.Bridge("e+ e- > ta+ ta-", parameters={"MTA": mass}, backend=backend) for mass in (0, 40)
    )
    chances = (np.arange(2000) + 0.5) / 2000
    for bridge, helicities in [(light, 4), (heavy, 8), (light, 4)]:
        momenta = scattering(bridge.subprocesses[0].masses, 120.0, np.ones(len(chances)))
        assert len(set(bridge.sequence(momenta, rndhel=chances).helicity_index)) == helicities


def test_a_massive_fermion_with_mass_zero_is_a_massless_one(shared_bridge):
    massless = shared_bridge("e+ e- > mu+ mu-")
    momenta = random_events(massless)
    bridge = shared_bridge("e+ e- > ta+ ta-", parameters={"MTA": 0})
    assert_close(bridge.sequence(momenta).me, massless.sequence(momenta).me)
