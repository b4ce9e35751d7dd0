"""Writes batches of accepted events as a Les Houches event file."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Self, cast

from sigmakin.api.arrays import Array
from sigmakin.api.protocol import BridgeLike
from sigmakin.api.results import Sample
from sigmakin.api.subprocess import Subprocess
from sigmakin.errors import InputError
from sigmakin_service.events.normalisation import CrossSection, Normalisation
from sigmakin_service.events.rows import RATIOS, Process
from sigmakin_service.events.spool import EventSpool
from sigmakin_service.lhe.event_text import write_lhe
from sigmakin_service.lhe.pieces import is_gzip
from sigmakin_service.lhe.run import Run
from sigmakin_service.whole_file import scratch_file, whole_file


class LheWriter:
    """A context manager. The file appears when the block ends without an error.

        with LheWriter("out.lhe.gz", run, bridge.subprocesses) as lhe:
            lhe.write(sample)
            lhe.set_cross_section(value, error)

    The weights of each process are scaled by one factor so that they average to the cross section. That is
    known only at the end, so events wait in binary form in an unnamed file beside the output.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        run: Run,
        subprocesses: Sequence[Subprocess] | Sequence[Process],
        *,
        bridge: BridgeLike | None = None,
    ) -> None:
        """Give the subprocesses of one bridge, or a `Process` for each of several.

        With the former, resonances need a `run` from `Run.of`, and `bridge`, or else one on the CPU,
        chooses among diagrams.
        """
        processes = [each for each in subprocesses if isinstance(each, Process)]
        processes = processes or [Process(1, cast(Sequence[Subprocess], subprocesses), run.resolved, bridge)]
        self._path, self._run = Path(path), run
        self._rows = run.rows(processes)
        self._normalisations = [Normalisation() for _ in processes]
        self._next_events = [0] * len(processes)
        self._cross_sections: dict[int, CrossSection] = {}

    def __enter__(self) -> Self:
        with ExitStack() as files:
            self._output = files.enter_context(whole_file(self._path))
            self._spool = EventSpool(files.enter_context(scratch_file(self._path)), self._rows)
            self._files = files.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            self._files.__exit__(kind, error, traceback)
            return
        with self._files:
            if len(self._cross_sections) < len(self._normalisations):
                raise InputError(
                    f"{self._path} needs a cross section for each process; "
                    "call set_cross_section within the block"
                )
            sections = [section for _, section in sorted(self._cross_sections.items())]
            totals = Normalisation.separately(self._normalisations, sections, self._run.event_norm)
            write_lhe(self._output, self._run, self._spool, totals, is_gzip(self._path))

    @property
    def events(self) -> int:
        """How many were written so far."""
        return sum(each.events for each in self._normalisations)

    def write(
        self,
        sample: Sample,
        *,
        scale: Array | None = None,
        alpha_s: Array | None = None,
        first_event: int | None = None,
        process: int = 0,
        variation_ratios: Array | None = None,
    ) -> None:
        """`scale` (GeV) and `alpha_s` are numbers, or have one value per row of `sample`.

        `variation_ratios` has a column for each of the run's `weights`: that weight over the event's own.
        All three default to the sample's outputs of those names, and the first two then to √ŝ and the run's.
        `first_event` is the one that made the sample. By default a process's samples follow each other, from
        0 on. `process` is a place in the list of processes.
        """
        self._check_place(process)
        given = {"scale": scale, "alpha_s": alpha_s, RATIOS: variation_ratios}
        outputs = sample.outputs | {name: column for name, column in given.items() if column is not None}
        first_event = self._next_events[process] if first_event is None else first_event
        self._rows.expect(sample)
        events = self._rows.make(process, replace(sample, outputs=outputs), first_event, self._run.alpha_s)
        self._spool.append(events)
        self._normalisations[process].add(events["weight"], sample.summary)
        self._next_events[process] = first_event + sample.summary.events

    def set_cross_section(self, value: float, error: float, *, process: int = 0) -> None:
        """In pb, or the width in GeV for a decay. Call it at any time before the block ends."""
        self._check_place(process)
        self._cross_sections[process] = CrossSection.checked(value, error)

    def _check_place(self, process: int) -> None:
        if process not in range(count := len(self._normalisations)):
            raise InputError(f"process is {process!r}; give its place in the writer's list, 0 to {count - 1}")
