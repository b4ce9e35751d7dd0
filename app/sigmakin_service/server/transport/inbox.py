"""The bytes that a connection receives, on their way from the socket to a request's own buffer."""

import asyncio
import contextlib
import math
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

INBOX_BYTES = 1 << 15  # the limit of a request's head, and the most of a batch that is copied twice
THREADED_BYTES = 1 << 20  # from here on a thread of its own copies faster than the event loop has time to
READER_THREADS = 32  # more than enough to fill a network link; further uploads stay on the event loop

_readers = ThreadPoolExecutor(READER_THREADS, "sigmakin-receive")
_idle_readers = threading.Semaphore(READER_THREADS)


class Inbox:
    """Bytes gather here unless a request has named a target for them."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._loop = transport, asyncio.get_running_loop()
        self._encrypted = transport.get_extra_info("sslcontext") is not None
        self._descriptor = transport.get_extra_info("socket").fileno()
        self._bytes = bytearray(INBOX_BYTES)
        self._view = memoryview(self._bytes)
        self._start = self._end = 0
        self._target: memoryview | None = None
        self._target_deadline = math.inf
        self._arrival: asyncio.Future[None] | None = None
        self._reading = True
        self.discarding = False
        self.has_ended = False  # the client will send no more

    def buffer(self) -> memoryview:
        return self._target or self._view[self._end :]

    def filled(self, count: int) -> None:
        if self._target:
            self._target = self._target[count:] or None
            if self._target:
                return
        elif not self.discarding:
            self._end += count
            if self._end == INBOX_BYTES:
                self._pause_reading()
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    @property
    def is_awaited(self) -> bool:
        return self._arrival is not None and not self._arrival.done()

    def check_deadline(self, now: float) -> None:
        if self._target and now > self._target_deadline and self._arrival and self.is_awaited:
            self._arrival.set_exception(TimeoutError)

    def take_head(self) -> memoryview | None:
        """The request line and the headers, if all have come. Empty lines may precede them (RFC 9112)."""
        while self._start < self._end and self._bytes[self._start] in b"\r\n":
            self._start += 1
        end = self._bytes.find(b"\r\n\r\n", self._start, self._end)
        if end < 0:
            self._make_room()
            return None
        return self._take(end + 4 - self._start)

    def unread(self) -> memoryview:
        return self._view[self._start : self._end]

    def discard(self) -> None:
        """All that has come, and all that will."""
        self.discarding = True
        self._start = self._end = 0
        self._make_room()

    async def read(self, limit: int) -> bytes:
        if self._start == self._end:
            await self._wait_for_bytes()
        data = bytes(self._take(limit))
        self._make_room()  # reading goes on, since that is how a closed connection shows
        return data

    async def read_into(self, target: memoryview, seconds: float) -> None:
        early = self._take(len(target))
        target[: len(early)] = early
        rest = target[len(early) :]
        transport = self._transport
        plain = not (self._encrypted or transport.is_closing() or transport.get_write_buffer_size())
        if plain and 0 < len(rest) < THREADED_BYTES:
            rest = rest[self._read_arrived(rest) :]
        try:
            if len(rest) >= THREADED_BYTES and plain and _idle_readers.acquire(blocking=False):
                try:
                    async with asyncio.timeout(seconds):
                        await self._read_in_thread(rest)
                finally:
                    _idle_readers.release()
            elif rest:
                self._target, self._target_deadline = rest, time.monotonic() + seconds
                await self._wait_for_bytes()
        finally:
            self._target = None
            self._make_room()

    def _pause_reading(self) -> None:
        if self._reading:
            self._reading = False
            self._transport.pause_reading()

    def _make_room(self) -> None:
        if self._start:
            self._view[: self._end - self._start] = self._view[self._start : self._end]
            self._start, self._end = 0, self._end - self._start
        if not self._reading and self._end < INBOX_BYTES and not self._transport.is_closing():
            self._reading = True
            self._transport.resume_reading()

    def _take(self, limit: int) -> memoryview:
        start, self._start = self._start, min(self._start + limit, self._end)
        return self._view[start : self._start]

    async def _wait_for_bytes(self) -> None:
        if self.has_ended:
            self._give_up()
        self._arrival = self._loop.create_future()
        self._make_room()
        await self._arrival

    def _give_up(self) -> None:
        """The request can never be complete."""
        self._transport.abort()
        raise asyncio.CancelledError

    def _read_arrived(self, target: memoryview) -> int:
        """A small body is usually there already, which saves a round of the event loop."""
        try:
            return os.readv(self._descriptor, (target,))
        except OSError:  # nothing has come yet, or a failure that the transport will meet too
            return 0

    async def _read_in_thread(self, target: memoryview) -> None:
        """One blocking system call without the GIL. The event loop leaves the socket alone meanwhile."""
        self._pause_reading()
        twin = socket.socket(fileno=os.dup(self._descriptor))
        twin.setblocking(True)
        reading = _readers.submit(_receive_all, twin, target)
        try:
            complete = await asyncio.wrap_future(reading)
        finally:
            if not reading.done():
                with contextlib.suppress(OSError):
                    twin.shutdown(socket.SHUT_RD)
            twin.setblocking(False)  # the flag belongs to the connection, not to the descriptor
            reading.add_done_callback(lambda _: twin.close())
        if not complete:
            self._give_up()


def _receive_all(connection: socket.socket, target: memoryview) -> bool:
    with contextlib.suppress(OSError):
        while target and (count := connection.recv_into(target, 0, socket.MSG_WAITALL)):
            target = target[count:]
    return not target
