"""Accepts connections within the limit on open files, so that a probe always finds a descriptor.

The event loop's own server accepts until none is left. Then it resets new connections, and the service can
neither read its cache nor start a compilation.
"""

import asyncio
import contextlib
import resource
import socket
import ssl

from sigmakin_service.server.transport.inbox import READER_THREADS
from sigmakin_service.server.transport.protocol import Connections, HttpProtocol

BACKLOG = 2048  # connections that the operating system holds until they are accepted
_MOST_CONNECTIONS = 16_384  # each has an inbox, and these take 512 MiB
_OWN_DESCRIPTORS = 96  # for the event loop, the GPU drivers, the cache and the models
_DESCRIPTORS_PER_CHILD = 8  # both ends of its pipes, while it starts
_PAUSE_SECONDS = 0.05


def connection_limit(children: int) -> int:
    """Also raises the process's soft limit on open files, as far as is useful and allowed."""
    reserve = _OWN_DESCRIPTORS + READER_THREADS + _DESCRIPTORS_PER_CHILD * children
    wanted = _MOST_CONNECTIONS + reserve
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(allowed - reserve, allowed // 4)


class Listener:
    """Past `limit` connections, a new one takes the place of the one that has been idle longest."""

    def __init__(self, connections: Connections, limit: int, tls: ssl.SSLContext | None) -> None:
        self._connections, self._limit, self._tls = connections, limit, tls
        self._starting: dict[HttpProtocol, socket.socket] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def accept_from(self, listening: socket.socket) -> None:
        """Until it is cancelled."""
        loop = asyncio.get_running_loop()
        listening.setblocking(False)
        while True:
            while len(self._connections.open) > self._limit:
                if not self._close_longest_idle():
                    await asyncio.sleep(_PAUSE_SECONDS)
            try:
                accepted, _ = await loop.sock_accept(listening)
            except ConnectionError:  # the client left while it waited
                continue
            except OSError:  # something else has taken the descriptors, or the memory
                self._close_longest_idle()
                await asyncio.sleep(_PAUSE_SECONDS)
                continue
            connection = HttpProtocol(self._connections)
            self._starting[connection] = accepted
            task = loop.create_task(self._start(connection, accepted))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            await asyncio.sleep(0)  # a flood of connections must not hold up those that are open

    async def _start(self, connection: HttpProtocol, accepted: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        try:
            if accepted.family != socket.AF_UNIX:
                accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            await loop.connect_accepted_socket(lambda: connection, accepted, ssl=self._tls)
        except OSError:  # a failed handshake
            self._connections.forget(connection)
        finally:
            del self._starting[connection]

    def _close_longest_idle(self) -> bool:
        if not (connection := next(iter(self._connections.idle), None)):
            return False
        self._connections.forget(connection)
        if connection.is_connected:
            connection.transport.abort()
        elif connection in self._starting:
            with contextlib.suppress(OSError):
                self._starting[connection].shutdown(socket.SHUT_RDWR)  # which ends its handshake
        return True
