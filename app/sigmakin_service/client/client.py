"""The client of one service: a pool of connections, retries, and errors as the engine's exceptions."""

import contextlib
import json
import logging
import os
import random
import re
import ssl
import time
import weakref
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any

import sigmakin
import sigmakin.errors
from sigmakin.errors import InputError, SigmakinError
from sigmakin_service import errors
from sigmakin_service.client import redirects
from sigmakin_service.client.bridge import RemoteBridge
from sigmakin_service.client.connection import Address, Connection, Reply
from sigmakin_service.codec.writer import Part

_RETRIED = (408, 429, 502, 503, 504)  # the last three also come from a proxy whose replica has died
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 2.0
_QUIET_SECONDS = 1.0  # a longer outage is logged, or a misspelt URL would look like a hang
_ERRORS = {
    name: kind
    for module in (sigmakin.errors, errors)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, SigmakinError)
}
_PROXY_ERRORS = {401: errors.UnauthorizedError, 413: errors.TooLargeError, 429: errors.OverloadedError}
_logger = logging.getLogger("sigmakin")
_jitter = random.SystemRandom()  # leaves the caller's seeded `random` alone


class Client:
    """Safe to share between threads, and across a fork.

    `url` and `token` default to SIGMAKIN_URL and SIGMAKIN_TOKEN. A request is retried for `retry_for`
    seconds while the service is out of reach, and for `timeout` seconds while it is only busy.
    `timeout` is also the longest wait for a reply. `tls` replaces the system's trusted authorities.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        timeout: float = 900.0,
        retry_for: float = 30.0,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.url = url or os.environ.get("SIGMAKIN_URL") or ""
        if not self.url:
            raise InputError("no service was named; pass its URL or set SIGMAKIN_URL")
        address = Address.parse(self.url)
        self._origin, self._prefix, self._tls = address.origin, address.prefix, tls
        self._timeout, self._retry_for = timeout, retry_for
        self._authorization = ""
        if token := (token or os.environ.get("SIGMAKIN_TOKEN") or "").strip():
            if not re.fullmatch(r"[!-~]+", token):
                raise InputError("the token must be one word of printable ASCII characters")
            self._authorization = f"authorization: Bearer {token}\r\n"
        self._idle: defaultdict[Address, deque[Connection]] = defaultdict(deque)
        self._owner = os.getpid()
        weakref.finalize(self, _close_all, self._idle)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        _close_all(self._idle)

    def bridge(self, process: str | sigmakin.BridgeSpec, **fields: Any) -> RemoteBridge:
        """Create a bridge, from a BridgeSpec or from a process and BridgeSpec's other fields."""
        if isinstance(process, str):
            return RemoteBridge(self, sigmakin.BridgeSpec(process, **fields))
        return RemoteBridge(self, sigmakin.BridgeSpec(**vars(process) | fields))

    def counters(self) -> str:
        """The service's time and events by phase, as a table."""
        return self.request("GET", "/v1/counters").body.decode().rstrip()

    def device(self) -> dict[str, Any]:
        return self.request("GET", "/v1/device").json()

    def models(self) -> list[dict[str, Any]]:
        return self.request("GET", "/v1/models").json()

    def request(
        self, method: str, path: str, body: Sequence[Part] = (), content_type: str = "application/json"
    ) -> Reply:
        """A successful reply. Every request of this API may be repeated without harm."""
        first_failure = outage_start = None
        pause, has_warned = _FIRST_PAUSE, False
        while True:
            reply, error = self._attempt(method, self._prefix + path, body, content_type)
            if reply and not error:
                return reply
            assert error
            now = time.monotonic()
            first_failure = first_failure or now
            if isinstance(error, errors.OverloadedError):
                outage_start, left = None, first_failure + self._timeout - now
            else:
                outage_start = outage_start or now
                left = outage_start + self._retry_for - now
            if left <= 0:
                raise error
            if not has_warned and outage_start and now - outage_start >= _QUIET_SECONDS:
                has_warned = True
                _logger.warning("%s; retrying for another %.0f s", error, left)
            wait = max(pause, redirects.retry_after(reply) if reply else 0) * _jitter.uniform(1, 1.5)
            time.sleep(min(wait, left))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _attempt(
        self, method: str, target: str, body: Sequence[Part], content_type: str
    ) -> tuple[Reply | None, SigmakinError | None]:
        """Returns an error that is worth a retry, and raises one that is not."""
        try:
            reply = self._follow(method, target, body, content_type)
        except OSError as cause:
            error = errors.UnavailableError(f"cannot reach the service at {self.url}: {cause}")
            if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
                raise error from cause
            error.__cause__ = cause
            return None, error
        if 200 <= reply.status < 300:
            if "html" in reply.header(b"content-type").lower():  # such as a login page
                raise errors.ServiceError(
                    f"{self.url} answered with an HTML page, not as a sigmakin service: {reply.excerpt()}"
                )
            return reply, None
        # Ray's proxy answers with a plain 500 if its replica dies. The service's own errors are JSON.
        is_from_proxy = reply.status == 500 and "json" not in reply.header(b"content-type").lower()
        if reply.status in _RETRIED or is_from_proxy:
            return reply, self._error(reply)
        raise self._error(reply)

    def _follow(self, method: str, target: str, body: Sequence[Part], content_type: str) -> Reply:
        """The reply at the end of any redirects. Once they lead to another origin, the token stays behind."""
        origin, authorization = self._origin, self._authorization
        for _ in range(1 + redirects.MOST_REDIRECTS):
            head = (
                f"{method} {target} HTTP/1.1\r\nhost: {origin.authority}\r\n{authorization}"
                f"content-type: {content_type}\r\ncontent-length: {sum(map(len, body))}\r\n\r\n"
            )
            reply = self._exchange(origin, [head.encode(), *body])
            if reply.status == 401 and authorization != self._authorization:
                raise errors.UnauthorizedError(
                    f"{self.url} redirects to {origin.authority}, which wants a token. The token is never "
                    "sent to another host, port or scheme; if you trust that one, give its URL"
                )
            if reply.status not in redirects.REDIRECTS:
                return reply
            origin, target = redirects.redirected(reply, method, origin, target)
            if origin != self._origin:
                authorization = ""
        raise errors.ServiceError(f"{self.url} redirects more than {redirects.MOST_REDIRECTS} times")

    def _exchange(self, origin: Address, parts: list[Part]) -> Reply:
        if self._owner != os.getpid():  # a forked child must not read its parent's replies
            self.close()
            self._owner = os.getpid()
        idle = self._idle[origin]
        try:
            return _exchange_on(idle.pop(), idle, parts)
        except (IndexError, ConnectionError, ssl.SSLEOFError):  # none is idle, or it was closed meanwhile
            if origin.encrypted and not self._tls:
                self._tls = ssl.create_default_context()
            tls = self._tls if origin.encrypted else None
            return _exchange_on(Connection(origin, tls, self._timeout), idle, parts)

    def _error(self, reply: Reply) -> SigmakinError:
        try:
            problem = json.loads(reply.body)
            return _ERRORS.get(problem["error"], errors.ServiceError)(problem["detail"])
        except (ValueError, KeyError, TypeError):
            kind = _PROXY_ERRORS.get(reply.status, errors.ServiceError)
            return kind(f"{self.url} answered with status {reply.status}: {reply.excerpt()}")


def _exchange_on(connection: Connection, idle: deque[Connection], parts: list[Part]) -> Reply:
    try:
        return connection.exchange(parts)
    finally:
        if connection.reusable:
            idle.append(connection)
        else:
            connection.close()


def _close_all(pools: Mapping[Address, deque[Connection]]) -> None:
    for idle in list(pools.values()):
        with contextlib.suppress(IndexError):
            while True:
                idle.pop().close()
