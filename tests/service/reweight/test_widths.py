import numpy as np
import pytest

import sigmakin
from service.reweight.event_files import CARD, document, event, events_of, particle, ratios
from sigmakin.model.catalog import load_model
from sigmakin.widths.auto import point_with_widths
from support import random_events

PROCESS = "e+ e- > mu+ mu-"


def bridge(**parameters):
    return sigmakin.Bridge(PROCESS, backend="cpu", zero_tchannel_width=True, parameters=parameters)


def auto_card(**parameters):
    return load_model().card(point_with_widths(load_model(), None, {"WZ": "Auto", **parameters}))


@pytest.fixture(scope="module")
def momenta():
    return random_events(bridge(), 4, 91.5)


def muon_file(momenta, card):
    return document(events_of(bridge(), momenta), f"generate {PROCESS}", card=card)


def expected(momenta, old, new):
    return bridge(**new).sequence(momenta).me / bridge(**old).sequence(momenta).me


@pytest.mark.parametrize("written", ["with its table", "as Auto"])
@pytest.mark.parametrize(("name", "value"), [("MZ", 92), ("Gf", 1.3e-5)])
def test_a_width_that_was_auto_follows_masses_and_couplings(reweight, momenta, capsys, written, name, value):
    card = auto_card() if written == "with its table" else CARD.replace("2.441404e+00", "Auto")
    found = ratios(reweight(muon_file(momenta, card), "--set", f"{name}={value}"))[:, 0]
    right = expected(momenta, {"WZ": "Auto"}, {name: value, "WZ": "Auto"})
    np.testing.assert_allclose(found, right, rtol=1e-6)
    assert "stays" not in capsys.readouterr().err


def test_an_edited_copy_of_the_card_has_its_auto_width_followed(reweight, momenta, tmp_path, capsys):
    (tmp_path / "new.dat").write_text(auto_card().replace("9.118800e+01", "92"))
    found = ratios(reweight(muon_file(momenta, auto_card()), "--param-card", tmp_path / "new.dat"))[:, 0]
    np.testing.assert_allclose(found, expected(momenta, {"WZ": "Auto"}, {"MZ": 92, "WZ": "Auto"}), rtol=1e-6)
    assert "new.dat (WZ=2.5" in capsys.readouterr().out


def test_a_width_stays_if_the_user_says_so(reweight, momenta):
    width = point_with_widths(load_model(), None, {"WZ": "Auto"}).external["WZ"]
    for options in (["--keep-widths"], ["--set", f"wz={width}"]):
        found = ratios(reweight(muon_file(momenta, auto_card()), "--set", "MZ=92", *options))[:, 0]
        np.testing.assert_allclose(
            found, expected(momenta, {"WZ": width}, {"MZ": 92, "WZ": width}), rtol=1e-6
        )


def test_a_number_stays_with_a_warning_only_for_the_widths_that_matter(reweight, momenta, capsys):
    text = muon_file(momenta, CARD)
    found = ratios(reweight(text, "--set", "Gf=1.3e-5"))[:, 0]
    np.testing.assert_allclose(found, expected(momenta, {}, {"Gf": 1.3e-5}), rtol=1e-6)
    (warning,) = [line for line in capsys.readouterr().err.splitlines() if "stays" in line]
    assert "WZ stays 2.441404 GeV" in warning
    assert "add WZ=Auto" in reweight(text, "--set", "MZ=150")
    found = ratios(reweight(text, "--point", "MZ=150,WZ=auto"))[:, 0]
    np.testing.assert_allclose(found, expected(momenta, {}, {"MZ": 150, "WZ": "Auto"}), rtol=1e-6)


def test_a_resonance_that_madevent_widened_cannot_change(reweight, momenta):
    statuses = zip([-11, 11, -13, 13], [-1, -1, 1, 1], momenta[0], strict=True)
    lines = [*(particle(*each) for each in statuses), particle(23, 2, momenta[0, :2].sum(axis=0))]
    text = document(
        [event(lines)], f"generate {PROCESS}", "<MGRunCard>\n0.1 = small_width_treatment\n</MGRunCard>"
    )
    assert "small_width_treatment" in reweight(text, "--set", "WZ=3")
    assert ratios(reweight(text, "--set", "MH=120")).tolist() == [[1]]


def test_a_width_is_followed_though_the_first_events_do_not_need_it(reweight, momenta):
    photons = sigmakin.Bridge("e+ e- > a a", backend="cpu", zero_tchannel_width=True)
    events = [*events_of(photons, random_events(photons, 20, 91.5)), *events_of(bridge(), momenta)]
    text = document(events, f"generate e+ e- > a a\nadd process {PROCESS}", card=auto_card())
    right = expected(momenta, {"WZ": "Auto"}, {"MZ": 92, "WZ": "Auto"})
    np.testing.assert_allclose(ratios(reweight(text, "--set", "MZ=92"))[20:, 0], right, rtol=1e-6)
