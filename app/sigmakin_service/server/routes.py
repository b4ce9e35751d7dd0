"""Every endpoint but those that take a batch."""

import asyncio
from collections.abc import Awaitable, Callable
from operator import methodcaller
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.types import Receive, Scope, Send

from sigmakin.errors import DeviceError
from sigmakin_service.codec.writer import write_stream
from sigmakin_service.errors import UnavailableError
from sigmakin_service.server import generation, openapi
from sigmakin_service.server.batches import send_result, send_stream, while_connected
from sigmakin_service.server.bodies import TICKET
from sigmakin_service.server.queries import FlatMomentaQuery, ModelQuery
from sigmakin_service.server.schemas import (
    AdaptRequest,
    BridgeReply,
    BridgeRequest,
    GenerateRequest,
    ScreenReply,
)
from sigmakin_service.server.service import Service

router = APIRouter()


async def _service(request: Request) -> Service:
    return request.app.service


TheService = Annotated[Service, Depends(_service)]
BridgeId = Annotated[str, Path(description=openapi.BRIDGE_ID)]


class ArrowResponse(Response):
    """Hands ASGI's `send` to a function, which replies as the batch endpoints do."""

    def __init__(self, reply: Callable[[Send], Awaitable[None]], status_code: int = 200) -> None:
        super().__init__(status_code=status_code)
        self._reply = reply

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._reply(send)


@router.post(
    "/v1/bridges", response_model=BridgeReply, responses=openapi.errors(400, 408, 413, 422, 429, 503)
)
async def create_bridge(body: BridgeRequest, service: TheService, request: Request) -> Response:
    """Compile a process, and answer once it can be evaluated. Asking again is cheap and gives the same id."""
    service.check_alive()
    loaded = await while_connected(service.bridges.create(body.spec()), request.receive)
    return Response(loaded.description, media_type="application/json")


@router.get("/v1/bridges", responses=openapi.errors(429))
async def list_bridges(service: TheService) -> list[dict[str, str]]:
    """The loaded bridges, least recently used first."""
    specs = ((loaded.bridge, loaded.bridge.resolved.spec) for loaded in service.bridges.loaded.values())
    return [
        {"id": bridge.id, "process": bridge.process, "model": spec.model, "precision": spec.precision}
        for bridge, spec in specs
    ]


@router.get("/v1/bridges/{id}", response_model=BridgeReply, responses=openapi.errors(404, 422, 429))
async def get_bridge(id: BridgeId, service: TheService, request: Request) -> Response:
    """The reply that created the bridge."""
    loaded = await while_connected(service.bridges.get(id), request.receive)
    return Response(loaded.description, media_type="application/json")


@router.delete("/v1/bridges/{id}", status_code=204, responses=openapi.errors(404, 422, 429))
async def delete_bridge(id: BridgeId, service: TheService) -> None:
    """Free the bridge's resources. Other workers that use the id go on working."""
    service.bridges.delete(id)


@router.get(
    "/v1/bridges/{id}/channels",
    response_model=list[list[dict[str, Any]]],
    responses=openapi.errors(404, 422, 429),
)
async def get_channels(id: BridgeId, service: TheService, request: Request) -> Response:
    """Per subprocess, the table that `channel`, `color_channel`, `amp2` and `diagram_index` refer to."""
    return JSONResponse(await while_connected(service.bridges.channels(id), request.receive))


@router.get(
    "/v1/bridges/{id}/flat_momenta",
    response_class=ArrowResponse,
    responses=openapi.arrow_reply("The columns `momenta` and `weight`.")
    | openapi.errors(404, 413, 422, 429, 503),
)
async def flat_momenta(
    id: BridgeId, query: Annotated[FlatMomentaQuery, Query()], service: TheService, request: Request
) -> Response:
    """Flat phase space, as a batch to post. The mean of `weight` × `me` is the cross section in pb."""
    loaded = await while_connected(service.bridges.get(id), request.receive)
    request.scope[TICKET].reserve(service.reply_bytes(query.events, 32 * loaded.particles + 8))
    work = service.run(loaded, methodcaller("flat_momenta", **vars(query)), query.events)
    (momenta, weight), _ = await while_connected(work, request.receive)
    return ArrowResponse(lambda send: send_stream(write_stream({"momenta": momenta, "weight": weight}), send))


