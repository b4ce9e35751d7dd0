"""One figure of basic distributions: each final particle's pT and η, and each pair's mass."""

import io
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from sigmakin.errors import InputError
from sigmakin_service.events.candidates import invariant_mass
from sigmakin_service.events.store import EventStore
from sigmakin_service.lhe import Run

FORMATS = (".pdf", ".png", ".svg")

_BINS = 50
_ETA_RANGE = 12.0  # a particle along the beam has an infinite η
_NARROWEST_RANGE = 0.01  # in GeV or in η, for a quantity that has one value in all events
_EVENTS_PER_BLOCK = 1 << 14
_COLUMNS = 4


class Plot:
    def __init__(self, path: Path, names: Sequence[str]) -> None:
        """`names` are those of the final legs."""
        if path.suffix.lower() not in FORMATS:
            raise InputError(f"cannot tell the format of the plot {path}; end it in {', '.join(FORMATS)}")
        try:
            from matplotlib.figure import Figure
        except ImportError as error:
            raise InputError("plots need matplotlib; install sigmakin's extra `plot`") from error
        self.figure, self._format, self._names = Figure(layout="constrained"), path.suffix[1:].lower(), names

    def write(self, file: BinaryIO, run: Run, store: EventStore) -> None:
        histograms = self._histograms(store)
        rows = math.ceil(len(histograms) / _COLUMNS)
        self.figure.set_size_inches(3.4 * _COLUMNS, 2.6 * rows + 0.4)
        total = f"{store.cross_section:.6g} ± {store.error:.2g} {run.unit}"
        self.figure.suptitle(f"{run.process}:  {total},  {len(store)} events", parse_math=False)
        for place, (label, (heights, edges)) in enumerate(histograms.items(), 1):
            axes = self.figure.add_subplot(rows, _COLUMNS, place)
            axes.stairs(heights, edges)
            axes.set_xlabel(label, parse_math=False)
            axes.set_ylabel(f"{run.unit} per unit")
            axes.set_yscale("log" if heights.min() >= 0 < heights.max() and "GeV" in label else "linear")
        image = io.BytesIO()  # matplotlib's PDF writer hides a full disk behind an error of its own
        self.figure.savefig(image, format=self._format)
        file.write(image.getvalue())

    def _histograms(self, store: EventStore) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Differential cross sections and their bins' edges. A first pass finds the occupied ranges."""
        ranges: dict[str, tuple[float, float]] = {}
        for label, values, _ in self._observables(store):
            low, high = ranges.get(label, (math.inf, -math.inf))
            ranges[label] = values.min(initial=low), values.max(initial=high)
        edges = {
            label: np.linspace(low, max(high, low + _NARROWEST_RANGE), _BINS + 1)
            for label, (low, high) in ranges.items()
        }
        sums = {label: np.zeros(_BINS) for label in edges}
        for label, values, weights in self._observables(store):
            sums[label] += np.histogram(values, edges[label], weights=weights)[0]
        return {label: (sums[label] / len(store) / np.diff(bins), bins) for label, bins in edges.items()}

    def _observables(self, store: EventStore) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each one's label, values and weights, for one block of events after the other."""
        for events in store.blocks(_EVENTS_PER_BLOCK):
            final, weights = events["momenta"][:, -len(self._names) :], events["weight"]
            for leg, name in enumerate(self._names):
                pt = np.hypot(final[:, leg, 1], final[:, leg, 2])
                eta = np.arcsinh(final[:, leg, 3] / pt.clip(1e-100))
                yield f"pT({name}) [GeV]", pt, weights
                yield f"η({name})", eta.clip(-_ETA_RANGE, _ETA_RANGE), weights
            pairs = itertools.combinations(enumerate(self._names), 2) if len(self._names) > 2 else ()
            for (one, first), (other, second) in pairs:
                yield f"m({first}, {second}) [GeV]", invariant_mass(final[:, one] + final[:, other]), weights
