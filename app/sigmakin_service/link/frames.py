"""Frames between the C shell and the companion. native/channel.c is the other end.

A frame is its length as an int64, then items in the host's byte order, each padded to eight bytes.
A reply of negative length is a message with which to stop the program.
"""

import math
import socket
import sys
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

_ALIGNMENT = 8


class Frame:
    """A request, read item by item."""

    def __init__(self, data: bytearray) -> None:
        self._data = data
        self._position = 0

    def take(self, dtype: DTypeLike, *shape: int) -> np.ndarray:
        item = np.frombuffer(self._data, dtype, math.prod(shape), self._position)
        self._position += item.nbytes + -item.nbytes % _ALIGNMENT
        return item.reshape(shape)


def receive(connection: socket.socket) -> Frame:
    """Raises EOFError when the generator has closed the channel."""
    length = int.from_bytes(_read(connection, _ALIGNMENT), sys.byteorder)
    return Frame(_read(connection, length))


def reply(connection: socket.socket, items: Iterable[np.ndarray]) -> None:
    parts = [part for item in items for part in (item.tobytes(), bytes(-item.nbytes % _ALIGNMENT))]
    connection.sendall(b"".join([_length(sum(map(len, parts))), *parts]))


def refuse(connection: socket.socket, message: str) -> None:
    text = message.encode(errors="backslashreplace")
    connection.sendall(_length(-len(text)) + text)


def _length(value: int) -> bytes:
    return value.to_bytes(_ALIGNMENT, sys.byteorder, signed=True)


def _read(connection: socket.socket, length: int) -> bytearray:
    data = bytearray(length)
    rest = memoryview(data)
    while rest:
        received = connection.recv_into(rest, flags=socket.MSG_WAITALL)
        if not received:
            raise EOFError
        rest = rest[received:]
    return data
