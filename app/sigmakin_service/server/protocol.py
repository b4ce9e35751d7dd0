"""An HTTP/1.1 protocol for uvicorn that lets the app choose where a body lands.

uvicorn's own protocols copy a body three times on its way to the app. This one offers an ASGI
extension, READ_INTO, with which the kernel writes it straight into the app's buffer. It also cancels
the app's task when the client has gone, and closes connections that idle or do not take their reply.
"""

import asyncio
import contextlib
import json
import logging
import math
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any, cast
from urllib.parse import unquote

import httptools
from starlette.types import Message
from uvicorn.config import Config
from uvicorn.server import ServerState

from sigmakin_service.server import logs, problems
from sigmakin_service.server.bodies import READ_INTO

INBOX_BYTES = 1 << 15  # the limit of a request's head, and the most of a batch that is copied twice
THREADED_BYTES = 1 << 20  # from here on a thread of its own copies faster than the event loop has time to
LINGER_SECONDS = 10  # for a refused client to finish sending, so that it gets the reply and not a reset

_READER_THREADS = 32
_readers = ThreadPoolExecutor(_READER_THREADS, "sigmakin-receive")
_idle_readers = threading.Semaphore(_READER_THREADS)
_STATUS_LINES = {
    status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode() for status in HTTPStatus
}


