"""The text of LHE events.

Events with the same numbers of legs and of resonances have texts of one length. Those are one structured
array of bytes, which is filled column by column.
"""

import functools
from typing import BinaryIO

import numpy as np

from sigmakin_service.events.candidates import invariant_mass
from sigmakin_service.events.normalisation import Totals
from sigmakin_service.events.resonances import four_momenta
from sigmakin_service.events.rows import CLUSTERING_SCALES, RATIOS, REWEIGHT_RATIOS, EventRows
from sigmakin_service.events.spool import EventSpool
from sigmakin_service.lhe.digits import REAL, format_integers, format_reals
from sigmakin_service.lhe.header import opening
from sigmakin_service.lhe.pieces import piece_writer
from sigmakin_service.lhe.run import Run
from sigmakin_service.lhe.weights import WeightLines, row_texts

_PDG_WIDTH, _TAG_WIDTH = 7, 3
_INCOMING, _FINAL, _RESONANCE = b" -1", b"  1", b"  2"  # status codes


def write_lhe(file: BinaryIO, run: Run, spool: EventSpool, totals: Totals, compress: bool) -> None:
    text = _EventText(run, spool.rows)
    with piece_writer(file, compress) as write:
        write(lambda: opening(run, spool.rows, totals))
        for events in spool.blocks(totals):
            write(functools.partial(text.format, events))
        write(lambda: b"</LesHouchesEvents>\n")


class _EventText:
    """An event lists its incoming particles, then its resonances, then its final particles."""

    def __init__(self, run: Run, rows: EventRows) -> None:
        self._run, self._rows = run, rows
        self._numbers = format_integers(rows.numbers, 1)
        self._pdg_ids = format_integers(rows.pdg_ids, _PDG_WIDTH)
        self._colors = _joined(format_integers(rows.colors.entries, _TAG_WIDTH))
        self._masses = _real_text(rows.masses)
        self._spins = _spin_text(rows.helicities.entries)
        slots = self._slots = rows.dtype["resonances"].shape[0]
        lines = [f" {run.incoming + 1 + slot} {run.incoming + 1 + slot}" for slot in range(slots)]
        # By the mother's slot. The slot −1, for no mother among the resonances, finds the last entry.
        self._mothers = _padded([*lines, " 1 2" if run.incoming == 2 else " 1 0"])
        self._weight_lines = WeightLines([each.id for each in (*run.declarations, *run.reweights)])

    def format(self, events: np.ndarray) -> bytes:
        resonances = np.count_nonzero(events["resonances"]["legs"], axis=1)
        shapes = self._rows.legs[events["subprocess"]] * (self._slots + 1) + resonances
        distinct = np.flatnonzero(np.bincount(shapes)).tolist()
        if len(distinct) == 1:
            return self._format_alike(events, *divmod(distinct[0], self._slots + 1)).tobytes()
        texts = np.empty(len(events), object)
        for shape in distinct:
            own = np.flatnonzero(shapes == shape)
            texts[own] = row_texts(self._format_alike(events.take(own), *divmod(shape, self._slots + 1)))
        return b"".join(texts.tolist())

    def _format_alike(self, events: np.ndarray, legs: int, resonances: int) -> np.ndarray:
        reals = np.broadcast_arrays(events["weight"], events["scale"], self._run.alpha_qed, events["alpha_s"])
        external, incoming = self._external_lines(events, legs), self._run.incoming
        parts = [
            b"<event>\n%d" % (legs + resonances),
            self._numbers[events["subprocess"]],
            _joined(_real_text(np.stack(reals, axis=1))),
            _joined(external[:, :incoming]),
        ]
        if resonances:
            parts.append(_joined(self._resonance_lines(events, resonances)))
        parts.append(_joined(external[:, incoming:]))
        if CLUSTERING_SCALES in (self._rows.outputs or ()):
            scales = events[CLUSTERING_SCALES][:, : legs - incoming]
            parts += _scales_tag(scales, first_line=incoming + resonances + 1)
        if self._run.weights or self._run.reweights:
            ratios = np.hstack([events[RATIOS], events[REWEIGHT_RATIOS]])
            lines = self._weight_lines.of(events["weight"][:, None] * ratios)
            parts += [b"\n<rwgt>\n", _joined(lines.view(f"S{lines.itemsize}")), b"</rwgt>"]
        return _side_by_side(*parts, b"\n</event>\n")

    def _external_lines(self, events: np.ndarray, legs: int) -> np.ndarray:
        rows, subprocess, mothers = (
            self._rows,
            events["subprocess"],
            self._mothers[events["mothers"][:, :legs]],
        )
        is_incoming = np.arange(legs) < self._run.incoming
        return _side_by_side(
            b"\n",
            self._pdg_ids[subprocess, :legs],
            np.where(is_incoming, _INCOMING, _FINAL),
            np.where(is_incoming, b" 0 0".ljust(self._mothers.itemsize), mothers),
            self._color_text(events)[:, :legs],
            _momentum_text(events["momenta"][:, :legs]),
            self._masses[subprocess, :legs],
            self._spins[rows.helicities.places(events), :legs],
        )

    def _color_text(self, events: np.ndarray) -> np.ndarray:
        if self._rows.has_own_colors:
            return _joined(format_integers(events["colors"], _TAG_WIDTH))
        return self._colors[self._rows.colors.places(events)]

    def _resonance_lines(self, events: np.ndarray, count: int) -> np.ndarray:
        resonances, momenta = events["resonances"][:, :count], four_momenta(events, count)
        return _side_by_side(
            b"\n",
            format_integers(resonances["pdg_id"], _PDG_WIDTH),
            _RESONANCE,
            self._mothers[resonances["mother"]],
            _joined(format_integers(resonances["colors"], _TAG_WIDTH)),
            _momentum_text(momenta),
            _real_text(invariant_mass(momenta)),
            b" 0.  0.",  # no lifetime, and the helicity that MadEvent gives a resonance
        )


