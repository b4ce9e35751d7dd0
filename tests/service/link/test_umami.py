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
EVENTS = 60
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


class Handle:
    def __init__(self, library):
        self.umami, self.pointer = ctypes.CDLL(library), ctypes.c_void_p()
        assert self.umami.umami_initialize(ctypes.byref(self.pointer), b"") == 0

    def call(self, inputs, keys):
        """The status, and the outputs of those keys."""
        events = inputs[0].shape[-1]
        outputs = {
            key: np.zeros((3, events) if key == 1 else events, "f8" if key < 2 else "i4") for key in keys
        }
        return evaluate(self.umami, self.pointer, events, 0, inputs, outputs), *outputs.values()

    def __call__(self, inputs, *keys):
        status, *outputs = self.call(inputs, keys)
        assert status == 0
        return outputs[0] if len(outputs) == 1 else outputs

    def set(self, name, value):
        numbers = ctypes.c_double(value), ctypes.c_double(0)
        return self.umami.umami_set_parameter(self.pointer, name.encode(), *numbers)

    def get(self, name):
        value = ctypes.c_double()
        status = self.umami.umami_get_parameter(self.pointer, name.encode(), ctypes.byref(value), None)
        return f"status {status}" if status else value.value


@pytest.fixture
def open_handle(library, monkeypatch):
    monkeypatch.setenv("SIGMAKIN_URL", "")
    handles = []

    def opened(path=library):
        handles.append(Handle(path))
        return handles[-1]

    yield opened
    for handle in handles:
        handle.umami.umami_free(handle.pointer)


def indices(value):
    return np.broadcast_to(value, EVENTS).astype(np.int32)


def test_parameters_are_set_and_read_by_every_kind_of_name(open_handle):
    handle, other = open_handle(), open_handle()
    assert [handle.get(name) for name in ("MT", "mdl_mt", "mass 6", "DECAY  6", "mass 4")] == [173] * 3 + [
        0
    ] * 2
    assert handle.get("MW") == handle.get("mass 24") == pytest.approx(80.419, abs=1e-3)
    assert handle.set("bwcutoff", 10) == 0  # MadGraph7's launcher always sets it
    assert handle.get("bwcutoff") == 10

    for name, mass in (("mt", 150), ("Mass 6", 160), ("mdl_MT", 180)):
        assert handle.set(name, mass) == handle.set("sminputs 3", 0.1) == 0
        momenta = toy.top_pairs(EVENTS, mass)
        expected = toy.analytic_me(momenta, np.sqrt(0.4 * np.pi), mass)
        np.testing.assert_allclose(handle({0: momenta.T.copy()}, 0), expected, rtol=1e-11)
    masses = (ctypes.c_double * 4)()
    assert handle.umami.umami_get_meta(5, masses) == 0
    assert (masses[3], handle.get("MT"), other.get("MT")) == (180, 180, 173)


def test_a_parameter_that_cannot_be_set_gives_a_status_and_changes_nothing(open_handle):
    handle = open_handle()
    assert [handle.set(name, 80) for name in ("nothing", "", "MW", "mass 24", "mass 6 1")] == [8] * 5
    assert [handle.get(name) for name in ("nothing", "mass 99")] == ["status 8"] * 2
    assert [handle.set("WT", value) for value in (-1, np.nan)] == [1, 1]
    assert handle.get("WT") == 0


def test_helicity_diagram_and_channel_inputs(open_handle, library):
    handle, random = open_handle(), np.random.default_rng(4)
    base = {0: toy.top_pairs(EVENTS, 173).T.copy()} | {key: random.random(EVENTS) for key in (3, 4, 5)}
    me, shares, sampled_helicity, sampled_diagram = handle(base, 0, 1, 3, 4)
    rows = np.arange(EVENTS)
    channels = json.loads(library.with_name("libtt.so.json").read_text())["subprocesses"][0]["channels"]

    def assert_allowed(colors, diagrams):
        assert all(c in channels[d]["color_flows"] for c, d in zip(colors, diagrams, strict=True))

    terms = np.array([*(handle(base | {6: indices(helicity)}, 0) for helicity in range(16)), me])
    np.testing.assert_allclose(terms[:16].sum(axis=0), me, rtol=1e-12)
    given = indices(random.integers(-1, 16, EVENTS))
    value, helicity = handle(base | {6: given}, 0, 3)
    np.testing.assert_allclose(value, terms[given, rows], rtol=1e-12)
    np.testing.assert_array_equal(helicity, np.where(given < 0, sampled_helicity, given))

    given = indices(random.integers(-1, 3, EVENTS))
    value, color, diagram = handle(base | {7: given}, 0, 2, 4)
    np.testing.assert_allclose(value, me, rtol=1e-12)
    np.testing.assert_array_equal(diagram, np.where(given < 0, sampled_diagram, given))
    assert_allowed(color, diagram)

    given = indices(random.integers(3, size=EVENTS))
    value, color, diagram = handle({0: base[0], 3: base[3], 8: given}, 0, 2, 4)
    np.testing.assert_allclose(value, me * shares[given, rows], rtol=1e-12)
    np.testing.assert_array_equal(diagram, given)
    assert_allowed(color, given)
    assert_allowed(*handle({0: base[0]}, 2, 4))  # only the momenta are required


def test_no_key_ends_the_program(open_handle, capfd):
    handle, momenta = open_handle(), toy.top_pairs(EVENTS, 173).T.copy()
    for key in (-1, *range(9, 22)):
        assert handle.call({0: momenta, key: indices(0)}, [0])[0] == 3
    for key in (-1, *range(5, 24)):
        assert handle.call({0: momenta}, [0, key])[0] == 4
    assert "UMAMI input 12 is not supported" in capfd.readouterr().err
    assert handle.umami.umami_matrix_element(handle.pointer, *[ctypes.c_size_t(0)] * 9) == 7
    supported, count = ctypes.POINTER(ctypes.c_bool)(), ctypes.c_int()
    assert handle.umami.umami_supported_inputs(ctypes.byref(supported), ctypes.byref(count)) == 0
    assert supported[: count.value] == [True] * 9
    assert (handle({0: momenta}, 0) > 0).all()


def test_each_helicity_of_an_interference_gets_its_own_term(open_handle, tmp_path):
    process, draws = "u u~ > u u~ QCD^2==2", 2000
    assert main(["link", "--umami", process, "-o", str(tmp_path / "libinterference.so")]) == 0
    handle = open_handle(tmp_path / "libinterference.so")
    point = toy.top_pairs(1, 0) * (40 / toy.top_pairs(1, 0)[0, 0, 0])  # below the Z, where it turns a sign
    inputs = {0: np.repeat(point, draws, axis=0).T.copy(), 4: (np.arange(draws) + 0.5) / draws}
    terms = handle({0: inputs[0][..., :16].copy(), 6: np.arange(16, dtype=np.int32)}, 0)
    assert terms.min() < 0 < terms.max()
    me, helicity = handle(inputs, 0, 3)
    np.testing.assert_allclose(np.bincount(helicity, me, 16) / draws, terms, atol=abs(terms).sum() / draws)
    assert handle.set("interference_helicity_summed", 1) == 0
    np.testing.assert_allclose(handle(inputs, 0), terms.sum(), rtol=1e-10)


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
