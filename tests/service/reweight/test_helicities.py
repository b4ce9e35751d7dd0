import re

import numpy as np
import pytest

import sigmakin
from service.reweight.event_files import document, events_of, ratios
from sigmakin.model.catalog import load_model
from support import DATA, boost, random_events

TAUS = "e+ e- > ta+ ta-"
NEW = {"aEWM1": 128.9}
SET = "--set", "aEWM1=128.9"


def sample(process, energy, events=12, velocity=0.0, **options):
    """Events with helicities drawn as a generator draws them."""
    bridge = sigmakin.Bridge(process, backend="cpu", zero_tchannel_width=True, **options)
    momenta = boost(random_events(bridge, events, energy), [0, 0, velocity])
    drawn = bridge.sequence(momenta, rndhel=np.random.default_rng(4).random(events))
    return bridge, momenta, drawn.helicity_index


def expected(bridge, momenta, **columns):
    new = sigmakin.Bridge(bridge.process, backend="cpu", zero_tchannel_width=True, parameters=NEW)
    return new.sequence(momenta, **columns).me / bridge.sequence(momenta, **columns).me


def chiral_amplitude(inverse_alpha, electron, muon, s):
    """Of e+ e- > mu+ mu-, for the leptons' helicities and without the angular factor."""
    mz, width, fermi = 91.188, 2.441404, 1.16639e-5
    sine2 = (1 - np.sqrt(1 - np.sqrt(8) * np.pi / (inverse_alpha * fermi * mz**2))) / 2
    couplings = (sine2 - (electron < 0) / 2) * (sine2 - (muon < 0) / 2) / (sine2 * (1 - sine2))
    return (1 / s + couplings / (s - mz**2 + 1j * mz * width)) / inverse_alpha


def test_weights_are_those_of_the_chiral_couplings(reweight):
    bridge, momenta, helicity = sample("e+ e- > mu+ mu-", 91.188, 24)
    spins = np.array(bridge.subprocesses[0].helicities)[helicity]
    new, old = (chiral_amplitude(x, spins[:, 1], spins[:, 3], 91.188**2) for x in (128.9, 132.507))
    text = document(events_of(bridge, momenta, helicity), "generate e+ e- > mu+ mu-")
    np.testing.assert_allclose(ratios(reweight(text, *SET))[:, 0], np.abs(new / old) ** 2, rtol=1e-7)
    summed = ratios(reweight(text, *SET, "--sum-helicities"))[:, 0]
    np.testing.assert_allclose(summed, expected(bridge, momenta), rtol=1e-7)


def test_events_without_helicities_are_summed_beside_those_with_them(reweight, service):
    bridge, momenta, helicity = sample(TAUS, 91.188)
    events = list(events_of(bridge, momenta, helicity))
    events[::3] = events_of(bridge, momenta[::3])
    events[1] = re.sub(r" -?1\.\n", " 0.\n", events[1])  # as Pythia 6 and aMC@NLO write it
    helicity[::3] = helicity[1] = -1
    for options in ([], ["--url", service.url]):
        found = ratios(reweight(document(events, f"generate {TAUS}"), *SET, *options))[:, 0]
        np.testing.assert_allclose(found, expected(bridge, momenta, helicity=helicity), rtol=1e-7)


def test_madevents_helicities_are_those_of_the_rest_frame(reweight):
    bridge, momenta, helicity = sample("e+ e- > z h", 240.0)
    moving = boost(momenta, [0, 0, 0.8])
    events = list(events_of(bridge, moving, helicity))
    beams_swapped = [re.sub(r"(-11 -1.*\n)(11 -1.*\n)", r"\2\1", each) for each in events]
    for each in (events, beams_swapped):
        found = ratios(reweight(document(each, "generate e+ e- > z h"), *SET))[:, 0]
        np.testing.assert_allclose(found, expected(bridge, momenta, helicity=helicity), rtol=1e-6)


