"""One figure of basic distributions: each final particle's pT and η, and each pair's mass."""

import io
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from sigmakin.errors import InputError
from sigmakin_service.events.candidates import invariant_mass
from sigmakin_service.events.normalisation import Totals
from sigmakin_service.events.rows import Process
from sigmakin_service.events.spool import EventSpool
from sigmakin_service.lhe import Run

FORMATS = (".pdf", ".png", ".svg")

_JET, _PARTONS = "j", {21, 1, 2, 3, 4, 5}
_BINS = 50
_ETA_RANGE = 12.0  # a particle along the beam has an infinite η
_NARROWEST_RANGE = 0.01  # in GeV or in η, for a quantity that has one value in all events
_COLUMNS = 4


class Plot:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in FORMATS:
            raise InputError(f"cannot tell the format of the plot {path}; end it in {', '.join(FORMATS)}")
        try:
            from matplotlib.figure import Figure
        except ImportError as error:
            raise InputError("plots need matplotlib; install sigmakin's extra `plot`") from error
        self.figure, self._format = Figure(layout="constrained"), path.suffix[1:].lower()

    def draw(self, file: BinaryIO, run: Run, spool: EventSpool, totals: Totals) -> None:
        histograms = _histograms(run, spool, totals)
        rows = math.ceil(len(histograms) / _COLUMNS)
        self.figure.set_size_inches(3.4 * _COLUMNS, 2.6 * rows + 0.4)
        total = f"{totals.cross_section.value:.6g} ± {totals.cross_section.error:.2g} {run.unit}"
        others = len(spool.rows.processes) - 1
        process = f"{run.process} and {others} more" if others else run.process
        self.figure.suptitle(f"{process}:  {total},  {totals.events} events", parse_math=False)
        for place, (label, (heights, edges)) in enumerate(histograms.items(), 1):
            axes = self.figure.add_subplot(rows, _COLUMNS, place)
            axes.stairs(heights, edges)
            axes.set_xlabel(label, parse_math=False)
            axes.set_ylabel(f"{run.unit} per unit")
            axes.set_yscale("log" if heights.min() >= 0 < heights.max() and "GeV" in label else "linear")
        image = io.BytesIO()  # matplotlib's PDF writer hides a full disk behind an error of its own
        self.figure.savefig(image, format=self._format)
        file.write(image.getvalue())


def _histograms(run: Run, spool: EventSpool, totals: Totals) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Differential cross sections and their bins' edges. A first pass finds the occupied ranges."""
    ranges: dict[str, tuple[float, float]] = {}
    for label, values, _ in _observables(run, spool, totals):
        low, high = ranges.get(label, (math.inf, -math.inf))
        ranges[label] = values.min(initial=low), values.max(initial=high)
    edges = {
        label: np.linspace(low, max(high, low + _NARROWEST_RANGE), _BINS + 1)
        for label, (low, high) in ranges.items()
    }
    sums = {label: np.zeros(_BINS) for label in edges}
    for label, values, weights in _observables(run, spool, totals):
        sums[label] += np.histogram(values, edges[label], weights=weights)[0]
    return {
        label: (sums[label] * totals.to_cross_section / np.diff(bins), bins) for label, bins in edges.items()
    }


def _observables(run: Run, spool: EventSpool, totals: Totals) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each one's label, values and weights, for one block of events after the other."""
    rows = spool.rows
    all_names = [_final_names(run, process) for process in rows.processes]
    for block in spool.blocks(totals):
        for place, names in enumerate(all_names):
            if len(events := block[rows.places[block["subprocess"]] == place]):
                final = events["momenta"][:, rows.incoming : rows.incoming + len(names)]
                for label, values in _of_particles(_by_name(final, names)):
                    yield label, values, events["weight"]


def _of_particles(particles: dict[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    for name, momenta in particles.items():
        pt = np.hypot(momenta[:, 1], momenta[:, 2])
        yield f"pT({name}) [GeV]", pt
        yield f"η({name})", np.arcsinh(momenta[:, 3] / pt.clip(1e-100)).clip(-_ETA_RANGE, _ETA_RANGE)
    for (first, one), (second, other) in itertools.combinations(particles.items(), 2):
        yield f"m({first}, {second}) [GeV]", invariant_mass(one + other)


def _by_name(final: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
    """Jets, and particles that share a name, are numbered by falling pT."""
    particles = {}
    for name in dict.fromkeys(names):
        own = final[:, [leg for leg, each in enumerate(names) if each == name]]
        ranks = np.argsort(-np.hypot(own[..., 1], own[..., 2]), axis=1)
        for rank, legs in enumerate(ranks.T, 1):
            label = f"{name} #{rank}" if name == _JET or own.shape[1] > 1 else name
            particles[label] = own[np.arange(len(own)), legs]
    return particles


def _final_names(run: Run, process: Process) -> list[str]:
    """A leg has its particle's name if all subprocesses agree on it. A gluon is always a jet."""
    known = run.resolved.model.interactions.particles if run.resolved else {}
    names = []
    for leg, pdgs in enumerate(
        zip(*(each.pdg_ids[run.incoming :] for each in process.subprocesses), strict=True), 1
    ):
        if _PARTONS.issuperset(map(abs, pdgs)) and (len(set(pdgs)) > 1 or pdgs[0] == 21):
            names.append(_JET)
        else:
            names.append(known[pdgs[0]].name if len(set(pdgs)) == 1 and known else f"leg {leg}")
    return names
