"""Parses all events of a block at once, if each has one plain line for itself and one for each particle.

Nearly every file is like that. Any other layout raises ValueError, and is then read event by event.
"""

import re

import numpy as np
import pyarrow as pa

from sigmakin_service.codec.arrays import nested

OPEN_EVENT = re.compile(rb"<event(?:\s[^<>]*)?>")

_CONTROL_CODES = bytes(code for code in range(32) if not bytes([code]).isspace())
_CLEANED = bytes.maketrans(b"dD" + _CONTROL_CODES, b"ee" + b"?" * len(_CONTROL_CODES))  # D is Fortran's E
_SPACE = ord(" ")  # tabs and line ends come before it


def plain_numbers(
    text: bytes, events: int, event_width: int, particle_width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the events' first lines, and of their particles. `text` ends with the last </event>."""
    codes = np.frombuffer(text, np.uint8)
    tags = np.flatnonzero(codes == ord("<"))
    openings, closings = (_tags_of(codes, tags, name) for name in (b"event", b"/event>"))
    after = codes[openings + len(b"<event")]
    openings = openings[(after == ord(">")) | (after <= _SPACE)]
    if len(openings) != events or len(_tags_of(codes, tags, b"/LesHouchesEvents>")):
        raise ValueError("a tag is missing or out of place")
    if (openings > closings).any() or (openings[1:] < closings[:-1]).any():
        raise ValueError("the tags do not alternate")
    bounds = np.concatenate([[0], np.flatnonzero(codes == ord("\n")) + 1, [len(codes)]])
    lines = _strings(bounds, codes)
    tag_lines = np.searchsorted(bounds, openings, "right") - 1
    spellings = {text[a:b] for a, b in zip(openings.tolist(), bounds[tag_lines + 1].tolist(), strict=True)}
    if not all(OPEN_EVENT.fullmatch(each.rstrip()) for each in spellings):
        raise ValueError("an opening tag does not end its line")
    heads = _numbers(lines, tag_lines + 1, event_width)
    if not ((heads[:, 0] >= 1) & (heads[:, 0] < np.diff(tag_lines, append=len(lines)) - 1)).all():
        raise ValueError("a particle's line is missing")
    counts = heads[:, 0].astype(np.intp)
    firsts = np.repeat(tag_lines + 2 - (np.cumsum(counts) - counts), counts)
    return heads, _numbers(lines, firsts + np.arange(len(firsts)), particle_width)


def _tags_of(codes: np.ndarray, tags: np.ndarray, name: bytes) -> np.ndarray:
    for offset, letter in enumerate(name, 1):
        tags = tags[codes.take(tags + offset, mode="clip") == letter]
    return tags


def _numbers(lines: pa.Array, chosen: np.ndarray, width: int) -> np.ndarray:
    """Arrow parses reals several times as fast as NumPy. It takes no space, and raises ValueError."""
    if chosen[-1] >= len(lines) - 1:  # the last has the closing tag, and no line end
        raise ValueError("a line is missing")
    taken = lines.take(nested(chosen))
    bounds = np.frombuffer(taken.buffers()[1], np.int64, len(chosen) + 1)
    codes = np.frombuffer(taken.buffers()[2].to_pybytes().translate(_CLEANED), np.uint8, bounds[-1])
    in_word = np.zeros(1 + len(codes), bool)
    np.greater(codes, _SPACE, out=in_word[1:])
    starts, ends = np.flatnonzero(in_word[1:] != in_word[:-1]).reshape(-1, 2).T
    if (np.diff(np.searchsorted(starts, bounds)) != width).any():
        raise ValueError("a line has too few or too many numbers")
    words = _strings(np.append(0, np.cumsum(ends - starts)), codes[in_word[1:]])
    return np.from_dlpack(words.cast(pa.float64())).reshape(-1, width)


def _strings(bounds: np.ndarray, codes: np.ndarray) -> pa.Array:
    """Data goes in and out as buffers, since Arrow's conversions import pandas, which takes long."""
    return pa.Array.from_buffers(
        pa.large_binary(), len(bounds) - 1, [None, *map(pa.py_buffer, (bounds, codes))]
    )
