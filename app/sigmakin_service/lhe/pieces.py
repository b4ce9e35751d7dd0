"""Writes a file whose pieces are formatted and compressed on several threads.

Each piece is deflated by itself and ends on a byte, so together they are one gzip member (RFC 1952), which
every reader takes. The bytes do not depend on the number of threads. isal's own threaded writer would leave
the formatting to one thread.
"""

import os
import struct
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from isal import isal_zlib

from sigmakin_service.events.in_order import InOrder

WritePiece = Callable[[Callable[[], bytes]], None]  # takes what makes the piece's text

PIECE_BYTES = 1 << 20  # about; a piece then stays in the processor's cache
_MOST_THREADS = 8  # more would only wait for Python's lock
# No name and no time, so that the same events give the same bytes.
_GZIP_HEADER = bytes([0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0xFF])
_LAST_BLOCK = bytes([3, 0])  # an empty one
_WITHOUT_HEADER = -isal_zlib.MAX_WBITS


def writing_threads() -> int:
    return min(os.cpu_count() or 1, _MOST_THREADS)


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def piece_writer(file: BinaryIO, compress: bool) -> Iterator[WritePiece]:
    checksum = size = 0

    def deflated(make: Callable[[], bytes]) -> tuple[bytes, int, int]:
        text = make()
        if not compress:
            return text, 0, 0
        packer = isal_zlib.compressobj(1, wbits=_WITHOUT_HEADER)
        return packer.compress(text) + packer.flush(isal_zlib.Z_SYNC_FLUSH), isal_zlib.crc32(text), len(text)

    def append(piece: tuple[bytes, int, int]) -> None:
        nonlocal checksum, size
        data, own_checksum, own_size = piece
        file.write(data)
        checksum, size = isal_zlib.crc32_combine(checksum, own_checksum, own_size), size + own_size

    threads = ThreadPoolExecutor(writing_threads(), "sigmakin-format")
    try:
        file.write(_GZIP_HEADER * compress)
        pieces = InOrder(threads, append, ahead=2 * writing_threads())
        yield lambda make: pieces.submit(lambda: deflated(make))
        pieces.finish()
        file.write((_LAST_BLOCK + struct.pack("<II", checksum, size % 2**32)) * compress)
    finally:
        threads.shutdown(cancel_futures=True)
