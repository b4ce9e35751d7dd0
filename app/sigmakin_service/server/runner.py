"""Runs the app on uvicorn: the listening socket, TLS, signals and the exit status."""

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
from typing import Any, cast

import uvicorn

from sigmakin.errors import InputError
from sigmakin_service.errors import ServiceError
from sigmakin_service.server import logs
from sigmakin_service.server.app import Application
from sigmakin_service.server.protocol import HttpProtocol
from sigmakin_service.server.settings import Settings

IDLE_SECONDS = 75  # longer than proxies keep an idle connection, so that they are the ones to close it
_GIL_SECONDS = 5e-4  # at Python's 5 ms, a thread that loads a bridge would delay each step of every batch


def serve(settings: Settings) -> None:
    """Return after a drain. Raises the error that made the service fail, if one did."""
    token = settings.bearer_token()
    logs.log_to_stderr(settings.log_level, token)
    with _listen(
        settings, trusted=bool(token or settings.tls_client_ca or settings.allow_anonymous)
    ) as listener:
        app = Application(settings)
        server = _Server(app, _url(listener, settings))
        sys.setswitchinterval(_GIL_SECONDS)
        gc.freeze()  # full collections need not walk the modules again and again
        server.run([listener])
    if app.service.failure:
        raise app.service.failure


class _Server(uvicorn.Server):
    def __init__(self, app: Application, url: str) -> None:
        settings = app.settings
        config = uvicorn.Config(
            app,
            loop="uvloop",
            http=cast(Any, HttpProtocol),
            ws="none",
            lifespan="on",
            interface="asgi3",
            log_config=None,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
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
        self._service, self._url = app.service, url
        self._stop_at = math.inf

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        backends = self._service.backends
        logs.log(logging.INFO, "listening", url=self._url, backend=backends[0].name, devices=len(backends))
        print(f"sigmakin is listening on {self._url}", flush=True)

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
    return socket.create_server(address, family=family)


def _bind_unix(path: Path) -> socket.socket:
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:  # left behind by a service that was killed
                path.unlink()
    return socket.create_server(str(path), family=socket.AF_UNIX)


def _url(listener: socket.socket, settings: Settings) -> str:
    if settings.unix_socket:
        return f"unix://{settings.unix_socket.absolute()}"
    host, port = listener.getsockname()[:2]
    return f"{'https' if settings.tls_cert else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