@pytest.mark.parametrize("origin", ["sigmakin", "MadEvent", "unknown", "me_frame"])
def test_a_polarisation_is_measured_in_the_generators_frame(reweight, origin):
    """A longitudinal Z keeps whole events by their tags, or a share that depends on the frame."""
    bridge, momenta, helicity = sample("e+ e- > z h", 240.0, velocity=0.8)
    text = document(events_of(bridge, momenta, helicity), "generate e+ e- > z h")
    record = '{"process": "e+ e- > z h", "model": "sm", "labels": {}, "zero_tchannel_width": true}'
    headers = {
        "sigmakin": f"<sigmakin>{record}</sigmakin>",
        "unknown": "<madspin></madspin>",
        "me_frame": "<MGRunCard>\n3 = me_frame\n</MGRunCard>",
    }
    text = text.replace("</header>", headers.get(origin, "") + "</header>")
    options = "--process", "e+ e- > z{0} h"
    if origin == "me_frame":
        assert "me_frame = 3" in reweight(text, *options)
        np.testing.assert_allclose(ratios(reweight(text, *SET))[:, 0], expected(bridge, momenta), rtol=1e-6)
        return
    longitudinal = sigmakin.Bridge("e+ e- > z{0} h", backend="cpu", zero_tchannel_width=True)
    evaluated = momenta if origin == "sigmakin" else boost(momenta, [0, 0, -0.8])
    share = longitudinal.sequence(evaluated).me / bridge.sequence(evaluated).me
    np.testing.assert_allclose(ratios(reweight(text, *options, "--sum-helicities"))[:, 0], share, rtol=1e-6)
    tagged = np.array(bridge.subprocesses[0].helicities)[helicity, 2] == 0
    found = ratios(reweight(text, *options))[:, 0]
    np.testing.assert_allclose(found, share if origin == "unknown" else tagged, rtol=1e-6)


def test_identical_particles_of_a_chain_carry_their_helicities_along(reweight):
    process = "h > z z, z > e+ e-"
    old, momenta, helicity = sample(process, None)
    new = sigmakin.Bridge(process, backend="cpu", zero_tchannel_width=True, parameters=NEW)
    table, swap = old.subprocesses[0].helicities, [0, 3, 2, 1, 4]
    swapped = np.array([table.index([table[index][leg] for leg in swap]) for index in helicity])
    after, before = (
        each.sequence(momenta, helicity=helicity).me + each.sequence(momenta[:, swap], helicity=swapped).me
        for each in (new, old)
    )
    text = document(events_of(old, momenta, helicity, np.random.default_rng(1)), f"generate {process}")
    np.testing.assert_allclose(ratios(reweight(text, *SET))[:, 0], after / before, rtol=1e-6)


def test_polarised_beams_need_the_helicities(reweight):
    bridge, momenta, helicity = sample(TAUS, 91.188)
    run_card = "<MGRunCard>\n -80.0 = polbeam2 ! beam = 2\n</MGRunCard>"
    text = document(events_of(bridge, momenta, helicity), f"generate {TAUS}", run_card)
    found = ratios(reweight(text, *SET))[:, 0]
    np.testing.assert_allclose(found, expected(bridge, momenta, helicity=helicity), rtol=1e-7)
    assert "polbeam2 = -80.0" in reweight(text, *SET, "--sum-helicities")


def test_a_point_with_helicities_that_the_file_lacks_is_refused(reweight, capsys):
    """A scalar couples the helicities that a photon does not."""
    process, models = "e+ e- > e+ e- NP=0", DATA / "models"
    bridge, momenta, helicity = sample(process, 200.0, model="toy", models=models, parameters={"yuk": 0})
    toy = load_model("toy", models)
    card = toy.card(toy.point(None, {"yuk": 0}))
    text = document(events_of(bridge, momenta, helicity), f"import model toy\ngenerate {process}", card=card)
    options = "--models", models, "--set", "yuk=0.3", "--set", "WS=2"
    assert "in helicities that the file lacks; give --sum-helicities" in reweight(text, *options)
    reweight(text, *options, "--no-sum-helicities")
    assert "leave that part out" in capsys.readouterr().err
    new = sample(process, 200.0, model="toy", models=models, parameters={"yuk": 0.3})[0]
    summed = ratios(reweight(text, *options, "--sum-helicities"))[:, 0]
    np.testing.assert_allclose(summed, new.sequence(momenta).me / bridge.sequence(momenta).me, rtol=1e-6)


def test_an_interference_of_both_signs_is_summed(reweight, capsys):
    bridge, momenta, helicity = sample("u u~ > u u~ QED^2==2", 85.0)
    text = document(events_of(bridge, momenta, helicity), f"generate {bridge.process}")
    np.testing.assert_allclose(ratios(reweight(text, *SET))[:, 0], expected(bridge, momenta), rtol=1e-6)
    assert "so they are summed" in capsys.readouterr().err


def test_impossible_helicities_are_reported(reweight):
    bridge, momenta, helicity = sample(TAUS, 91.188)
    helicity[7] = bridge.subprocesses[0].helicities.index([1, 1, 1, 1])
    message = reweight(document(events_of(bridge, momenta, helicity), f"generate {TAUS}"))
    assert "event 8 has the matrix element 0" in message
    assert "--sum-helicities" in message
