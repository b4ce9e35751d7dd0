"""Reads a Les Houches file block by block, keeping every byte so that it can be written again."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import igzip, isal_zlib

from sigmakin.errors import InputError
from sigmakin_service.lhe.list_directed import read_values
from sigmakin_service.lhe.pieces import is_gzip
from sigmakin_service.lhe.plain_layout import OPEN_EVENT, plain_numbers
from sigmakin_service.madgraph.sections import MAX_HEADER_BYTES

BLOCK_BYTES = 1 << 21
MAX_EVENT_BYTES = 1 << 24
_USUAL_EVENT_BYTES = 1 << 10
_LARGEST_BLOCKS = 8  # times BLOCK_BYTES
CLOSE_EVENT = b"</event>"
CLOSE_FILE = b"</LesHouchesEvents>"

EVENT_LINE = np.dtype([(name, "f8") for name in ("count", "process", "weight", "scale", "aqed", "alpha_s")])
PARTICLE_LINE = np.dtype(
    [
        ("pdg", "f8"),
        ("status", "f8"),
        ("mothers", "f8", 2),
        ("colors", "f8", 2),
        ("p", "f8", 3),
        ("E", "f8"),
        ("mass", "f8"),
        ("lifetime", "f8"),
        ("spin", "f8"),
    ]
)
_WHOLE_NUMBERS = {EVENT_LINE: 2, PARTICLE_LINE: 6}  # how many open each kind of line


class EventFileError(InputError):
    """A damaged event file, or one that does not fit the process."""


@dataclass(frozen=True)
class Block:
    first: int  # the number of its first event, counted from 1
    texts: list[bytes]  # from the previous event's closing tag up to the event's own
    events: np.ndarray  # of EVENT_LINE
    particles: np.ndarray  # of PARTICLE_LINE, event after event

    def parts(self, size: int) -> Iterator["Block"]:
        """Of at most `size` events."""
        lines = np.append(0, np.cumsum(self.events["count"])).astype(np.intp)
        for start in range(0, len(self.texts), size):
            end = min(start + size, len(self.texts))
            particles = self.particles[lines[start] : lines[end]]
            yield Block(self.first + start, self.texts[start:end], self.events[start:end], particles)


class LheReader:
    """`header` ends with </init>. `trailer` is what follows the last event, once `blocks` has ended."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._events, self._size = 0, BLOCK_BYTES
        self.header, self.trailer = self._read_header()

    def blocks(self) -> Iterator[Block]:
        while True:
            if (end := self.trailer.rfind(CLOSE_EVENT) + len(CLOSE_EVENT)) >= len(CLOSE_EVENT):
                block, self.trailer = _parse(self.trailer[:end], self._events + 1), self.trailer[end:]
                yield block
                self._events += len(block.texts)
                # Long events, with many weights, come in larger blocks, since each block has a fixed cost.
                self._size = BLOCK_BYTES * min(
                    1 + end // len(block.texts) // _USUAL_EVENT_BYTES, _LARGEST_BLOCKS
                )
            if len(self.trailer) > MAX_EVENT_BYTES:
                raise EventFileError(f"event {self._events + 1} has no </event> in {MAX_EVENT_BYTES:,} bytes")
            if not (more := self._read()):
                break
            self.trailer += more
        if OPEN_EVENT.search(self.trailer):
            raise EventFileError(f"the file is cut short in event {self._events + 1}, which has no </event>")
        if CLOSE_FILE not in self.trailer:
            raise EventFileError(
                f"the file is cut short after event {self._events}; it must end with {CLOSE_FILE.decode()}"
            )

    @contextmanager
    def blocks_read_ahead(self) -> Iterator[Iterator[Block]]:
        """A thread reads the next block, mostly without the GIL. Errors still come in the file's order."""
        blocks = self.blocks()

        def ahead() -> Iterator[Block]:
            coming = thread.submit(lambda: next(blocks, None))
            while block := coming.result():
                coming = thread.submit(lambda: next(blocks, None))
                yield block

        with ThreadPoolExecutor(1, "sigmakin-read") as thread:
            yield ahead()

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
            return self._stream.read(self._size)
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise EventFileError(
                f"the gzip data is damaged or cut short after event {self._events}: {error}"
            ) from error


