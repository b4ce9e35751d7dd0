import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars
import pyarrow.parquet as pq
import pylhe
import pytest

from sigmakin.api.results import Sample, Summary
from sigmakin.api.subprocess import Subprocess
from sigmakin.errors import BatchError, InputError
from sigmakin_service.lhe import LheWriter, Process, Run, WeightDeclaration, WeightGroup
from sigmakin_service.lhe.banner import HelicityFrame, read_banner
from sigmakin_service.outputs import files, parquet
from sigmakin_service.outputs.files import EventFiles

RUN_CARD = " 1 = ickkw ! 0 <none> & 1 MLM ]]>\n 20.0 = xqcut"
WEIGHTS = [WeightDeclaration("1", "MUR=2.0 ", (("MUR", "2.0"),), WeightGroup("scales", "envelope")), 'a"<b>']
RUN = Run((2212, 2212), (6800, 6800), "p p > z", "", 0.118, pdf_sets=(261000, 261000), weights=WEIGHTS)
RUN = replace(RUN, sections={"MGRunCard": RUN_CARD})


def process(number, gluons):
    pdg_ids = [2, -2, 23, *[21] * gluons]
    flow = [[501, 0], [0, 501 + gluons], [0, 0], *([501 + n, 502 + n] for n in range(gluons))]
    subprocess = Subprocess(pdg_ids, [0, 0, 91, *[0] * gluons], [[1] * len(pdg_ids)], 1, [flow])
    return Process(number, [subprocess])


PROCESSES = [process(0, 0), process(7, 2), process(7, 1)]
LEGS = [3, 5, 4]
SECTIONS = [(10.0, 0.3), (1.0, 0.3), (4.0, 0.4)]


def sample(place, events, weight=1.0, seed=0, tried=None):
    random, legs, zeros = np.random.default_rng([seed, place]), LEGS[place], np.zeros(events, int)
    weights = np.ones(events) * weight
    summary = Summary(
        tried or events, events, 0, 0, weights.sum(), weights @ weights, 1.0, np.max(np.abs(weight)), seed
    )
    shapes = {
        "scale": (),
        "alpha_s": (),
        "x1": (),
        "variation_ratios": (2,),
        "clustering_scales": (legs - 2,),
    }
    outputs = {name: random.uniform(0.1, 200, (events, *shape)) for name, shape in shapes.items()}
    momenta = random.normal(size=(events, legs, 4))
    return Sample(np.arange(events), momenta, zeros, weights, weights, zeros, zeros, summary, outputs=outputs)


def write(paths, rounds, run=RUN, sections=SECTIONS):
    with EventFiles(paths, run, PROCESSES) as out:
        for samples, order in rounds:
            out.add(samples, order)
        out.set_cross_sections(sections)
    return out


def test_processes_of_different_multiplicity_are_mixed_in_the_given_order(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_PIECE_BYTES", 5000)
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 5000)
    rounds, expected = [], []
    for seed, counts in enumerate([(120, 15, 50), (0, 0, 0), (90, 0, 25)]):
        samples = [sample(place, count, seed=seed) for place, count in enumerate(counts)]
        order = np.random.default_rng(seed).permutation(np.repeat(range(3), counts))
        rounds.append((samples, order))
        rows = [iter(range(count)) for count in counts]
        expected += [(place, samples[place], next(rows[place])) for place in order]
    write([tmp_path / "a.lhe.gz", tmp_path / "a.parquet"], rounds)

    lhe = pylhe.LHEFile.fromfile(tmp_path / "a.lhe.gz")
    assert [(each.procId, each.xSection, each.error) for each in lhe.init.procInfo] == [
        (0, 10, 0.3),
        (7, 5, 0.5),
    ]
    assert pq.read_metadata(tmp_path / "a.parquet").num_row_groups > 5
    table = pq.read_table(tmp_path / "a.parquet")
    assert polars.read_parquet(tmp_path / "a.parquet")["momenta"].to_list() == table["momenta"].to_pylist()
    for (place, given, row), event, stored in zip(expected, lhe.events, table.to_pylist(), strict=True):
        line = event.eventinfo
        assert line.pid == stored["process"] == PROCESSES[place].number
        assert [line.weight, stored["weight"]] == pytest.approx([15, 15])
        assert [each.id for each in event.particles] == stored["pdg_ids"]
        assert stored["pdg_ids"] == PROCESSES[place].subprocesses[0].pdg_ids
        assert stored["momenta"] == given.momenta[row].tolist()
        assert [each.e for each in event.particles] == pytest.approx(given.momenta[row, :, 0])
        assert (line.scale, line.aqcd) == pytest.approx((given.scale[row], given.alpha_s[row]))
        assert (stored["scale"], stored["x1"]) == (given.scale[row], given.x1[row])
        assert list(event.weights) == ["1", 'a"<b>']
        assert list(event.weights.values()) == pytest.approx(15 * given.variation_ratios[row])
        assert stored["variation_ratios"] == pytest.approx(given.variation_ratios[row])
        assert stored["clustering_scales"] == given.clustering_scales[row].tolist()


