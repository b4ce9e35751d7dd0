"""Copies an event file, adding weights in the form of LHEF 3.0 (arXiv:1405.1067)."""

import itertools
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import BinaryIO
from xml.sax.saxutils import escape

import numpy as np

from sigmakin_service.lhe.digits import REAL, format_reals
from sigmakin_service.lhe.reader import CLOSE_EVENT, Block, EventFileError, LheReader
from sigmakin_service.reweight.ratios import Ratios

_WEIGHT_ID = re.compile(rb"""<weight\s[^<>]*?\bid\s*=\s*["']([^"'<>]*)""")
_OLD_VERSION = re.compile(rb"""(<LesHouchesEvents\s+version\s*=\s*["'])[12]\.0""")
_INIT = re.compile(rb"<init(?:\s[^<>]*)?>(?=[^<]*\d)")


@dataclass
class Totals:
    ids: list[str]
    sums: np.ndarray  # of each new weight
    squares: np.ndarray
    old_sum: float = 0.0
    events: int = 0


def add_weights(source: LheReader, output: BinaryIO, ratios: Ratios, names: Sequence[str]) -> Totals:
    taken = {match.decode(errors="replace") for match in _WEIGHT_ID.findall(source.header)}
    free = (name for n in itertools.count(1) if (name := f"rwgt_{n}") not in taken)
    totals = Totals(list(itertools.islice(free, len(names))), np.zeros(len(names)), np.zeros(len(names)))
    output.write(_declare(source.header, totals.ids, names))
    with ThreadPoolExecutor(1, "sigmakin-read") as reader:
        for block in _read_ahead(source.blocks(), reader):
            weights = ratios.of(block) * block.events["weight"][:, None]
            output.write(b"".join(map(_extend, block.texts, *_weight_texts(totals.ids, weights))))
            totals.events += len(weights)
            totals.old_sum += float(block.events["weight"].sum())
            totals.sums += weights.sum(axis=0)
            totals.squares += (weights**2).sum(axis=0)
    output.write(source.trailer)
    return totals


def _read_ahead(blocks: Iterator[Block], reader: Executor) -> Iterator[Block]:
    """Reading takes half the time, mostly without the GIL. Errors still come in the file's order."""
    coming = reader.submit(lambda: next(blocks, None))
    while block := coming.result():
        coming = reader.submit(lambda: next(blocks, None))
        yield block


def _declare(header: bytes, ids: Sequence[str], names: Sequence[str]) -> bytes:
    # Readers key groups by name, so a second pass over a file must not repeat the first one's.
    lines = [f'<weightgroup name="sigmakin_{ids[0]}">']
    for weight_id, name in zip(ids, names, strict=True):
        text = escape("".join(c if c.isprintable() else " " for c in name))
        lines.append(f'<weight id="{weight_id}">{text}</weight>')
    group = "\n".join([*lines, "</weightgroup>\n"]).encode("ascii", "xmlcharrefreplace")
    header = _OLD_VERSION.sub(rb"\g<1>3.0", header, count=1)  # or Pythia would not look for weights
    if (place := header.rfind(b"</initrwgt>")) < 0:
        group = b"<initrwgt>\n%b</initrwgt>\n" % group
        place = header.rfind(b"</header>")
    if place < 0:
        if not (init := _INIT.search(header)):
            raise EventFileError("the file has a </init> but no <init>")
        group, place = b"<header>\n%b</header>\n" % group, init.start()
    return header[:place] + group + header[place:]


def _weight_texts(ids: Sequence[str], weights: np.ndarray) -> tuple[list[bytes], list[bytes]]:
    """Each event's weights as <wgt> lines and as bare numbers."""
    openings = np.array([f'<wgt id="{weight_id}">' for weight_id in ids], "S")
    lines = np.empty(weights.shape, [("opening", openings.dtype), ("value", REAL), ("closing", "S7")])
    lines["opening"], lines["closing"] = np.strings.ljust(openings, openings.itemsize), b"</wgt>\n"
    format_reals(weights, lines["value"])
    tagged, bare = (
        np.ascontiguousarray(table).view(f"V{table[0].nbytes}")[:, 0].tolist()
        for table in (lines, lines["value"])
    )
    return tagged, bare


def _extend(event: bytes, tagged: bytes, bare: bytes) -> bytes:
    """New weights join the event's earlier ones, in whichever of the two standard forms those have."""
    if b"/" in event:  # one byte is found far sooner than a tag
        if (place := event.rfind(b"</rwgt>")) >= 0:
            return event[:place] + tagged + event[place:] + CLOSE_EVENT
        if (place := event.rfind(b"</weights>")) >= 0:
            return event[:place] + bare + event[place:] + CLOSE_EVENT
    return b"%b<rwgt>\n%b</rwgt>\n%b" % (event, tagged, CLOSE_EVENT)
