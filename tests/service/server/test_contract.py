"""The API as a program in another language sees it."""

import json
import re

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sigmakin
from service.wire import arrow, batch, call, fixed_lists, metric
from sigmakin.errors import BatchError
from support import assert_identical


@pytest.fixture
def post(service, remote_tops):
    return lambda tail, body=None: call(service.url, f"/v1/bridges/{remote_tops.id}/{tail}", body)


def test_the_service_returns_what_the_library_does(post, top_events):
    momenta, draws = top_events[0], np.random.default_rng(0).random((3, 12_000))
    columns = dict(zip(("rndhel", "rndcol", "rnddiagram"), draws, strict=True))
    bridge = sigmakin.Bridge("g g > t t~", backend="cpu")
    table = post("sequence?amp2=true", batch(momenta, **columns)).table()
    expected = bridge.sequence(momenta, amp2=True, **columns)
    assert table.column_names == ["me", "helicity_index", "color_index", "diagram_index", "amp2"]
    for name in table.column_names:
        assert_allclose(table[name].to_pylist(), getattr(expected, name), rtol=1e-10)
    assert post("channels").json() == json.loads(json.dumps(bridge.channels()))


def test_unweight_follows_the_acceptance_rule(post, top_events):
    momenta, weight, me = top_events
    weight, rndacc = weight * np.resize([1, -1, 0], len(me)), np.random.default_rng(1).random(len(me))
    w = weight * me
    bound = float(np.quantile(abs(w), 0.9))
    answer = post(f"unweight?max_weight={bound:e}&seed=3", batch(momenta, weight=weight, rndacc=rndacc))
    table, bound = answer.table(), float(f"{bound:e}")
    kept = np.flatnonzero(rndacc * bound < abs(w))
    assert_array_equal(table["index"], kept)
    assert_array_equal(table["momenta"].to_pylist(), momenta[kept])
    assert_allclose(table["weight"], np.sign(w[kept]) * np.maximum(abs(w[kept]), bound), rtol=1e-12)
    summary = json.loads(table.schema.metadata[b"sigmakin.summary"])
    assert (summary["seed"], summary["overweight"]) == (3, (abs(w) > bound).sum())
    assert {"receive", "decode", "queue", "sigma_kin", "encode"} <= set(
        re.findall(r"(\w+);dur=", answer.headers["Server-Timing"])
    )


@pytest.mark.parametrize("rows", [0, 1, 255, 257])
def test_awkward_row_counts(post, top_events, rows):
    momenta, _, me = top_events
    assert_array_equal(post("sequence", batch(momenta[:rows])).table()["me"], me[:rows])
    assert 0 < post("unweight", batch(momenta[:rows])).table().num_rows <= rows or rows == 0


def test_a_compressed_file_of_ragged_lists(post, top_events):
    table = pa.table({"momenta": top_events[0][:300].tolist()})
    body = arrow(table, pa.ipc.new_file, chunk=100, compression="zstd")
    assert_array_equal(post("sequence", body).table()["me"], top_events[2][:300])


def test_a_pole_gives_null_and_is_counted(service, client):
    bridge = client.bridge("g g > t t~", parameters={"MT": 0, "WT": 0, "ymt": 0})
    beams = [[5.0, 0, 0, 5], [5, 0, 0, -5]]
    momenta = np.array([beams + beams, [*beams, [5, 3, 4, 0], [5, -3, -4, 0]]])
    before = metric(service.url, "sigmakin_abnormal_events_total")
    forward, central = call(service.url, f"/v1/bridges/{bridge.id}/sequence", batch(momenta)).table()["me"]
    assert (forward.is_valid, central.is_valid) == (False, True)
    assert metric(service.url, "sigmakin_abnormal_events_total") == before + 1


def test_refused_batches_say_why_and_harm_nothing(service, post, top_events):
    momenta, ones = top_events[0][:16], np.ones(16)
    good, off_shell = batch(momenta), momenta.copy()
    off_shell[11, 2, 0] *= 1.01
    for answer, status, word in (
        (post("sequence", b"E,px,py,pz\n"), 400, "not Arrow"),
        (post("sequence", b""), 400, "not Arrow"),
        (post("sequence", good[:-8]), 400, "cut short"),
        (post("sequence", batch(momenta, weigth=ones)), 422, "weigth"),
        (post("sequence", batch(off_shell)), 422, "11"),
        (post("sequence", batch(momenta[:, :3])), 422, "momenta"),
        (post("sequence", batch(momenta, channel=np.full(16, 99))), 422, "channel"),
        (post("sequence?seed=1", good), 422, "seed"),
        (post("unweight?maxweight=1", good), 422, "the names are max_weight"),
        (post("unweight?max_weight=nan", good), 422, "max_weight"),
        (post("unweight?seed=", good), 422, "seed"),
        (post("unweight?seed=1&seed=2", good), 422, "twice"),
        (post("sequence"), 405, "sequence"),
        (post("flat_momenta?events=1000000000&energy=1500"), 413, "limit"),
        (call(service.url, "/v1/bridges/0123/sequence", good), 404, "0123"),
        (call(service.url, "/v2"), 404, "openapi.json"),
    ):
        assert (answer.status, answer.headers["Content-Type"]) == (status, "application/problem+json"), word
        assert word in answer.json()["detail"]
        assert answer.json()["request_id"] == answer.headers["X-Request-Id"]
    assert_array_equal(post("sequence", good).table()["me"], top_events[2][:16])


