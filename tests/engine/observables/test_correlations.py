"""Colour and spin correlations and squared orders: reference values, sum rules and refusals."""

import json

import numpy as np
import pytest

from sigmakin.color import correlations
from sigmakin.errors import BatchError, ComplexityError, ProcessError
from support import DATA, assert_close, boost, random_events

CASES = sorted((DATA / "correlated").glob("*.json"))
CORRELATORS = ["color_correlated", "spin_correlated"]
REORDERED = {"process": "p p > a j", "labels": {"p": ["u", "g", "u~"], "j": ["u", "g"]}}


def assert_small(difference, me, tolerance=1e-11):
    """Beside `me`, since a correlation may vanish."""
    assert np.abs(difference.T / me).max() < tolerance


def as_matrix(color_correlated, legs):
    matrix = np.zeros((*color_correlated.shape[:-1], legs, legs))
    later, earlier = np.tril_indices(legs, -1)
    matrix[..., later, earlier] = matrix[..., earlier, later] = color_correlated
    return matrix


def casimirs(bridge, subprocess=0):
    return np.array(
        [3 if n == 21 else 4 / 3 * (abs(n) <= 6) for n in bridge.subprocesses[subprocess].pdg_ids]
    )


def transverse(momenta, seed=0):
    """A vector for each momentum that is orthogonal to it, and has a part along it as well."""
    space = np.cross(momenta[:, 1:], np.random.default_rng(seed).normal(size=(len(momenta), 3)))
    return (np.column_stack([0 * space[:, 0], space]) + 0.7 * momenta) / momenta[:, :1]


def contracted(tensor, vector):
    lowered = vector * [1, -1, -1, -1]
    return np.einsum("em,e...mn,en->e...", lowered, tensor, lowered)


def events_of_all(bridge, each=3):
    subprocess = np.arange(len(bridge.subprocesses)).repeat(each)
    parts = [random_events(bridge, each, subprocess=n, seed=n) for n in range(len(bridge.subprocesses))]
    return boost(np.concatenate(parts), [0.1, -0.2, 0.3]), subprocess


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_agrees_with_madgraphs_amplitudes(shared_bridge, path):
    case = json.loads(path.read_text())
    bridge = shared_bridge(case["process"], parameters=case["parameters"])
    momenta, me, gluon = np.array(case["momenta"]), np.array(case["me"]), case["gluon"]
    legs, off_diagonal = momenta.shape[1], 1 - np.eye(momenta.shape[1])
    result = bridge.sequence(momenta, outputs=CORRELATORS)
    assert_close(result.me, me)
    assert_small(as_matrix(result.color_correlated, legs) - off_diagonal * case["color_correlated"], me)
    assert_small(result.spin_correlated - np.pad(case["spin_correlated"], [(0, 0)] * 2 + [(1, 0)] * 2), me)

    vector = transverse(momenta[:, gluon])
    given = bridge.sequence(momenta, spin_leg=gluon, spin_vector=vector, outputs=["color_correlated"])
    assert_close(given.me, contracted(result.spin_correlated[:, gluon], vector))
    both = contracted(np.pad(case["spin_color_correlated"], [(0, 0)] * 2 + [(1, 0)] * 2), vector)
    assert_small(as_matrix(given.color_correlated, legs)[:, gluon] - off_diagonal[gluon] * both, me)


@pytest.mark.parametrize(
    "options",
    [
        {"process": "g g > g g"},
        {"process": "u u > u u"},
        {"process": "u u~ > t t~, t > b w+"},
        {"process": "u{L} g{+} > u g"},
        {"process": "t > b w+"},
        {"process": "e+ e- > mu+ mu-"},
        {"process": "g g > t t~", "precision": "single"},
        REORDERED,
    ],
    ids=lambda options: options["process"],
)
def test_colour_is_conserved(shared_bridge, options):
    bridge = shared_bridge(**options)
    momenta, subprocess = events_of_all(bridge)
    result = bridge.sequence(momenta, subprocess=subprocess, outputs=["color_correlated"])
    tolerance = 1e-4 if "precision" in options else 1e-11
    assert_close(result.me, bridge.sequence(momenta, subprocess=subprocess).me, tolerance)
    diagonal = np.array([casimirs(bridge, n) for n in subprocess]) * result.me[:, None]
    matrix = as_matrix(result.color_correlated, momenta.shape[1])
    assert_small(matrix.sum(axis=2) + diagonal, result.me, tolerance)
    assert not matrix[diagonal == 0].any()


def test_each_subprocess_has_its_own_gluons_and_photons(shared_bridge):
    bridge = shared_bridge(**REORDERED)
    momenta, subprocess = events_of_all(bridge, 12)  # more rows than are gathered together
    weight = np.arange(len(momenta)) % 5
    result = bridge.sequence(momenta, subprocess=subprocess, weight=weight, outputs=["spin_correlated"])
    is_boson = np.isin([bridge.subprocesses[n].pdg_ids for n in subprocess], [21, 22])
    traces = np.einsum("elmm->el", result.spin_correlated)
    assert_close(traces, is_boson * result.me[:, None])
    assert (result.me > 0).tolist() == (weight > 0).tolist()

    # Every fourth row keeps its sum, and the others take their last gluon or photon or their first.
    rows = np.flatnonzero(weight)
    leg = np.where(rows % 2, is_boson[rows].argmax(axis=1), 3 - is_boson[rows, ::-1].argmax(axis=1))
    vector = transverse(momenta[rows, leg])
    expected = np.where(rows % 4, contracted(result.spin_correlated[rows, leg], vector), result.me[rows])
    columns = {"subprocess": subprocess[rows], "spin_leg": np.where(rows % 4, leg, -1), "spin_vector": vector}
    assert_close(bridge.sequence(momenta[rows], **columns).me, expected)
    assert_close(
        bridge.sequence(momenta[rows], outputs=["squared_orders"], **columns).squared_orders.T[0], expected
    )


