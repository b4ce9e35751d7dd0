"""One figure of basic distributions: each final particle's pT and η, and each pair's mass."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sigmakin.errors import InputError
from sigmakin.results import Sample
from sigmakin_service.lhe import Run
from sigmakin_service.outputs.output import Output

FORMATS = (".pdf", ".png", ".svg")

# The occupied range is known only at the end, so events fill fine bins, which are then merged.
_FINE_BINS, _SHOWN_BINS = 20_000, 50
_ETA_RANGE = 12.0
_COLUMNS = 4


class PlotOutput(Output):
    def __init__(self, path: Path, run: Run, subprocesses: Sequence[Any], names: Sequence[str]) -> None:
        """`names` are those of the final legs."""
        if path.suffix.lower() not in FORMATS:
            raise InputError(f"cannot tell the format of the plot {path}; end it in {', '.join(FORMATS)}")
        try:
            from matplotlib.figure import Figure
        except ImportError as error:
            raise InputError("plots need matplotlib; install sigmakin's extra `plot`") from error
        super().__init__(path, run, subprocesses)
        self._figure, self._names = Figure(layout="constrained"), names
        self._histograms: dict[tuple[str, float, float], np.ndarray] = {}

    def _observables(self, momenta: np.ndarray) -> Iterator[tuple[tuple[str, float, float], np.ndarray]]:
        final, energy = momenta[:, self.run.incoming :], sum(self.run.energies)
        for leg, name in enumerate(self._names):
            pt = np.hypot(final[:, leg, 1], final[:, leg, 2])
            yield (f"pT({name}) [GeV]", 0, energy / 2), pt
            yield (f"η({name})", -_ETA_RANGE, _ETA_RANGE), np.arcsinh(final[:, leg, 3] / pt.clip(1e-100))
        pairs = itertools.combinations(enumerate(self._names), 2) if len(self._names) > 2 else ()
        for (one, first), (other, second) in pairs:
            squares = (final[:, one] + final[:, other]) ** 2
            yield (f"m({first}, {second}) [GeV]", 0, energy), np.sqrt((squares @ [1, -1, -1, -1]).clip(0))

    def add(self, sample: Sample) -> None:
        for axis, values in self._observables(sample.momenta):
            counts, _ = np.histogram(values.clip(*axis[1:]), _FINE_BINS, axis[1:], weights=sample.weight)
            self._histograms[axis] = self._histograms.get(axis, 0) + counts

    def finish(self, file: BinaryIO) -> None:
        figure, rows = self._figure, math.ceil(len(self._histograms) / _COLUMNS)
        figure.set_size_inches(3.4 * _COLUMNS, 2.6 * rows + 0.4)
        total = f"{self.cross_section:.6g} ± {self.error:.2g} {self.unit}"
        figure.suptitle(f"{self.run.process}:  {total},  {self.events} events", parse_math=False)
        for place, ((label, low, high), counts) in enumerate(self._histograms.items(), 1):
            filled = np.flatnonzero(counts)
            step = (filled[-1] - filled[0]) // _SHOWN_BINS + 1
            edges = np.append(np.arange(filled[0], filled[-1] + 1, step), filled[-1] + 1)
            shown = np.add.reduceat(counts, edges[:-1]) * self.cross_section / self.sum_weights
            positions = low + edges * (high - low) / _FINE_BINS
            axes = figure.add_subplot(rows, _COLUMNS, place)
            axes.stairs(shown / np.diff(positions), positions)
            axes.set_xlabel(label, parse_math=False)
            axes.set_ylabel(f"{self.unit} per unit")
            axes.set_yscale("log" if shown.min() >= 0 and "GeV" in label else "linear")
        figure.savefig(file, format=self.path.suffix[1:].lower())
