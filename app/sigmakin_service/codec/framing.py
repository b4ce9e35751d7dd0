"""The envelope of Arrow IPC: where the messages are and what sizes they declare.

pyarrow allocates whatever a message declares and takes a stream that is cut between messages for
complete, so the envelope is checked here first. Field numbers are those of Arrow's Message.fbs,
Schema.fbs and File.fbs. Reading and writing them here is also several times faster for a small batch.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from sigmakin_service.errors import NotArrowError

DICTIONARY_BATCH, RECORD_BATCH = 2, 3
FILE_MAGIC = b"ARROW1"
END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
ARROW_ERRORS = (pa.ArrowException, OSError, EOFError, UnicodeDecodeError)  # what pyarrow makes of damage
_CONTINUATION = 0xFFFFFFFF
_VERSION_5 = 4
_CUT_SHORT = "the Arrow body is cut short or damaged; send a whole stream, with its end-of-stream marker"

_prefix = struct.Struct("<II").unpack_from
_uint8 = struct.Struct("<B").unpack_from
_uint16 = struct.Struct("<H").unpack_from
_int32 = struct.Struct("<i").unpack_from
_uint32 = struct.Struct("<I").unpack_from
_int64 = struct.Struct("<q").unpack_from
_uint64 = struct.Struct("<Q").unpack_from
_FIELD_OFFSETS = [struct.Struct(f"<4x{count}H").unpack_from for count in range(6)]


class Message(NamedTuple):
    kind: int
    header: int  # these three are positions in the body
    data: int
    end: int


class BatchHeader(NamedTuple):
    rows: int
    nodes: tuple[int, ...]  # length and null count of each array, depth first
    buffers: tuple[int, ...]  # offset and length of each buffer
    compressed: bool


def is_file(body: memoryview) -> bool:
    return body[:6] == FILE_MAGIC


def header_end(body: memoryview, position: int) -> int:
    """Where the header of the message at `position` ends, or 0 if no message starts there."""
    if position + 8 > len(body):
        return 0
    marker, size = _prefix(body, position)
    return position + 8 + size if marker == _CONTINUATION and size else 0


def schema_bytes(body: memoryview) -> int:
    """The size of the stream's first message or the file's footer, if the body is long enough to hold it."""
    whole_file = len(body) >= 24 and is_file(body) and body[-6:] == FILE_MAGIC
    size = _uint32(body, len(body) - 10)[0] if whole_file else header_end(body, 0)
    return size if size <= len(body) else 0


def messages(body: memoryview) -> Iterator[Message]:
    """The messages that pyarrow would read. Those of a file do not include its schema."""
    if is_file(body):
        yield from _file_messages(body)
        return
    if not header_end(body, 0):
        raise NotArrowError(
            f"the body is not Arrow IPC (it starts with {bytes(body[:8])!r}); send an Arrow stream or file"
        )
    position = 0
    while body[position : position + 8] != END_OF_STREAM:
        message = message_at(body, position, len(body))
        yield message
        position = message.end
    if position + 8 != len(body):
        raise NotArrowError("bytes follow the end of the Arrow stream; send one stream per request")


def message_at(body: memoryview, position: int, limit: int) -> Message:
    """The message must end by `limit`; `body` need only hold its header."""
    try:
        marker, size = _prefix(body, position)
        version, kind, header, length, metadata = _fields(body, _follow(body, position + 8))
        data = position + 8 + size
        end = data + (_uint64(body, length)[0] if length else 0)
        if marker != _CONTINUATION or not (version and kind and header) or end > limit:
            raise NotArrowError(_CUT_SHORT)
        if metadata and _uint16(body, version)[0] < _VERSION_5:  # it could hide a compression flag
            raise NotArrowError("the body is in a format from before Arrow 1.0; write metadata version V5")
        return Message(_uint8(body, kind)[0], _follow(body, header), data, end)
    except struct.error as error:
        raise NotArrowError(_CUT_SHORT) from error


def is_little_endian(body: memoryview, schema: Message) -> bool:
    """For a schema that pyarrow has accepted."""
    endianness = _fields(body, schema.header)[0]
    return not endianness or _uint16(body, endianness)[0] == 0


def first_metadata(body: memoryview) -> tuple[int, int]:
    """Where the first metadata value of a stream's schema starts and ends; (0, 0) if there is none."""
    try:
        entries = _field(body, _follow(body, _field(body, _follow(body, 8), 2)), 2)
        if not entries or not _uint32(body, vector := _follow(body, entries))[0]:
            return 0, 0
        text = _follow(body, _field(body, _follow(body, vector + 4), 1))
        return text + 4, text + 4 + _uint32(body, text)[0]
    except struct.error as error:
        raise NotArrowError(_CUT_SHORT) from error