@contextmanager
def open_lhe(path: Path) -> Iterator[LheReader]:
    with igzip.open(path, "rb") if is_gzip(path) else path.open("rb") as stream:
        yield LheReader(stream)


def _parse(text: bytes, first: int) -> Block:
    """`text` ends with an event's closing tag."""
    texts = text.split(CLOSE_EVENT)[:-1]
    try:
        return Block(first, texts, *_plain_tables(text, len(texts)))
    except ValueError:
        events = [_read_event(_body(each, number), number) for number, each in enumerate(texts, first)]
    event_lines = np.array([lines[0] for lines in events])
    particle_lines = np.array([line for lines in events for line in lines[1:]])
    return Block(first, texts, event_lines.view(EVENT_LINE)[:, 0], particle_lines.view(PARTICLE_LINE)[:, 0])


def _body(text: bytes, number: int) -> bytes:
    """What follows the event's opening tag."""
    opening = OPEN_EVENT.search(text)
    if not opening:
        raise EventFileError(f"event {number} has a </event> but no <event>")
    body = text[opening.end() :]
    if b"<" in body and OPEN_EVENT.search(body):
        raise EventFileError(f"event {number} has no </event>")
    if text.find(CLOSE_FILE, 0, opening.start()) >= 0:
        raise EventFileError(f"event {number} follows {CLOSE_FILE.decode()}; give joined files one by one")
    return body


def _plain_tables(text: bytes, events: int) -> list[np.ndarray]:
    """Raises ValueError for any other layout."""
    tables = plain_numbers(text, events, EVENT_LINE.itemsize // 8, PARTICLE_LINE.itemsize // 8)
    for numbers, whole in zip(tables, _WHOLE_NUMBERS.values(), strict=True):
        if not np.isfinite(numbers).all() or (np.rint(numbers[:, :whole]) != numbers[:, :whole]).any():
            raise ValueError("a number is not finite or not whole")
    return [numbers.view(line_type)[:, 0] for numbers, line_type in zip(tables, _WHOLE_NUMBERS, strict=True)]


def _read_event(body: bytes, number: int) -> list[list[float]]:
    """The numbers of the event's first line and of each particle, as Fortran's `read(unit, *)` takes them."""
    lines = [*filter(bytes.strip, body.splitlines())]
    lines = [*itertools.takewhile(lambda line: not line.lstrip().startswith((b"<", b"#")), lines)]
    rows: list[list[float]] = []
    position, short_line = 0, None
    while not rows or len(rows) <= rows[0][0]:
        line_type = PARTICLE_LINE if rows else EVENT_LINE
        width, whole = line_type.itemsize // 8, _WHOLE_NUMBERS[line_type]
        if position == len(lines) and short_line is None:
            raise _wrong_count(lines, number)
        values, end = read_values(lines, position, width)
        if short_line is None and (end > position + 1 or len(values) < width):
            short_line = position, width, whole  # if the event turns out damaged, this is the likely place
        if len(values) < width or not all(value.is_integer() for value in values[:whole]):
            position, width, whole = short_line or (position, width, whole)
            raise EventFileError(
                f"event {number}, line {position + 1}, is {_shown(lines[position])}; "
                f"expected {width} finite numbers, the first {whole} of them whole"
            )
        rows.append(values)
        position = end
    if len(rows) == 1:
        raise _wrong_count(lines, number)
    return rows


def _wrong_count(lines: list[bytes], number: int) -> EventFileError:
    count = lines[0].split()[0] if lines else b""
    return EventFileError(
        f"event {number} starts with {_shown(count)} and has {max(len(lines) - 1, 0)} more lines; "
        "expected the number of particles, and a line for each"
    )


def _shown(text: bytes) -> str:
    return repr(" ".join(text.decode(errors="replace").split())[:200])
