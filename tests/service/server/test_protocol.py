"""HTTP as clients really speak it."""

import re
import subprocess
import sys

import pytest
from numpy.testing import assert_array_equal

from service.wire import answer, batch, call, connect, eventually, head, metric

IMPATIENT = """
import sigmakin_service.cli, sigmakin_service.server.transport.protocol
sigmakin_service.server.transport.protocol.IDLE_SECONDS = 0.5
sigmakin_service.cli.main(["serve", "--port", "0"])
"""


@pytest.fixture
def path(remote_tops):
    return f"/v1/bridges/{remote_tops.id}/sequence"


def test_one_connection_carries_bodies_of_every_size(service, path, top_events):
    momenta, _, me = top_events
    with connect(service.url) as connection:
        for rows in (1, 12_000, 255, 2000, 12_000, 3):
            body = batch(momenta[:rows])
            connection.sendall(head(path, len(body)) + body)
            assert_array_equal(answer(connection).table()["me"], me[:rows])


def test_pipelined_requests_are_answered_in_order(service, path, top_events):
    bodies = [batch(top_events[0][:rows]) for rows in (300, 1, 2, 12_000, 5)]
    requests = [head(path, len(body), f"X-Request-Id: r{n}\r\n") + body for n, body in enumerate(bodies)]
    with connect(service.url) as connection:
        connection.sendall(b"".join(requests) + b"GET /healthz HTTP/1.0\r\n\r\n")
        replies = connection.makefile("rb").read()
    assert re.findall(rb"x-request-id: (r\d)", replies) == [b"r0", b"r1", b"r2", b"r3", b"r4"]
    assert replies.count(b"HTTP/1.1 200 OK") == 6


def test_a_chunked_upload(service, path, top_events):
    body = batch(top_events[0][:1000])
    chunks = (body[start : start + 50_001] for start in range(0, len(body), 50_001))
    assert_array_equal(call(service.url, path, chunks).table()["me"], top_events[2][:1000])


def test_curl_waits_for_an_invitation_and_offers_an_upgrade(service, path, top_events):
    body = batch(top_events[0])
    with connect(service.url) as connection:
        connection.sendall(
            head(path, len(body), "Expect: 100-continue\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n")
        )
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert_array_equal(answer(connection).table()["me"], top_events[2])


def test_a_huge_declared_body_is_refused_before_it_is_sent(service, path):
    with connect(service.url) as connection:
        connection.sendall(head(path, 10**15))
        assert answer(connection).status == 413


def test_an_early_refusal_reaches_a_client_that_is_still_sending(service, path):
    assert call(service.url, f"{path}?bad=1", bytes(30 << 20)).status == 422


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (b"hello\r\n\r\n", 400),
        (b"POST /v1/bridges HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
        (b"POST /v1/bridges HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (b"GET /healthz HTTP/1.1\r\nCookie: " + b"x" * 50_000, 431),
    ],
    ids=["no request line", "two lengths", "length and chunks", "endless header"],
)
def test_bad_http(service, request_, status):
    with connect(service.url) as connection:
        connection.sendall(request_)
        assert answer(connection).json()["status"] == status


def test_connections_that_finish_no_request_or_take_no_reply_are_closed(remote_tops):
    with subprocess.Popen([sys.executable, "-c", IMPATIENT], stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            call(url, "/v1/bridges", {"process": "g g > t t~"})
            large = f"/v1/bridges/{remote_tops.id}/flat_momenta?events=300000&energy=1500"
            with connect(url) as silent, connect(url) as deaf:
                silent.sendall(b"GET /hea")
                deaf.sendall(f"GET {large} HTTP/1.1\r\n\r\n".encode())
                eventually(lambda: metric(url, "sigmakin_requests_total", route="flat_momenta") == 1)
                assert len(deaf.makefile("rb").read()) < 300_000 * 136
                assert silent.recv(1) == b""
        finally:
            process.kill()


@pytest.mark.parametrize("size", [100_000, 5_000_000])
def test_an_abandoned_upload_frees_its_place(service, path, size):
    gone = metric(service.url, "sigmakin_requests_total", status="499")
    with connect(service.url) as connection:
        connection.sendall(head(path, size) + bytes(50_000))
        eventually(lambda: metric(service.url, "sigmakin_queue_bytes") == size)
    eventually(lambda: metric(service.url, "sigmakin_queue_bytes") == 0)
    assert metric(service.url, "sigmakin_requests_total", status="499") == gone + 1
