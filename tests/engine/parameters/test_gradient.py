import numpy as np
import pytest

from sigmakin.errors import BatchError, ParameterError
from support import assert_close

CASES = {
    "a vector, and a mass that the model derives": ("u d~ > ta+ vt", {}, ["MZ", "Gf", "aEWM1", "WW", "MH"]),
    "a fermion, and the strong coupling": ("g b > w+ w- b / a z h", {}, ["MT", "WT", "aS"]),
    "a scalar, and a phase": ("e+ e- > chi chi / v sel-", {"model": "probe"}, ["MS", "WS", "theta", "yuk"]),
    "a negative mass": ("u u > sq sq", {"model": "probe"}, ["Mglu", "Wglu", "aS"]),
    "coefficients at zero": (
        "u u~ > u u~ NP<=1 QED=0",
        {"model": "probe", "parameters": {"cFour": 0}},
        ["cFour", "MS", "aS"],
    ),
    "a polarised resonance": ("e+ e- > z{0} a, z > mu+ mu-", {}, ["MZ", "WZ"]),
    "complex masses": ("b b~ > e+ ve w- / a z h", {"width_scheme": "complex_mass"}, ["MT", "WT", "WW", "MZ"]),
}


@pytest.mark.parametrize("case", CASES)
def test_the_gradient_agrees_with_extrapolated_differences(shared_bridge, batch_of, case):
    process, options, names = CASES[case]
    bridge = shared_bridge(process, **options)
    momenta, columns = batch_of(bridge)
    result = bridge.gradient(momenta, names, **columns)
    assert_close(result.me, bridge.sequence(momenta, **columns).me)
    for name, derivative in zip(names, result.gradient.T, strict=True):
        value = bridge.resolved.point.external[name]
        step = 3e-4 * (abs(value) or 1)
        me = bridge.scan(momenta, [{name: value + n * step} for n in (1, -1, 2, -2)], **columns).me
        difference = me @ [8, -8, -1, 1] / (12 * step)
        # Rounding limits the differences to a share of `me`, and the step's size to one of the derivative.
        assert (abs(derivative - difference) <= 1e-12 * result.me / step + 1e-6 * abs(difference)).all()


def test_an_external_mass_is_refused(shared_bridge):
    with pytest.raises(ParameterError, match="MW, which depends on Gf, is the mass of the external w"):
        shared_bridge("g b > w+ w- b / a z h").gradient(np.empty((0, 5, 4)), ["WT", "Gf"])


def test_the_strong_coupling_is_no_parameter_beside_its_column(shared_bridge, batch_of):
    bridge = shared_bridge("u u > sq sq", model="probe")
    with pytest.raises(BatchError, match="alpha_s takes the place of aS"):
        bridge.gradient(batch_of(bridge)[0], ["aS"], alpha_s=0.1)
