"""Spin states of one event in the SIMD lanes give what events in the lanes give."""

import dataclasses

import numpy as np
import pytest

import sigmakin
from sigmakin.backends.cpu.device import CpuBackend
from sigmakin.observables import OUTPUTS
from support import random_events


def in_lanes(process, **options):
    target = dataclasses.replace(sigmakin.cpu_target(), spin_lanes=True)
    return sigmakin.Bridge(process, backend=CpuBackend(target, threads=1), **options)


@pytest.mark.parametrize(
    ("process", "outputs"),
    [
        ("g g > t t~", list(OUTPUTS)),  # two legs share the lanes
        ("u d~ > w+ h", ["helicity_me"]),  # a leg with three states leaves a lane unused
        ("u u~ > g g", ["helicity_me", "flow_me"]),  # circular polarisations, and mirror images
        ("e+ e- > mu+ mu-", ["helicity_me"]),  # no leg can be in lanes
    ],
)
def test_every_output_is_the_same(shared_bridge, process, outputs):
    usual, bridge = shared_bridge(process), in_lanes(process)
    momenta = random_events(usual, 5)
    for names in ([], outputs):
        expected = usual.sequence(momenta, alpha_s=0.1, outputs=names).columns()
        for name, actual in bridge.sequence(momenta, alpha_s=0.1, outputs=names).columns().items():
            size = abs(expected[name]).max()
            np.testing.assert_allclose(actual, expected[name], rtol=1e-11, atol=1e-14 * size, err_msg=name)


def test_lanes_save_most_of_the_operations():
    usual = sigmakin.Bridge("g g > t t~", backend="cpu")
    assert in_lanes("g g > t t~").operations < 0.7 * usual.operations
