import numpy as np
import pytest

from estimates import KEEP_ALL
from sigmakin.errors import InputError
from sigmakin.generation.generate import adapt, generate


def test_exactly_the_events_within_the_cuts_are_kept(bridge_of):
    bridge = bridge_of("e+ e- > mu+ mu- a")
    settings = {"energy": 200, "events": 5000, "seed": 4, "sampler": "flat", "max_weight": KEEP_ALL}
    everything = generate(bridge, cuts={"pt_min": 1e-6, "delta_r_min": 1e-6}, **settings)
    cuts = {
        "pt_min": {"*": 5, "22": 15},
        "pt_max": {"MU+": 80},
        "eta_max": {"l+ | l-": 1.5},
        "delta_r_min": {"a l+|l-": 1.0},
        "mass_min": {"mu- mu+": 40},
        "mass_max": {"mu+ a": 150},
    }
    final = everything.momenta[:, 2:]
    pt = np.hypot(final[..., 1], final[..., 2])
    eta, phi = np.arcsinh(final[..., 3] / pt), np.arctan2(final[..., 2], final[..., 1])
    apart = np.hypot(eta[:, :2] - eta[:, 2:], np.angle(np.exp(1j * (phi[:, :2] - phi[:, 2:]))))
    muons, mixed = (np.sqrt((final[:, 0] + final[:, leg]) ** 2 @ [1, -1, -1, -1]) for leg in (1, 2))
    passes = (pt > [5, 5, 15]).all(1) & (pt[:, 0] < 80) & (abs(eta[:, :2]) < 1.5).all(1)
    passes &= (apart > 1).all(1) & (muons > 40) & (mixed < 150)
    assert len(passes) == 5000
    assert 500 < passes.sum() < 4000
    assert np.array_equal(generate(bridge, cuts=cuts, **settings).index, np.flatnonzero(passes))


@pytest.mark.parametrize(
    ("cuts", "message"),
    [
        ([20], "must be an object"),
        ({"ptj": 20}, "no cut 'ptj'; choose from pt_min"),
        ({"pt_min": "20"}, "give a number"),
        ({"pt_min": {"g": -1}}, "give a number"),
        ({"pt_min": {"g": float("nan")}}, "give a number"),
        ({"pt_min": {"gluon": 20}}, "no particle or label 'gluon'"),
        ({"pt_min": {"g": 20, "e+": 20}}, "'e\\+' applies to none"),
        ({"pt_min": 20, "delta_r_min": 0.4}, "delta_r_min applies to none"),
        ({"mass_min": {"t": 20}}, "must name a pair"),
        ({"pt_min": 900}, "no event at 1000 GeV can pass"),
        ({"pt_min": 20, "mass_max": {"t t~": 300}}, "no event at 1000 GeV can pass"),
    ],
)
def test_bad_cuts_are_refused(bridge_of, cuts, message):
    with pytest.raises(InputError, match=message):
        generate(bridge_of("g g > t t~ g"), energy=1000, events=1, cuts=cuts)


def test_adaptation_says_when_nothing_passes(bridge_of):
    cuts = {"pt_max": 10, "eta_max": 1}
    with pytest.raises(InputError, match="passed the cuts"):
        adapt(bridge_of("e+ e- > mu+ mu-"), energy=1000, cuts=cuts, events=10_000)