def test_the_header_has_the_run_card_the_weights_and_every_process(tmp_path):
    given = sample(1, 1)
    write([path := tmp_path / "a.lhe"], [([sample(0, 0), given, sample(2, 0)], None)])
    root = ElementTree.parse(path).getroot()
    assert root.findtext("header/MGRunCard").strip("\n") == RUN_CARD
    assert '<weight id="1" MUR="2.0" > MUR=2.0  </weight>' in path.read_text()
    assert root.find("header/initrwgt/weightgroup").attrib == {"name": "scales", "combine": "envelope"}
    assert root.findtext("init").split()[6:10] == ["261000", "261000", "-4", "2"]
    scales = root.find("event/scales").attrib
    assert list(scales) == ["pt_clust_3", "pt_clust_4", "pt_clust_5"]
    assert [float(each) for each in scales.values()] == pytest.approx(given.clustering_scales[0])
    banner = read_banner(path.read_bytes())
    assert [line.number for line in banner.own_processes] == [0, 7, 7]
    assert banner.helicity_frame([3]) is HelicityFrame.INCOMING


@pytest.mark.parametrize(("norm", "usual"), [("average", 12), ("sum", 3), ("unity", 1)])
def test_event_norm(tmp_path, norm, usual):
    samples = [sample(0, 2, weight=[0.25, 0.5]), sample(1, 1, 0.25), sample(2, 1, 0.25)]
    write([tmp_path / "a.parquet"], [(samples, None)], replace(RUN, event_norm=norm))
    table = pq.read_table(tmp_path / "a.parquet")
    assert table["weight"].to_pylist() == pytest.approx([usual, 2 * usual, usual, usual])
    record = json.loads(table.schema.metadata[b"sigmakin.run"])
    assert (record["cross_section"], record["event_norm"], record["weights"][0]["MUR"]) == (15, norm, "2.0")


def test_processes_that_cancel_keep_the_size_of_their_weights(tmp_path):
    """Each has the bound 1, and a tenth of its tried events is accepted."""
    samples = [sample(0, 50, 3.0, tried=500), sample(1, 50, -3.0, tried=500), sample(2, 0)]
    write([tmp_path / "a.parquet"], [(samples, None)], sections=[(0.1, 0.01), (-0.1, 0.01), (0, 0)])
    assert pq.read_table(tmp_path / "a.parquet")["weight"].to_pylist() == pytest.approx(
        [0.2] * 50 + [-0.2] * 50
    )


def test_weights_are_scaled_on_every_page_of_a_long_row_group(tmp_path):
    weights = np.random.default_rng(1).uniform(1, 2, 45_000)
    write([tmp_path / "a.parquet"], [([sample(0, len(weights), weights), sample(1, 0), sample(2, 0)], None)])
    table = pq.read_table(tmp_path / "a.parquet")
    np.testing.assert_allclose(table["weight"], 15 * weights / weights.mean())
    np.testing.assert_array_equal(table["me"], weights)


def test_the_writer_gives_each_process_its_own_cross_section(tmp_path):
    with LheWriter(tmp_path / "a.lhe", RUN, PROCESSES) as lhe:
        for place, (value, error) in enumerate(SECTIONS):
            lhe.write(sample(place, 10, weight=place + 2.0), process=place, variation_ratios=np.ones((10, 2)))
            lhe.set_cross_section(value, error, process=place)
    events = list(pylhe.LHEFile.fromfile(tmp_path / "a.lhe").events)
    assert [event.eventinfo.weight for event in events[::10]] == pytest.approx([30, 3, 12])
    assert [event.weights["1"] for event in events[::10]] == pytest.approx([30, 3, 12])


def test_a_plot_ranks_the_jets_of_all_processes(tmp_path):
    out = write([path := tmp_path / "a.svg"], [([sample(0, 100), sample(1, 10), sample(2, 40)], None)])
    areas = {}
    for axes in out.plots[path].figure.axes:
        heights, edges, _ = axes.patches[0].get_data()
        areas[axes.get_xlabel()] = heights @ np.diff(edges)
    assert [areas[f"pT({name}) [GeV]"] for name in ("leg 1", "j #1", "j #2")] == pytest.approx([15, 5, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"variation_ratios": np.ones((3, 5))}, "declares 2 further weights"),
        ({"alpha_s": np.array([0.1, np.inf, 0.1])}, "`alpha_s` is not finite in row 1"),
        ({"mu_r": np.ones(3)}, "an earlier one had"),
    ],
)
def test_a_bad_sample_leaves_no_file(tmp_path, change, message):
    bad = replace(sample(2, 3), outputs=sample(2, 3).outputs | change)
    with pytest.raises(BatchError, match=message):
        write([tmp_path / "a.lhe", tmp_path / "a.parquet"], [([sample(0, 3), sample(1, 3), bad], None)])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "change",
    [
        {"sections": {"a><event": ""}},
        {"sections": {"init": ""}},
        {"weights": ["1", "1"]},
        {"event_norm": "bias"},
    ],
)
def test_a_run_that_would_spoil_the_file_is_refused(change):
    with pytest.raises(InputError):
        replace(RUN, **change)
