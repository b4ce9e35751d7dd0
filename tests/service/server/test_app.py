"""The app under a stock ASGI server, in this process so that faults can be put in."""

import json
import threading
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from numpy.testing import assert_array_equal

import sigmakin
from service.wire import batch, call, connect, eventually, head, metric
from sigmakin.errors import DeviceError, DeviceMemoryError
from sigmakin_service import Client, Settings, create_app
from sigmakin_service.errors import TooLargeError
from sigmakin_service.server import jobs, metrics


@pytest.fixture
def url(stock_server):
    with stock_server(lanes=1) as address:
        yield address


@pytest.fixture
def path(remote_tops):
    return f"/v1/bridges/{remote_tops.id}/sequence"


def test_a_preloaded_bridge_gives_the_same_answers(url, path, top_events, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_PROCESS_LABELS", 0)
    momenta, _, me = top_events
    assert_array_equal(call(url, path, batch(momenta)).table()["me"], me)
    assert metric(url, "sigmakin_events_total", process="other") == len(me)
    assert_array_equal(Client(url).bridge("g g > t t~").unweight(momenta, max_weight=1e-99).momenta, momenta)


def test_generation_in_slices_gives_the_events_of_one_call(url, remote_tops, monkeypatch):
    order = {"energy": 1500.0, "events": 5000, "seed": 2, "first_event": 9}
    expected = remote_tops.generate(**order)
    monkeypatch.setattr(jobs, "SLICE_SECONDS", 0)
    monkeypatch.setattr("sigmakin.generation.sampler._CHUNK_SECONDS", 0)
    bridge = Client(url).bridge("g g > t t~")
    sliced = bridge.generate(**order)
    assert_array_equal([sliced.index, sliced.weight], [expected.index, expected.weight])
    assert vars(sliced.summary) == pytest.approx(vars(expected.summary), rel=1e-12)
    with pytest.raises(TooLargeError, match="first_event"):
        bridge.generate(energy=1500.0, events=10**9, max_weight=1e-9)


def test_queued_work_is_dropped_when_its_client_leaves(url, path, top_events, monkeypatch):
    entered, released = threading.Event(), threading.Event()
    launches, run = [], sigmakin.Bridge.run

    def held(bridge, requests):
        launches.append(len(requests))
        entered.set()
        released.wait(60)
        return run(bridge, requests)

    monkeypatch.setattr(sigmakin.Bridge, "run", held)
    body = batch(top_events[0][:5000])  # too many rows to run on the event loop
    with connect(url) as running:
        running.sendall(head(path, len(body)) + body)
        assert entered.wait(60)
        with connect(url) as leaving:
            leaving.sendall(head(path, len(body)) + body)
            eventually(lambda: metric(url, "sigmakin_queue_waiting") == 1)
        eventually(lambda: metric(url, "sigmakin_queue_waiting") == 0)
        released.set()
        assert b"200 OK" in running.recv(100)
    assert launches == [1]


def test_faults_of_the_engine(url, path, top_events, monkeypatch):
    body = batch(top_events[0][:10])
    for fault, status, probes in (
        (DeviceMemoryError("no room"), 503, 200),
        (KeyError("private"), 500, 200),
        (DeviceError("fell off the bus"), 503, 503),
    ):

        def fail(*_, fault=fault):
            raise fault

        monkeypatch.setattr(sigmakin.Bridge, "run", fail)
        answer = call(url, path, body)
        monkeypatch.undo()
        assert answer.json()["status"] == status
        assert b"private" not in answer.body
        assert [call(url, probe).status for probe in ("/healthz", "/readyz")] == [probes] * 2
        assert call(url, path, body).status == probes
    assert metric(url, "sigmakin_failed") == 1


@pytest.mark.parametrize(
    ("address", "anonymous", "status"),
    [("192.0.2.1", False, 401), ("192.0.2.1", True, 200), ("127.0.0.1", False, 200)],
)
def test_without_a_token_only_loopback_is_served(address, anonymous, status):
    app = create_app(Settings(backend="cpu", allow_anonymous=anonymous))
    with TestClient(app, base_url=f"http://{address}") as direct:  # it calls the app, and opens no socket
        assert [direct.get(path).status_code for path in ("/v1/bridges", "/healthz")] == [status, 200]


def test_the_exported_openapi_document_is_current():
    exported = Path(__file__).parents[3] / "openapi" / "openapi.json"
    assert json.loads(exported.read_bytes()) == create_app(Settings()).openapi(), (
        "openapi/README.md says how to export it"
    )
