"""Takes the blocks of a file through the matrix elements to the output."""

import functools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sigmakin_service.events.in_order import InOrder
from sigmakin_service.lhe.pieces import writing_threads
from sigmakin_service.lhe.reader import Block
from sigmakin_service.reweight.lhe_output import WriteBlock
from sigmakin_service.reweight.matching import Events
from sigmakin_service.reweight.reweighter import Reweighter
from sigmakin_service.reweight.totals import WeightSums

_MOST_WEIGHTS = 1 << 21  # that are computed at a time, which bounds the memory for a long card
_MOST_BLOCKS = 4  # that are evaluated at once
_NO_HELICITY = 9


def reweight_blocks(blocks: Iterable[Block], reweighter: Reweighter, write: WriteBlock) -> WeightSums:
    """Several threads evaluate, and another writes. The blocks keep their order."""
    totals, size = WeightSums(len(reweighter.weights)), max(1, _MOST_WEIGHTS // len(reweighter.weights))

    def evaluate(block: Block) -> tuple[Block, np.ndarray]:
        events = Events.of(block)
        return block, reweighter.of(events) * events.weights[:, None]

    def output(block: Block, weights: np.ndarray) -> None:
        write(block, weights)
        totals.add(block.events["weight"], weights)

    count = min(writing_threads() - 1, _MOST_BLOCKS) or 1
    with ThreadPoolExecutor(count, "sigmakin-reweight") as threads, ThreadPoolExecutor(1) as writer:
        writes: InOrder[None] = InOrder(writer, lambda _: None, ahead=1)
        evaluations: InOrder[tuple[Block, np.ndarray]] = InOrder(
            threads, lambda made: writes.submit(functools.partial(output, *made)), count
        )
        for block in (part for whole in blocks for part in whole.parts(size)):
            # The first events with helicities decide how all later ones are treated.
            must_wait = reweighter.awaits_helicities() and (block.particles["spin"] != _NO_HELICITY).any()
            evaluations.submit(functools.partial(evaluate, block))
            if must_wait:
                evaluations.finish()
        evaluations.finish()
        writes.finish()
    return totals