class HttpProtocol(asyncio.BufferedProtocol):
    """One connection. Bytes gather in an inbox unless a request has named a target for them."""

    def __init__(
        self, config: Config, server_state: ServerState, app_state: dict[str, Any], **_: Any
    ) -> None:
        self.server_state = server_state
        self._app = config.loaded_app
        self._app_state = app_state
        self._patience = config.timeout_keep_alive
        self._loop = asyncio.get_running_loop()
        self._inbox = bytearray(INBOX_BYTES)
        self._inbox_view = memoryview(self._inbox)
        self._start = self._end = 0
        self._target: memoryview | None = None
        self._target_deadline = math.inf
        self._arrival: asyncio.Future[None] | None = None
        self._drained: asyncio.Future[None] | None = None
        self._reading = True
        self._discarding = False
        self._exchange: Exchange | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.server_state.connections.add(cast(Any, self))
        self._encrypted = transport.get_extra_info("sslcontext") is not None
        self._descriptor = transport.get_extra_info("socket").fileno()
        peer = transport.get_extra_info("peername")
        self._scope = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "scheme": "https" if self._encrypted else "http",
            "client": peer[:2] if isinstance(peer, tuple) else None,
            "root_path": "",
        }
        self._deadline = time.monotonic() + self._patience
        self._check_deadline()

    def connection_lost(self, error: Exception | None) -> None:
        self.server_state.connections.discard(cast(Any, self))
        self._watchdog.cancel()
        if self._exchange and not self._exchange.replied:
            self._task.cancel()
            self._task.add_done_callback(self.server_state.tasks.discard)  # it may never have begun

    def shutdown(self) -> None:
        """uvicorn's call to close as soon as no request is under way."""
        if self._exchange:
            self._exchange.keep_alive = False
        else:
            self.transport.close()

    def _check_deadline(self) -> None:
        """Once a second, which is cheaper than a timer for each request."""
        self._watchdog = self._loop.call_later(1, self._check_deadline)
        now = time.monotonic()
        if now > self._deadline:
            self.transport.abort()
        elif self._target and now > self._target_deadline and self._arrival and not self._arrival.done():
            self._arrival.set_exception(TimeoutError)

    def get_buffer(self, size_hint: int) -> memoryview:
        return self._target or self._inbox_view[self._end :]

    def buffer_updated(self, count: int) -> None:
        if self._target:
            self._target = self._target[count:] or None
            if self._target:
                return
        elif not self._discarding:
            self._end += count
            if self._end == INBOX_BYTES:
                self._pause_reading()
            if not self._exchange:
                self._begin_request()
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    def _pause_reading(self) -> None:
        if self._reading:
            self._reading = False
            self.transport.pause_reading()

    def _make_room(self) -> None:
        if self._start:
            self._inbox_view[: self._end - self._start] = self._inbox_view[self._start : self._end]
            self._start, self._end = 0, self._end - self._start
        if not self._reading and self._end < INBOX_BYTES and not self.transport.is_closing():
            self._reading = True
            self.transport.resume_reading()

    def _take(self, limit: int) -> memoryview:
        start, self._start = self._start, min(self._start + limit, self._end)
        return self._inbox_view[start : self._start]

    async def _wait_for_bytes(self) -> None:
        self._arrival = self._loop.create_future()
        self._make_room()
        await self._arrival

    async def read(self, limit: int) -> bytes:
        if self._start == self._end:
            await self._wait_for_bytes()
        data = bytes(self._take(limit))
        self._make_room()  # reading goes on, since that is how a closed connection shows
        return data

    async def read_into(self, target: memoryview, seconds: float) -> None:
        early = self._take(len(target))
        target[: len(early)] = early
        rest = target[len(early) :]
        plain = not (self._encrypted or self.transport.is_closing() or self.transport.get_write_buffer_size())
        if plain and 0 < len(rest) < THREADED_BYTES:
            rest = rest[self._read_arrived(rest) :]
        try:
            if len(rest) >= THREADED_BYTES and plain and _idle_readers.acquire(blocking=False):
                try:
                    async with asyncio.timeout(seconds):
                        await self._read_in_thread(rest)
                finally:
                    _idle_readers.release()
            elif rest:
                self._target, self._target_deadline = rest, time.monotonic() + seconds
                await self._wait_for_bytes()
        finally:
            self._target = None
            self._make_room()

    def _read_arrived(self, target: memoryview) -> int:
        """A small body is usually there already, which saves a round of the event loop."""
        try:
            return os.readv(self._descriptor, (target,))
        except OSError:  # nothing has come yet, or a failure that the transport will meet too
            return 0

    async def _read_in_thread(self, target: memoryview) -> None:
        """One blocking system call without the GIL. The event loop leaves the socket alone meanwhile."""
        self._pause_reading()
        twin = socket.socket(fileno=os.dup(self._descriptor))
        twin.setblocking(True)
        reading = _readers.submit(_receive_all, twin, target)
        try:
            complete = await asyncio.wrap_future(reading)
        finally:
            if not reading.done():
                with contextlib.suppress(OSError):
                    twin.shutdown(socket.SHUT_RD)
            twin.setblocking(False)  # the flag belongs to the connection, not to the descriptor
            reading.add_done_callback(lambda _: twin.close())
        if not complete:
            self.transport.abort()
            raise asyncio.CancelledError

    def pause_writing(self) -> None:
        self._drained = self._loop.create_future()
        self._deadline = time.monotonic() + self._patience

    def resume_writing(self) -> None:
        drained, self._drained = self._drained, None
        if drained and not drained.done():
            drained.set_result(None)
        if self._exchange:
            self._deadline = math.inf

    async def write(self, data: bytes) -> None:
        if self._drained:
            await self._drained
        if not self.transport.is_closing():
            self.transport.write(data)

    def _begin_request(self) -> None:
        end = self._inbox.find(b"\r\n\r\n", self._start, self._end)
        if end < 0:
            if self._end - self._start == INBOX_BYTES:
                self._refuse(431, f"the request's headers exceed {INBOX_BYTES} bytes")
            self._make_room()
            return
        try:
            exchange = Exchange(self, self._take(end + 4 - self._start))
        except (httptools.HttpParserError, ValueError):
            self._refuse(400, "the request is not valid HTTP/1.1")
            return
        self._exchange = exchange
        if not self._drained:
            self._deadline = math.inf
        self._task = self._loop.create_task(self._serve(exchange))
        self.server_state.tasks.add(self._task)

    async def _serve(self, exchange: "Exchange") -> None:
        scope = {**self._scope, **exchange.scope, "state": self._app_state.copy()}
        if exchange.remaining:
            scope["extensions"] = {READ_INTO: exchange.read_into}
        try:
            await self._app(scope, exchange.receive, exchange.send)
        except Exception as error:
            logs.log(logging.ERROR, "request failed", error, path=scope["path"])
        finally:
            self.server_state.tasks.discard(self._task)
            self._exchange = None
            self._deadline = time.monotonic() + self._patience
            if not exchange.replied:
                self.transport.abort()
            elif not exchange.received:
                self._linger()
            elif not exchange.keep_alive:
                self.transport.close()
            elif not self.transport.is_closing():
                self._begin_request()

    def _refuse(self, status: int, detail: str) -> None:
        body = json.dumps(problems.problem(status, detail, "InputError")).encode()
        head = (
            f"content-type: {problems.MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
        )
        self.transport.write(_STATUS_LINES[status] + head.encode() + body)
        self._linger()

    def _linger(self) -> None:
        self._discarding = True
        self._start = self._end = 0
        self._deadline = time.monotonic() + LINGER_SECONDS
        self._make_room()
        if not self.transport.is_closing() and self.transport.can_write_eof():
            self.transport.write_eof()


