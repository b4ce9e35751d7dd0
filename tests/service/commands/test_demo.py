import math
import re

from sigmakin_service.cli import main


def test_the_demo_prints_the_analytic_cross_section_and_the_counters(capsys):
    assert main(["demo", "--events", "4e4"]) == 0
    printed = capsys.readouterr().out
    value, error = map(float, re.search(r"Cross section: (\S+) \+- (\S+) pb", printed).groups())
    s, rho = 1500.0**2, (2 * 173.0 / 1500.0) ** 2
    beta = math.sqrt(1 - rho)
    shape = (1 + rho + rho**2 / 16) * math.log((1 + beta) / (1 - beta)) - beta * (7 / 4 + 31 * rho / 16)
    assert abs(value - 0.3893794e9 * math.pi * 0.118**2 / (3 * s) * shape) < 4 * error < 0.05 * value
    assert re.search(r"^sigma_kin +\d", printed, re.MULTILINE)


def test_a_refusal_is_one_line_and_a_status(capsys):
    assert main(["serve", "--max-body-bytes", "2G"]) == 2
    assert (
        capsys.readouterr().err
        == "sigmakin serve: error: --max-queue-bytes must be at least twice --max-body-bytes\n"
    )
