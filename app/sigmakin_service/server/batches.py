"""The endpoints that take a batch, as plain ASGI: FastAPI's routing would cost more than a small launch."""

import asyncio
import functools
import time
from collections.abc import Coroutine, Mapping
from typing import Any, Literal
from urllib.parse import unquote

import numpy as np
from starlette.types import Receive, Scope, Send

from sigmakin.api.reading import ColumnReader
from sigmakin.api.results import PARAMETER_VERBS, Outcome, Request, Verb
from sigmakin.api.screen import Screen
from sigmakin.api.steps import Result
from sigmakin.errors import InputError
from sigmakin.screening.training import training_steps
from sigmakin_service.codec import BRIDGE_KEY, MEDIA_TYPE, POINTS_KEY, SCREEN_KEY
from sigmakin_service.codec.reader import IrregularBatch, view_batch
from sigmakin_service.codec.replies import encode_result, encode_timing
from sigmakin_service.codec.writer import PIECE_BYTES, pieces
from sigmakin_service.server.bodies import READ_INTO, ClientGoneError, Ticket, Upload
from sigmakin_service.server.bridges import LoadedBridge
from sigmakin_service.server.long_batches import batch_steps
from sigmakin_service.server.plans import PlanOrder
from sigmakin_service.server.queries import (
    NamesQuery,
    RowsQuery,
    ScanQuery,
    SequenceQuery,
    TrainScreenQuery,
    UnweightQuery,
    parse_query,
)
from sigmakin_service.server.schemas import Input, parse_bridge
from sigmakin_service.server.service import Service

Endpoint = Verb | Literal["train_screen"]
QUERIES: dict[str, type[Input]] = {
    "sequence": SequenceQuery,
    "unweight": UnweightQuery,
    "scan": ScanQuery,
    "polynomial": NamesQuery,
    "gradient": NamesQuery,
    "project": RowsQuery,
    "train_screen": TrainScreenQuery,
}
_CONTENT_TYPE = (b"content-type", MEDIA_TYPE.encode())


class BatchCall:
    """One batch on its way from the socket to the engine and back."""

    def __init__(self, service: Service, bridge_id: str, verb: Endpoint, scope: Scope) -> None:
        self._service, self._bridge_id, self._verb = service, bridge_id, verb
        self._options = dict(_parsed_query(verb, scope["query_string"]))
        self._cancelled_on_disconnect = READ_INTO in scope.get("extensions", ())
        self._phases = {"receive": 0.0, "decode": 0.0}
        self._momenta: np.ndarray | None = None  # kept if the reply takes its rows straight from them

    async def serve(self, upload: Upload, ticket: Ticket, receive: Receive, send: Send) -> None:
        start = time.perf_counter()
        body = await upload.read(ticket, self._service.buffers)
        self._phases["receive"] = time.perf_counter() - start
        if self._verb == "train_screen":
            await self._train_screen(body, ticket, receive, send)
            return
        evaluation = self._evaluate(body, ticket)
        del body  # unless the reply needs it, the buffer is free for the next request
        result, rows = await (
            evaluation if self._cancelled_on_disconnect else while_connected(evaluation, receive)
        )
        await send_result(self._service, result, rows, self._phases, send, self._momenta)

    async def _evaluate(self, body: memoryview, ticket: Ticket) -> tuple[Outcome, int]:
        loaded, columns, metadata = await self._decode(body, ticket)
        momenta, options = columns.pop("momenta"), self._options
        is_gathered = self._verb == "unweight" and momenta.nbytes > PIECE_BYTES
        plan_key = None
        if self._verb in PARAMETER_VERBS:
            names, points = options.get("names", ()), self._points(options.pop("points", None), metadata)
            order = PlanOrder(self._bridge_id, metadata.get(BRIDGE_KEY), self._verb, names, points)
            options["plan"], plan_key = await self._service.plans.get(order), order.key
        if options.get("screen") or SCREEN_KEY in metadata:
            screen = await self._service.screens.get(loaded, options.get("screen"), metadata.get(SCREEN_KEY))
            options["screen"] = screen
        assert self._verb != "train_screen"
        request = Request(self._verb, momenta, columns, returns_momenta=not is_gathered, **options)
        entries = await self._service.bridges.load_for(loaded, request, plan_key)
        if entries:  # with many for each event, the reply dwarfs the request
            ticket.reserve(self._service.reply_bytes(len(momenta), 8 * entries))
        if len(momenta) > loaded.step_rows or self._verb in PARAMETER_VERBS:
            steps = functools.partial(batch_steps, request=request, cost=entries if request.plan else 1)
            job = functools.partial(self._service.jobs.run, loaded, steps, ticket, has_set_up=False)
            result, waited = await self._service.bridges.with_parts(loaded, job)
        else:
            result, waited = await self._service.run(loaded, request, len(momenta))
        self._service.metrics.count_result(loaded.bridge.process, self._verb, waited, result)
        self._phases["queue"] = waited
        if is_gathered:
            self._momenta = momenta.reshape(len(momenta), -1, 4)
        return result, len(momenta)

    def _points(self, in_query: str | None, metadata: Mapping[bytes, bytes]) -> bytes:
        if self._verb != "scan":
            return b"[]"
        if (in_query is None) == (POINTS_KEY not in metadata):
            raise InputError("give `points` once: in the query, or as the schema metadata sigmakin.points")
        return metadata[POINTS_KEY] if in_query is None else in_query.encode()

    async def _train_screen(self, body: memoryview, ticket: Ticket, receive: Receive, send: Send) -> None:
        async def train() -> Screen:
            loaded, columns, _ = await self._decode(body, ticket)
            request = Request("unweight", columns.pop("momenta"), columns, **self._options)
            await self._service.bridges.load_for(loaded, request)
            data, waited = await self._service.jobs.run(
                loaded, lambda bridge: training_steps(bridge.evaluator, request), ticket, has_set_up=False
            )
            self._service.metrics.count_wait(self._verb, waited)
            return await self._service.screens.add(loaded, data)

        screen = await (train() if self._cancelled_on_disconnect else while_connected(train(), receive))
        head = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(screen.text))]
        head.append((b"x-screen-id", screen.id.encode()))
        await send({"type": "http.response.start", "status": 200, "headers": head})
        await send({"type": "http.response.body", "body": screen.text})

    async def _decode(
        self, body: memoryview, ticket: Ticket
    ) -> tuple[LoadedBridge, dict[str, np.ndarray], Mapping[bytes, bytes]]:
        """The bridge, the columns and the schema's metadata."""
        start = time.perf_counter()
        if plain := view_batch(body, self._service.limits):
            self._phases["decode"] = time.perf_counter() - start
            return await self._bridge(plain.metadata), plain.columns, plain.metadata
        batch = await asyncio.to_thread(IrregularBatch, body, self._service.limits)
        checking = time.perf_counter() - start
        loaded = await self._bridge(batch.metadata)
        start = time.perf_counter()
        ticket.reserve(batch.decoded_bytes)
        form = {name: self._options[name] for name in RowsQuery.model_fields.keys() & self._options}
        request = Request("unweight" if self._verb == "train_screen" else self._verb, None, **form)
        reader = ColumnReader.of(request, loaded.particles, loaded.bridge.incoming)
        columns = await asyncio.to_thread(batch.columns, reader)
        self._phases["decode"] = checking + time.perf_counter() - start
        return loaded, columns, batch.metadata

    async def _bridge(self, metadata: Mapping[bytes, bytes]) -> LoadedBridge:
        bridges = self._service.bridges
        if loaded := bridges.find(self._bridge_id):
            return loaded
        carried = metadata.get(BRIDGE_KEY)
        return await bridges.get(self._bridge_id, None if carried is None else parse_bridge(carried))


