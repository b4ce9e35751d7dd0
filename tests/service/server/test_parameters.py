"""`scan`, `polynomial` and `gradient` through the service give what the library gives."""

import json
import runpy
from urllib.parse import quote

import numpy as np
import pytest

import sigmakin
from service.wire import batch, call, metric
from sigmakin.errors import BatchError, ParameterError
from sigmakin_service import Client
from sigmakin_service.client import pieces
from sigmakin_service.server import long_batches
from support import ROOT, assert_close, assert_identical

PROCESS = "w+ w- > t t~"
POINTS = [{"ymt": 20.0 * n} for n in range(12)] + [{"WH": 2, "MH": np.float32(400)}]
CALLS = {"scan": POINTS, "polynomial": ["YMT"], "gradient": ["ymt", "MH"]}


@pytest.fixture(scope="module")
def remote(client):
    return client.bridge(PROCESS)


@pytest.fixture(scope="module")
def local(backend, remote):  # that fixture has compiled the process
    return sigmakin.Bridge(PROCESS, backend=backend)


@pytest.fixture(scope="module")
def momenta(local):
    return local.flat_momenta(3000, 1000.0)[0]


@pytest.mark.parametrize("verb", CALLS)
def test_whole_in_pieces_and_empty(verb, service, local, remote, momenta, monkeypatch):
    ask, compute = (getattr(bridge, verb) for bridge in (remote, local))
    before = metric(service.url, "sigmakin_events_total", verb=verb)
    assert_identical(ask(momenta[:0], CALLS[verb]), compute(momenta[:0], CALLS[verb]))
    assert_identical(ask(momenta, CALLS[verb]), compute(momenta, CALLS[verb]))
    monkeypatch.setattr(pieces, "PIECE_BYTES", 100_000)
    bad, columns = momenta.copy(), {"weight": np.arange(3000) % 5}
    bad[[2500, 2501], 2, 0] = 1
    result = ask(bad, CALLS[verb], invalid="nan", **columns)
    assert_identical(result, compute(bad, CALLS[verb], invalid="nan", **columns))
    for rows in result.columns().values():
        assert np.isnan(rows[2501]).all() and not rows[2500].any() and np.isnan(rows).sum() == rows[0].size
    assert metric(service.url, "sigmakin_events_total", verb=verb) == before + 6000
    with pytest.raises(BatchError, match="row 2501: particle 2"):
        ask(bad, CALLS[verb], **columns)


def test_the_three_agree_with_a_bridge_at_the_point(client, remote, momenta):
    expected = client.bridge(PROCESS, parameters=POINTS[3]).sequence(momenta).me
    terms = remote.polynomial(momenta, POINTS[0].keys())
    assert_close(remote.scan(momenta, iter(POINTS)).me[:, 3], expected)
    assert_close(terms.at(POINTS[3:4])[:, 0], expected)
    difference = terms.at(np.array([[174.0], [172.0]])) @ [0.5, -0.5]  # exact for a quadratic
    np.testing.assert_allclose(remote.gradient(momenta, ["ymt", "MH"]).gradient[:, 0], difference, atol=1e-12)


def test_a_caller_without_the_client(service, local, remote, momenta):
    path, points = f"/v1/bridges/{remote.id}", json.dumps(POINTS[:12])
    expected = local.scan(momenta[:5], POINTS[:12]).me.tolist()
    plain, carrying = batch(momenta[:5]), batch(momenta[:5], {"sigmakin.points": points})
    assert (
        call(service.url, f"{path}/scan?points={quote(points)}", plain).table()["me"].to_pylist() == expected
    )
    assert call(service.url, f"{path}/scan", carrying).table()["me"].to_pylist() == expected
    table = call(service.url, f"{path}/polynomial?names=ymt", plain).table()
    told = json.loads(table.schema.metadata[b"sigmakin.parameters"])
    assert (told, table.column_names) == ({"names": ["ymt"], "powers": [[0], [1], [2]]}, ["coefficients"])
    for tail, body, words in (
        ("scan", plain, "give `points` once"),
        ("scan?points=[]", carrying, "give `points` once"),
        ("scan?points=[1]", plain, "points: "),
        ("gradient", plain, "names"),
        ("gradient?names=ymt", batch(momenta[:5], rndhel=np.zeros(5)), "does not take the column rndhel"),
    ):
        refusal = call(service.url, f"{path}/{tail}", body)
        assert refusal.status == 422 and words in refusal.json()["detail"], tail


@pytest.mark.parametrize(
    ("verb", "given", "words"),
    [
        ("polynomial", ["MH"], "MH"),
        ("polynomial", "ymt", "give a list"),
        ("gradient", ["ymt,MH"], "ymt,MH"),
        ("scan", {"ymt": 1}, "give a list"),
        ("scan", [{"ymt": 1}, {"MT": 170}], "point 1: "),
        ("scan", [{"ymt": np.nan}], "ymt"),
    ],
)
def test_bad_parameters_are_refused_alike(local, remote, momenta, verb, given, words):
    for bridge in (local, remote):
        with pytest.raises(ParameterError, match=words):
            getattr(bridge, verb)(momenta, given)


def test_an_auto_width_is_not_taken_for_its_value(service, client, backend):
    process, points = "e+ e- > mu+ mu-", [{"MZ": 100.0}]
    local = sigmakin.Bridge(process, parameters={"WZ": "Auto"}, backend=backend)
    momenta, _ = local.flat_momenta(3, 100.0)
    fixed = client.bridge(process, parameters={"WZ": local.resolved.point.external["WZ"]})
    auto = client.bridge(process, parameters={"WZ": "Auto"})
    assert fixed.id == auto.id
    assert_identical(auto.scan(momenta, points), local.scan(momenta, points))
    assert (fixed.scan(momenta, points).me > 1.1 * auto.scan(momenta, points).me).all()
    assert service.log().count(f"computing the widths for {process!r}") >= 2  # the bridge's, and the scan's
    refusal = call(service.url, f"/v1/bridges/{auto.id}/gradient?names=MZ", batch(momenta))
    assert "both with an Auto width" in refusal.json()["detail"]


def test_replies_are_bounded_and_sliced(stock_server, local, momenta, monkeypatch):
    monkeypatch.setattr(long_batches, "STEP_SECONDS", 0)
    points = [{"ymt": float(value)} for value in range(100)]
    with stock_server(max_body_bytes=400_000) as url:
        bridge = Client(url).bridge(PROCESS)
        refusal = call(
            url, f"/v1/bridges/{bridge.id}/scan?points={quote(json.dumps(points))}", batch(momenta)
        )
        assert refusal.status == 413 and "the limit is 500 events" in refusal.json()["detail"]
        assert_identical(bridge.scan(momenta, points), local.scan(momenta, points))


def test_the_example_finds_its_coefficient(capsys):
    example = runpy.run_path(str(ROOT / "examples" / "fit_coefficient.py"))
    example["main"]()
    _, _, kappa, _, error, *_ = capsys.readouterr().out.splitlines()[-1].split()
    assert abs(float(kappa) - example["TRUE_KAPPA"]) < 3 * float(error) < 0.15
