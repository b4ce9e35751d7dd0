"""Spin states of one event in the SIMD lanes give what events in the lanes give."""

import numpy as np
import pytest

import sigmakin
from sigmakin.backends.cpu.device import CpuBackend
from sigmakin.backends.cpu.target import CpuTarget
from sigmakin.observables import OUTPUTS
from support import random_events


class Cramped(CpuTarget):
    """Runs even a small process in stages and in passes."""

    def machine(self, real):
        return super().machine(real)._replace(straight_line=0, preferred_reals=50, scratch_reals=100)


def in_lanes(process, kind=CpuTarget):
    target = kind(**vars(sigmakin.cpu_target()) | {"spin_lanes": True})
    return sigmakin.Bridge(process, backend=CpuBackend(target, threads=1))


@pytest.mark.parametrize(
    ("process", "outputs", "kind"),
    [
        ("g u > z u", list(OUTPUTS), CpuTarget),  # a leg with three states leaves a lane unused
        ("u u~ > g g", ["helicity_me"], CpuTarget),  # two legs, circular polarisations and mirror images
        ("g g > t t~", ["helicity_me", "color_correlated"], Cramped),  # beside looped legs
        ("e+ e- > mu+ mu-", [], Cramped),  # no leg can be in lanes
    ],
)
def test_every_output_is_the_same(shared_bridge, process, outputs, kind):
    usual, bridge = shared_bridge(process), in_lanes(process, kind)
    momenta = random_events(usual, 5)
    for names in ([], outputs):
        expected = usual.sequence(momenta, alpha_s=0.1, outputs=names).columns()
        for name, actual in bridge.sequence(momenta, alpha_s=0.1, outputs=names).columns().items():
            size = abs(expected[name]).max()
            np.testing.assert_allclose(actual, expected[name], rtol=1e-11, atol=1e-14 * size, err_msg=name)


@pytest.mark.skipif(sigmakin.cpu_target().lanes("f64") < 4, reason="needs vectors of four doubles")
def test_lanes_save_operations():
    assert in_lanes("u u~ > g g").operations < 0.8 * sigmakin.Bridge("u u~ > g g", backend="cpu").operations