async def send_result(
    service: Service,
    result: Outcome,
    rows: int,
    phases: dict[str, float],
    send: Send,
    momenta: np.ndarray | None = None,
) -> None:
    """Encode a result, book the service's own phases, and reply."""
    start = time.perf_counter()
    parts = encode_result(result, momenta)
    phases["encode"] = time.perf_counter() - start
    service.counters.add(phases, rows)
    timing = phases | result.phases
    timing["queue"] = phases["queue"] + result.phases.get("queue", 0.0)  # for a lane, then for the device
    await send_stream(parts, send, (b"server-timing", encode_timing(timing)))


async def send_stream(parts: list[Any], send: Send, *headers: tuple[bytes, bytes]) -> None:
    """`parts` are what `write_stream` gave."""
    size = sum(map(len, parts))
    head = [_CONTENT_TYPE, (b"content-length", b"%d" % size), *headers]
    await send({"type": "http.response.start", "status": 200, "headers": head})
    if size > PIECE_BYTES:  # ASGI wants bytes, and a large reply must not be copied whole
        for piece in pieces(parts[:-1]):
            await send({"type": "http.response.body", "body": piece, "more_body": True})
        parts = parts[-1:]
    await send({"type": "http.response.body", "body": b"".join(parts)})


@functools.lru_cache(maxsize=128)  # a worker repeats its query
def _parsed_query(verb: Endpoint, query: bytes) -> Mapping[str, Any]:
    return vars(parse_query(QUERIES[verb], _query_values(query)))


def _query_values(query: bytes) -> dict[str, str]:
    """Unlike in a form, + stays a plus sign: people paste 1e+20 into a URL."""
    values = {}
    for pair in filter(None, query.decode("latin-1").split("&")):
        name, _, value = (unquote(pair) if "%" in pair else pair).partition("=")
        if name in values:
            raise InputError(f"the query gives {name[:80]!r} twice")
        values[name] = value
    return values


async def while_connected(work: Coroutine[Any, Any, Result], receive: Receive) -> Result:
    """Other ASGI servers tell of a lost client only through `receive`."""

    async def disconnection() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    working, listening = asyncio.ensure_future(work), asyncio.ensure_future(disconnection())
    try:
        await asyncio.wait((working, listening), return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            listening.result()
            raise ClientGoneError
        return working.result()
    finally:
        working.cancel()
        listening.cancel()
