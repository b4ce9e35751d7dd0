import numpy as np
import pytest

import sigmakin
from sigmakin.amplitude import amplitudes
from sigmakin.compiler.driver import Compilation
from support import assert_close, compile_again, random_events, resolve


def is_mirrored(process):
    return Compilation(resolve(process).source).families[0].amplitudes.mirrored


@pytest.mark.parametrize("process", ["u u > u u g", "g u > a u", "e+ e- > u u~ g / z"])
def test_half_of_the_helicities_give_the_same_values_and_choices(backend, monkeypatch, process):
    halved = sigmakin.Bridge(process, backend=backend)
    assert is_mirrored(process)
    momenta, (rndhel, rndcol) = random_events(halved, 300), np.random.default_rng(3).random((2, 300))
    expected = halved.sequence(momenta, rndhel=rndhel, rndcol=rndcol, amp2=True)

    monkeypatch.setattr(amplitudes, "is_mirror_symmetric", lambda *_: False)
    compile_again(monkeypatch)
    whole = sigmakin.Bridge(process, backend=backend)
    assert halved.operations < whole.operations
    assert halved.subprocesses[0].good_helicities == whole.subprocesses[0].good_helicities
    result = whole.sequence(momenta, rndhel=rndhel, rndcol=rndcol, amp2=True)
    assert_close(halved.sequence(momenta).me, result.me)
    assert_close(expected.me, result.me)
    assert_close(expected.amp2, result.amp2)
    assert (expected.helicity_index == result.helicity_index).all()
    assert (expected.color_index == result.color_index).all()


@pytest.mark.parametrize(
    "process",
    ["u u~ > z g", "u d~ > w+ g", "u u~ > t t~", "e+ e- > mu+ mu-", "u{L} u~ > g g", "u u~ > a{R} g"],
)
def test_chiral_couplings_widths_masses_and_polarisations_keep_every_helicity(process):
    assert not is_mirrored(process)
