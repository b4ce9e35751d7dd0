import numpy as np
import pytest

from service.reweight.event_files import ratios
from sigmakin_service.cli import main

CHAIN = "e+ e- > z h, h > b b~"


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    def generate(*options):
        path = tmp_path_factory.mktemp("chain") / "events.lhe"
        words = [
            "generate",
            CHAIN,
            "--energy",
            "500",
            "--events",
            "5",
            "--adapt-events",
            "10000",
            "--seed",
            "1",
        ]
        assert main([*words, "--backend", "cpu", "-o", str(path), *options]) == 0
        return path.read_text()

    return generate


def test_a_peak_that_reaches_out_of_the_files_window_is_refused(reweight, generated):
    text = generated()
    refusal = reweight(text, "--set", "WH=0.1")
    assert "outside the masses that the file has, 124.904 to 125.096 GeV" in refusal
    assert "29.1% of the decays of h" in refusal  # 1 − atan(2 × 0.0957 / 0.1) / atan(30)
    assert "--keep-windows" in reweight(text, "--set", "MH=125.09", "--keep-widths")
    for options in (["WH=0.1", "--keep-windows"], ["WH=0.007"], ["WH=0.001"]):
        assert np.all(ratios(reweight(text, "--set", *options)) > 0)


def test_a_file_without_a_window_takes_any_width(reweight, generated):
    assert np.all(ratios(reweight(generated("--mass-window", "h=off"), "--set", "WH=0.1")) < 1)
