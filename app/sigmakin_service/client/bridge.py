"""A bridge on a service, with the methods and result types of `sigmakin.Bridge`."""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import fields
from typing import Any, Protocol, cast

import numpy as np

import sigmakin
from sigmakin.api.arrays import Array
from sigmakin.api.counters import Counters
from sigmakin.api.protocol import BridgeLike
from sigmakin.api.results import PARAMETER_VERBS, Outcome, Request, Sample, Verb
from sigmakin.api.screen import Screen, read_screen
from sigmakin.api.subprocess import Subprocess
from sigmakin.errors import BatchError, InputError
from sigmakin_service.client.connection import Reply
from sigmakin_service.client.encoding import (
    json_body,
    options_query,
    points_json,
    query_string,
    seed_or_fresh,
    with_plain_arrays,
)
from sigmakin_service.client.pieces import IN_FLIGHT, in_pieces
from sigmakin_service.codec import BRIDGE_KEY, MEDIA_TYPE, POINTS_KEY, SCREEN_KEY
from sigmakin_service.codec.framing import END_OF_STREAM
from sigmakin_service.codec.replies import decode_columns, decode_result, decode_timing
from sigmakin_service.codec.writer import Part, with_metadata, write_stream
from sigmakin_service.errors import ServiceError, UnknownBridgeError, UnknownScreenError
from sigmakin_service.samples import MergedSample, merge_samples

_RECREATIONS = 8  # behind a proxy, the creation and the request may meet different replicas

ColumnsOrMomenta = Array | Mapping[str, Array]  # momenta alone, or columns by name


class Transport(Protocol):
    """What a bridge needs of its client."""

    url: str

    def request(
        self, method: str, path: str, body: Sequence[Part] = ..., content_type: str = ...
    ) -> Reply: ...