@pytest.mark.parametrize(
    ("body", "status", "word"),
    [
        ({"process": "g g > t tbar"}, 422, "tbar"),
        ({"process": "g g >" + " g" * 20}, 422, "limit"),
        ({"process": "g g > t t~", "model": "../sm"}, 422, "unknown model"),
        ({"process": "g g > t t~", "parameter": {}}, 422, "the names are process"),
        ({"process": "g g > t t~", "parameters": {"MT": float("nan")}}, 422, "parameters.MT"),
        ({"process": "g g > t t~", "param_card": "#" * (9 << 20)}, 413, "limit"),
        ({}, 422, "process"),
        (b"process=g", 422, "application/json"),
    ],
)
def test_refused_bridges_say_why(service, body, status, word):
    answer = call(service.url, "/v1/bridges", body)
    assert answer.status == status
    assert word in answer.json()["detail"]


def test_a_deleted_bridge_goes_on_working(service, remote_tops, post, top_events):
    path = f"/v1/bridges/{remote_tops.id}"
    assert (
        call(service.url, "/v1/bridges", {"process": " G g>t  t~"}).json() == call(service.url, path).json()
    )
    assert call(service.url, path, method="DELETE").status == 204
    assert remote_tops.id not in [bridge["id"] for bridge in call(service.url, "/v1/bridges").json()]
    assert post("sequence", batch(top_events[0][:3])).table().num_rows == 3
    assert call(service.url, "/v1/bridges/0123", method="DELETE").status == 404
    assert {"GET", "DELETE"} <= set(call(service.url, path, method="PUT").headers["Allow"].split(", "))


def test_a_batch_that_carries_its_bridge_needs_no_earlier_call(service, top_events):
    spec = {"process": "q q > t t~", "parameters": {"aS": 0.236}, "labels": {"q": ["g"]}}
    path = f"/v1/bridges/{sigmakin.resolve(sigmakin.BridgeSpec(**spec)).id}/sequence"
    momenta, _, me = top_events
    assert call(service.url, path, batch(momenta[:5])).status == 404
    other = batch(momenta[:5], {"sigmakin.bridge": json.dumps({"process": "g g > t t~"})})
    assert "gives the id" in call(service.url, path, other).json()["detail"]
    table = pa.table({"momenta": fixed_lists(momenta[:5])}, metadata={"sigmakin.bridge": json.dumps(spec)})
    assert_allclose(call(service.url, path, arrow(table)).table()["me"], 4 * me[:5], rtol=1e-12)


def test_monitoring(service, client, remote_tops, top_events):
    def totals():
        return np.array([
            metric(service.url, "sigmakin_phase_events_total", phase="sigma_kin"),
            metric(service.url, "sigmakin_phase_events_total", phase="receive"),
            metric(service.url, "sigmakin_events_total", process="g g > t t~", verb="unweight"),
            metric(service.url, "sigmakin_accepted_events_total"),
            metric(service.url, "sigmakin_request_seconds_count", route="unweight"),
        ])  # fmt: skip

    before = totals()
    accepted = remote_tops.unweight(top_events[0][:100]).summary.accepted
    assert_array_equal(totals() - before, [100, 100, 100, accepted, 1])
    assert re.search(r"^sigma_kin +\d", client.counters(), re.MULTILINE)
    assert client.device()["backend"] == remote_tops.describe()["backend"]
    standard = client.models()[0]
    assert "sm-no_b_mass" in standard["restrictions"]
    assert "MT" in [parameter["name"] for parameter in standard["parameters"]]
    assert call(service.url, "/v1/models/sm-ckm").json()["name"] == "sm-ckm"


def test_further_outputs_are_those_of_the_library(remote_tops, top_events):
    tops = sigmakin.Bridge("g g > t t~")
    momenta, outputs = top_events[0][:5], ["helicity_me", "flow_me", "amp2"]
    assert_identical(remote_tops.sequence(momenta, outputs=outputs), tops.sequence(momenta, outputs=outputs))
    with pytest.raises(BatchError, match="unknown output 'flows'"):
        remote_tops.sequence(momenta, outputs=["flows"])
