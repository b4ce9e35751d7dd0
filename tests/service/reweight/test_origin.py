"""The old weight comes from the process and the model that made the events."""

import re
import shutil

import numpy as np
import pytest

import sigmakin
from service.reweight.event_files import document, events_of, ratios
from sigmakin.model.catalog import load_model
from support import DATA, random_events

MODELS = DATA / "models"
CONTACT = "e+ e- > u u~ NP=1"


def bridge(process, **options):
    return sigmakin.Bridge(process, backend="cpu", **{"zero_tchannel_width": True} | options)


def toy_file(model_line="import model toy"):
    whole, toy = bridge(CONTACT, model="toy", models=MODELS), load_model("toy", MODELS)
    momenta = random_events(whole, 6, 600.0)
    commands = f"{model_line}\ngenerate {CONTACT}"
    return document(events_of(whole, momenta), commands, card=toy.card(toy.point())), momenta


def contact_me(momenta, coefficient):
    return bridge(CONTACT, model="toy", models=MODELS, parameters={"cFour": coefficient}).sequence(momenta).me


def test_another_process_gives_the_interferences_share(reweight):
    text, momenta = toy_file()
    linear = (contact_me(momenta, 0.5) - contact_me(momenta, -0.5)) / 2
    found = ratios(reweight(text, "--models", MODELS, "--process", "e+ e- > u u~ NP^2==1"))[:, 0]
    np.testing.assert_allclose(found, linear / contact_me(momenta, 0.5), rtol=1e-6)


def test_another_model_changes_only_the_new_weight(reweight, tmp_path, capsys):
    models = shutil.copytree(MODELS, tmp_path / "models")
    couplings = shutil.copytree(MODELS / "toy", models / "doubled") / "couplings.py"
    couplings.write_text(couplings.read_text().replace("*cFour/", "*2*cFour/"))
    text, momenta = toy_file()
    doubled = contact_me(momenta, 1.0) / contact_me(momenta, 0.5)
    found = ratios(reweight(text, "--models", models, "--model", "doubled"))[:, 0]
    np.testing.assert_allclose(found, doubled, rtol=1e-7)

    renamed = toy_file("import model /home/me/my_toy")[0]
    found = ratios(reweight(renamed, "--models", models, "--model", "toy", "--set", "cFour=1"))[:, 0]
    np.testing.assert_allclose(found, doubled, rtol=1e-7)
    assert "toy is taken to have made the events" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["customize_model", "add model taudecay_UFO"])
def test_a_changed_model_must_be_named(reweight, command):
    text, momenta = toy_file(f"import model sm\n{command}")
    options = "--models", MODELS, "--set", "cFour=1"
    assert f"`{command}`" in reweight(text, *options)
    found = ratios(reweight(text, *options, "--old-model", "toy"))[:, 0]
    np.testing.assert_allclose(found, contact_me(momenta, 1.0) / contact_me(momenta, 0.5), rtol=1e-7)


def muon_file(commands):
    muons = bridge("e+ e- > mu+ mu-")
    return document(events_of(muons, random_events(muons, 4, 90.0)), commands)


@pytest.mark.parametrize(
    "commands",
    [
        "import model --modelname sm\ngenerate e+ e- > mu+ mu-",
        "define v = z | a\ngenerate e+ e- > v > mu+ mu-",
        "define l = mu+ mu-\ndefine m = l / -13\ngenerate e+ e- > mu+ m\ndefine m = e-",
    ],
)
def test_other_ways_to_ask_for_the_same_process(reweight, commands):
    plain = ratios(reweight(muon_file("generate e+ e- > mu+ mu-")))
    np.testing.assert_allclose(ratios(reweight(muon_file(commands))), plain, rtol=1e-10)


def test_a_label_on_the_command_line_leaves_the_old_weight_alone(reweight):
    text = muon_file("define x = h\ngenerate e+ e- > mu+ mu- / x")
    assert (ratios(reweight(text, "--define", "x=z")) < 0.02).all()  # the photon's share near the Z pole


def test_events_that_were_decayed_later_take_the_given_process(reweight, capsys):
    text, plain = muon_file("generate e+ e- > z"), ratios(reweight(muon_file("generate e+ e- > mu+ mu-")))
    assert "give --old-process" in reweight(text)
    for flag in ("--old-process", "--process"):
        np.testing.assert_allclose(ratios(reweight(text, flag, "e+ e- > mu+ mu-", "--set", "WZ=3")), plain)
        assert ("is taken to have made them" in capsys.readouterr().err) == (flag == "--process")


def test_subprocesses_that_only_one_side_has_are_reported(reweight, capsys):
    muons, taus = bridge("e+ e- > mu+ mu-"), bridge("e+ e- > ta+ ta-")
    events = [text for each in (muons, taus) for text in events_of(each, random_events(each, 2, 90.0))]
    text = document(events, "generate e+ e- > mu+ mu-\nadd process e+ e- > ta+ ta-")
    found = ratios(reweight(text, "--process", "e+ e- > mu+ mu-", "--process", "e+ e- > ve ve~"))
    assert found[:, 0].tolist() == [1, 1, 0, 0]
    warnings = capsys.readouterr().err
    assert "2 events fit no new subprocess" in warnings
    assert "such as -11 11 > -12 12" in warnings
    assert "no subprocess in common" in reweight(text, "--process", "e+ e- > ve ve~")


def test_a_file_of_format_1_keeps_its_tchannel_widths(reweight):
    """Only the t-channel has a W, so its width would not count under today's default."""
    text = (DATA / "release" / "neutrinos.lhe").read_text()
    rows = np.array([line.split() for line in re.findall(r"(?m)^ +-?1[12] +-?1 .*", text)], float)
    momenta, spins = rows[:, [9, 6, 7, 8]].reshape(-1, 4, 4), rows[:, 12].reshape(-1, 4).tolist()
    old, new = (bridge("e+ e- > ve ve~", zero_tchannel_width=False, parameters=p) for p in ({}, {"WW": 40}))
    helicity = np.array([old.subprocesses[0].helicities.index(each) for each in spins])
    expected = new.sequence(momenta, helicity=helicity).me / old.sequence(momenta, helicity=helicity).me
    weight = float(text.split("<event>")[1].split()[2])
    np.testing.assert_allclose(
        2 * ratios(reweight(text, "--set", "WW=40"))[:, 0] / weight, expected, rtol=1e-7
    )
    assert (expected < 0.99).all()
