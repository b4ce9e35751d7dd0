import numpy as np
import pytest

from support import assert_close, boost, random_events, rotate

ZERO_WIDTH = {"WT": 0}


def moved(momenta):
    velocities = np.random.default_rng(5).uniform(-0.5, 0.5, (len(momenta), 1, 3))
    return boost(rotate(rotate(momenta, 0.7), 2.1, axes=(1, 2)), velocities)


@pytest.mark.parametrize("process", ["e+ e- > w+ w-", "u d > u d s s~", "t > b w+"])
def test_lorentz_invariance(shared_bridge, process):
    bridge = shared_bridge(process)
    momenta = random_events(bridge, 1000)
    assert_close(bridge.sequence(moved(momenta)).me, bridge.sequence(momenta).me)


@pytest.mark.parametrize("process", ["g g > t t~", "g g > t t~ g", "g g > t t~ g g", "g g > g g g"])
def test_gauge_invariance_at_zero_width(shared_bridge, process):
    """Polarisation vectors are transverse in the frame supplied, so a boost changes every gluon's gauge."""
    bridge = shared_bridge(process, parameters=ZERO_WIDTH)
    momenta = random_events(bridge, 500)
    assert_close(bridge.sequence(moved(momenta)).me, bridge.sequence(momenta).me)


def test_a_width_breaks_gauge_invariance_unless_t_channels_drop_it(shared_bridge):
    bridge = shared_bridge("g g > t t~")
    momenta = random_events(bridge)
    assert abs(bridge.sequence(moved(momenta)).me / bridge.sequence(momenta).me - 1).max() > 1e-6
    assert_close(
        shared_bridge("g g > t t~", zero_tchannel_width=True).sequence(moved(momenta)).me,
        shared_bridge("g g > t t~", parameters=ZERO_WIDTH).sequence(momenta).me,
    )


@pytest.mark.parametrize(
    ("process", "order"),
    [
        ("g g > t t~ g g", [0, 1, 2, 3, 5, 4]),
        ("g g > t t~ g g", [1, 0, 2, 3, 4, 5]),
        ("g g > g g g", [1, 0, 3, 4, 2]),
    ],
)
def test_identical_particles_can_be_swapped(shared_bridge, process, order):
    bridge = shared_bridge(process)
    momenta = random_events(bridge, 500)
    assert_close(bridge.sequence(momenta[:, order]).me, bridge.sequence(momenta).me)


def test_the_order_of_the_process_only_renames_particles(shared_bridge):
    bridge, order = shared_bridge("e+ e- > w+ w-"), [1, 0, 3, 2]
    momenta = random_events(bridge)
    assert_close(shared_bridge("e- e+ > w- w+").sequence(momenta[:, order]).me, bridge.sequence(momenta).me)


def test_the_sign_of_a_mass_is_a_choice_of_phase(shared_bridge):
    """So the width must enter with |m|, which MadGraph does only for Majorana fermions."""
    bridge = shared_bridge("g g > t t~ g")
    momenta = random_events(bridge)
    negative = shared_bridge("g g > t t~ g", parameters={"MT": -173})
    assert_close(negative.sequence(momenta).me, bridge.sequence(momenta).me)