def test_each_order_is_the_process_of_that_order(shared_bridge):
    bridge = shared_bridge("u u~ > u u~ a QED=3 QCD=2")
    assert bridge.squared_orders == [{"QCD": 4, "QED": 2}, {"QCD": 2, "QED": 4}, {"QCD": 0, "QED": 6}]
    momenta, outputs = random_events(bridge, 8), ["squared_orders", *(f"{n}_by_order" for n in CORRELATORS)]
    result, alone = bridge.sequence(momenta, outputs=outputs), shared_bridge("u u~ > u u~ a QCD^2==2")
    interference = alone.sequence(momenta, outputs=[*CORRELATORS, "squared_orders"])
    assert alone.squared_orders == bridge.squared_orders[1:2]
    assert_close(result.squared_orders.sum(axis=1), bridge.sequence(momenta).me)
    assert_close(result.squared_orders[:, 1], alone.sequence(momenta).me)
    assert_close(result.squared_orders[:, 1:2], interference.squared_orders)
    for name in CORRELATORS:
        assert_small(result.outputs[f"{name}_by_order"][:, 1] - interference.outputs[name], result.me)
    doubled = bridge.sequence(momenta, alpha_s=2 * 0.118, outputs=["squared_orders"])
    assert_close(doubled.squared_orders, result.squared_orders * [4, 2, 1])


def test_an_interference_that_vanishes_by_colour_keeps_its_correlations(shared_bridge):
    bridge = shared_bridge("u u~ > q q~ QCD^2==2", labels={"q": ["u", "c"], "q~": ["u~", "c~"]})
    result = bridge.sequence(random_events(bridge, 4), subprocess=1, outputs=["color_correlated"])
    matrix = as_matrix(result.color_correlated, 4)
    assert not result.me.any()
    assert matrix[:, 0, 2].all()
    assert_small(matrix.sum(axis=2), matrix[:, 0, 2])


def test_the_orders_count_decays_and_are_shared_by_all_subprocesses(shared_bridge):
    decayed = shared_bridge("u u~ > t t~, t > b w+")
    assert decayed.squared_orders == [{"QCD": 4, "QED": 2}]
    bridge = shared_bridge("u u~ > x x QED=2 QCD=2", labels={"x": ["g", "a"]})
    momenta, subprocess = events_of_all(bridge, 1)
    result = bridge.sequence(momenta, subprocess=subprocess, outputs=["squared_orders"])
    gluons = [own.pdg_ids.count(21) for own in bridge.subprocesses]
    has_order = [[order["QCD"] == 2 * count for order in bridge.squared_orders] for count in gluons]
    assert_close(result.squared_orders, has_order * result.me[:, None])


@pytest.mark.parametrize(
    ("columns", "outputs", "message"),
    [
        ({"spin_leg": 2}, [], "spin_leg is 2; give the 0-based position of a gluon or photon"),
        ({"spin_leg": 4}, [], "spin_leg is 4"),
        ({"spin_leg": -2}, [], "spin_leg is -2"),
        ({"spin_leg": None}, [], "spin_leg and spin_vector together"),
        ({"spin_vector": None}, [], "spin_leg and spin_vector together"),
        ({"spin_vector": [0, 1, 0, 1]}, [], "spin_vector is .* Minkowski product"),
        ({"spin_vector": [0, np.nan, 0, 0]}, [], "spin_vector is .* four finite numbers"),
        ({"rndhel": 0.5}, [], "spin_leg cannot be combined with rndhel"),
        (
            {},
            ["spin_correlated"],
            "cannot be combined with spin_correlated; it applies to me, squared_orders",
        ),
        (
            {"spin_leg": None, "spin_vector": None, "helicity": 0},
            ["color_correlated"],
            "helicity cannot be combined with color_correlated",
        ),
    ],
)
def test_a_column_that_cannot_be_honoured_is_named(shared_bridge, columns, outputs, message):
    bridge = shared_bridge("g g > t t~")
    columns = {"spin_leg": 0, "spin_vector": [0, 1, 0, 0]} | columns
    with pytest.raises(BatchError, match=message):
        given = {name: column for name, column in columns.items() if column is not None}
        bridge.sequence(random_events(bridge, 2), outputs=outputs, **given)


def test_a_polarised_gluon_has_no_spin_correlations(shared_bridge):
    bridge = shared_bridge("u{L} g{+} > u g")
    momenta = random_events(bridge, 2)
    with pytest.raises(ProcessError, match="spin_correlated has no meaning for a polarised g"):
        bridge.sequence(momenta, outputs=["spin_correlated"])
    with pytest.raises(BatchError, match="spin_leg is 1"):
        bridge.sequence(momenta, spin_leg=1, spin_vector=[0, 1, 0, 0])


def test_too_many_colour_structures_are_refused(shared_bridge, monkeypatch):
    monkeypatch.setattr(correlations, "MAX_CORRELATED_COMPONENTS", 1)
    bridge = shared_bridge("u u~ > g g")
    with pytest.raises(ComplexityError, match="2 independent colour structures"):
        bridge.sequence(random_events(bridge, 1), outputs=["color_correlated_by_order"])
