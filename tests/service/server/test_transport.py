"""The edges of HTTP, side by side with stock uvicorn, and connections at the limit on open files."""

import json
import re
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from numpy.testing import assert_array_equal

from service.wire import answer, batch, call, connect, eventually, head, metric

BRIDGE = b'{"process": "g g > t t~"}'
PROBE = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
POST = b"POST /v1/bridges HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"
CHUNKS = b"5;note=1\r\n%b\r\n%x\r\n%b\r\n0\r\n" % (BRIDGE[:5], len(BRIDGE) - 5, BRIDGE[5:])
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
FEW_FILES = """
import resource, sys, sigmakin_service.cli
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
sigmakin_service.cli.main(["serve", "--port", "0", *sys.argv[1:]])
"""


def tls_greeting():
    sent = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), sent, server_hostname="x").do_handshake()
    return sent.read()


# uvicorn has two parsers. Each case names the one that we agree with, where they differ.
CASES = {
    "chunks": (POST + CHUNKED + CHUNKS + b"\r\n", 200, "httptools"),
    "trailers": (POST + CHUNKED + CHUNKS + b"X-Sum: 1\r\n\r\n", 200, "httptools"),
    "chunks and an upgrade": (POST + UPGRADE + CHUNKED + CHUNKS + b"\r\n", 200, "h11"),
    "a length and an upgrade": (POST + UPGRADE + b"Content-Length: 25\r\n\r\n" + BRIDGE, 200, "h11"),
    "a bad chunk size": (POST + CHUNKED + b"zz\r\nhello\r\n0\r\n\r\n", 400, "httptools"),
    "a chunk that overruns": (POST + CHUNKED + b"2\r\nhello\r\n0\r\n\r\n", 400, "httptools"),
    "an unknown coding": (POST + b"Transfer-Encoding: gzip\r\n\r\nabc", 400, "httptools"),
    "bare LF": (b"GET /healthz HTTP/1.1\nHost: x\n\n", 400, "httptools"),
    "a bare LF at the end": (b"GET /healthz HTTP/1.1\r\nHost: x\r\n\n", 400, "httptools"),
    "empty lines first": (b"\r\n\r\n" + PROBE, 200, "httptools"),
    "TLS": (tls_greeting(), 400, "httptools"),
    "HTTP/2": (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400, "httptools"),
    "a line that is no request": (b"hello\n", 400, "httptools"),
    "a space before the colon": (b"GET /healthz HTTP/1.1\r\nHost : x\r\n\r\n", 400, "httptools"),
    "a negative length": (POST + b"Content-Length: -1\r\n\r\n", 400, "httptools"),
    "an absolute target": (b"GET http://x/healthz HTTP/1.1\r\nHost: x\r\n\r\n", 200, "httptools"),
    "HTTP/1.0": (b"GET /healthz HTTP/1.0\r\n\r\n", 200, "httptools"),
    "a body with GET": (PROBE[:-2] + b"Content-Length: 2\r\n\r\nab", 200, "httptools"),
    "a wrong method": (PROBE.replace(b"GET", b"PUT"), 405, "httptools"),
}


@pytest.fixture(scope="module")
def stock(stock_server):
    with stock_server("httptools", "uvloop") as fast, stock_server("h11") as plain:
        yield {"httptools": fast, "h11": plain}


def status_of(url, *pieces):
    with connect(url) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for piece in pieces:
            connection.sendall(piece)
        return answer(connection).status


@pytest.mark.parametrize("case", CASES)
def test_the_answer_is_that_of_stock_uvicorn(service, stock, case):
    request, status, parser = CASES[case]
    assert status_of(stock[parser], request) == status
    assert status_of(service.url, request) == status
    assert status_of(service.url, *(bytes([byte]) for byte in request)) == status


@pytest.mark.parametrize("rows", [1, 1000, 12_000])
def test_a_client_that_half_closes_gets_every_reply(service, remote_tops, top_events, rows):
    body = batch(top_events[0][:rows])
    request = head(f"/v1/bridges/{remote_tops.id}/sequence", len(body)) + body
    with connect(service.url) as single, connect(service.url) as pipelined:
        for connection, sent in ((single, request), (pipelined, request + PROBE + request)):
            connection.sendall(sent)
            connection.shutdown(socket.SHUT_WR)
        assert_array_equal(answer(single).table()["me"], top_events[2][:rows])
        assert single.recv(1) == b""
        assert re.findall(rb"H*TTP/1\.1 \d+", pipelined.makefile("rb").read()) == [b"HTTP/1.1 200"] * 3


def test_a_client_that_half_closes_within_its_body_is_dropped(service, remote_tops):
    with connect(service.url) as connection:
        connection.sendall(head(f"/v1/bridges/{remote_tops.id}/sequence", 1000) + bytes(10))
        connection.shutdown(socket.SHUT_WR)
        assert b"HTTP/1.1 ".startswith(connection.makefile("rb").read())
    eventually(lambda: metric(service.url, "sigmakin_queue_requests") == 0)


def test_a_job_outlives_a_half_close_but_not_its_client(service, remote_tops):
    body = json.dumps({"energy": 1500, "events": 1 << 24}).encode()
    path = f"/v1/bridges/{remote_tops.id}/adapt"
    gone = metric(service.url, "sigmakin_requests_total", status="499")
    with connect(service.url) as connection:
        connection.sendall(head(path, len(body), "Content-Type: application/json\r\n") + body)
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b"H"
        eventually(lambda: metric(service.url, "sigmakin_long_jobs") == 1)
    eventually(lambda: metric(service.url, "sigmakin_long_jobs") == 0)
    assert metric(service.url, "sigmakin_requests_total", status="499") == gone + 1


@contextmanager
def with_few_files(*flags):
    with subprocess.Popen(
        [sys.executable, "-c", FEW_FILES, *flags], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            yield child.stdout.readline().split()[-1]
        finally:
            child.kill()


def test_at_the_limit_on_open_files_probes_answer_and_overload_is_429(remote_tops, top_events):
    path, body = f"/v1/bridges/{remote_tops.id}/sequence", batch(top_events[0])
    with with_few_files() as url, ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(connect(url))
        assert call(url, "/healthz").status == 200
        assert call(url, "/v1/bridges", json.loads(BRIDGE)).status == 200
        assert_array_equal(call(url, path, body).table()["me"], top_events[2])

        first_lines = []
        for _ in range(300):  # uploads that stall
            connection = stack.enter_context(connect(url))
            connection.sendall(head(path, 1000, "Expect: 100-continue\r\n"))
            first_lines.append(connection.recv(12))
        assert set(first_lines) == {b"HTTP/1.1 100", b"HTTP/1.1 429"}
        assert [call(url, probe).status for probe in ("/healthz", "/readyz", "/metrics")] == [200] * 3
        assert metric(url, "sigmakin_queue_pressure") == 1


def test_handshakes_that_never_begin_make_room_too(certificate):
    cert, key = certificate
    with with_few_files("--tls-cert", cert, "--tls-key", key) as url, ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(connect(url))
        tls = ssl.create_default_context(cafile=cert)
        with tls.wrap_socket(connect(url), server_hostname="127.0.0.1") as connection:
            connection.sendall(PROBE)
            assert answer(connection).status == 200
