"""Higher spins, form factors, custom propagators and complex masses against MadGraph5_aMC@NLO."""

import json

import numpy as np
import pytest

from support import DATA, assert_close

CASES = sorted((DATA / "reference" / "exotic").glob("*.json"))


def case_and_bridge(exotic_bridge, path, **options):
    case = json.loads(path.read_text())
    spec = {key: case[key] for key in ("model", "width_scheme") if key in case}
    return case, exotic_bridge(case["process"], **spec, **options)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_agrees_with_madgraph(exotic_bridge, path):
    case, bridge = case_and_bridge(exotic_bridge, path)
    assert bridge.subprocesses[0].helicities == case["helicities"]
    momenta, alpha_s = np.array(case["momenta"]), case["alpha_s"]
    assert_close(bridge.sequence(momenta, alpha_s=alpha_s).me, case["me"])
    if "helicity_shares" in case:
        (terms,) = bridge.sequence(momenta[:1], alpha_s=alpha_s[0], outputs=["helicity_me"]).helicity_me
        np.testing.assert_allclose(terms / case["me"][0], case["helicity_shares"], atol=1e-10)


def test_form_factors_and_custom_propagators_in_single_precision(exotic_bridge):
    case, bridge = case_and_bridge(exotic_bridge, CASES[0].with_stem("exchanged_bosons"), precision="single")
    assert_close(bridge.sequence(np.array(case["momenta"])).me, case["me"], 1e-5)
