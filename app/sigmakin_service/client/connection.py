"""One HTTP/1.1 connection that sends arrays from where they lie.

http.client would join the body's parts into a copy, and spends longer on a reply's headers than the
service does on a small batch.
"""

import contextlib
import json
import re
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import httptools

from sigmakin.errors import InputError
from sigmakin_service.codec.writer import Part
from sigmakin_service.errors import ServiceError

CONNECT_SECONDS = 10
_RECEIVE_BYTES = 1 << 18


@dataclass(frozen=True)
class Address:
    host: str
    port: int = 0
    encrypted: bool = False
    prefix: str = ""  # the path under which a proxy serves the API
    unix_socket: str | None = None

    @classmethod
    def parse(cls, url: str) -> "Address":
        url = url.strip()
        if url.startswith("unix:"):
            return cls("localhost", unix_socket=url.removeprefix("unix:").removeprefix("//"))
        if "@" in url:
            raise InputError("the service's URL must not hold credentials; pass the token on its own")
        with contextlib.suppress(ValueError):
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme in ("http", "https") and parts.hostname and url.isascii() and " " not in url:
                encrypted = parts.scheme == "https"
                port = parts.port or (443 if encrypted else 80)
                return cls(parts.hostname, port, encrypted, parts.path.rstrip("/"))
        raise InputError(f"{url!r} is not a URL such as http://HOST:PORT, https://HOST or unix:///PATH")

    @property
    def origin(self) -> "Address":
        """What a connection and a token belong to."""
        return replace(self, prefix="")

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port in (0, 443 if self.encrypted else 80) else f"{host}:{self.port}"


class Reply:
    """Filled by httptools' callbacks."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.body = bytearray()
        self.complete = self.keeps_alive = False
        self.parser = httptools.HttpResponseParser(self)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value.strip()

    def on_headers_complete(self) -> None:
        self.status, self.keeps_alive = self.parser.get_status_code(), self.parser.should_keep_alive()

    def on_body(self, chunk: bytes) -> None:
        self.body += chunk

    def on_message_complete(self) -> None:
        self.complete = self.status >= HTTPStatus.OK
        if not self.complete:  # an interim reply, such as 100 Continue: the real one follows
            self.status, self.headers = 0, {}

    @property
    def ends_with_connection(self) -> bool:
        """As a reply of HTTP/1.0 may (RFC 9112, section 6.3)."""
        return bool(self.status) and not {b"content-length", b"transfer-encoding"} & self.headers.keys()

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    def excerpt(self) -> str:
        """The start of the body for a message, without the tags of an HTML page."""
        text = re.sub(r"<[^<>]*>", " ", self.body[:4000].decode(errors="replace"))
        return "".join(filter(str.isprintable, " ".join(text.split())))[:200]

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except ValueError:
            raise ServiceError(
                f"the reply is not JSON, so not from a sigmakin service: {self.excerpt()}"
            ) from None


class Connection:
    def __init__(self, address: Address, tls: ssl.SSLContext | None, timeout: float) -> None:
        self._authority = address.unix_socket or address.authority
        self._inbox = memoryview(bytearray(_RECEIVE_BYTES))
        self._socket = _connect(address, tls, min(timeout, CONNECT_SECONDS))
        self._socket.settimeout(timeout)
        self.reusable = False

    def exchange(self, parts: Sequence[Part]) -> Reply:
        """Send a whole request and read its reply. Raises OSError if the connection fails."""
        self.reusable = False
        try:
            self._send(list(parts))
        except (ConnectionError, ssl.SSLEOFError):
            return self._receive()  # a refusal may have come while the body was still on its way
        reply = self._receive()
        self.reusable = reply.keeps_alive
        return reply

    def close(self) -> None:
        self._socket.close()

    def _send(self, parts: list[Part]) -> None:
        if isinstance(self._socket, ssl.SSLSocket):
            for part in parts:
                self._socket.sendall(part)
            return
        while parts:
            sent = self._socket.sendmsg(
                parts, (), socket.MSG_NOSIGNAL
            )  # an embedding program may not ignore SIGPIPE
            while parts and sent >= len(parts[0]):
                sent -= len(parts.pop(0))
            if parts:
                parts[0] = memoryview(parts[0])[sent:]

    def _receive(self) -> Reply:
        reply = Reply()
        try:
            while not reply.complete:
                if count := self._socket.recv_into(self._inbox):
                    reply.parser.feed_data(self._inbox[:count])
                elif reply.ends_with_connection:
                    reply.complete, reply.keeps_alive = True, False
                else:
                    raise ConnectionError("the connection closed before the reply was complete")
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            if not reply.complete:
                raise ServiceError(
                    f"the reply from {self._authority} is not HTTP ({error}); check the URL's port and scheme"
                ) from error
            reply.keeps_alive = False
        finally:
            del reply.parser  # the two refer to each other, which would keep a large body in memory
        return reply


def _connect(address: Address, tls: ssl.SSLContext | None, timeout: float) -> socket.socket:
    with contextlib.ExitStack() as on_failure:
        if address.unix_socket:
            connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            connection.settimeout(timeout)
            connection.connect(address.unix_socket)
        else:
            connection = on_failure.enter_context(
                socket.create_connection((address.host, address.port), timeout)
            )
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            if tls:
                connection = tls.wrap_socket(connection, server_hostname=address.host)
        on_failure.pop_all()
    return connection