def _scales_tag(scales: np.ndarray, first_line: int) -> list[np.ndarray | bytes]:
    """MadEvent's tag, by which Pythia knows the partons to match. Readers allow no space in its numbers."""
    digits = _real_text(scales.clip(1e-99, 1e99)).view("u1").reshape(*scales.shape, -1)[..., len(" +") : -1]
    numbers = np.ascontiguousarray(digits).view(f"S{digits.shape[-1]}")[..., 0]
    names = [b' pt_clust_%d="' % (first_line + leg) for leg in range(scales.shape[1])]
    attributes = [part for pair in zip(names, numbers.T, strict=True) for part in (*pair, b'"')]
    return [b"\n<scales", *attributes, b"></scales>"]


def _real_text(values: np.ndarray) -> np.ndarray:
    text = np.empty(values.shape, REAL)
    format_reals(values, text)
    return text.view(f"S{REAL.itemsize}")


def _momentum_text(momenta: np.ndarray) -> np.ndarray:
    return _joined(_real_text(np.roll(momenta, -1, axis=-1)))  # the energy comes last


def _spin_text(helicities: np.ndarray) -> np.ndarray:
    return _side_by_side(b" 0.", format_integers(helicities, 2), b".")  # after a lifetime of 0


def _padded(texts: list[str]) -> np.ndarray:
    table = np.array(texts, "S")
    return np.strings.ljust(table, table.itemsize)


def _joined(texts: np.ndarray) -> np.ndarray:
    """Joins along the last axis."""
    return np.ascontiguousarray(texts).view(f"S{texts.shape[-1] * texts.itemsize}")[..., 0]


def _side_by_side(*columns: np.ndarray | bytes) -> np.ndarray:
    """Joins texts of fixed widths, entry by entry."""
    arrays = np.broadcast_arrays(*columns)
    joined = np.empty(arrays[0].shape, [("", array.dtype) for array in arrays])
    for name, array in zip(joined.dtype.names or (), arrays, strict=True):
        joined[name] = array
    return joined.view(f"S{joined.itemsize}")
