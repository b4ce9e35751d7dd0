"""Reads a Les Houches file block by block, keeping every byte so that it can be written again."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip, isal_zlib

from sigmakin.errors import InputError

BLOCK_BYTES = 1 << 21
MAX_HEADER_BYTES = 1 << 26
MAX_EVENT_BYTES = 1 << 24
CLOSE_EVENT = b"</event>"
CLOSE_FILE = b"</LesHouchesEvents>"

EVENT_LINE = np.dtype([(name, "f8") for name in ("count", "process", "weight", "scale", "aqed", "alpha_s")])
PARTICLE_LINE = np.dtype(
    [("pdg", "f8"), ("status", "f8"), ("tags", "f8", 4), ("p", "f8", 3), ("E", "f8"), ("rest", "f8", 3)]
)
_OPEN_EVENT = re.compile(rb"<event(?:\s[^<>]*)?>")
_FORTRAN_EXPONENTS = bytes.maketrans(b"dD", b"ee")


class EventFileError(InputError):
    """A damaged event file, or one that does not fit the process."""


@dataclass(frozen=True)
class Block:
    first: int  # the number of its first event, counted from 1
    texts: list[bytes]  # from the previous event's closing tag up to the event's own
    events: np.ndarray  # of EVENT_LINE
    particles: np.ndarray  # of PARTICLE_LINE, event after event


class LheReader:
    """`header` ends with </init>. `trailer` is what follows the last event, once `blocks` has ended."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._events = 0
        self.header, self.trailer = self._read_header()

    def blocks(self) -> Iterator[Block]:
        while True:
            *texts, self.trailer = self.trailer.split(CLOSE_EVENT)
            if texts:
                yield _parse(texts, self._events + 1)
                self._events += len(texts)
            if len(self.trailer) > MAX_EVENT_BYTES:
                raise EventFileError(f"event {self._events + 1} has no </event> in {MAX_EVENT_BYTES:,} bytes")
            if not (more := self._read()):
                break
            self.trailer += more
        if _OPEN_EVENT.search(self.trailer):
            raise EventFileError(f"the file is cut short in event {self._events + 1}, which has no </event>")
        if CLOSE_FILE not in self.trailer:
            raise EventFileError(
                f"the file is cut short after event {self._events}; it must end with {CLOSE_FILE.decode()}"
            )

    def _read_header(self) -> tuple[bytes, bytes]:
        text = self._read()
        if b"<LesHouchesEvents" not in text:
            raise EventFileError(
                "the file does not start with <LesHouchesEvents>; expected LHE text in ASCII or UTF-8, "
                "or gzip with a name that ends in .gz"
            )
        while (end := text.find(b"</init>")) < 0:
            if len(text) > MAX_HEADER_BYTES or not (more := self._read()):
                raise EventFileError(f"the file has no </init> in its first {len(text):,} bytes")
            text += more
        end += len(b"</init>")
        return text[:end], text[end:]

    def _read(self) -> bytes:
        try:
            return self._stream.read(BLOCK_BYTES)
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise EventFileError(
                f"the gzip data is damaged or cut short after event {self._events}: {error}"
            ) from error


@contextmanager
def open_lhe(path: Path) -> Iterator[LheReader]:
    with igzip.open(path, "rb") if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        yield LheReader(stream)


def _parse(texts: list[bytes], first: int) -> Block:
    event_lines, particle_lines = [], []
    for number, text in enumerate(texts, first):
        lines = _lines(text, number)
        event_lines.append(lines[0])
        particle_lines += lines[1:]
    try:
        return Block(first, texts, _table(event_lines, EVENT_LINE), _table(particle_lines, PARTICLE_LINE))
    except ValueError:
        _name_bad_line(texts, first)
        raise


def _lines(text: bytes, number: int) -> list[bytes]:
    """The event's first line and its particles' lines."""
    opening = _OPEN_EVENT.search(text)
    if not opening:
        raise EventFileError(f"event {number} has a </event> but no <event>")
    numbers, has_tags, _ = text[opening.end() :].partition(b"<")
    if has_tags and _OPEN_EVENT.search(text, opening.end() + len(numbers)):
        raise EventFileError(f"event {number} has no </event>")
    if text.find(CLOSE_FILE, 0, opening.start()) >= 0:
        raise EventFileError(f"event {number} follows {CLOSE_FILE.decode()}; give joined files one by one")
    lines = [*filter(bytes.strip, numbers.splitlines())]
    count = lines[0].split(None, 1)[0] if lines else b""
    if not (count.isdigit() and len(count) < 10 and 0 < int(count) < len(lines)):
        raise EventFileError(
            f"event {number} starts with {_shown(count)} and has {max(len(lines) - 1, 0)} more lines; "
            "expected the number of particles, and a line for each"
        )
    return lines[: int(count) + 1]


def _table(lines: list[bytes], line_type: np.dtype) -> np.ndarray:
    """Arrow parses reals several times as fast as NumPy. Its errors are ValueErrors."""
    text = pa.array([b"\n".join(lines).translate(_FORTRAN_EXPONENTS)]).cast(pa.string())
    words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(pc.split_pattern(text, "\n").flatten()))
    width = line_type.itemsize // 8
    if (np.diff(words.offsets) != width).any():
        raise ValueError("a line has too few or too many numbers")
    numbers = words.flatten().cast(pa.float64()).to_numpy().reshape(-1, width)
    if not np.isfinite(numbers).all() or (numbers[:, :2] % 1).any():
        raise ValueError("a number is not finite or not whole")
    return numbers.view(line_type)[:, 0]


def _name_bad_line(texts: list[bytes], first: int) -> None:
    for number, text in enumerate(texts, first):
        for position, line in enumerate(_lines(text, number)):
            line_type = PARTICLE_LINE if position else EVENT_LINE
            try:
                _table([line], line_type)
            except ValueError as error:
                raise EventFileError(
                    f"event {number}, line {position + 1}, is {_shown(line)}; "
                    f"expected {line_type.itemsize // 8} finite numbers, the first two of them whole"
                ) from error


def _shown(text: bytes) -> str:
    return repr(" ".join(text.decode(errors="replace").split())[:200])
