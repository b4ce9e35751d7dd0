"""The UMAMI library, called through ctypes as madspace calls it, and by madspace itself."""

import ctypes
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sigmakin
from service.link import toy_output as toy
from sigmakin_service.cli import main

PROCESS = "p p > t t~"
GENERATOR = Path(__file__).with_name("madspace_generator.py")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("umami") / "libtt.so"
    assert main(["link", "--umami", PROCESS, "--set", "WT=0", "-o", str(path)]) == 0
    return path


def evaluate(umami, handle, count, offset, inputs, outputs):
    def keyed(arrays):
        pointers = [array.ctypes.data for array in arrays.values()]
        length = len(arrays)
        return (
            ctypes.c_size_t(length),
            (ctypes.c_int * length)(*arrays),
            (ctypes.c_void_p * length)(*pointers),
        )

    sizes = map(ctypes.c_size_t, (count, inputs[0].shape[-1], offset))
    return umami.umami_matrix_element(handle, *sizes, *keyed(inputs), *keyed(outputs))


def test_threads_fill_their_own_stretches_while_the_caller_holds_its_gil(library, output, monkeypatch):
    monkeypatch.setenv("SIGMAKIN_URL", "")
    umami = ctypes.PyDLL(library)  # unlike CDLL, it keeps the interpreter lock
    card = output / "Cards/param_card.dat"
    bridge = sigmakin.Bridge(PROCESS, param_card=card.read_text())
    events, random = 200, np.random.default_rng(8)
    momenta = toy.top_pairs(events)
    columns = {
        "alpha_s": random.uniform(0.08, 0.14, events),
        "subprocess": random.integers(len(bridge.subprocesses), size=events, dtype=np.int32),
    } | {name: random.random(events) for name in ("rndcol", "rndhel", "rnddiagram")}
    inputs = dict(reversed(list(enumerate([momenta.T.copy(), *columns.values()]))))
    outputs = {key: np.full(events, -7, np.int32) for key in (3, 2, 4)}
    outputs |= {1: np.full((3, events), -7.0), 0: np.full(events, -7.0)}

    def work(offset, count):
        handle = ctypes.c_void_p()
        assert umami.umami_initialize(ctypes.byref(handle), bytes(card)) == 0
        assert evaluate(umami, handle, count, offset, inputs, outputs) == 0
        assert umami.umami_free(handle) == 0

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, (0, 1, 100, 100), (1, 99, 0, 97)))

    diagram = bridge.sequence(momenta, **columns).diagram_index
    expected = bridge.sequence(momenta, amp2=True, color_channel=diagram, **columns)
    shares = (expected.amp2 / expected.amp2.sum(axis=1, keepdims=True)).T
    wanted = [expected.me, shares, expected.color_index, expected.helicity_index, expected.diagram_index]
    for key, values in enumerate(wanted):
        np.testing.assert_allclose(outputs[key][..., :197], values[..., :197], rtol=1e-12)
        assert (outputs[key][..., 197:] == -7).all()

    tables = bridge.channels()
    for row in range(197):
        assert outputs[2][row] in tables[columns["subprocess"][row]][outputs[4][row]]["color_flows"]

    value, masses = ctypes.c_int(), (ctypes.c_double * 4)()
    assert [(umami.umami_get_meta(key, ctypes.byref(value)), value.value) for key in range(5)] == [
        (0, count) for count in (0, 4, 3, 16, 2)
    ]
    assert umami.umami_get_meta(5, masses) == 0
    assert list(masses) == [0, 0, toy.TOP_MASS, toy.TOP_MASS]
    assert umami.umami_get_meta(99, masses) != 0


def test_the_tables_are_written_beside_the_library(library):
    first = json.loads(library.with_name("libtt.so.json").read_text())["subprocesses"][0]
    assert first["pdg_ids"] == [21, 21, 6, -6]
    assert [len(first[table]) for table in ("helicities", "color_flows", "channels")] == [16, 2, 3]


def test_madspace_integrates_and_unweights(library, execute, tmp_path):
    pytest.importorskip("madspace")
    done = execute([sys.executable, GENERATOR, library, "173"], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["mean"] == pytest.approx(
        toy.analytic_cross_section(1500, 173, 0.118), abs=4 * result["error"]
    )
    assert result["error"] < 0.02 * result["mean"]
    assert result["events"] == 2000
    assert result["colors"] == [0, 1]


def test_a_failure_stops_madspace_instead_of_hanging_it(library, execute, tmp_path):
    pytest.importorskip("madspace")
    done = execute([sys.executable, GENERATOR, library, "170"], cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.count("sigmakin: error:") == 1
    assert "shell" in done.stderr
