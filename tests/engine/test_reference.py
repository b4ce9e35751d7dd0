"""Values, tables and shares from MadGraph5_aMC@NLO; see tests/data/reference."""

import json

import numpy as np
import pytest

from support import DATA, assert_close, assert_shares

CASES = sorted((DATA / "reference").glob("*.json"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_agrees_with_madgraph(shared_bridge, path):
    case = json.loads(path.read_text())
    bridge = shared_bridge(case["process"], model=case["model"], parameters=case["parameters"])
    (subprocess,) = bridge.subprocesses
    for table in ("pdg_ids", "helicities", "color_flows"):
        assert getattr(subprocess, table) == case[table]

    momenta, alpha_s = np.array(case["momenta"]), case["alpha_s"]
    assert_close(bridge.sequence(momenta, alpha_s=alpha_s).me, case["me"])
    assert_close(bridge.sequence(momenta, alpha_s=alpha_s, rndhel=0.5).me, case["me"])

    assert_shares(bridge, momenta[0], "rndhel", case["helicity_shares"], alpha_s=alpha_s[0])
    if case["flow_shares"]:
        leading = np.isin(range(len(case["flow_shares"])), bridge.evaluator.code.numberings[0].leading_flows)
        assert_shares(bridge, momenta[0], "rndcol", leading * case["flow_shares"], alpha_s=alpha_s[0])
