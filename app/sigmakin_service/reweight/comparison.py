"""The matrix element that made some events, and the new ones, evaluated on the same events."""

import functools
import re
from collections.abc import Callable, Sequence

import numpy as np

from sigmakin.errors import ProcessError
from sigmakin.model.inputs import CARD_PRECISION
from sigmakin_service.lhe.banner import Banner, HelicityFrame
from sigmakin_service.lhe.reader import EventFileError
from sigmakin_service.reweight.densities import Batcher, Batches
from sigmakin_service.reweight.hypothesis import Hypothesis, OpenProcess, Treatment
from sigmakin_service.reweight.matching import Events, describe_flavours
from sigmakin_service.reweight.quantities import SAME_MASS, PointValues, Quantities, TermValues, check_masses

_VETO = re.compile(r"(?<!\$)\$(?!\$)")  # in a canonical process, whose `$$` is never split


class Comparison:
    """The hypotheses of `new` differ from each other only in their parameters.

    With `polynomial`, there is one of them, and its terms in those parameters are evaluated.
    """

    def __init__(
        self,
        banner: Banner,
        old: Hypothesis,
        new: Sequence[Hypothesis],
        treatment: Treatment,
        polynomial: Sequence[str],
        open_bridge: OpenProcess,
    ) -> None:
        is_same = (old.processes, old.model) == (new[0].processes, new[0].model)
        columns = ["subprocess"] if treatment.sum_helicities else ["subprocess", "helicity"]
        points = functools.partial(PointValues, open_bridge=open_bridge, columns=columns)
        self.terms = TermValues(new[0], polynomial, open_bridge, columns) if polynomial else None
        # The old matrix element is first. As one more point of a scan it costs next to nothing.
        self._sides: list[Quantities] = (
            [points([old, *new])]
            if is_same and not self.terms
            else [points([old]), self.terms or points(new)]
        )
        self.names = [name for side in self._sides for name in side.names][1:]
        self.old_bridges, self.new_bridges = self._sides[0].bridges, self._sides[-1].bridges
        for bridge in (*self.old_bridges, *self.new_bridges):
            if _VETO.search(bridge.process):
                raise ProcessError(
                    f"the single $ of '{bridge.process}' takes a share out of each event, which a ratio of "
                    "matrix elements does not follow. For that ratio, which holds only away from the "
                    "resonance, name the process without the $, in --old-process or as the new one"
                )
        # Another model may have a derived mass from the card, and gets momenta on its own shells.
        check_masses(
            new[0].name, self.old_bridges, self.new_bridges, SAME_MASS if is_same else CARD_PRECISION
        )
        frame = banner.helicity_frame(len(bridge.subprocesses[0].pdg_ids) for bridge in self.old_bridges)
        texts = [line.text for line in (*old.processes, *new[0].processes)]
        if frame is HelicityFrame.OTHER and any("{" in text for text in texts):
            raise EventFileError(
                f"the run card has {banner.run_card.line('me_frame')}; polarisations are supported only in "
                "the rest frame of the incoming particles, me_frame = 1, 2"
            )
        # An event's process number says nothing about other processes, so then all that fit it count.
        by_number = treatment.by_number or old.processes == new[0].processes
        pairs = [(old, self.old_bridges), (new[0], self.new_bridges)][: 1 if is_same else 2]
        self.batchers = [
            Batcher(
                bridges, frame, [line.number for line in each.processes] * by_number, treatment.keep_ordering
            )
            for each, bridges in pairs
        ]

    def check_subprocesses(self, warn: Callable[[str], None]) -> None:
        old, new = self.batchers[0].matcher, self.batchers[-1].matcher
        if new.flavours().isdisjoint(old.flavours()):
            raise ProcessError(f"{new} has no subprocess in common with {old}, which made the events")
        if absent := sorted(new.flavours() - old.flavours()):
            warn(
                f"the file has no events for {len(absent)} of the subprocesses of {new}, such as "
                f"{describe_flavours(*absent[0])}, so the weights leave those out"
            )

    def batches(self, events: Events) -> tuple[Batches, Batches]:
        """For the old processes, and for the new ones."""
        made = [batcher.batches(events) for batcher in self.batchers]
        return made[0], made[-1]

    def densities(
        self, batches: tuple[Batches, Batches], at_helicities: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The old |M|² of each event, and its new quantities, of shape (events, names)."""
        values = [own.densities(side, at_helicities) for own, side in zip(batches, self._sides, strict=False)]
        return values[0][:, 0], values[1] if len(values) > 1 else values[0][:, 1:]
