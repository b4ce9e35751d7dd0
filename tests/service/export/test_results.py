"""An exported library gives what a bridge gives, and refuses what a bridge refuses."""

import ctypes
import json

import numpy as np
import pytest

from service.export.loaded import LoadedLibrary, Refused
from sigmakin.observables import OUTPUTS
from support import assert_close, random_events, scattering


def assert_same_results(results, evaluation):
    for name, actual in results.items():
        expected = getattr(evaluation, name)
        assert actual.shape == expected.shape, name
        np.testing.assert_allclose(
            actual, expected, rtol=1e-11, atol=1e-13 * abs(expected).max(), err_msg=name
        )


def test_every_output_of_the_table_equals_the_bridges(mixed, mixed_bridge, mixed_events):
    momenta, columns = mixed_events
    expected = mixed_bridge.sequence(momenta, outputs=list(OUTPUTS), **columns)
    assert_same_results(mixed.sequence(momenta, OUTPUTS, **columns), expected)
    assert_same_results(mixed.one_by_one(momenta, OUTPUTS, **columns), expected)
    some = {name: own[:3] for name, own in columns.items()}
    assert_close(mixed.sequence(momenta[:3], **some)["me"], expected.me[:3])
    for name in OUTPUTS:  # each without the steps of the others
        assert_same_results(mixed.sequence(momenta, [name], **columns), expected)


def test_choices_and_single_helicities_equal_the_bridges(mixed, mixed_bridge, mixed_events):
    momenta, columns = mixed_events
    rng = np.random.default_rng(2)
    columns = columns | {"rndhel": rng.random(21), "rndcol": rng.random(21)}
    for more in ({}, {"helicity": rng.integers(-1, 24, 21)}):
        results = mixed.sequence(momenta, ["me", "helicity_index", "color_index"], **columns, **more)
        assert_same_results(results, mixed_bridge.sequence(momenta, **columns, **more))


def test_a_given_polarisation_equals_the_bridges(mixed, mixed_bridge, mixed_events):
    momenta, columns = mixed_events
    legs = np.array([mixed_bridge.subprocesses[n].pdg_ids.index(21) for n in columns["subprocess"]])
    vector = np.zeros((21, 4))
    vector[:, 1:] = np.cross(momenta[np.arange(21), legs, 1:], [0.3, 1, 0])
    legs[::5] = -1
    columns = columns | {"spin_leg": legs, "spin_vector": vector}
    for wanted in (["me"], ["me", "color_correlated", "squared_orders"]):
        expected = mixed_bridge.sequence(momenta, outputs=wanted, **columns)
        assert_same_results(mixed.sequence(momenta, wanted, **columns), expected)
    for change, wanted, refusal in (
        ({}, ["me", "spin_correlated"], "BAD_CALL: spin_leg cannot be combined with spin_correlated"),
        ({"spin_leg": 2}, ["me"], "BAD_INDEX: event 0: spin_leg"),
        ({"spin_vector": [1, 0, 0, 0]}, ["me"], "BAD_VALUE: event 1: spin_vector"),
    ):
        with pytest.raises(Refused, match=refusal):
            mixed.sequence(momenta, wanted, **columns | change)


@pytest.mark.parametrize("bits", [64, 256, 512])
def test_each_instruction_set_equals_the_bridge(tops, tops_bridge, bits, monkeypatch):
    monkeypatch.setenv("SIGMAKIN_SIMD_BITS", str(bits))
    library = LoadedLibrary(tops.path)
    if bits == 64:
        assert library.text("instruction_set", library.handle) in ("sse2", "neon")
    momenta = random_events(tops_bridge, 4200 if bits == 256 else 13)  # more rows than a launch takes
    expected = tops_bridge.sequence(momenta).me
    for events in (0, 1, 2, 3, 5, len(momenta)):
        assert_close(library.sequence(momenta[:events])["me"], expected[:events])


def test_a_width_that_does_not_exist_is_refused(tops, monkeypatch):
    monkeypatch.setenv("SIGMAKIN_SIMD_BITS", "wide")
    with pytest.raises(Refused, match="BAD_CALL: SIGMAKIN_SIMD_BITS is 'wide'"):
        LoadedLibrary(tops.path)


@pytest.mark.parametrize(
    ("name", "place", "value", "refusal"),
    [
        ("momenta", (3, 2, 1), np.nan, "BAD_VALUE: event 3: a momentum is not finite"),
        ("momenta", (4, 3, 0), 1.0, "OFF_SHELL: event 4: particle 4 of 4 is off shell"),
        ("momenta", (5, 3), [50, 0, 50, 0], "NOT_CONSERVED: event 5"),
        ("alpha_s", 20, -0.1, "BAD_VALUE: event 20: alpha_s is not valid"),
        ("subprocess", 0, 4, "BAD_INDEX: event 0: subprocess is not valid; give an index from 0 to 3"),
        ("subprocess", 6, -(2**31), "BAD_INDEX: event 6: subprocess"),
    ],
)
def test_a_bad_event_gives_its_status_and_leaves_no_number(mixed, mixed_events, name, place, value, refusal):
    momenta, columns = mixed_events
    arrays = {key: own.copy() for key, own in {"momenta": momenta, **columns}.items()}
    arrays[name][place] = value
    with pytest.raises(Refused, match=refusal) as raised:
        mixed.sequence(arrays.pop("momenta"), ["me", "flow_me", "color_index"], rndcol=0.5, **arrays)
    results = raised.value.results
    assert np.isnan(results["me"]).all() and np.isnan(results["flow_me"]).all()
    assert (results["color_index"] == -1).all()
    assert np.isfinite(mixed.sequence(momenta, **columns)["me"]).all()