def batch_header(body: memoryview, message: Message) -> BatchHeader:
    try:
        table = message.header
        if message.kind == DICTIONARY_BATCH:
            table = _follow(body, _fields(body, table)[1])
        rows, nodes, buffers, compression, _ = _fields(body, table)
        return BatchHeader(
            _uint64(body, rows)[0] if rows else 0,
            _structs(body, nodes, 2),
            _structs(body, buffers, 2),
            bool(compression),
        )
    except struct.error as error:
        raise NotArrowError(_CUT_SHORT) from error


def decoded_bytes(body: memoryview, message: Message, header: BatchHeader) -> int:
    """The size of a batch's buffers after decompression."""
    total = 0
    for offset, length in zip(header.buffers[::2], header.buffers[1::2], strict=True):
        if message.data + offset + length > message.end:
            raise NotArrowError(_CUT_SHORT)
        declared = _int64(body, message.data + offset)[0] if header.compressed and length >= 8 else 0
        total += declared if declared > 0 else length  # -1 marks a buffer that was left as it is
    return total


def batch_message(rows: int, nodes: list[int], buffers: list[int], data_bytes: int) -> bytes:
    """The framed header of an uncompressed record batch: a flatbuffer of two tables and two vectors."""
    nodes_bytes = 8 * len(nodes)
    return struct.pack(
        f"<II I 6H iHBxI4xq 5H6x iIqI I{len(nodes)}q 4xI{len(buffers)}q",
        *(_CONTINUATION, 88 + nodes_bytes + 8 * len(buffers)),
        16,  # the root table
        *(12, 24, 4, 6, 8, 16),  # Message's field offsets
        *(12, _VERSION_5, RECORD_BATCH, 32, data_bytes),
        *(10, 20, 8, 4, 16),  # RecordBatch's field offsets
        *(16, 16, rows, 12 + nodes_bytes),
        *(len(nodes) // 2, *nodes),
        *(len(buffers) // 2, *buffers),
    )


def _file_messages(body: memoryview) -> Iterator[Message]:
    footer_bytes = schema_bytes(body)
    if not footer_bytes:
        raise NotArrowError("the Arrow file is cut short: its footer is missing")
    try:
        footer = len(body) - 10 - footer_bytes
        _, _, dictionaries, batches, _ = _fields(body, _follow(body, footer))
        blocks = _structs(body, dictionaries, 3) + _structs(body, batches, 3)
    except struct.error as error:
        raise NotArrowError(_CUT_SHORT) from error
    for offset, header_size in zip(blocks[::3], blocks[1::3], strict=True):
        message = message_at(body, min(offset, len(body)), len(body))
        if message.data != offset + (header_size & 0xFFFFFFFF):  # pyarrow goes by the footer's figure
            raise NotArrowError(_CUT_SHORT)
        yield message


def _follow(body: memoryview, position: int) -> int:
    return position + int(_uint32(body, position)[0])


def _field(body: memoryview, table: int, number: int) -> int:
    vtable = table - _int32(body, table)[0]
    offset = _uint16(body, vtable + 4 + 2 * number)[0] if _uint16(body, vtable)[0] > 4 + 2 * number else 0
    return offset and table + offset


def _fields(body: memoryview, table: int) -> list[int]:
    """The positions of a flatbuffer table's first five fields; 0 for one that is absent."""
    vtable = table - _int32(body, table)[0]
    count = min(max(_uint16(body, vtable)[0] // 2 - 2, 0), 5)
    return [offset and table + offset for offset in _FIELD_OFFSETS[count](body, vtable)] + [0] * (5 - count)


def _structs(body: memoryview, field: int, words: int) -> tuple[int, ...]:
    """A vector of structs of 64-bit words, read as unsigned so that a negative size is a huge one."""
    if not field:
        return ()
    vector = _follow(body, field)
    count = _uint32(body, vector)[0]
    if count > 1 << 17:
        raise NotArrowError(_CUT_SHORT)
    return struct.unpack_from(f"<{count * words}Q", body, vector + 4)
