import gzip
import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pylhe
import pytest

from sigmakin.errors import InputError
from sigmakin_service.cli import main
from sigmakin_service.runs import each_run, prepare, run

# The processes of the guide, so that the two compile only once.
HADRONS = """
define q = g u u~
generate q q > e+ e- @0
add process q q > e+ e- q @1
launch
set pdlabel lhapdf
set lhaid toy
set mmll 60
"""
LEPTONS = "generate e+ e- > mu+ mu-\nlaunch\nset lep 200\nset dynamical_scale_choice 4\n"


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def written(text):
        (tmp_path / "script.mg5").write_text(text)
        return "script.mg5"

    return written


@pytest.fixture
def quick(backend):
    return {"adapt_events": 20_000, "backend": backend.name}


def test_several_processes_make_one_sample(script, backend, capsys):
    words = [script(HADRONS), "--events", "1500", "--seed", "3", "--adapt-events", "2e4", "--json"]
    assert main(["run", *words, "--backend", backend.name, "-o", "a.lhe.gz", "-o", "a.parquet"]) == 0
    report, lhe = json.loads(capsys.readouterr().out), pylhe.LHEFile.fromfile("a.lhe.gz")
    events = list(lhe.events)
    assert len(events) == report["events"] == pq.read_table("a.parquet").num_rows == 1500
    assert 750 < report["effective_events"] <= 1500
    assert set(report["seconds"]) == {"compile", "train", "generate"}
    weights, numbers = np.array([(each.eventinfo.weight, each.eventinfo.pid) for each in events]).T
    assert weights.mean() == pytest.approx(report["cross_section"], rel=1e-6)
    assert len(events[0].weights) > 8
    share = report["processes"][1]["cross_section"] / report["cross_section"]
    for stretch in np.split(numbers, 3):
        assert abs(stretch.mean() - share) < 4 * np.sqrt(share * (1 - share) / len(stretch))
    assert "pt_clust" in gzip.decompress(Path("a.lhe.gz").read_bytes()).decode()
    assert (lhe.init.initInfo.beamA, lhe.init.initInfo.energyB) == (2212, 6500)


def test_a_prepared_run_and_a_service_give_the_events_of_the_script(script, quick, backend, service):
    text = LEPTONS.replace("launch", "add process e+ e- > u u~\nlaunch")
    (direct,) = run(script(text), "direct.parquet", events=200, seed=7, **quick)
    (state,) = prepare("script.mg5", "state.run", **quick)
    assert state.cross_section == pytest.approx(direct.cross_section, abs=5 * direct.cross_section_error)
    run("state.run", "job.parquet", events=200, seed=7, backend=backend.name)
    run("state.run", "remote.parquet", events=200, seed=7, url=service.url)
    run("state.run", "other.parquet", events=200, seed=8, backend=backend.name)
    own, job, remote, other = (
        pq.read_table(f"{name}.parquet") for name in ("direct", "job", "remote", "other")
    )
    assert own.equals(job)
    assert remote["me"].to_numpy() == pytest.approx(own["me"].to_numpy(), rel=1e-8)
    assert not set(other["me"].to_pylist()) & set(own["me"].to_pylist())


def test_a_prepared_run_is_checked(script, quick, tmp_path):
    prepare(script(LEPTONS + "set iseed 5"), "state.run", **quick)
    text = (tmp_path / "state.run").read_text()
    assert len({run("state.run", events=1, backend=quick["backend"])[0].seed for _ in range(2)}) == 2
    with pytest.raises(InputError, match="no other cards"):
        run("state.run", settings=["ptl 50"])
    for damaged, message in (
        (text[:-99], "cut short"),
        (text.replace('"version": 1', '"version": 9', 1), "version 9"),
        (text.replace('"events": 10000', '"events": "many"'), "damaged at events"),
        (text.replace('"bridge_id": "', '"bridge_id": "0'), "another version of the model"),
    ):
        (tmp_path / "state.run").write_text(damaged)
        with pytest.raises(InputError, match=message):
            run("state.run")


def test_each_point_of_a_scan_has_its_file_at_once(script, quick, tmp_path):
    runs = each_run(script(LEPTONS + "set mz scan:[91, 95]"), "z.lhe.gz", events=50, seed=1, **quick)
    first = next(runs)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["script.mg5", "z_01.lhe.gz"]
    (second,) = runs
    assert (first.scan_point, second.scan_point, second.files) == ({"MZ": 91}, {"MZ": 95}, ["z_02.lhe.gz"])
    assert first.seed == 1 != second.seed


def test_a_process_without_events_is_left_out(script, quick):
    text = LEPTONS.replace("launch", "add process e+ e- > t t~\nlaunch")
    (report,) = run(script(text + "set event_norm sum"), "a.parquet", events=100, seed=1, **quick)
    assert [each.process for each in report.processes] == ["e+ e- > mu+ mu-"]
    assert "t t~ is left out" in report.warnings[0]
    assert pq.read_table("a.parquet")["weight"].to_numpy().sum() == pytest.approx(report.cross_section)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--prepare", "script.mg5"], "input is read from"),
        (["--prepare", "a.run", "--seed", "1"], "makes no events"),
        (["-o", "a.root"], "format"),
        (["-o", "nowhere/a.lhe"], "does not exist"),
        (["--set", "lpp=1", "--set", "pdlabel=lhapdf", "--set", "lhaid=NoSuchSet"], "NoSuchSet"),
    ],
)
def test_mistakes_are_named_and_leave_no_file(script, words, message, capsys, tmp_path):
    assert main(["run", script(LEPTONS), *words]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["script.mg5"]
