import json
import subprocess
import sys

import numpy as np
import pytest

import sigmakin
from sigmakin_service.cli import main
from sigmakin_service.commands import check


def report_of(capsys, *words):
    assert main(["check", *words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_mean_is_the_analytic_one(capsys):
    report = report_of(capsys, "e+ e- > mu+ mu-", "--events", "3e5")
    assert report["mean_me"] == pytest.approx(1.371758e-2, abs=4 * report["mean_me_error"])
    assert 0 < report["mean_me_error"] < 2e-5
    assert (report["events"], report["abnormal"]) == (300_000, 0)
    assert report["events_per_second"] == 300_000 / report["phases"]["sigma_kin"]
    assert not {"copy_in", "copy_out"} & report["phases"].keys()


def test_batches_add_up_to_the_weighted_mean_of_all_events(capsys, monkeypatch, backend):
    monkeypatch.setattr(check, "batch_size", lambda bridge, seconds: 256)
    report = report_of(capsys, "t > b e+ ve", "--events", "1000", "--seed", "3")
    bridge = sigmakin.Bridge("t > b e+ ve", backend=backend)
    momenta, weight = bridge.flat_momenta(1000, seed=3)
    me = bridge.sequence(momenta).me
    mean = np.average(me, weights=weight)
    assert report["mean_me"] == pytest.approx(mean, rel=1e-12)
    assert report["mean_me_error"] == pytest.approx(np.linalg.norm(weight * (me - mean)) / weight.sum())


def test_events_on_a_pole_are_counted_and_not_averaged(capsys):
    on_pole = "--set", "MZ=100", "--set", "WZ=0", "--energy", "100"
    report = report_of(capsys, "e+ e- > mu+ mu-", "--events", "10", *on_pole)
    assert report["abnormal"] > 0  # rounding moves the others just off the pole
    assert report["mean_me"] is None or np.isfinite(report["mean_me"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["g g > t t~", "--energy", "300"], "threshold"),
        (["t > b e+ ve", "--energy", "300"], "a decay takes no energy"),
        (["nosuch:g g > t t~"], "nosuch"),
        (["g g > t t~", "--backend", "cuda", "--threads", "2"], "--threads"),
    ],
)
def test_bad_input_is_named(capsys, words, cause):
    assert main(["check", *words]) == 2
    assert cause in capsys.readouterr().err


def test_table_needs_no_web_server():
    script = """if True:
        import sys
        from sigmakin_service.bench import kernels, latency, load, mixed, precision
        from sigmakin_service.cli import main
        main(["check", "g g > t t~", "--events", "100", "--threads", "1"])
        sys.exit(bool({"fastapi", "uvicorn"} & sys.modules.keys()))"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "1 thread," in output
    assert "100, of which 0 abnormal" in output
