"""Room for request bodies: who is admitted, the pooled memory they land in, and reading them."""

import asyncio
import ctypes
import threading
import weakref
from collections.abc import AsyncIterator, Callable

import numpy as np
from starlette.types import Receive, Scope

from sigmakin_service.errors import OverloadedError, TooLargeError, UploadTimeoutError

READ_INTO = "sigmakin.read_into"  # the ASGI extension of our own protocol
TICKET = "sigmakin.ticket"  # where a route finds its request's ticket in the scope


class ClientGoneError(Exception):
    """The connection closed before the reply."""


class Admission:
    """Bounds the requests between their first byte and their reply. Used on the event loop only."""

    def __init__(self, max_requests: int, max_bytes: int) -> None:
        self.max_requests, self.max_bytes = max_requests, max_bytes
        self.requests = self.bytes = 0


class Ticket:
    """One request's share of the admission."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._bytes = 0

    def __enter__(self) -> "Ticket":
        if self._admission.requests >= self._admission.max_requests:
            raise OverloadedError(
                f"the queue is full with {self._admission.requests} requests; retry shortly"
            )
        self._admission.requests += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._admission.requests -= 1
        self._admission.bytes -= self._bytes

    def reserve(self, size: int) -> None:
        if self._admission.bytes + size > self._admission.max_bytes:
            raise OverloadedError(f"the queue is full with {self._admission.bytes} bytes; retry shortly")
        self._admission.bytes += size
        self._bytes += size


class BufferPool:
    """Host buffers, pinned on a GPU. One returns by itself when the last array that views it is gone.

    So a launch or a socket read that outlives its request can never meet another request's bytes.
    """

    def __init__(self, allocate: Callable[[int], np.ndarray], max_idle_bytes: int) -> None:
        self._allocate = allocate
        self._max_idle_bytes = max_idle_bytes
        self._lock = threading.RLock()  # the garbage collector may return a buffer while it is held
        self._idle: dict[int, list[np.ndarray]] = {}  # by size, the size used longest ago first
        self._lent: dict[int, tuple[weakref.ref, np.ndarray]] = {}
        self.idle_bytes = 0

    async def borrow(self, size: int) -> memoryview:
        step = 1 << max(size.bit_length() - 3, 12)  # four sizes an octave
        capacity = max(-(-size // step), 1) * step
        with self._lock:
            block = self._take_idle(capacity)
        if block is None:
            block = await asyncio.to_thread(self._allocate, capacity)  # pinning takes milliseconds
        # Not a slice: NumPy would point the views of a slice at the block itself, past the watched object.
        loan = (ctypes.c_ubyte * capacity).from_buffer(block.data)
        watcher = weakref.ref(loan, self._give_back)
        self._lent[id(watcher)] = watcher, block
        return memoryview(loan).cast("B")[:size]

    def _take_idle(self, capacity: int) -> np.ndarray | None:
        if not self._idle.get(capacity):
            return None
        self.idle_bytes -= capacity
        return self._idle[capacity].pop()

    def _give_back(self, watcher: weakref.ref) -> None:
        _, block = self._lent.pop(id(watcher))
        with self._lock:
            self._idle[len(block)] = [*self._idle.pop(len(block), ()), block]
            self.idle_bytes += len(block)
            while self.idle_bytes > self._max_idle_bytes:
                self._take_idle(next(capacity for capacity, blocks in list(self._idle.items()) if blocks))


class Upload:
    """A request's body, held to a size and a time limit."""

    def __init__(
        self, scope: Scope, receive: Receive, declared: int | None, limit: int, seconds: float
    ) -> None:
        self._receive = receive
        self._read_into = scope.get("extensions", {}).get(READ_INTO)
        self._declared, self._limit, self._seconds = declared, limit, seconds
        self._check_size(declared or 0)

    async def read(self, ticket: Ticket, pool: BufferPool | None = None) -> memoryview:
        try:
            if pool and self._declared:
                ticket.reserve(self._declared)
                body = await pool.borrow(self._declared)
                if not self._read_into:
                    return await asyncio.wait_for(self._copy_into(body), self._seconds)
                await self._read_into(body, self._seconds)
                return body
            return await asyncio.wait_for(self._gather(ticket), self._seconds)
        except TimeoutError:
            raise UploadTimeoutError(f"the body did not arrive within {self._seconds:g} s") from None

    async def _gather(self, ticket: Ticket) -> memoryview:
        body = bytearray()
        async for chunk in self._chunks():
            self._check_size(len(body) + len(chunk))
            ticket.reserve(len(chunk))
            body += chunk
        return memoryview(body)

    async def _copy_into(self, body: memoryview) -> memoryview:
        position = 0
        async for chunk in self._chunks():
            body[position : position + len(chunk)] = chunk
            position += len(chunk)
        return body[:position]

    async def _chunks(self) -> AsyncIterator[bytes]:
        more = True
        while more:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientGoneError
            more = message.get("more_body", False)
            yield message.get("body", b"")

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise TooLargeError(f"the body has {size} bytes or more; the limit here is {self._limit}")
