"""Thrift's compact protocol, in which Parquet writes its footer and the headers of its pages.

A struct is a dictionary from the numbers of its fields to their (type, value). A list is (type, values).
"""

import io
from typing import Any

Struct = dict[int, tuple[int, Any]]
TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
_FIXED_SIZES = {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}  # a boolean takes a byte only in a list
_SHORT = 15  # lengths, and steps between the numbers of fields, up to this share a byte with the type


def read_struct(stream: io.BytesIO) -> Struct:
    struct: Struct = {}
    number = 0
    while opening := stream.read(1)[0]:
        step, kind = divmod(opening, 16)
        number = number + step if step else _read(stream, I16)
        struct[number] = kind, None if kind in (TRUE, FALSE) else _read(stream, kind)
    return struct


def encode_struct(struct: Struct) -> bytes:
    parts, previous = [], 0
    for number, (kind, value) in sorted(struct.items()):
        step, previous = number - previous, number
        parts.append(bytes([16 * step + kind]) if step <= _SHORT else bytes([kind]) + _encode(I16, number))
        parts.append(b"" if kind in (TRUE, FALSE) else _encode(kind, value))
    return b"".join([*parts, b"\0"])


def _read(stream: io.BytesIO, kind: int) -> Any:
    if kind in _FIXED_SIZES:
        return stream.read(_FIXED_SIZES[kind])
    if kind == BINARY:
        return stream.read(_read_varint(stream))
    if kind in (LIST, SET):
        length, inner = divmod(stream.read(1)[0], 16)
        return inner, [
            _read(stream, inner) for _ in range(length if length < _SHORT else _read_varint(stream))
        ]
    if kind == STRUCT:
        return read_struct(stream)
    zigzag = _read_varint(stream)
    return zigzag >> 1 ^ -(zigzag & 1)


def _encode(kind: int, value: Any) -> bytes:
    """A struct may be given as the bytes that `encode_struct` made of it."""
    if kind == BINARY:
        return varint(len(value)) + value
    if isinstance(value, bytes):
        return value
    if kind in (LIST, SET):
        inner, values = value
        length = varint(len(values)) if len(values) >= _SHORT else b""
        opening = bytes([16 * min(len(values), _SHORT) + inner]) + length
        return b"".join([opening, *(_encode(inner, each) for each in values)])
    return encode_struct(value) if kind == STRUCT else varint(value << 1 ^ value >> 63)


def _read_varint(stream: io.BytesIO) -> int:
    value = shift = 0
    while (byte := stream.read(1)[0]) > 127:
        value, shift = value | byte - 128 << shift, shift + 7
    return value | byte << shift


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)
