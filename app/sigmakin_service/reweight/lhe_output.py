"""Copies an LHE file byte for byte, adding weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from sigmakin_service.lhe.reader import CLOSE_EVENT, Block, LheReader
from sigmakin_service.lhe.weights import WeightLines, row_texts
from sigmakin_service.reweight.declarations import Declarations

WriteBlock = Callable[[Block, np.ndarray], None]  # takes new weights of shape (events, hypotheses)


@contextmanager
def lhe_output(
    file: BinaryIO, source: LheReader, declarations: Declarations, names: Sequence[str]
) -> Iterator[WriteBlock]:
    weight_lines = WeightLines(declarations.ids)

    def write(block: Block, weights: np.ndarray) -> None:
        lines = weight_lines.of(weights)
        if not declarations.is_compact:
            file.write(b"".join(map(_with_tagged, block.texts, row_texts(lines))))
            return
        for number, event in enumerate(block.texts, block.first):
            declarations.compact_weights(event, number)
        file.write(b"".join(map(_with_compact, block.texts, row_texts(lines["value"]))))

    file.write(declarations.header(names))
    yield write
    file.write(source.trailer)


def _with_tagged(event: bytes, weights: bytes) -> bytes:
    if b"/" in event and (place := event.rfind(b"</rwgt>")) >= 0:  # one byte is found far sooner than a tag
        return event[:place] + weights + event[place:] + CLOSE_EVENT
    return b"%b<rwgt>\n%b</rwgt>\n%b" % (event, weights, CLOSE_EVENT)


def _with_compact(event: bytes, weights: bytes) -> bytes:
    place = event.rfind(b"</weights>")
    return event[:place] + weights + event[place:] + CLOSE_EVENT
