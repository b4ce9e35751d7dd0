import json

import pytest

import sigmakin
from sigmakin_service.bench.latency import untimed_bridge
from sigmakin_service.bench.peak import trace_peak
from sigmakin_service.cli import main

LEPTONS = "e+ e- > mu+ mu-"
BRIEF = "--runs", "2", "--seconds", "0.001", "--buffer-mib", "1"


@pytest.fixture
def bench(tmp_path):
    def run(*words):
        assert main(["bench", *words, "-o", str(tmp_path / "results.json")]) == 0
        return json.loads((tmp_path / "results.json").read_text())

    return run


def test_sweep_reports_every_mode_and_is_drawn(bench, tmp_path, capsys):
    modes = ["summed", "selected", "unweight", "weighted", "channels"]
    report = bench("--modes", ",".join(modes), f"sm:{LEPTONS}", *BRIEF)
    (result,) = report["processes"]
    assert [batch["events"] for batch in result["batches"]][:3] == [1, 8, 64]
    largest = result["batches"][-1]
    assert list(largest["modes"]) == modes
    assert largest["modes"]["selected"]["acceptance"] == 1
    assert largest["modes"]["unweight"]["acceptance"] == pytest.approx(0.01, rel=0.4)
    assert {"layout", "sigma_kin", "unweight"} <= largest["modes"]["unweight"]["seconds_per_event"].keys()
    rate = largest["modes"]["summed"]["events_per_second"]["mean"]
    assert largest["share_of_peak"] == rate * result["operations"] / report["peak_multiply_adds_per_second"]
    assert f"{rate:.3e}" in capsys.readouterr().out

    results, picture = str(tmp_path / "results.json"), tmp_path / "plot.svg"
    assert main(["bench", "plot", results, results, "-o", str(picture)]) == 0
    assert picture.read_text().count(f">{rate:.2e}<") >= 2


def test_the_screened_mode_evaluates_few_events(bench):
    (result,) = bench("g g > t t~", "--sizes", "20000", "--modes", "screened", *BRIEF)["processes"]
    screened = result["batches"][0]["modes"]["screened"]
    assert 0.005 < screened["acceptance"] <= screened["evaluated"] < 0.02
    assert screened["seconds_per_event"]["screen"] > 0


def test_sizes_can_be_chosen(bench):
    (result,) = bench(LEPTONS, "--sizes", "300,5", "--modes", "unweight", *BRIEF)["processes"]
    assert [batch["events"] for batch in result["batches"]] == [5, 300]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--modes", "fast"], "summed"),
        (["--sizes", "0"], "positive"),
        (["-o", "no/such/folder.json"], "folder"),
        (["--plot", "plot.doc"], ".png"),
        (["soak", "--soak", "0"], "positive"),
    ],
)
def test_bad_options_are_refused_before_any_work(capsys, words, cause):
    with pytest.raises(SystemExit, match="2"):
        main(["bench", *words])
    assert cause in capsys.readouterr().err.splitlines()[-1]


def test_plot_refuses_other_files(tmp_path, capsys):
    (tmp_path / "other.json").write_text('{"events": 1}')
    assert main(["bench", "plot", str(tmp_path / "other.json"), "-o", str(tmp_path / "plot.png")]) == 2
    assert "other.json" in capsys.readouterr().err
    assert not (tmp_path / "plot.png").exists()


def test_peak_kernel_keeps_all_its_multiply_adds():
    (kernel,) = trace_peak("f32").kernels
    assert sum(instruction.operation == "fma" for instruction in kernel.instructions) == 12 * 256


def test_latency(bench):
    sizes = "--events", "100", "--timer-events", "300", "--seconds", "0.01"
    report = bench("latency", "--process", LEPTONS, "--start-process", "z > e+ e-", *sizes)
    assert report["start"].keys() == {"empty", "filled"}
    assert report["start"]["empty"]["peak_memory_bytes"] > 1e7
    low, high = report["batch"]["pageable"]["deciles"]
    assert 0 < low <= report["batch"]["pageable"]["median_seconds"] <= high
    assert report["timers"]["pairs"] >= 10


def test_untimed_bridge_times_nothing_and_leaves_the_device_timed(backend):
    timed = sigmakin.Bridge(LEPTONS, backend=backend)
    untimed = untimed_bridge(timed.resolved, backend)
    momenta, _ = timed.flat_momenta(100, 500.0)
    without, with_timers = untimed.unweight(momenta, seed=1), timed.unweight(momenta, seed=1)
    assert without.summary == with_timers.summary
    assert not any(without.phases.values())
    assert not untimed.counters.phases()
    assert with_timers.phases["sigma_kin"] > 0


def test_mixed(bench, capsys):
    report = bench(
        "mixed", "e+ e- > f f~", "--define", "f=mu+ ta+", "--define", "f~=mu- ta-", "--events", "500"
    )
    assert report["subprocesses"] == 2
    assert report["shuffled_over_separate"].keys() == {"sigma_kin", "device", "wall"}
    assert main(["bench", "mixed", LEPTONS]) == 2
    assert "one subprocess" in capsys.readouterr().err


def test_precision(bench):
    regions = bench("precision", "t > b e+ ve", "--events", "300", "--scales", "0.01")["regions"]
    assert [region["region"] for region in regions] == ["flat", "soft", "close pair"]
    assert all(1e-9 < region["relative_error"]["median"] < 1e-3 and not region["lost"] for region in regions)


def test_outputs_are_counted_in_plain_calls(bench, capsys):
    words = "--outputs", "flow_me", "--outputs", "helicity_me,flow_me", "--events", "300", "--runs", "1"
    (result,) = bench("outputs", LEPTONS, *words)["processes"]
    entries = {name: call["entries"] for name, call in result["calls"].items()}
    assert entries == {"me": 1, "flow_me": 2, "helicity_me,flow_me": 18}
    plain, flows = (result["calls"][name]["sigma_kin"] for name in ("me", "flow_me"))
    assert flows["cost"] == pytest.approx(
        plain["events_per_second"]["mean"] / flows["events_per_second"]["mean"]
    )
    assert f"{flows['cost']:.2f}" in capsys.readouterr().out


def test_calls_for_parameters_are_counted_in_single_points(bench, capsys):
    (result,) = bench("parameters", "w+ w- > t t~", "--names", "ymt", "--events", "300", "--runs", "1")[
        "processes"
    ]
    entries = {name: call["entries"] for name, call in result["calls"].items()}
    assert entries == {"me": 1, "scan": 3, "polynomial": 3, "gradient": 2}
    assert main(["bench", "parameters", LEPTONS, "--names", "MW"]) == 2
    assert "'MW' is no external parameter" in capsys.readouterr().err