class RemoteBridge(BridgeLike):
    """Made by `Client.bridge`. Safe to share between threads; it outlives restarts of the service."""

    def __init__(self, client: Transport, spec: sigmakin.BridgeSpec) -> None:
        self._client = client
        self.spec = spec
        # Workers are upgraded before their service, which may know neither width_scheme nor colors.
        creation = {name: own for name, own in vars(spec).items() if (name, own) != ("width_scheme", "fixed")}
        self._creation = json_body(creation)
        self._description = client.request("POST", "/v1/bridges", [self._creation])
        description = self.describe()
        if not (isinstance(description, dict) and {"id", "subprocesses"} <= description.keys()):
            raise ServiceError(f"{client.url} is not a sigmakin service: {self._description.excerpt()}")
        self.id: str = description["id"]
        self.process: str = description["process"]
        self.warnings: list[str] = description["warnings"]
        self.squared_orders = description.get("squared_orders", [])
        self.subprocesses = [
            Subprocess(
                **{field.name: tables[field.name] for field in fields(Subprocess) if field.name in tables}
            )
            for tables in description["subprocesses"]
        ]
        self.counters = Counters()  # the service's phases, for this object's requests
        self._path = f"/v1/bridges/{self.id}"
        self._sent_screens: deque[str] = deque(maxlen=16)

    def describe(self) -> dict[str, Any]:
        return self._description.json()

    def channels(self) -> list[list[dict[str, Any]]]:
        return self._get("channels").json()

    def flat_momenta(
        self, events: int, energy: float | None = None, seed: int = 0, subprocess: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        query = query_string(events=events, energy=energy, seed=seed, subprocess=subprocess)
        columns, _ = decode_columns(_arrow(self._get(f"flat_momenta?{query}")))
        return columns["momenta"], columns["weight"]

    def generate(self, *, events: int, seed: int | None = None, **options: Any) -> Sample:
        """Phase space is sampled on the service's device. The options are those of `Bridge.generate`."""
        reply = self._post_json("generate", {"events": events, "seed": seed_or_fresh(seed), **options})
        return cast(Sample, self._result(reply, events, "unweight"))

    def adapt(self, **options: Any) -> dict[str, Any]:
        """A frozen sampler for `generate`. The options are those of `Bridge.adapt`."""
        return self._post_json("adapt", options).json()

    def run(self, requests: Sequence[Request]) -> list[Outcome | InputError]:
        """Send the requests side by side. A refused one has its error in place of a result."""

        def attempt(request: Request) -> Outcome | InputError:
            try:
                return self._run_one(request)
            except InputError as error:
                return error

        with ThreadPoolExecutor(2 * IN_FLIGHT) as senders:
            return list(senders.map(attempt, requests))

    def unweight_each(
        self,
        batches: Iterable[ColumnsOrMomenta],
        *,
        max_weight: float,
        seed: int | None = None,
        first_event: int = 0,
        screen: Mapping[str, Any] | None = None,
        in_flight: int = IN_FLIGHT,
    ) -> Iterator[Sample]:
        """One sample per batch, in order, with the events numbered on from `first_event`.

        Momenta are sent from where they lie, so each batch needs an array of its own.
        """
        seed = seed_or_fresh(seed)
        flying: deque[tuple[np.ndarray, Future[Any]]] = deque()
        senders = ThreadPoolExecutor(in_flight)
        try:
            for batch in batches:
                given = dict(batch) if isinstance(batch, Mapping) else {"momenta": batch}
                read = self._read(Request("unweight", given.pop("momenta", None), given))
                momenta, columns = read.momenta, read.columns
                if momenta.flags.writeable and any(
                    np.may_share_memory(momenta, other) for other, _ in flying
                ):
                    raise BatchError(
                        "a batch reuses the momenta array of one that is still in flight; "
                        "give each batch a new array, or set in_flight=1"
                    )
                columns = {name: column.copy() for name, column in columns.items()}  # small, and often reused
                request = Request(
                    "unweight", momenta, columns, False, max_weight, seed, first_event, screen=screen
                )
                flying.append((momenta, senders.submit(self._run_one, request)))
                first_event += len(momenta)
                if len(flying) == in_flight:
                    yield flying.popleft()[1].result()
            while flying:
                yield flying.popleft()[1].result()
        finally:
            senders.shutdown(wait=False, cancel_futures=True)

    def unweight_all(
        self, batches: Iterable[ColumnsOrMomenta], *, max_weight: float, **options: Any
    ) -> MergedSample:
        """`unweight_each`, merged into one sample with its cross section."""
        return merge_samples(self.unweight_each(batches, max_weight=max_weight, **options))

    def _run_one(self, request: Request) -> Outcome:
        request.check_form()
        read = self._read(request)
        result = self._send(read) if request.verb == "unweight" else in_pieces(read, self._send)
        return result.like(request.momenta)

    def _read(self, request: Request) -> Request:
        return with_plain_arrays(request, len(self.subprocesses[0].pdg_ids), self.incoming)

    def _send(self, request: Request) -> Outcome:
        screen = None if request.screen is None else read_screen(request.screen)
        body = write_stream({"momenta": request.momenta, **request.columns})
        if request.verb in PARAMETER_VERBS:  # the id does not tell which widths are Auto
            points = {POINTS_KEY: points_json(request.points)} if request.verb == "scan" else {}
            body = with_metadata(body, {BRIDGE_KEY: self._creation, **points})
        reply = self._post_batch(f"{request.verb}?{options_query(request)}", body, screen)
        return self._result(reply, len(request.momenta), request.verb)

    def _train_screen(self, request: Request) -> dict[str, Any]:
        read = self._read(request)
        body = write_stream({"momenta": read.momenta, **read.columns})
        data = self._post_batch(f"train_screen?{query_string(seed=request.seed)}", body).json()
        self._sent_screens.append(read_screen(data).id)
        return data

    def _post_batch(self, tail: str, body: list[Part], screen: Screen | None = None) -> Reply:
        """A screen goes with its first batch, and then by its hash."""
        path = f"{self._path}/{tail}"
        if screen:
            screen.check_bridge(self.id)
            path += f"&screen={screen.id}"
        if not screen or screen.id in self._sent_screens:
            try:
                return self._client.request("POST", path, body, MEDIA_TYPE)
            except (UnknownBridgeError, UnknownScreenError):  # a restart, or another replica
                pass
        # Behind a proxy this may meet yet another replica, so it carries all that any of them could lack.
        carried = {BRIDGE_KEY: self._creation} | ({SCREEN_KEY: screen.text} if screen else {})
        reply = self._client.request("POST", path, with_metadata(body, carried), MEDIA_TYPE)
        if screen:
            self._sent_screens.append(screen.id)
        return reply

    def _result(self, reply: Reply, events: int, verb: Verb) -> Outcome:
        phases = decode_timing(reply.headers.get(b"server-timing", b""))
        self.counters.add(phases, events)
        return decode_result(_arrow(reply), phases, verb)

    def _post_json(self, verb: str, order: dict[str, Any]) -> Reply:
        path = f"{self._path}/{verb}"
        try:
            return self._client.request("POST", path, [json_body(order)])
        except UnknownBridgeError:
            return self._client.request(
                "POST", path, [json_body(order | {"bridge": json.loads(self._creation)})]
            )

    def _get(self, tail: str) -> Reply:
        for _ in range(_RECREATIONS):
            try:
                return self._client.request("GET", f"{self._path}/{tail}")
            except UnknownBridgeError:
                created = self._client.request("POST", "/v1/bridges", [self._creation]).json()
                if created["id"] != self.id:
                    raise ServiceError(
                        f"the service now has another model or version for {self.process}"
                    ) from None
        return self._client.request("GET", f"{self._path}/{tail}")


def _arrow(reply: Reply) -> bytearray:
    """A reply that ends with its connection may be cut short, and nothing else would tell."""
    if not reply.body.endswith(END_OF_STREAM):
        raise ServiceError("the reply is not a whole Arrow stream: it was cut short, or is not the service's")
    return reply.body
