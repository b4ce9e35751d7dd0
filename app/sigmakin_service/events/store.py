"""The events of one process, gathered for `sigmakin generate`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import BinaryIO

from sigmakin.api.results import Sample
from sigmakin.api.subprocess import Subprocess
from sigmakin_service.events.normalisation import CrossSection, Normalisation
from sigmakin_service.events.resonances import ResonanceChooser
from sigmakin_service.events.rows import EventRows, Process
from sigmakin_service.events.spool import EventSpool

__all__ = ["EventStore", "Process"]


class EventStore:
    def __init__(
        self,
        file: BinaryIO,
        subprocesses: Sequence[Subprocess],
        incoming: int,
        chooser: ResonanceChooser | None,
    ) -> None:
        more = (chooser._resolved, chooser._given_bridge) if chooser else (None, None)
        self.spool = EventSpool(file, EventRows([Process(1, subprocesses, *more)], incoming))
        self._normalisation, self._next_event = Normalisation(), 0

    def add(self, sample: Sample, *, alpha_s: float, scale: float | None = None) -> None:
        sample = replace(sample, outputs={} if scale is None else {"scale": scale})
        self.spool.append(events := self.spool.rows.make(0, sample, self._next_event, alpha_s))
        self._normalisation.add(events["weight"], sample.summary)
        self._next_event += sample.summary.events

    def set_cross_section(self, value: float, error: float) -> None:
        self.totals = Normalisation.separately([self._normalisation], [CrossSection(value, error)], "average")
