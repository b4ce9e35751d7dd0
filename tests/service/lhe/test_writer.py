import json
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pylhe
import pytest

from sigmakin.api.results import Sample, Summary
from sigmakin.errors import BatchError, InputError
from sigmakin_service.lhe import LheWriter, Run

RUN = Run((2212, 2212), (6500, 6500), "p p > t t~", "BLOCK MASS\n 6 173\n", alpha_s=0.118, alpha_qed=0.0075)
SUBPROCESSES = [
    SimpleNamespace(
        pdg_ids=[21, 21, 6, -6],
        masses=[0, 0, 173, 173],
        helicities=[[-1, -1, -1, 1], [1, 1, 1, -1]],
        color_flows=[
            [[501, 502], [502, 503], [501, 0], [0, 503]],
            [[503, 502], [501, 503], [501, 0], [0, 502]],
        ],
    ),
    SimpleNamespace(
        pdg_ids=[2, -2, 6, -6],
        masses=[0, 0, 173, 173],
        helicities=[[1, -1, 1, 1], [-1, 1, -1, -1]],
        color_flows=[[[501, 0], [0, 502], [501, 0], [0, 502]]],
    ),
]


def sample(events, seed=0):
    random = np.random.default_rng(seed)
    subprocess = random.integers(2, size=events)
    weight = random.choice([1.0, 2.5, -1.0], events, p=[0.8, 0.19, 0.01])
    return Sample(
        index=np.arange(events),
        momenta=random.normal(scale=300, size=(events, 4, 4)),
        subprocess=subprocess,
        me=np.ones(events),
        weight=weight,
        helicity_index=random.integers(2, size=events),
        color_index=random.integers(2 - subprocess),
        summary=Summary(events, events, 0, 0, weight.sum(), weight @ weight, 1.0, 2.5, seed),
    )


def write(path, *samples, run=RUN, **columns):
    with LheWriter(path, run, SUBPROCESSES) as lhe:
        for each in samples:
            lhe.write(each, **columns)
        lhe.set_cross_section(12.5, 0.25)
    return path


@pytest.mark.parametrize("name", ["out.lhe", "out.lhe.gz"])
def test_pylhe_reads_back_every_field(tmp_path, name):
    given, scales = sample(1100), np.linspace(10, 500, 1100)
    file = pylhe.LHEFile.fromfile(write(tmp_path / name, sample(0), given, scale=scales))
    assert (file.init.initInfo.beamA, file.init.initInfo.energyB) == (2212, 6500)
    assert (file.init.procInfo[0].xSection, file.init.procInfo[0].error) == (12.5, 0.25)
    events = list(file.events)
    weights = [event.eventinfo.weight for event in events]
    np.testing.assert_allclose(weights, given.weight * 12.5 / given.weight.mean(), rtol=1e-10)
    np.testing.assert_allclose([event.eventinfo.scale for event in events], scales, rtol=1e-10)
    momenta = [[(p.e, p.px, p.py, p.pz) for p in event.particles] for event in events]
    np.testing.assert_allclose(momenta, given.momenta, rtol=1e-10)
    for row, event in enumerate(events):
        table = SUBPROCESSES[given.subprocess[row]]
        assert (event.eventinfo.aqed, event.eventinfo.aqcd) == (0.0075, 0.118)
        assert [(p.status, p.mother1, p.mother2) for p in event.particles] == [(-1, 0, 0)] * 2 + [
            (1, 1, 2)
        ] * 2
        assert [p.id for p in event.particles] == table.pdg_ids
        assert [p.m for p in event.particles] == table.masses
        assert [p.spin for p in event.particles] == table.helicities[given.helicity_index[row]]
        assert [[p.color1, p.color2] for p in event.particles] == table.color_flows[given.color_index[row]]


def test_a_decay_has_one_incoming_particle_whose_mass_is_the_scale(tmp_path):
    decay = sample(1)
    decay.momenta[0, 0] = 5, 0, 0, 3
    decay.weight[0] = 1
    path = write(tmp_path / "out.lhe", decay, run=replace(RUN, beams=(6, 0), energies=(4, 0)))
    (event,) = pylhe.LHEFile.fromfile(path).events
    assert [(p.status, p.mother1, p.mother2) for p in event.particles] == [(-1, 0, 0)] + [(1, 1, 0)] * 3
    assert event.eventinfo.scale == 4


def test_users_text_stays_text(tmp_path):
    text = "</slha></sigmakin>\n<event> ]]> & é"
    run = replace(RUN, process=text + "\0", param_card=f"# {text}\0")
    root = ElementTree.parse(write(tmp_path / "out.lhe", run=run)).getroot()
    record = json.loads(root.findtext("header/sigmakin"))
    assert (record["version"], record["process"]) == (2, text + "\0")
    assert root.findtext("header/slha").strip() == f"# {text}"
    assert not list(root.iter("event"))


@pytest.mark.parametrize(
    ("batch", "columns", "message"),
    [
        (sample(3), {"scale": np.ones(10)}, "`scale` has shape"),
        (sample(3), {"alpha_s": [0.1, np.nan, 0.1]}, "`alpha_s` is not finite in row 1"),
        (replace(sample(3), color_index=np.array([0, 0, 2])), {}, "`color_index` is 2 in row 2"),
    ],
)
def test_a_failure_keeps_the_earlier_file(tmp_path, batch, columns, message):
    path = tmp_path / "out.lhe.gz"
    path.write_text("earlier")
    with pytest.raises(BatchError, match=message):
        write(path, batch, **columns)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


def test_no_file_appears_without_a_cross_section(tmp_path):
    with (
        pytest.raises(InputError, match="set_cross_section"),
        LheWriter(tmp_path / "a", RUN, SUBPROCESSES) as lhe,
    ):
        lhe.write(sample(3))
    assert not list(tmp_path.iterdir())


def test_a_bad_path_is_refused_before_any_event_is_made(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        LheWriter(tmp_path / "absent" / "out.lhe", RUN, SUBPROCESSES).__enter__()
