"""Copies an LHE file byte for byte, adding weights."""

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from sigmakin_service.lhe.pieces import PIECE_BYTES, piece_writer
from sigmakin_service.lhe.reader import CLOSE_EVENT, Block, LheReader
from sigmakin_service.lhe.weights import WeightLines
from sigmakin_service.reweight.declarations import FileWeights
from sigmakin_service.reweight.reweighter import Reweighter

WriteBlock = Callable[[Block, np.ndarray], None]  # takes new weights of shape (events, weights)


@contextmanager
def lhe_output(
    file: BinaryIO, source: LheReader, declarations: FileWeights, reweighter: Reweighter, compress: bool
) -> Iterator[WriteBlock]:
    weight_lines = WeightLines([each.id for each in reweighter.weights])

    def text(events: list[bytes], weights: np.ndarray) -> bytes:
        lines = weight_lines.of(weights)
        rows = (np.ascontiguousarray(lines["value"]) if declarations.is_compact else lines).view(np.uint8)
        before, after = zip(
            *map(_around_compact if declarations.is_compact else _around_tagged, events), strict=True
        )
        return b"".join(itertools.chain.from_iterable(zip(before, rows, after, strict=True)))

    def write_block(block: Block, weights: np.ndarray) -> None:
        for number, event in enumerate(block.texts if declarations.is_compact else (), block.first):
            declarations.compact_weights(event, number)
        size = 1 + PIECE_BYTES // (len(block.texts[0]) + weight_lines.event_bytes)
        for start in range(0, len(weights), size):
            write(functools.partial(text, block.texts[start : start + size], weights[start : start + size]))

    header = declarations.header(reweighter.weights, reweighter.polynomial)
    with piece_writer(file, compress) as write:
        write(lambda: header)
        yield write_block
        write(lambda: source.trailer)


def _around_tagged(event: bytes) -> tuple[bytes, bytes]:
    """The texts before and after the new weights."""
    if b"/" in event and (place := event.rfind(b"</rwgt>")) >= 0:  # one byte is found far sooner than a tag
        return event[:place], event[place:] + CLOSE_EVENT
    return event + b"<rwgt>\n", b"</rwgt>\n" + CLOSE_EVENT


def _around_compact(event: bytes) -> tuple[bytes, bytes]:
    place = event.rfind(b"</weights>")
    return event[:place], event[place:] + CLOSE_EVENT