def _receive_all(connection: socket.socket, target: memoryview) -> bool:
    with contextlib.suppress(OSError):
        while target and (count := connection.recv_into(target, 0, socket.MSG_WAITALL)):
            target = target[count:]
    return not target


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

    def __init__(self, connection: HttpProtocol, head: memoryview) -> None:
        self._connection = connection
        self._parsed = parsed = _Parsed()
        self._parser = parser = httptools.HttpRequestParser(parsed)
        try:  # noqa: SIM105 (contextlib.suppress costs a microsecond)
            parser.feed_data(head)
        except httptools.HttpParserUpgrade:
            pass  # an offer that a server may ignore
        url, headers, version = (
            httptools.parse_url(parsed.url),
            dict(parsed.headers),
            parser.get_http_version(),
        )
        raw_path = url.path or b"/"
        self.scope = {
            "http_version": version,
            "method": parser.get_method().decode(),
            "path": unquote(raw_path.decode("ascii")),
            "raw_path": raw_path,
            "query_string": url.query or b"",
            "headers": parsed.headers,
        }
        self._chunked = b"transfer-encoding" in headers
        self._owes_continue = headers.get(b"expect", b"").lower() == b"100-continue"
        self.remaining = int(headers.get(b"content-length", 0))
        self.received = not (self.remaining or self._chunked)
        # The parser of a chunked body may swallow the start of the next request.
        self.keep_alive = (
            version == "1.1" and not self._chunked and b"close" not in headers.get(b"connection", b"").lower()
        )
        self.replied = self._delivered = False
        self._head = b""

    async def read_into(self, target: memoryview, seconds: float) -> None:
        """Fill a buffer of the size that Content-Length declares, or raise TimeoutError."""
        if self._owes_continue:
            await self._invite_body()
        await self._connection.read_into(target, seconds)
        self.remaining = 0
        self.received = self._delivered = True

    async def receive(self) -> Message:
        if self._delivered:
            await asyncio.Future()  # a lost connection cancels the task instead
        if self._owes_continue:
            await self._invite_body()
        body = b""
        if self._chunked:
            try:
                self._parser.feed_data(await self._connection.read(INBOX_BYTES))
            except (httptools.HttpParserError, httptools.HttpParserUpgrade):
                return {"type": "http.disconnect"}
            body, self.received = b"".join(self._parsed.chunks), self._parsed.complete
            self._parsed.chunks.clear()
            self._parsed.headers = []  # trailers are dropped
        elif self.remaining:
            body = await self._connection.read(self.remaining)
            self.remaining -= len(body)
            self.received = not self.remaining
        self._delivered = self.received
        return {"type": "http.request", "body": body, "more_body": not self.received}

    async def _invite_body(self) -> None:
        self._owes_continue = False
        await self._connection.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    async def send(self, message: Message) -> None:
        """The app gives every reply a Content-Length. The head waits, to leave with the first of the body."""
        if message["type"] == "http.response.start":
            headers = (*self._connection.server_state.default_headers, *message["headers"])
            lines = b"\r\n".join(map(b": ".join, headers))
            last = b"\r\n\r\n" if self.keep_alive and self.received else b"\r\nconnection: close\r\n\r\n"
            self._head = _STATUS_LINES[message["status"]] + lines + last
            return
        body = b"" if self.scope["method"] == "HEAD" else message.get("body", b"")
        await self._connection.write(self._head + body)
        self._head = b""
        self.replied = not message.get("more_body")
