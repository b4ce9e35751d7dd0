"""A run's weights are those that `sigmakin reweight` adds to its file."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pylhe
import pytest

from service.reweight.event_files import CARD
from service.runs.test_runs import HADRONS, LEPTONS
from sigmakin.errors import InputError
from sigmakin_service.cli import main
from sigmakin_service.runs import prepare, run
from sigmakin_service.runs.planning import Changes, plan_runs

REWEIGHT_CARD = """
launch --rwgt_name=wide
  wide.dat
launch
  set MZ scan:[91, 92]
change helicity False
launch
  set MZ 92
"""
NAMES = ["wide", "rwgt_1", "rwgt_2", "rwgt_3"]


@pytest.fixture(autouse=True)
def cards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("wide.dat").write_text(CARD.replace("2.441404e+00", "3"))
    Path("card.dat").write_text(REWEIGHT_CARD)


def weights(path, names=NAMES):
    events = list(pylhe.LHEFile.fromfile(path).events)
    assert [*events[0].weights][-len(names) :] == names
    return np.array([[each.weights[name] / each.eventinfo.weight for name in names] for each in events])


def test_a_run_its_prepared_state_and_reweight_agree(backend, service):
    Path("with.mg5").write_text(f"{HADRONS}reweight=ON\ncard.dat\n")
    prepare("with.mg5", "state.run", adapt_events=20_000, backend=backend.name)
    state = json.loads(Path("state.run").read_text())
    state["plan"]["reweighting"] = None
    Path("plain.run").write_text(json.dumps(state))
    job = {"events": 60, "seed": 4, "backend": backend.name}
    run("plain.run", "plain.lhe", **job)
    assert main(["reweight", "plain.lhe", "--reweight-card", "card.dat", "-o", "later.lhe"]) == 0
    expected = weights("later.lhe")
    assert (np.ptp(expected, axis=0) > 0.1).all()

    run("plain.run", "served.lhe", reweight_card="card.dat", url=service.url, **job)
    Path("wide.dat").unlink()  # the state holds it
    run("state.run", ["events.lhe.gz", "events.parquet"], **job)
    table = pq.read_table("events.parquet")
    assert [each["id"] for each in json.loads(table.schema.metadata[b"sigmakin.run"])["reweights"]] == NAMES
    for found in (weights("served.lhe"), weights("events.lhe.gz"), table["reweight_ratios"].to_pylist()):
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_both_follow_the_complex_masses_of_a_run(backend):
    script = LEPTONS.replace("mu+ mu-", "z h").replace("200", "400")
    Path("script.mg5").write_text(f"set complex_mass_scheme True\n{script}")
    Path("card.dat").write_text("launch\nset MW 80\n")  # a free parameter only with complex masses
    words = ["--events", "20", "--adapt-events", "1e4", "--backend", backend.name]
    assert main(["run", "script.mg5", *words, "--reweight-card", "card.dat", "-o", "a.lhe"]) == 0
    assert main(["reweight", "a.lhe", "--set", "MW=80", "--keep-widths", "-o", "b.lhe"]) == 0
    during, later = weights("b.lhe", ["rwgt_1", "rwgt_2"]).T
    np.testing.assert_allclose(later, during, rtol=1e-8)
    assert (abs(during - 1) > 1e-3).all()


def test_a_run_writes_the_terms_of_a_polynomial(backend):
    Path("script.mg5").write_text("generate h > b b~\nlaunch")
    run("script.mg5", "a.lhe", polynomial=["ymb"], events=5, adapt_events=10_000, backend=backend.name)
    assert '"weights": ["term' in Path("a.lhe").read_text()
    np.testing.assert_allclose(weights("a.lhe", ["term_ymb_2"]), 4.7**-2, rtol=1e-9)


def planned_card(script, **changes):
    Path("script.mg5").write_text(script)
    ((plan,), files) = plan_runs(Path("script.mg5"), Changes(**changes), None, print)
    assert plan.reweighting is None or any(path.name == "wide.dat" for path in files)
    return plan.reweighting and plan.reweighting.card.text


def test_where_a_run_finds_its_card():
    (folder := Path("made/Cards")).mkdir(parents=True)
    texts = {"proc_card_mg5": "generate e+ e- > mu+ mu-", "param_card": CARD, "reweight_card": "wide.dat"}
    for name, text in (texts | {"run_card": "0 = lpp1\n0 = lpp2\n45 = ebeam1\n45 = ebeam2"}).items():
        (folder / f"{name}.dat").write_text(text)
    assert planned_card("launch made") == planned_card("launch made\nreweight=ON") == "wide.dat"
    assert planned_card("launch made\nreweight=OFF") is None
    assert planned_card("launch made\ncard.dat") == REWEIGHT_CARD
    assert planned_card("launch made\nreweight=OFF", reweight_card=Path("card.dat")) == REWEIGHT_CARD
    with pytest.raises(InputError, match="reweight=ON needs a card"):
        planned_card(f"{LEPTONS}reweight=ON")
