"""Takes the blocks of a file through the matrix elements to the output."""

import functools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from sigmakin_service.events.in_order import InOrder
from sigmakin_service.lhe.reader import Block
from sigmakin_service.reweight.lhe_output import WriteBlock
from sigmakin_service.reweight.matching import Events
from sigmakin_service.reweight.reweighter import Reweighter
from sigmakin_service.reweight.totals import Totals

_MOST_WEIGHTS = 1 << 21  # that are computed at a time, which bounds the memory for a long card


def reweight_blocks(blocks: Iterable[Block], reweighter: Reweighter, write: WriteBlock) -> Totals:
    """Another thread writes one block while this one evaluates the next."""
    totals, size = Totals(len(reweighter.weights)), max(1, _MOST_WEIGHTS // len(reweighter.weights))
    with ThreadPoolExecutor(1, "sigmakin-write") as thread:
        writes: InOrder[None] = InOrder(thread, lambda _: None, ahead=1)
        for block in (part for whole in blocks for part in whole.parts(size)):
            events = Events.of(block)
            weights = reweighter.of(events) * events.weights[:, None]
            writes.submit(functools.partial(write, block, weights))
            totals.add(events.weights, weights)
        writes.finish()
    return totals
