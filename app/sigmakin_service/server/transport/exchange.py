"""One request and its reply, between HTTP/1.1 and ASGI."""

import asyncio
from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import unquote

import httptools
from starlette.types import Message

from sigmakin_service.errors import NotHttpError
from sigmakin_service.server.transport.inbox import INBOX_BYTES, Inbox
from sigmakin_service.server.transport.outbox import Outbox

STATUS_LINES = {
    status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode() for status in HTTPStatus
}


class _Parsed:
    """What httptools calls back with."""

    def __init__(self) -> None:
        self.url = b""
        self.headers: list[tuple[bytes, bytes]] = []
        self.chunks: list[bytes] = []
        self.complete = False

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip()))

    def on_body(self, chunk: bytes) -> None:
        if not self.complete:
            self.chunks.append(chunk)

    def on_message_complete(self) -> None:
        self.complete = True


class Exchange:
    """One request and its reply, as ASGI's `receive` and `send`."""

    def __init__(
        self, head: memoryview, inbox: Inbox, outbox: Outbox, common_headers: Sequence[tuple[bytes, bytes]]
    ) -> None:
        """Raises HttpParserError or ValueError for a head that is not HTTP."""
        self._inbox, self._outbox, self._common_headers = inbox, outbox, common_headers
        parsed = _Parsed()
        parser = httptools.HttpRequestParser(parsed)
        try:  # noqa: SIM105 (contextlib.suppress costs a microsecond)
            parser.feed_data(head)
        except httptools.HttpParserUpgrade:
            pass  # an offer that a server may ignore
        url, headers, version = (
            httptools.parse_url(parsed.url),
            dict(parsed.headers),
            parser.get_http_version(),
        )
        if (method := parser.get_method().decode()) == "PRI":
            raise ValueError("this is how HTTP/2 begins")
        raw_path = url.path or b"/"
        self.scope = {
            "http_version": version,
            "method": method,
            "path": unquote(raw_path.decode("ascii")),
            "raw_path": raw_path,
            "query_string": url.query or b"",
            "headers": parsed.headers,
        }
        self._chunked = b"transfer-encoding" in headers
        if self._chunked:  # a parser of its own, since one that was offered an upgrade reads no body
            self._body = _Parsed()
            self._body_parser = httptools.HttpRequestParser(self._body)
            coding = headers[b"transfer-encoding"]
            self._body_parser.feed_data(b"POST / HTTP/1.1\r\ntransfer-encoding: %b\r\n\r\n" % coding)
        self._owes_continue = version == "1.1" and headers.get(b"expect", b"").lower() == b"100-continue"
        self.remaining = int(headers.get(b"content-length", 0))
        self.received = not (self.remaining or self._chunked)
        # The parser of a chunked body may swallow the start of the next request.
        self.keep_alive = (
            version == "1.1" and not self._chunked and b"close" not in headers.get(b"connection", b"").lower()
        )
        self.is_replying = self.replied = self._delivered = False
        self._head = b""

    async def read_into(self, target: memoryview, seconds: float) -> None:
        """Fill a buffer of the size that Content-Length declares, or raise TimeoutError."""
        if self._owes_continue:
            await self._invite_body()
        await self._inbox.read_into(target, seconds)
        self.remaining = 0
        self.received = self._delivered = True

    async def receive(self) -> Message:
        if self._delivered:
            await asyncio.Future()  # a lost connection cancels the task instead
        if self._owes_continue:
            await self._invite_body()
        body = b""
        if self._chunked:
            body = self._unchunk(await self._inbox.read(INBOX_BYTES))
        elif self.remaining:
            body = await self._inbox.read(self.remaining)
            self.remaining -= len(body)
            self.received = not self.remaining
        self._delivered = self.received
        return {"type": "http.request", "body": body, "more_body": not self.received}

    def _unchunk(self, data: bytes) -> bytes:
        try:
            self._body_parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            if not self._body.complete:
                raise NotHttpError(f"the chunks of the body are not valid HTTP/1.1: {error}") from None
        body, self.received = b"".join(self._body.chunks), self._body.complete
        self._body.chunks.clear()
        self._body.headers.clear()  # trailers are dropped
        return body

    async def _invite_body(self) -> None:
        self._owes_continue = False
        await self._outbox.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    async def send(self, message: Message) -> None:
        """The app gives every reply a Content-Length. The head waits, to leave with the first of the body."""
        if message["type"] == "http.response.start":
            headers = (*self._common_headers, *message["headers"])
            lines = b"\r\n".join(map(b": ".join, headers))
            last = b"\r\n\r\n" if self.keep_alive and self.received else b"\r\nconnection: close\r\n\r\n"
            self._head = STATUS_LINES[message["status"]] + lines + last
            return
        body = b"" if self.scope["method"] == "HEAD" else message.get("body", b"")
        self.is_replying = True
        await self._outbox.write(self._head + body)
        self._head = b""
        self.replied = not message.get("more_body")
