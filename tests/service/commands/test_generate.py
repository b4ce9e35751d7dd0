import gzip
import json

import numpy as np
import pyarrow.parquet as pq
import pylhe
import pytest

from sigmakin_service.cli import main
from sigmakin_service.local import LocalService

TOPS = ["g g > t t~ g", "--energy", "1000", "--pt-min", "j=30", "--seed", "5", "--adapt-events", "2e4"]


@pytest.fixture
def command(backend, capsys):
    def run(*words, status=0):
        assert main(["generate", *map(str, words), "--backend", backend.name]) == status
        return capsys.readouterr()

    return run


def test_both_formats_hold_exactly_the_same_wanted_events(command, tmp_path):
    lhe, parquet = tmp_path / "out.lhe.gz", tmp_path / "out.parquet"
    outputs = ["-o", lhe, "-o", parquet, "--set", "MT=170", "--scale", 91, "--proton-energy", 6800]
    report = json.loads(command(*TOPS, "--events", 777, *outputs, "--json").out)
    events, table = list(pylhe.LHEFile.fromfile(lhe).events), pq.read_table(parquet)
    columns = {name: np.array(column) for name, column in table.to_pydict().items()}
    assert len(events) == len(table) == report["events"] == 777
    assert columns["weight"].mean() == pytest.approx(report["cross_section"])
    assert np.allclose([event.eventinfo.weight for event in events], columns["weight"])
    assert "\n2212 2212 6.8000000000e+03 6.8" in gzip.decompress(lhe.read_bytes()).decode()
    assert {event.eventinfo.scale for event in events} == {91}
    particles = np.array(
        [
            [(p.e, p.px, p.py, p.pz, p.id, p.spin, p.color1, p.color2, p.m) for p in e.particles]
            for e in events
        ]
    )
    assert np.allclose(particles[..., :4], columns["momenta"])
    assert np.array_equal(particles[..., 4], columns["pdg_ids"])
    assert np.array_equal(particles[..., 5], columns["helicities"])
    assert np.array_equal(particles[..., 6:8], columns["colors"])
    assert (particles[:, 2, 8] == 170).all()
    assert np.hypot(particles[:, 4, 1], particles[:, 4, 2]).min() >= 30
    record = json.loads(table.schema.metadata[b"sigmakin.run"])
    assert (record["cross_section"], record["settings"]["seed"]) == (report["cross_section"], 5)
    assert record["param_card"].strip() in gzip.decompress(lhe.read_bytes()).decode()


def test_a_service_gives_the_same_file(command, backend, tmp_path):
    local, remote = tmp_path / "local.lhe", tmp_path / "remote.lhe"
    command(*TOPS, "--events", 300, "-o", local)
    with LocalService("--backend", backend.name) as service:
        command(*TOPS, "--events", 300, "-o", remote, "--url", service.url)
    assert local.read_bytes() == remote.read_bytes()


def test_a_decay_reports_its_width_and_is_plotted(command, tmp_path):
    pytest.importorskip("matplotlib")
    printed = command("h > b b~", "--events", 50, "--adapt-events", "1e4", "--plot", tmp_path / "h.svg").out
    assert "width" in printed
    assert "GeV" in printed
    assert "pT(b~) [GeV]" in (tmp_path / "h.svg").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--energy", 1000], "pt_min on 'g'"),
        (["--energy", 1000, "--pt-min", 20, "--proton-energy", 400], "above their energy of 500"),
        (["--pt-min", 20], "centre-of-mass energy"),
        (["--energy", 1000, "--cuts", '{"pt_min": 20}', "--pt-min", "e+=5"], "applies to none"),
        (["--energy", 1000, "--pt-min", 20, "--subprocess", 3], "subprocess is 3"),
        (["--energy", 1000, "--pt-min", 20, "-o", "out.root"], "end it in .lhe"),
        (["--energy", 1000, "--pt-min", 20, "--plot", "out.gif"], "end it in .pdf"),
        (["--energy", 1000, "--pt-min", 20, "--adapt-events", 5], "from 10000"),
    ],
)
def test_a_refusal_leaves_an_earlier_output_alone(command, tmp_path, words, message):
    output = tmp_path / "out.lhe"
    output.write_text("earlier")
    assert message in command("g g > t t~ g", *words, "-o", output, status=2).err
    assert list(tmp_path.iterdir()) == [output]
    assert output.read_text() == "earlier"


def test_the_benchmark_compares_with_flat_sampling(backend, capsys):
    words = [
        "--process",
        "g g > t t~ g",
        "--cuts",
        '{"pt_min": 20}',
        "--seconds",
        "0.02",
        "--adapt-events",
        "2e4",
    ]
    assert main(["bench", "generate", *words, "--backend", backend.name, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["adapted"]["efficiency"] > report["flat"]["efficiency"]
    assert report["tried_over_kernel"] > 0
