"""Polarised resonances, where MadGraph has no value to compare with."""

import numpy as np
import pytest

from sigmakin.errors import ProcessError
from support import assert_close, boost, random_events, scattering

_ANGLES = np.linspace(0.1, 3.0, 7)


def test_a_resonance_at_rest_is_polarised_along_z(shared_bridge):
    """Massless quarks along z make no longitudinal W, whatever rounding leaves of its momentum."""
    momenta = scattering([0.0] * 4, 80.0, _ANGLES)
    momenta[:, 2, 1] += 1e-13
    whole, transverse, longitudinal = (
        shared_bridge(f"u d~ > w+{mark}, w+ > e+ ve").sequence(momenta).me for mark in ("", "{T}", "{0}")
    )
    assert_close(transverse, whole)
    assert np.all(longitudinal < 1e-20 * whole)


@pytest.mark.parametrize(
    ("process", "marks"),
    [("e+ e- > z{} h, z > mu+ mu-", "0T"), ("u d~ > t{} b~, t > b w+", "LR")],
)
def test_polarisations_add_up_around_the_direction_of_flight(shared_bridge, process, marks):
    """On the mass shell, helicities interfere only through the azimuth of the decay."""
    whole = shared_bridge(process.format(""))
    masses = whole.subprocesses[0].masses
    mass = whole.resolved.point.external["MZ" if "z" in process else "MT"]
    (core,) = scattering([0.0, 0.0, mass, masses[4]], 500.0, [0.8])
    (decay,) = scattering([0.0, 0.0, *masses[2:4]], mass, [1.1])
    axis = core[2, 1:] / np.linalg.norm(core[2, 1:])
    products = np.tile(boost(decay[2:], core[2, 1:] / core[2, 0]), (6, 1, 1))
    for turned, angle in zip(products, np.arange(6) * np.pi / 3, strict=True):
        along = np.outer(turned[:, 1:] @ axis, axis)
        across = turned[:, 1:] - along
        turned[:, 1:] = along + np.cos(angle) * across + np.sin(angle) * np.cross(axis, across)
    momenta = np.array([[*core[:2], *turned, core[3]] for turned in products])
    parts = [shared_bridge(process.format(f"{{{mark}}}")).sequence(momenta).me.sum() for mark in marks]
    assert_close(sum(parts), whole.sequence(momenta).me.sum())


def test_a_diagram_keeps_the_polarisation(shared_bridge):
    bridge = shared_bridge("e+ e- > z{0} h, z > mu+ mu-")
    whole = shared_bridge("e+ e- > z h, z > mu+ mu-")
    momenta = random_events(bridge, events=8)
    polarised, unpolarised = (b.sequence(momenta, amp2=True) for b in (bridge, whole))
    assert_close(polarised.amp2[:, 0] / unpolarised.amp2[:, 0], polarised.me / unpolarised.me)


def test_a_majorana_resonance_is_refused(shared_bridge):
    with pytest.raises(ProcessError, match="a massive Dirac fermion"):
        shared_bridge("e+ e- > chi{R} chi{R}, chi > e- sel+", model="probe")
