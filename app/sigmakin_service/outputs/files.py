"""All the outputs of one run: LHE files, Parquet files and plots, fed with the same events."""

import functools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, BinaryIO, Protocol, Self, cast

import numpy as np

from sigmakin.api.results import Sample
from sigmakin.errors import BatchError, InputError
from sigmakin_service.events.in_order import InOrder
from sigmakin_service.events.normalisation import CrossSection, Normalisation
from sigmakin_service.events.rows import REWEIGHT_RATIOS, EventRows, Process, joined, on_host
from sigmakin_service.events.spool import EventSpool
from sigmakin_service.lhe import Run
from sigmakin_service.lhe.event_text import write_lhe
from sigmakin_service.lhe.pieces import is_gzip, writing_threads
from sigmakin_service.outputs import plots
from sigmakin_service.whole_file import WholeFiles, scratch_file

if TYPE_CHECKING:
    from sigmakin_service.outputs.parquet import ParquetEvents

_LHE, _PARQUET = (".lhe", ".lhe.gz"), ".parquet"
_PIECE_BYTES = 32 << 20  # of the rows that a thread makes at once; with fewer, it waits for Python's lock


def check_paths(paths: Sequence[Path]) -> None:
    """Refuses an unknown format, and a plot without matplotlib."""
    for path in paths:
        if path.suffix.lower() in plots.FORMATS:
            plots.Plot(path)
        elif not path.name.lower().endswith((*_LHE, _PARQUET)):
            raise InputError(f"cannot tell the format of {path}; end it in .lhe, .lhe.gz or .parquet")


class AddedWeights(Protocol):
    """Weights that are computed from the finished events."""

    def declared_in(self, run: Run) -> Run: ...

    def ratios(self, events: np.ndarray, rows: EventRows) -> np.ndarray:
        """Each weight over the event's own. Events come in the file's order."""
        ...

    def finish(self) -> None: ...


class EventFiles:
    """A context manager. The files all appear when the block ends without an error, and otherwise none.

    The events must be unweighted to one weight, and mixed by the processes' cross sections. Parquet is
    written as they come. The other formats are written at the end, from a scratch file.
    """

    def __init__(
        self, paths: Sequence[Path], run: Run, processes: Sequence[Process], added: AddedWeights | None = None
    ) -> None:
        check_paths(paths)
        self.plots = {path: plots.Plot(path) for path in paths if path.suffix.lower() in plots.FORMATS}
        if len(self.plots) == len(paths):  # nothing needs resonances, or further weights
            processes, added = [each._replace(resolved=None) for each in processes], None
        self._paths, self._run, self._added = paths, added.declared_in(run) if added else run, added
        self._rows = self._run.rows(processes)
        self._normalisations = [Normalisation() for _ in processes]
        self._next_events = [0] * len(processes)
        self._cross_sections: list[CrossSection] = []
        self._tables: list[ParquetEvents] = []
        self._later: dict[Path, BinaryIO] = {}
        self._spool: EventSpool | None = None

    def __enter__(self) -> Self:
        count = writing_threads()
        with ExitStack() as stack:
            files, threads = stack.enter_context(WholeFiles()), ThreadPoolExecutor(count, "sigmakin-write")
            stack.callback(threads.shutdown, cancel_futures=True)
            for path in self._paths:
                if path.suffix.lower() == _PARQUET:
                    from sigmakin_service.outputs import parquet  # pyarrow is slow to import

                    table = parquet.ParquetEvents(files.open(path), self._run, self._rows, threads, count)
                    self._tables.append(table)
                else:
                    self._later[path] = files.open(path)
            if self._later:
                self._spool = EventSpool(
                    stack.enter_context(scratch_file(next(iter(self._later)))), self._rows
                )
            self._pieces = InOrder(threads, self._append, count)
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            self._stack.__exit__(kind, error, traceback)
            return
        with self._stack:
            self._pieces.finish()
            if self._added:
                self._added.finish()
            if not self._cross_sections:
                raise InputError(
                    "the event files need cross sections; call set_cross_sections within the block"
                )
            totals = Normalisation.jointly(self._normalisations, self._cross_sections, self._run.event_norm)
            for table in self._tables:
                table.close(totals)
            for path, file in self._later.items():
                lhe = functools.partial(write_lhe, compress=is_gzip(path))
                write = self.plots[path].draw if path in self.plots else lhe
                write(file, self._run, cast(EventSpool, self._spool), totals)

    def add(
        self,
        samples: Sequence[Sample],
        order: np.ndarray | None = None,
        first_events: Sequence[int] | None = None,
        *,
        scale: float | None = None,
    ) -> None:
        """One sample for each process. They are read later, on other threads, and so must not be changed.

        `order` has the place of each event's process; by default one sample follows the other.
        `first_events` are those that made the samples; by default a process's samples follow each other.
        """
        counts = [len(sample.weight) for sample in samples]
        order = np.repeat(np.arange(len(samples)), counts) if order is None else np.asarray(order)
        if (
            len(samples) != len(self._normalisations)
            or np.bincount(order, minlength=len(counts)).tolist() != counts
        ):
            raise BatchError("give one sample for each process, and an order that names each event once")
        first_events = list(self._next_events if first_events is None else first_events)
        for place, sample in enumerate(samples):
            if counts[place]:
                self._rows.expect(sample)
            self._normalisations[place].add(on_host(sample.weight), sample.summary)
            self._next_events[place] = first_events[place] + sample.summary.events
        if not (self._paths and len(order)):
            return
        # Pieces of one size are each large enough for a row group, so that none is copied to join another.
        pieces = math.ceil(len(order) * self._rows.dtype.itemsize / _PIECE_BYTES)
        taken = np.zeros(len(samples), int)
        for own in np.array_split(order, pieces):
            ends = taken + np.bincount(own, minlength=len(samples))
            parts = [_part(*each, scale) for each in zip(samples, taken, ends, strict=True)]
            self._pieces.submit(functools.partial(self._make, parts, own, first_events))
            taken = ends

    def set_cross_sections(self, cross_sections: Sequence[tuple[float, float]]) -> None:
        """The value and the error of each process. Call it at any time before the block ends."""
        if len(cross_sections) != len(self._normalisations):
            raise InputError(f"give a cross section for each of the {len(self._normalisations)} processes")
        self._cross_sections = [CrossSection.checked(*each) for each in cross_sections]

    def _make(self, samples: list[Sample], order: np.ndarray, first_events: list[int]) -> np.ndarray:
        numbered = enumerate(zip(samples, first_events, strict=True))
        return joined([self._rows.make(place, *each, self._run.alpha_s) for place, each in numbered], order)

    def _append(self, events: np.ndarray) -> None:
        if self._added:
            events[REWEIGHT_RATIOS] = self._added.ratios(events, self._rows)
        for table in self._tables:
            table.append(events)
        if self._spool:
            self._spool.append(events)


def _part(sample: Sample, start: int, end: int, scale: float | None) -> Sample:
    columns = {name: column[start:end] for name, column in sample.columns().items()}
    return Sample.of(columns | ({} if scale is None else {"scale": scale}), sample.summary, sample.phases)
