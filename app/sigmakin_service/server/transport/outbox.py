"""The bytes that a connection sends, and the test of whether anyone is left to read them."""

import asyncio
import math
import socket
import time

_REPLY_START = b"HTTP/1.1 "  # the same for every reply, so it can be sent before the reply is known
_PROBE_SECONDS = (0, 1, 2, 4, 8, 16, 32, 64, math.inf)  # the pause after each of those bytes


class Outbox:
    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._drained: asyncio.Future[None] | None = None
        self._sent_early = 0
        self._next_probe = 0.0

    @property
    def is_full(self) -> bool:
        return self._drained is not None

    def pause(self) -> None:
        self._drained = asyncio.get_running_loop().create_future()

    def resume(self) -> None:
        drained, self._drained = self._drained, None
        if drained and not drained.done():
            drained.set_result(None)

    async def write(self, data: bytes) -> None:
        if self._drained:
            await self._drained
        if self._sent_early:
            data, self._sent_early, self._next_probe = data[self._sent_early :], 0, 0.0
        if not self._transport.is_closing():
            self._transport.write(data)

    def probe(self) -> None:
        """For a client that has stopped sending and whose reply has not begun.

        One that has left looks just like one that has half-closed and waits, until it is sent something. Then
        it resets the connection. So it is sent the first bytes of its reply, one at a time.
        """
        if self._transport.is_closing():
            return
        if (now := time.monotonic()) >= self._next_probe:
            self._transport.write(_REPLY_START[self._sent_early : self._sent_early + 1])
            self._next_probe = now + _PROBE_SECONDS[self._sent_early]
            self._sent_early += 1
        connection = self._transport.get_extra_info("socket")
        if not self._transport.is_closing() and connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._transport.abort()
