"""Processes with sextets and the colour ε in the model `diquarks`; see tests/data/color."""

import functools
import json
import math

import numpy as np
import pytest

import sigmakin
from diquarks import diquark_models
from sigmakin.color.tags import connections
from sigmakin.process.selection import Selection
from sigmakin.widths.amplitudes import squared_amplitudes
from sigmakin.widths.diagrams import Theory, decay_diagrams
from support import DATA, assert_close, boost, random_events

CASES = {path.stem: json.loads(path.read_text()) for path in sorted((DATA / "color").glob("*.json"))}
EE = 0.3  # the toy model's charge


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return diquark_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def make(models, backend):
    return functools.partial(sigmakin.Bridge, model="diquarks", models=models, backend=backend)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_madgraph(make, name):
    case = CASES[name]
    bridge = make(case["process"])
    assert_close(bridge.sequence(np.array(case["momenta"]), alpha_s=case["alpha_s"]).me, case["me"])
    own, theirs = (
        map(connections, each) for each in (bridge.subprocesses[0].color_flows, case["color_flows"])
    )
    assert list(own) == list(dict.fromkeys(theirs))


@pytest.mark.parametrize("name", ["sextet_and_gluon", "sextet_pair", "junction_and_gluon"])
def test_gauge_invariance_at_zero_width(make, name):
    """Polarisation vectors are transverse in the frame supplied, so a boost changes every gluon's gauge."""
    bridge = make(CASES[name]["process"], parameters={"Ws6": 0, "Wsq": 0})
    momenta = random_events(bridge)
    assert_close(bridge.sequence(boost(momenta, [0.3, -0.4, 0.2])).me, bridge.sequence(momenta).me)


def test_madgraphs_table_may_repeat_a_flow(make):
    case = CASES["sextet_and_gluon"]
    flows, plain = case["color_flows"][::-1], make(case["process"])
    # Its rows 0 and 2 are one flow, and so are 1 and 3.
    channels = [{**channel, "color_flows": [2, 3]} for channel in plain.channels()[0]]
    bridge = make(case["process"], numbering={"color_flows": flows, "channels": channels})
    assert [channel["color_flows"] for channel in bridge.channels()[0]] == [[0, 1]] * len(channels)
    momenta = random_events(plain)
    given, own = (each.sequence(momenta, outputs=["flow_me"]).flow_me for each in (bridge, plain))
    assert_close(given, np.hstack([own[:, ::-1], 0 * own]))


@pytest.mark.parametrize(
    ("name", "particle", "products", "width"),
    [
        # Γ = |y|² M / 16π, times the colour sum over the parent's colours, and ½ for identical quarks.
        ("Ws6", 9000020, (2, 2), 5 * EE**2 * 300 / (16 * math.pi) * (6 / 6) / 2),
        ("Wsq", 9000014, (-3, -1), 5 * EE**2 * 130 / (16 * math.pi) * (6 / 3)),
    ],
)
def test_auto_widths(models, name, particle, products, width):
    spec = sigmakin.BridgeSpec("u u~ > a a", model="diquarks", parameters={name: "Auto", "Mglu": 500})
    table = sigmakin.resolve(spec, models).point.decay_tables[particle]
    assert {tuple(sorted(key)): value for key, value in table.items()}[products] == pytest.approx(width)


@pytest.mark.parametrize(
    ("name", "casimirs"),
    [("sextet_and_gluon", [4 / 3, 4 / 3, 10 / 3, 3]), ("junction_and_gluon", [4 / 3, 4 / 3, 4 / 3, 3])],
)
def test_colour_correlators_conserve_colour(make, name, casimirs):
    result = make(CASES[name]["process"]).sequence(
        np.array(CASES[name]["momenta"]), outputs=["color_correlated"]
    )
    pairs = [(i, j) for j in range(4) for i in range(j)]
    for leg, casimir in enumerate(casimirs):
        assert_close(result.color_correlated @ [leg in pair for pair in pairs], -casimir * result.me)


def test_a_three_body_width_integrates_madgraphs_matrix_element(models):
    case, gluino, products = CASES["gluino_decay"], 9000015, (2, 1, 3)
    resolved = sigmakin.resolve(sigmakin.BridgeSpec(case["process"], model="diquarks"), models)
    theory = Theory(resolved.model, resolved.point, case["alpha_s"][0])
    selection = Selection(resolved.model.interactions, resolved.source.definition, 0, False)
    diagrams = decay_diagrams(theory, gluino, products, selection)
    momenta = np.array(case["momenta"])[:, 1:].transpose(1, 2, 0)
    assert_close(squared_amplitudes(theory, gluino, products, [diagrams], momenta)[0], case["me"])