def test_the_bad_event_of_a_later_launch_is_named(tops, tops_bridge):
    alpha_s = np.full(4200, 0.1)
    alpha_s[4150] = np.inf
    with pytest.raises(Refused, match="event 4150: alpha_s"):
        tops.sequence(np.tile(random_events(tops_bridge, 1), (4200, 1, 1)), alpha_s=alpha_s)


def test_an_event_on_a_pole_has_a_status_and_spares_the_others(mixed, mixed_bridge):
    pdg_ids = [each.pdg_ids for each in mixed_bridge.subprocesses]
    subprocess = pdg_ids.index([-2, 2, 23, 21])
    momenta = scattering(mixed_bridge.subprocesses[subprocess].masses, 512.0, [1.0, 0.0])
    momenta[1, 3] = np.round(momenta[1, 3] * 2**20) / 2**20
    momenta[1, 2] = momenta[1, :2].sum(axis=0) - momenta[1, 3]
    expected = mixed_bridge.sequence(momenta, subprocess=subprocess).me
    assert np.isnan(expected[1])
    with pytest.raises(Refused, match="NO_RESULT: event 1") as raised:
        mixed.sequence(momenta, subprocess=subprocess)
    np.testing.assert_allclose(raised.value.results["me"], expected, rtol=1e-12)


def test_calls_that_make_no_sense_are_refused(mixed, mixed_events):
    momenta, columns = mixed_events
    with pytest.raises(Refused, match="BAD_CALL: the column subprocess is required"):
        mixed.sequence(momenta)
    with pytest.raises(Refused, match="BAD_CALL: helicity_index needs the column"):
        mixed.sequence(momenta, ["helicity_index"], **columns)
    with pytest.raises(Refused, match="BAD_CALL: no result"):
        mixed.sequence(momenta, [], **columns)
    with pytest.raises(Refused, match="BAD_CALL: the parameters are not open"):
        mixed.call("point", None, momenta, 0, ctypes.c_double(0.1), np.zeros(1))
    with pytest.raises(Refused, match="BAD_CALL: the number of events is -1"):
        mixed.call("sequence", mixed.handle, -1, momenta, None, None)
    with pytest.raises(Refused, match="BAD_CALL: the program was compiled with the header"):
        mixed.call("open_as", b"other", bytes(mixed.path), ctypes.byref(ctypes.c_void_p()))


def test_the_tables_are_the_bridges(mixed, mixed_bridge):
    listed = json.loads(mixed.path.with_suffix(".json").read_text())["subprocesses"]
    assert [each["channels"] for each in listed] == mixed_bridge.channels()
    powers = np.zeros(mixed.sizes["orders"], np.int32)
    for coupling in ("QCD", "QED"):
        mixed.call("powers", coupling.encode(), powers)
        assert powers.tolist() == [order[coupling] for order in mixed_bridge.squared_orders]
    with pytest.raises(Refused, match=r"BAD_CALL: .* 'NP'"):
        mixed.call("powers", b"NP", powers)
    assert mixed.sizes["subprocesses"] == len(mixed_bridge.subprocesses)
    for number, own in enumerate(mixed_bridge.subprocesses):
        pdg_ids, masses, count = np.zeros(4, np.int32), np.zeros(4), np.zeros(1, np.int32)
        mixed.call("pdg_ids", number, pdg_ids)
        mixed.call("masses", mixed.handle, number, masses)
        assert (pdg_ids.tolist(), masses.tolist()) == (own.pdg_ids, own.masses)
        mixed.call("colors", number, pdg_ids)
        assert pdg_ids.tolist() == own.colors
        for name, shape in (("helicities", (4,)), ("color_flows", (4, 2))):
            table = np.zeros((mixed.sizes[f"most_{name}"], *shape), np.int32)
            mixed.call(name, number, count, table)
            assert table[: count[0]].tolist() == getattr(own, name)
    with pytest.raises(Refused, match="NO_SUBPROCESS"):
        mixed.call("masses", mixed.handle, len(listed), masses)


def test_subprocesses_are_found_by_their_codes(mixed, mixed_bridge):
    found, order = np.zeros(1, np.int32), np.zeros(4, np.int32)
    for number, own in enumerate(mixed_bridge.subprocesses):
        pdg_ids = np.array(own.pdg_ids, np.int32)
        mixed.call("find", pdg_ids, found, None)
        assert found == number
        mixed.call("find", pdg_ids[[0, 1, 3, 2]], found, order)
        assert (found, order.tolist()) == (number, [0, 1, 3, 2])
        for wrong, wants_order in (([0, 1, 3, 2], None), ([1, 0, 2, 3], order), ([0, 1, 2, 2], order)):
            with pytest.raises(Refused, match="NO_SUBPROCESS"):
                mixed.call("find", pdg_ids[wrong], found, wants_order)
            assert found == -1
