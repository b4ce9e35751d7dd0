"""A service with a token and tight limits."""

import json
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pytest

import sigmakin
from service.wire import answer, arrow, batch, call, connect, fixed_lists, head
from sigmakin.errors import ComplexityError
from sigmakin_service import Client
from sigmakin_service.errors import TooLargeError, UnauthorizedError
from sigmakin_service.local import LocalService

TOKEN = "correct-horse"
BEARER = f"Authorization: Bearer {TOKEN}\r\n"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def guarded(remote_tops):  # that fixture has compiled the one process that this service has time for
    flags = "--max-body-bytes 2M --max-queue-bytes 4M --max-rows 20000 --max-bridges 2 --upload-timeout 1"
    environment = {"SIGMAKIN_TOKEN": TOKEN, "SIGMAKIN_LOG_LEVEL": "debug", "SIGMAKIN_COMPILE_TIMEOUT": "0.05"}
    with LocalService(*flags.split(), environment=environment) as running:
        yield running


@pytest.fixture(scope="module")
def trusted(guarded):
    with Client(guarded.url, token=TOKEN) as connected:
        yield connected


@pytest.fixture(scope="module")
def path(trusted):
    return f"/v1/bridges/{trusted.bridge('g g > t t~').id}/sequence"


def test_only_the_probes_are_open(guarded, path):
    assert [call(guarded.url, probe).status for probe in ("/healthz", "/readyz")] == [200, 200]
    for closed in ("/metrics", "/openapi.json", "/docs", "/v1/bridges", "/healthz/../metrics", path):
        refusal = call(guarded.url, closed, headers={"Authorization": "Bearer wrong"})
        assert (refusal.status, refusal.headers["WWW-Authenticate"]) == (401, "Bearer")
    with pytest.raises(UnauthorizedError):
        Client(guarded.url).bridge("g g > t t~")


def test_logs_are_json_with_request_ids_and_no_token(guarded):
    call(guarded.url, f"/v1/bridges/{TOKEN}?token={TOKEN}", headers=HEADERS | {"X-Request-Id": "mine-1"})
    entries = [json.loads(line) for line in guarded.log().splitlines()]
    assert 404 in [entry["status"] for entry in entries if entry.get("request_id") == "mine-1"]
    assert TOKEN not in guarded.log()


def test_size_limits(guarded, trusted, path):
    inflating = arrow(pa.table({"momenta": fixed_lists(np.zeros((19_000, 16)))}), compression="zstd")
    endless_chunks = (bytes(1 << 20) for _ in range(3))
    for body in (inflating, endless_chunks, batch(np.zeros((20_001, 16), np.float32))):
        assert call(guarded.url, path, body, HEADERS).status == 413
    with pytest.raises(TooLargeError, match="2097152"):
        trusted.bridge("g g > t t~").unweight(np.zeros((19_000, 16)))


def test_stalled_uploads_fill_the_queue_until_they_time_out(guarded, trusted, path, top_events):
    with ExitStack() as stack:
        stalled = [stack.enter_context(connect(guarded.url)) for _ in range(3)]
        for connection, size in zip(stalled, (2_000_000, 2_000_000, 190_000), strict=True):
            connection.sendall(head(path, size, BEARER + "Expect: 100-continue\r\n"))
            assert b"100 Continue" in connection.recv(100)  # so it has been admitted
        refusal = call(guarded.url, path, batch(top_events[0][:100]), HEADERS)
        assert (refusal.status, refusal.headers["Retry-After"]) == (429, "1")
        assert call(guarded.url, "/healthz").status == 200
        assert len(trusted.bridge("g g > t t~").sequence(top_events[0][:100]).me) == 100  # by retrying
        assert [answer(connection).status for connection in stalled] == [408] * 3


def test_the_least_recently_used_bridge_goes_first(guarded, trusted, top_events):
    momenta = top_events[0][:2]
    first, second = (trusted.bridge("g g > t t~", parameters={"aS": value}) for value in (0.1, 0.2))
    expected = second.sequence(momenta).me
    first.sequence(momenta)
    third = trusted.bridge("g g > t t~", parameters={"aS": 0.3})
    assert [each["id"] for each in call(guarded.url, "/v1/bridges", None, HEADERS).json()] == [
        first.id,
        third.id,
    ]
    revived = call(guarded.url, f"/v1/bridges/{second.id}/sequence", batch(momenta), HEADERS)
    assert revived.table()["me"].to_pylist() == expected.tolist()


def test_widths_and_later_parts_are_computed_under_the_same_caps(trusted):
    with pytest.raises(ComplexityError, match=r"computing the widths.*--compile-timeout"):
        trusted.bridge("g g > t t~", parameters={"WT": "Auto"})
    # No other test takes this process, so only its sums are in the cache.
    momenta, _ = sigmakin.Bridge("z > s s~").flat_momenta(2)
    bridge = trusted.bridge("z > s s~")
    assert bridge.sequence(momenta).me.all()
    for call_that_compiles in (bridge.channels, lambda: bridge.unweight(momenta)):
        with pytest.raises(ComplexityError, match=r"compiling.*--compile-timeout"):
            call_that_compiles()


def test_a_compilation_is_cut_off_in_time(trusted):
    with pytest.raises(ComplexityError, match="--compile-timeout"):
        trusted.bridge("g g > b b~ g g g")
