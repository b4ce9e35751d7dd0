import json

import numpy as np
import pytest

from sigmakin_service.bench import load, soak
from sigmakin_service.cli import main


def report(tmp_path, *flags):
    output = tmp_path / "load.json"
    assert main(["bench", "load", "--process", "g g > t t~", "--output", str(output), *flags]) == 0
    return json.loads(output.read_text())


def test_a_load_is_measured_at_the_stated_acceptance(tmp_path):
    result = report(tmp_path, "--only", "latency", "--runs", "2", "--seconds", "0.4")["loads"]["latency"]
    assert (result["workers"], result["batch_events"], result["event_bytes"]) == (1, 1024, 136)
    assert 0 < result["acceptance"] < 0.025
    assert 0 < result["phases"]["sigma_kin"] < np.inf


def test_rates_are_not_quantised_by_long_requests():
    answered = np.arange(0, 5, 0.07)
    rates, medians, _ = load._by_run(answered, np.full(len(answered), 0.5), np.arange(1, 4, 0.3))
    assert rates == pytest.approx([1 / 0.07] * 9)
    assert medians.tolist() == [0.5] * 9


def test_a_short_soak(tmp_path, monkeypatch):
    monkeypatch.setattr(soak, "MAX_GROWTH", 10)  # pools are still filling in the first seconds
    result = report(tmp_path, "--soak", "1.5")
    assert result["faults"] == []
    assert result["statuses"]["200"] > result["sent"]["unweight"] > 0
