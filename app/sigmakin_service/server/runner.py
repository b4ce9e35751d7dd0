"""Runs the app on uvicorn: the listening socket, TLS, signals and the exit status."""

import asyncio
import contextlib
import errno
import gc
import ipaddress
import logging
import math
import socket
import ssl
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

import uvicorn

from sigmakin.errors import InputError
from sigmakin_service.errors import ServiceError
from sigmakin_service.server import logs
from sigmakin_service.server.app import Application
from sigmakin_service.server.settings import Settings
from sigmakin_service.server.transport.listener import BACKLOG, Listener, connection_limit
from sigmakin_service.server.transport.protocol import Connections

_BUSY_SHARE = 0.75  # of the connections may hold admitted requests; the rest are left for probes and refusals
_GIL_SECONDS = 5e-4  # at Python's 5 ms, a thread that loads a bridge would delay each step of every batch


def serve(settings: Settings) -> None:
    """Return after a drain. Raises the error that made the service fail, if one did."""
    token = settings.bearer_token()
    logs.log_to_stderr(settings.log_level, token)
    connections = connection_limit(settings.max_compilations)
    if (requests := int(_BUSY_SHARE * connections)) < settings.max_queue_requests:
        logs.log(logging.WARNING, "the limit on open files lowers --max-queue-requests", to=requests)
        settings = settings.model_copy(update={"max_queue_requests": requests})
    with _listen(
        settings, trusted=bool(token or settings.tls_client_ca or settings.allow_anonymous)
    ) as listener:
        app = Application(settings)
        server = _Server(app, listener, connections)
        sys.setswitchinterval(_GIL_SECONDS)
        gc.freeze()  # full collections need not walk the modules again and again
        server.run()
    if app.service.failure:
        raise app.service.failure


class _Server(uvicorn.Server):
    """uvicorn runs the event loop, the app's lifespan and the drain. `transport` serves the connections."""

    def __init__(self, app: Application, listener: socket.socket, connections: int) -> None:
        settings = app.settings
        config = uvicorn.Config(
            app,
            loop="uvloop",
            http="httptools",
            ws="none",
            lifespan="on",
            interface="asgi3",
            log_config=None,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=math.ceil(settings.drain_timeout),
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            ssl_ca_certs=str(settings.tls_client_ca) if settings.tls_client_ca else None,
            ssl_cert_reqs=ssl.CERT_REQUIRED if settings.tls_client_ca else ssl.CERT_NONE,
        )
        try:
            config.load()
        except OSError as error:
            raise InputError(f"cannot load the PEM files of the --tls options: {error}") from error
        super().__init__(config)
        self._service, self._socket = app.service, listener
        self._listener = Listener(Connections(app, self.server_state), connections, config.ssl)
        self._stop_at = math.inf

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets=[])
        self._accepting = asyncio.create_task(self._listener.accept_from(self._socket))
        backends, url = self._service.backends, _url(self._socket, self._service.settings)
        logs.log(logging.INFO, "listening", url=url, backend=backends[0].name, devices=len(backends))
        print(f"sigmakin is listening on {url}", flush=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        await super().shutdown([self._socket])

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """The first signal drains, and a second one stops at once."""
        self.force_exit = self._service.draining
        self._service.draining = True
        self._stop_at = time.monotonic() + (0 if self.force_exit else self._service.settings.drain_delay)

    async def on_tick(self, counter: int) -> bool:
        stop = self._service.failure is not None or time.monotonic() >= self._stop_at
        if stop:
            logs.log(logging.INFO, "draining", requests=self._service.admission.requests)
        return await super().on_tick(counter) or stop


@contextlib.contextmanager
def _listen(settings: Settings, trusted: bool) -> Iterator[socket.socket]:
    path = settings.unix_socket
    try:
        listener = _bind_unix(path) if path else _bind_tcp(settings.host, settings.port, trusted)
    except OSError as error:
        address = path or f"{settings.host}:{settings.port}"
        cause = error.strerror or error
        if error.errno == errno.EADDRINUSE:
            cause = f"it is already in use; choose another with {'--unix-socket' if path else '--port'}"
        raise ServiceError(f"cannot listen on {address}: {cause}") from error
    try:
        yield listener
    finally:
        listener.close()
        if path:
            path.unlink(missing_ok=True)


def _bind_tcp(host: str, port: int, trusted: bool) -> socket.socket:
    family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 first
    if not trusted and not ipaddress.ip_address(address[0]).is_loopback:
        raise InputError(
            f"--host {host} is open to other machines, so it needs a token (SIGMAKIN_TOKEN or --token-file); "
            "--allow-anonymous serves without one"
        )
    return socket.create_server(address, family=family, backlog=BACKLOG)


def _bind_unix(path: Path) -> socket.socket:
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:  # left behind by a service that was killed
                path.unlink()
    return socket.create_server(str(path), family=socket.AF_UNIX, backlog=BACKLOG)


def _url(listener: socket.socket, settings: Settings) -> str:
    if settings.unix_socket:
        return f"unix://{settings.unix_socket.absolute()}"
    host, port = listener.getsockname()[:2]
    return f"{'https' if settings.tls_cert else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
