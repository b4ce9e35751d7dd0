"""Writes batches of accepted events as a Les Houches event file."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Self

from sigmakin.api.arrays import Array
from sigmakin.api.protocol import BridgeLike
from sigmakin.api.results import Sample
from sigmakin.api.subprocess import Subprocess
from sigmakin.errors import InputError
from sigmakin_service.events.resonances import ResonanceChooser
from sigmakin_service.events.store import EventStore
from sigmakin_service.lhe.event_text import write_lhe
from sigmakin_service.lhe.run import Run
from sigmakin_service.whole_file import scratch_file, whole_file


class LheWriter:
    """A context manager. The file appears when the block ends without an error.

        with LheWriter("out.lhe.gz", run, bridge.subprocesses) as lhe:
            lhe.write(sample)
            lhe.set_cross_section(value, error)

    Weights are scaled by one factor so that they average to the cross section. That is known only at
    the end, so events wait in binary form in an unnamed file beside the output.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        run: Run,
        subprocesses: Sequence[Subprocess],
        *,
        bridge: BridgeLike | None = None,
    ) -> None:
        """Resonances need a `run` from `Run.of`. `bridge`, or else one on the CPU, chooses among diagrams."""
        self._path, self._run, self._subprocesses = Path(path), run, subprocesses
        self._chooser = ResonanceChooser(run.resolved, subprocesses, bridge) if run.resolved else None

    def __enter__(self) -> Self:
        with ExitStack() as files:
            self._output = files.enter_context(whole_file(self._path))
            scratch = files.enter_context(scratch_file(self._path))
            self._store = EventStore(scratch, self._subprocesses, self._run.incoming, self._chooser)
            self._files = files.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            self._files.__exit__(kind, error, traceback)
            return
        with self._files:
            if math.isnan(self._store.cross_section):
                raise InputError(
                    f"{self._path} needs a cross section; call set_cross_section within the block"
                )
            write_lhe(self._output, self._run, self._store)

    @property
    def events(self) -> int:
        """How many were written so far."""
        return len(self._store)

    def write(
        self,
        sample: Sample,
        *,
        scale: Array | None = None,
        alpha_s: Array | None = None,
        first_event: int | None = None,
    ) -> None:
        """`scale` (GeV; √ŝ by default) and `alpha_s` are numbers, or have one value per row of `sample`.

        `first_event` is the one that made the sample. By default samples follow each other, from 0 on.
        """
        alpha_s = self._run.alpha_s if alpha_s is None else alpha_s
        self._store.add(sample, alpha_s=alpha_s, scale=scale, first_event=first_event)

    def set_cross_section(self, value: float, error: float) -> None:
        """In pb, or the width in GeV for a decay. Call it at any time before the block ends."""
        self._store.set_cross_section(value, error)