@router.post(
    "/v1/bridges/{id}/generate",
    response_class=ArrowResponse,
    responses=openapi.sample_reply() | openapi.errors(400, 404, 408, 413, 422, 429, 503),
)
async def generate(id: BridgeId, body: GenerateRequest, service: TheService, request: Request) -> Response:
    """Sample phase space on the device and unweight it. `sum_weights / events` is the cross section in pb."""
    work = generation.generate(service, id, body, request.scope[TICKET])
    sample, waited = await while_connected(work, request.receive)
    return ArrowResponse(lambda send: send_result(service, sample, body.events, {"queue": waited}, send))


@router.post("/v1/bridges/{id}/adapt", responses=openapi.errors(400, 404, 408, 413, 422, 429, 503))
async def adapt(id: BridgeId, body: AdaptRequest, service: TheService, request: Request) -> dict[str, Any]:
    """Train the importance sampling. The reply is the `sampler` of `generate`, on any replica."""
    return await while_connected(generation.adapt(service, id, body, request.scope[TICKET]), request.receive)


@router.post("/v1/bridges/{id}/screens", responses=openapi.errors(400, 404, 408, 413, 422, 429))
async def add_screen(
    id: BridgeId, body: dict[str, Any], service: TheService, request: Request
) -> ScreenReply:
    """Send what `train_screen` returned. `unweight` can then name it by its id, until it is forgotten."""

    async def add() -> str:
        return (await service.screens.add(await service.bridges.get(id), body)).id

    return ScreenReply(id=await while_connected(add(), request.receive))


@router.get("/v1/models", responses=openapi.errors(422, 429))
async def list_models(service: TheService, request: Request) -> list[dict[str, Any]]:
    """Each model's particles and parameters, and the names of its restrictions."""
    return await while_connected(service.bridges.describe_models(), request.receive)


@router.get("/v1/models/{name}", responses=openapi.errors(422, 429))
async def get_model(
    name: str, query: Annotated[ModelQuery, Query()], service: TheService, request: Request
) -> dict[str, Any]:
    """The particles and parameters of one model or restriction."""
    return await while_connected(service.bridges.describe_model(name, query.width_scheme), request.receive)


@router.get("/v1/device")
async def get_device(service: TheService) -> dict[str, Any]:
    """The first device's properties and the host's clock. `devices` lists all of them."""
    devices = await asyncio.to_thread(lambda: [each.describe() | each.status() for each in service.backends])
    return {**devices[0], "devices": devices}


@router.get("/v1/counters", response_class=PlainTextResponse)
async def get_counters(service: TheService) -> str:
    """Time and events by phase, as a table."""
    return service.counters.table() + "\n"


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(service: TheService) -> Response:
    """Prometheus metrics."""
    try:
        status = await asyncio.to_thread(lambda: [backend.status() for backend in service.backends])
    except DeviceError as error:  # the scrape that reports a lost device must itself succeed
        service.fail(error)
        status = []
    return Response(service.metrics.render(status), media_type=CONTENT_TYPE_LATEST)


@router.get("/healthz", responses=openapi.errors(503))
async def get_health(service: TheService) -> dict[str, str]:
    """Fails only when the service must be restarted."""
    service.check_alive()
    return {"status": "ok"}


@router.get("/readyz", responses=openapi.errors(503))
async def get_readiness(service: TheService) -> dict[str, str]:
    """Also fails while the service preloads and after SIGTERM."""
    service.check_alive()
    if not service.ready:
        raise UnavailableError("the service is draining" if service.draining else "the service is preloading")
    return {"status": "ready"}
