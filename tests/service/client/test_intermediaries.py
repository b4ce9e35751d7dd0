"""Replies that proxies and other servers give, from a scripted server on loopback."""

import contextlib
import http.client
import socketserver
import threading

import numpy as np
import pytest

from service.wire import batch
from sigmakin.errors import CompilerError
from sigmakin_service import Client
from sigmakin_service.client import redirects
from sigmakin_service.client.connection import Address, Reply
from sigmakin_service.errors import ServiceError, UnauthorizedError

PAGE = b"<html><head><title>Sign in</title></head><body>Who are you?</body></html>"


def reply(status=200, body=b"[]", **headers):
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} X\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body


@pytest.fixture
def scripted():
    """Starts a server that gives these replies in turn. Gives its URL and a list of the requests it gets."""
    with contextlib.ExitStack() as stack:

        def start(*replies):
            script, seen = iter(replies), []

            class Handler(socketserver.StreamRequestHandler):
                def handle(self):
                    while line := self.rfile.readline():
                        headers = http.client.parse_headers(self.rfile)
                        body = self.rfile.read(int(headers["Content-Length"]))
                        seen.append((line.decode().split()[:2], headers["Authorization"], body))
                        self.wfile.write(sent := next(script))
                        if not sent.startswith(b"HTTP/1.1"):
                            return

            server = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_address[1]}", seen

        yield start


@pytest.mark.parametrize(
    "sent",
    [
        b"HTTP/1.0 200 OK\r\n\r\n[]",
        b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n[]",
        b"HTTP/1.1 100 Continue\r\n\r\n" + reply(),
        b"HTTP/1.1 103 Early Hints\r\nContent-Type: text/html\r\n\r\nHTTP/1.1 102 Processing\r\n\r\n"
        + reply(),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n[\r\n1\r\n]\r\n0\r\n\r\n",
    ],
    ids=["1.0 until the close", "1.0 with a length", "100", "103 and 102", "chunks"],
)
def test_every_framing_is_read_at_the_first_attempt(scripted, sent):
    url, seen = scripted(sent, sent)
    with Client(url, retry_for=0) as client:
        assert client.models() == client.models() == []
    assert len(seen) == 2


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_keeps_the_method_and_the_body_and_the_token_only_within_its_origin(scripted, status):
    other, seen_by_other = scripted(reply(status, Location="/again"), reply())
    url, seen = scripted(reply(status, Location="../moved?a=1"), reply(status, Location=f"{other}/there"))
    assert Client(url, token="secret").request("POST", "/v1/bridges", [b"{}"]).json() == []
    assert seen == [(["POST", path], "Bearer secret", b"{}") for path in ("/v1/bridges", "/moved?a=1")]
    assert seen_by_other == [(["POST", path], None, b"{}") for path in ("/there", "/again")]


def test_another_origin_that_wants_the_token_is_named(scripted):
    other, _ = scripted(reply(401))
    url, _ = scripted(reply(308, Location=other))
    with pytest.raises(UnauthorizedError, match=f"redirects to {other.removeprefix('http://')}"):
        Client(url, token="secret").models()


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (reply(body=PAGE, Content_Type="text/html; charset=utf-8"), "HTML page.*Sign in Who are you"),
        (reply(body=PAGE), "not JSON.*Sign in"),
        (reply(body=b'{"hello": 1}'), "not a sigmakin service"),
        (reply(403, PAGE, Content_Type="text/html"), "status 403: Sign in"),
        (reply(302, Location="/login"), "'/login' with status 302, which drops the request's body"),
        (reply(308), "cannot be followed"),
        (reply(308, Location="file:///x"), "cannot be followed"),
        (reply(308, Location="/v1/bridges"), "more than 5 times"),
        (b"SSH-2.0-Server\r\n", "not HTTP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_reply_of_the_service_is_named_and_not_taken_for_an_outage(scripted, sent, message):
    url, _ = scripted(*[sent] * 6)
    with pytest.raises(ServiceError, match=message) as caught:
        Client(url, retry_for=0).bridge("g g > t t~")
    assert type(caught.value) is ServiceError


def test_a_reply_that_was_cut_short_gives_no_result(scripted):
    created = b'{"id": "1", "process": "", "warnings": [], "subprocesses": []}'
    url, _ = scripted(reply(body=created), b"HTTP/1.0 200 OK\r\n\r\n" + batch(np.ones((9, 4)))[:-20])
    with pytest.raises(ServiceError, match="cut short"):
        Client(url).bridge("g g > t t~").flat_momenta(9)


def test_a_redirect_never_gives_up_encryption():
    moved = Reply()
    moved.status, moved.headers = 308, {b"location": b"http://localhost/x"}
    with pytest.raises(ServiceError, match="give up encryption"):
        redirects.redirected(moved, "GET", Address.parse("https://localhost"), "/")


@pytest.mark.parametrize(
    ("asked", "seconds"),
    [
        ("7", 7),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 7),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 7),
        ("Sun Nov  6 08:49:37 1994", 7),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0.02),
        ("soon", 0.02),
    ],
)
def test_retry_after_is_a_number_or_a_date_by_the_servers_clock(scripted, monkeypatch, asked, seconds):
    pauses = []
    monkeypatch.setattr("sigmakin_service.client.client.time.sleep", pauses.append)
    url, _ = scripted(reply(429, Retry_After=asked, Date="Sun, 06 Nov 1994 08:49:30 GMT"), reply())
    assert Client(url).models() == []
    assert seconds <= max(pauses) <= 1.5 * seconds


def test_a_proxys_500_is_retried_and_the_services_own_is_not(scripted):
    problem = b'{"error": "CompilerError", "detail": "the compiler died"}'
    own = reply(500, problem, Content_Type="application/problem+json")
    url, seen = scripted(reply(500, b"Internal Server Error", Content_Type="text/plain"), reply(), own)
    with Client(url) as client:
        assert client.models() == []
        with pytest.raises(CompilerError, match="the compiler died"):
            client.models()
    assert len(seen) == 3
