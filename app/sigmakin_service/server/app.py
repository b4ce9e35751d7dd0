"""The ASGI application: what every request passes through, and the fork between batches and the rest."""

import asyncio
import hmac
import ipaddress
import itertools
import logging
import re
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from importlib.metadata import version
from typing import Any, cast

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import Message, Receive, Scope, Send

from sigmakin.errors import DeviceError
from sigmakin_service.errors import UnauthorizedError
from sigmakin_service.server import logs, openapi, routes
from sigmakin_service.server.batches import QUERIES, BatchCall, Endpoint
from sigmakin_service.server.bodies import TICKET, ClientGoneError, Ticket, Upload
from sigmakin_service.server.problems import problem_reply
from sigmakin_service.server.service import Service
from sigmakin_service.server.settings import Settings

OPEN_PATHS = ("/healthz", "/readyz")
CLIENT_GONE = 499  # nginx's convention
_MONITORING_PATHS = (*OPEN_PATHS, "/metrics", "/v1/counters", "/v1/device")
_BATCH_PATH = re.compile(f"/v1/bridges/([^/]+)/({'|'.join(QUERIES)})")
_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")


def create_app(settings: Settings | None = None) -> "Application":
    """The service for any ASGI server. Without settings, it reads the SIGMAKIN_* variables."""
    return Application(settings or Settings.from_environment())


class Application(FastAPI):
    def __init__(self, settings: Settings) -> None:
        super().__init__(
            title="sigmakin",
            version=version("sigmakin"),
            description=openapi.DESCRIPTION,
            lifespan=_lifespan,
            redoc_url=None,
            redirect_slashes=False,
            generate_unique_id_function=lambda route: route.name,
            exception_handlers={HTTPException: _refuse, RequestValidationError: _refuse, Exception: _pass_on},
        )
        self.settings = settings
        self.include_router(routes.router)

    @cached_property
    def service(self) -> Service:
        """Made on first use, so that the app can be built and pickled where there is no device."""
        return Service(self.settings)

    @cached_property
    def _request_ids(self) -> "map[bytes]":
        return map((secrets.token_hex(4).encode() + b"-%x").__mod__, itertools.count(1))

    def openapi(self) -> dict[str, Any]:
        if not self.openapi_schema:
            self.openapi_schema = openapi.complete(super().openapi())
        return self.openapi_schema

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await super().__call__(scope, receive, send)
            return
        start, status = time.perf_counter(), CLIENT_GONE
        path = _local_path(scope)
        headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if not (request_id and _REQUEST_ID.fullmatch(request_id)):
            request_id = next(self._request_ids)
        logs.request_id.set(request_id.decode())
        batch = _BATCH_PATH.fullmatch(path)

        def reply(message: Message) -> Any:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            return send(message)

        try:
            if self.service.token and path not in OPEN_PATHS:
                _check_token(headers.get(b"authorization", b""), self.service.token)
            elif "server" in scope and path not in OPEN_PATHS and not self.settings.allow_anonymous:
                _check_local(scope["server"])
            declared = int(headers[b"content-length"]) if b"content-length" in headers else None
            if batch:
                await self._serve_batch(batch[1], cast(Endpoint, batch[2]), declared, scope, receive, reply)
            else:
                await self._serve_route(declared, scope, receive, reply)
        except ClientGoneError:
            pass
        except Exception as error:
            if isinstance(error, DeviceError):
                self.service.fail(error)
            if status != CLIENT_GONE:  # too late for another reply
                raise
            await problem_reply(error, path)(scope, receive, reply)
        finally:
            seconds = time.perf_counter() - start
            route = batch[2] if batch else getattr(scope.get("route"), "name", "other")
            self.service.metrics.count_request(route, status, seconds)
            if logs.logger.isEnabledFor(logging.DEBUG):
                logs.log(logging.DEBUG, "request", path=path[:200], status=status, seconds=round(seconds, 6))

    async def _serve_batch(
        self, bridge_id: str, verb: Endpoint, declared: int | None, scope: Scope, receive: Receive, send: Send
    ) -> None:
        if scope["method"] != "POST":
            raise HTTPException(405, headers={"allow": "POST"})
        call = BatchCall(self.service, bridge_id, verb, scope)
        upload = Upload(scope, receive, declared, self.settings.max_body_bytes, self.settings.upload_timeout)
        with Ticket(self.service.admission) as ticket:
            await call.serve(upload, ticket, receive, send)

    async def _serve_route(self, declared: int | None, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST" and _local_path(scope) in _MONITORING_PATHS:
            await super().__call__(scope, receive, send)  # however full the queue is
            return
        upload = Upload(scope, receive, declared, self.settings.max_json_bytes, self.settings.upload_timeout)
        with Ticket(self.service.admission) as ticket:  # held until the client has taken the reply
            scope[TICKET] = ticket
            unread = [{"type": "http.request", "body": bytes(await upload.read(ticket))}]

            async def replay() -> Message:
                return unread.pop() if unread else await receive()

            await super().__call__(scope, replay, send)


def _local_path(scope: Scope) -> str:
    return scope["path"].removeprefix(scope.get("root_path", "").rstrip("/"))


def _check_token(authorization: bytes, token: str) -> None:
    scheme, _, given = authorization.partition(b" ")
    if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), token.encode()):
        raise UnauthorizedError(
            "the token is missing or wrong; send the header 'Authorization: Bearer TOKEN'"
        )


def _check_local(server: tuple[str, int | None] | None) -> None:
    """`sigmakin serve` checks its address before it listens. Other servers tell it with each request."""
    if server and not _is_local(server[0]):
        raise UnauthorizedError(
            "the service has no token, so it answers on loopback only; start it with SIGMAKIN_TOKEN, "
            "or with SIGMAKIN_ALLOW_ANONYMOUS=1 to serve anyone"
        )


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:  # the path of a Unix socket
        return True


async def _pass_on(_: Request, error: Exception) -> Response:
    """In place of Starlette's plain 500, so that `Application.__call__` answers every error."""
    raise error


async def _refuse(request: Request, error: Exception) -> Response:
    path = _local_path(request.scope)
    if isinstance(error, HTTPException) and error.status_code == 405:  # Starlette names only one route's
        matching = (route for route in routes.router.routes if route.matches(request.scope)[0] != Match.NONE)
        if methods := {method for route in matching for method in getattr(route, "methods", ())}:
            error = HTTPException(405, headers={"allow": ", ".join(sorted(methods))})
    return problem_reply(error, path)


@asynccontextmanager
async def _lifespan(app: Any) -> AsyncIterator[None]:
    preloading = asyncio.create_task(app.service.preload())  # meanwhile /healthz answers
    yield
    preloading.cancel()
    await app.service.close()
