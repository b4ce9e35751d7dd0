import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[3] / "examples/madspace_worker.py"


def write_toy_pdf(folder):
    """An LHAPDF set with the same (1 − x)⁶ for every parton and scale."""
    x, q = np.geomspace(1e-6, 1, 60), [1.0, 10.0, 100.0, 1000.0, 14000.0]
    partons = [-4, -3, -2, -1, 1, 2, 3, 4, 21]
    rows = [x, q, partons, *([(1 - value) ** 6] * len(partons) for value in x for _ in q)]
    lines = ["Format: lhagrid1", "---", *(" ".join(map(str, row)) for row in rows), "---", ""]
    (folder / "toy_0000.dat").write_text("\n".join(lines))
    (folder / "toy.info").write_text(f"AlphaS_Qs: {q}\nAlphaS_Vals: {[0.1] * len(q)}\n")
    return folder / "toy_0000.dat"


def test_the_example_writes_events_that_pass_its_cuts(tmp_path, execute):
    pytest.importorskip("madspace")
    path = tmp_path / "ttj.lhe"
    done = execute([sys.executable, EXAMPLE, write_toy_pdf(tmp_path), "-o", path, "--events", "300"])
    assert done.returncode == 0, done.stderr
    events = [
        text.split("</event>")[0].strip().splitlines() for text in path.read_text().split("<event>")[1:]
    ]
    assert len(events) >= 300
    weights = [float(event[0].split()[2]) for event in events]
    assert np.mean(weights) == pytest.approx(float(done.stdout.split()[0]), abs=0.01)
    particles = np.array([np.loadtxt(event[1:]) for event in events])
    assert (particles[:, 2:4, 0] == [6, -6]).all()
    assert np.hypot(particles[:, 4, 6], particles[:, 4, 7]).min() >= 20
    # With equal densities, quarks and antiquarks must be equally frequent as the jet.
    jets = particles[:, 4, 0]
    signs = np.sign(jets[jets != 21])
    assert len(signs) > 50
    assert abs(signs.sum()) < 4 * np.sqrt(len(signs))
