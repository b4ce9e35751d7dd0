import gzip
import json
import resource
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pylhe
import pytest

import sigmakin
from sigmakin_service import merge_samples
from sigmakin_service.cli import main
from sigmakin_service.lhe import Process, Run
from sigmakin_service.outputs.files import EventFiles
from support import dot

TOPS = ["g g > t t~ g", "--energy", "1000", "--pt-min", "j=30", "--seed", "5", "--adapt-events", "2e4"]
QUICK = ["--seed", "5", "--adapt-events", "1e4"]
ON_THE_Z = ["u u~ > d d~ QED<=2 QCD<=2", "--energy", "96", *QUICK]
MUONS = ["e+ e- > mu+ mu-", "--energy", "500", *QUICK]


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


def test_a_service_gives_the_same_file(command, service, tmp_path):
    local, remote = tmp_path / "local.lhe", tmp_path / "remote.lhe"
    command(*ON_THE_Z, "--events", 300, "-o", local)
    command(*ON_THE_Z, "--events", 300, "-o", remote, "--url", service.url)
    assert local.read_bytes() == remote.read_bytes()


def test_both_formats_list_the_same_resonances(command, tmp_path):
    lhe, parquet = tmp_path / "out.lhe", tmp_path / "out.parquet"
    command(*ON_THE_Z, "--events", 200, "-o", lhe, "-o", parquet)
    rows = pq.read_table(parquet).to_pylist()
    assert {tuple(row["resonance_pdg_ids"]) for row in rows} == {(), (23,)}
    for row, event in zip(rows, pylhe.LHEFile.fromfile(lhe).events, strict=True):
        listed = [each for each in event.particles if each.status == 2]
        external = [each for each in event.particles if each.status != 2]
        assert row["resonance_pdg_ids"] == [each.id for each in listed]
        assert row["resonance_colors"] == [[each.color1, each.color2] for each in listed]
        assert row["resonance_mothers"] == [-1] * len(listed)
        assert np.allclose(row["resonance_momenta"], [(each.e, each.px, each.py, each.pz) for each in listed])
        assert row["mothers"] == [max(each.mother1 - 3, -1) for each in external]
        assert row["colors"] == [[each.color1, each.color2] for each in external]
        assert len(row["momenta"]) == 4


def test_an_interference_that_integrates_to_zero_has_weights_of_the_right_size(command, backend, tmp_path):
    process = "d d~ > t t~ g / z h w+ QCD^2==4"  # the gluon with the photon, which is odd under t ↔ t~
    words = [process, "--energy", 600, "--pt-min", 60, *QUICK, "--events", 3000, "--json"]
    report = json.loads(command(*words, "-o", tmp_path / "a.lhe", "-o", tmp_path / "a.parquet").out)
    assert abs(report["cross_section"]) < 4 * report["error"]
    bridge = sigmakin.Bridge(process, backend=backend, zero_tchannel_width=True)
    momenta, weight = bridge.flat_momenta(50_000, 600.0)
    terms = weight * (np.hypot(momenta[:, 4, 1], momenta[:, 4, 2]) > 60) * bridge.sequence(momenta).me
    table = pq.read_table(tmp_path / "a.parquet").to_pydict()
    assert np.abs(table["weight"]).mean() == pytest.approx(np.abs(terms).mean(), rel=0.08)  # 4 errors
    assert np.array_equal(np.sign(table["weight"]), np.sign(table["me"]))
    events = pylhe.LHEFile.fromfile(tmp_path / "a.lhe").events
    np.testing.assert_allclose([event.eventinfo.weight for event in events], table["weight"], rtol=1e-9)


def test_a_plot_of_signed_weights_shows_both_halves(tmp_path):
    pytest.importorskip("matplotlib")
    bridge = sigmakin.Bridge("e+ e- > mu+ mu-", backend="cpu")
    momenta, weight = bridge.flat_momenta(20_000, 500.0)
    weight = weight * np.sign(momenta[:, 2, 3]) / bridge.sequence(momenta).me / weight.mean()  # ±1
    sample = merge_samples([bridge.unweight(momenta, weight=weight, max_weight=2.0, seed=1)])
    run, path = Run.of(bridge.resolved, (-11, 11), (250.0, 250.0)), tmp_path / "out.svg"
    with EventFiles([path], run, [Process(1, bridge.subprocesses, bridge.resolved)]) as files:
        files.add([sample])
        files.set_cross_sections([(sample.cross_section, sample.cross_section_error)])
    plot = files.plots[path]
    heights, edges, _ = plot.figure.axes[1].patches[0].get_data()  # the η of the first muon
    areas = heights * np.diff(edges)
    assert areas[edges[1:] < 0].sum() == pytest.approx(-0.5, abs=0.1)
    assert areas[edges[:-1] > 0].sum() == pytest.approx(0.5, abs=0.1)


def test_widths_are_dropped_from_t_channels_by_default(command, tmp_path):
    def run(*flags):
        words = ["w+ w- > z z", "--energy", 10_000, *QUICK, "--events", 2000, *flags]
        command(*words, "-o", tmp_path / "out.parquet")
        return json.loads(pq.read_schema(tmp_path / "out.parquet").metadata[b"sigmakin.run"])

    default, standalone = run(), run("--no-zero-tchannel-width")
    assert (default["version"], default["zero_tchannel_width"]) == (2, True)
    assert default["cross_section"] == pytest.approx(316, rel=0.02)
    assert not standalone["zero_tchannel_width"]
    assert standalone["cross_section"] > 1.05 * default["cross_section"]


@pytest.mark.parametrize(
    ("flags", "least", "most"),
    [([], 5, 15), (["--mass-window", "z=2"], 1, 2), (["--mass-window", "off"], 15, np.inf)],
)
def test_a_chains_mass_window_is_applied_and_recorded(command, tmp_path, flags, least, most):
    words = ["e+ e- > z h, z > mu+ mu-", "--energy", 500, *QUICK, "--events", 1000, *flags]
    command(*words, "-o", tmp_path / "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet")
    z = np.array(table["resonance_momenta"].to_pylist())[:, 0]
    assert least < np.abs(np.sqrt(dot(z, z)) - 91.188).max() / 2.441404 < most
    settings = json.loads(table.schema.metadata[b"sigmakin.run"])["settings"]
    assert (settings["default_mass_window"], "mass_window" in settings["cuts"]) == (15, bool(flags))


def test_a_width_too_small_for_the_decay_is_warned_of(command):
    words = ["e+ e- > z h, z > mu+ mu-", "--energy", 500, *QUICK, "--events", 10, "--set", "WZ=0.06"]
    assert "warning: the decay z > mu+ mu- has a partial width" in command(*words).err


def test_a_full_disk_names_the_file_and_leaves_none_of_the_run(command, tmp_path):
    """The limit on a file's size lets the Parquet file through, and stops the LHE file after it."""
    words = [*MUONS, "--events", "1000"]
    command(*words)  # fills the cache
    (tmp_path / "a.parquet").write_text("earlier")
    finished = subprocess.run(
        [sys.executable, "-m", "sigmakin_service", "generate", *words, "-o", "a.parquet", "-o", "b.lhe"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)),
    )
    assert (finished.returncode, finished.stderr) == (1, "sigmakin generate: error: b.lhe: File too large\n")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.parquet": "earlier"}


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
