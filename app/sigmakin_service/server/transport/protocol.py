"""One connection: its requests in turn, its deadlines and its end."""

import asyncio
import json
import logging
import math
import time
from typing import Any, cast

import httptools
from starlette.types import ASGIApp
from uvicorn.server import ServerState

from sigmakin_service.server import logs, problems
from sigmakin_service.server.bodies import READ_INTO
from sigmakin_service.server.transport.exchange import STATUS_LINES, Exchange
from sigmakin_service.server.transport.inbox import INBOX_BYTES, Inbox
from sigmakin_service.server.transport.outbox import Outbox

IDLE_SECONDS = 75  # longer than proxies keep an idle connection, so that they are the ones to close it
LINGER_SECONDS = 10  # for a refused client to finish sending, so that it gets the reply and not a reset


class Connections:
    """What all connections share."""

    def __init__(self, app: ASGIApp, server_state: ServerState) -> None:
        self.app, self.server_state = app, server_state
        self.open: set[HttpProtocol] = set()  # also those still in their TLS handshake
        self.idle: dict[HttpProtocol, None] = {}  # with no request under way; the longest idle first

    def forget(self, connection: "HttpProtocol") -> None:
        self.open.discard(connection)
        self.idle.pop(connection, None)


class HttpProtocol(asyncio.BufferedProtocol):
    def __init__(self, connections: Connections) -> None:
        self._connections, self._server_state = connections, connections.server_state
        self._loop = asyncio.get_running_loop()
        self._exchange: Exchange | None = None
        self._head_checker: httptools.HttpRequestParser | None = None
        self._checked = 0  # bytes of a head that is not complete yet
        self.is_connected = False
        connections.open.add(self)
        connections.idle[self] = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, self.is_connected = cast(asyncio.Transport, transport), True
        self._inbox, self._outbox = Inbox(self.transport), Outbox(self.transport)
        self._server_state.connections.add(cast(Any, self))
        self._encrypted = transport.get_extra_info("sslcontext") is not None
        peer = transport.get_extra_info("peername")
        self._scope = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "scheme": "https" if self._encrypted else "http",
            "client": peer[:2] if isinstance(peer, tuple) else None,
            "root_path": "",
        }
        self._deadline = time.monotonic() + IDLE_SECONDS
        self._watch()

    def connection_lost(self, error: Exception | None) -> None:
        self._server_state.connections.discard(cast(Any, self))
        self._connections.forget(self)
        self._watchdog.cancel()
        if self._exchange and not self._exchange.replied:
            self._task.cancel()
            self._task.add_done_callback(self._server_state.tasks.discard)  # it may never have begun

    def eof_received(self) -> bool:
        """Whether to stay open: a client that has sent a whole request may half-close and await the reply."""
        self._inbox.has_ended = True
        if self._encrypted or not self._exchange or self._inbox.is_awaited:
            return False
        self._loop.call_soon(self._check_client)
        return True

    def shutdown(self) -> None:
        """uvicorn's call to close as soon as no request is under way."""
        if self._exchange:
            self._exchange.keep_alive = False
        else:
            self.transport.close()

    def _watch(self) -> None:
        """Once a second, which is cheaper than a timer for each request."""
        self._watchdog = self._loop.call_later(1, self._watch)
        if (now := time.monotonic()) > self._deadline:
            self.transport.abort()
        else:
            self._inbox.check_deadline(now)
            self._check_client()

    def _check_client(self) -> None:
        if self._inbox.has_ended and self._exchange and not self._exchange.is_replying:
            self._outbox.probe()

    def get_buffer(self, size_hint: int) -> memoryview:
        return self._inbox.buffer()

    def buffer_updated(self, count: int) -> None:
        self._inbox.filled(count)
        if not (self._exchange or self._inbox.discarding):
            self._begin_request()

    def pause_writing(self) -> None:
        self._outbox.pause()
        self._deadline = time.monotonic() + IDLE_SECONDS

    def resume_writing(self) -> None:
        self._outbox.resume()
        if self._exchange:
            self._deadline = math.inf

    def _begin_request(self) -> None:
        try:
            if not (head := self._inbox.take_head()):
                self._check_incomplete_head()
                return
            exchange = Exchange(head, self._inbox, self._outbox, self._server_state.default_headers)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade, ValueError):
            self._refuse(400, "the request is not valid HTTP/1.1")
            return
        self._exchange, self._head_checker, self._checked = exchange, None, 0
        self._connections.idle.pop(self, None)
        if not self._outbox.is_full:
            self._deadline = math.inf
        self._task = self._loop.create_task(self._serve(exchange))
        self._server_state.tasks.add(self._task)

    def _check_incomplete_head(self) -> None:
        """What can never become a head, such as a TLS handshake, is refused at once."""
        if unread := self._inbox.unread():
            self._head_checker = self._head_checker or httptools.HttpRequestParser(cast(Any, None))
            self._head_checker.feed_data(unread[self._checked :])
            self._checked = len(unread)
        if len(unread) == INBOX_BYTES:
            self._refuse(431, f"the request's headers exceed {INBOX_BYTES} bytes")
        elif self._inbox.has_ended:
            self.transport.close()

    async def _serve(self, exchange: Exchange) -> None:
        scope: dict[str, Any] = {**self._scope, **exchange.scope}
        if exchange.remaining:
            scope["extensions"] = {READ_INTO: exchange.read_into}
        try:
            await self._connections.app(scope, exchange.receive, exchange.send)
        except Exception as error:
            logs.log(logging.ERROR, "request failed", error, path=scope["path"])
        finally:
            self._server_state.tasks.discard(self._task)
            self._exchange = None
            self._deadline = time.monotonic() + IDLE_SECONDS
            if self in self._connections.open:
                self._connections.idle[self] = None
            if not exchange.replied:
                self.transport.abort()
            elif not exchange.received:
                self._linger()
            elif not exchange.keep_alive:
                self.transport.close()
            elif not self.transport.is_closing():
                self._begin_request()

    def _refuse(self, status: int, detail: str) -> None:
        body = json.dumps(problems.problem(status, detail, "NotHttpError")).encode()
        head = (
            f"content-type: {problems.MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
        )
        self.transport.write(STATUS_LINES[status] + head.encode() + body)
        self._linger()

    def _linger(self) -> None:
        self._inbox.discard()
        self._deadline = time.monotonic() + LINGER_SECONDS
        if self._inbox.has_ended:
            self.transport.close()
        elif not self.transport.is_closing() and self.transport.can_write_eof():
            self.transport.write_eof()
