"""Events as a Parquet table, with the same weights and resonances as in an LHE file."""

import json
from concurrent.futures import Executor
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from sigmakin_service.codec.arrays import jagged, nested
from sigmakin_service.events.in_order import InOrder
from sigmakin_service.events.normalisation import Totals
from sigmakin_service.events.resonances import four_momenta
from sigmakin_service.events.rows import CLUSTERING_SCALES, RATIOS, REWEIGHT_RATIOS, EventRows, joined
from sigmakin_service.lhe import Run
from sigmakin_service.outputs.row_groups import JoinedFile, RowGroup

_GROUP_BYTES = 8 << 20  # of rows; the footer has an entry for each group, so they must not be small


class ParquetEvents:
    """Writes events as they come. Their weights get their one factor when the file is closed."""

    def __init__(self, file: BinaryIO, run: Run, rows: EventRows, threads: Executor, ahead: int) -> None:
        self._file, self._run, self._rows = JoinedFile(file), run, rows
        self._groups = InOrder(threads, self._file.append, ahead)
        self._waiting: list[np.ndarray] = []

    def append(self, events: np.ndarray) -> None:
        self._waiting += [events] if len(events) else []
        if sum(each.nbytes for each in self._waiting) >= _GROUP_BYTES:
            self._encode_waiting()

    def close(self, totals: Totals) -> None:
        if self._waiting:
            self._encode_waiting()
        self._groups.finish()
        (value, error), run = totals.cross_section, self._run
        record = {"cross_section": value, "error": error, "unit": run.unit} | run.record(self._rows, totals)
        schema = pa.table(_columns(np.empty(0, self._rows.dtype), self._rows)).schema
        (factor,) = set(totals.factors)
        self._file.close(schema.with_metadata({"sigmakin.run": json.dumps(record)}), factor)

    def _encode_waiting(self) -> None:
        parts, self._waiting = self._waiting, []
        self._groups.submit(lambda: RowGroup.of(_columns(joined(parts), self._rows)))


def _columns(events: np.ndarray, rows: EventRows) -> dict[str, pa.Array]:
    """The columns of a particle hold the incoming and final ones only, as `sequence` takes them."""
    subprocess = np.ascontiguousarray(events["subprocess"])
    has_leg = np.arange(rows.legs.max()) < rows.legs[subprocess, None] if np.ptp(rows.legs) else None
    of_legs = {
        "momenta": events["momenta"],
        "pdg_ids": rows.pdg_ids.take(subprocess, axis=0),
        "helicities": rows.helicities.of(events).astype(np.int8),
        "colors": rows.color_tags(events),
        "mothers": events["mothers"],
    }
    used = events["resonances"]["legs"] != 0
    used = used[:, : np.count_nonzero(used.any(axis=0))]
    resonances = events["resonances"][:, : used.shape[1]]
    of_resonances = {
        "resonance_pdg_ids": resonances["pdg_id"],
        "resonance_momenta": four_momenta(events, used.shape[1]),
        "resonance_colors": resonances["colors"].astype(np.int16),
        "resonance_mothers": resonances["mother"],
    }
    columns = {name: nested(events[name]) for name in ("weight", "me", "subprocess")}
    columns |= _lists(of_legs, has_leg) | _lists(of_resonances, used)
    columns |= {"process": nested(rows.numbers[subprocess])}
    columns |= {name: nested(events[name]) for name in ("scale", "alpha_s", *(rows.outputs or ()))}
    if CLUSTERING_SCALES in columns and has_leg is not None:
        columns |= _lists({CLUSTERING_SCALES: events[CLUSTERING_SCALES]}, has_leg[:, rows.incoming :])
    if events[RATIOS].shape[1]:
        columns[RATIOS] = nested(events[RATIOS].astype(np.float32))
    if events[REWEIGHT_RATIOS].shape[1]:  # in double precision, since the terms of a polynomial may cancel
        columns[REWEIGHT_RATIOS] = nested(events[REWEIGHT_RATIOS])
    return columns


def _lists(columns: dict[str, np.ndarray], used: np.ndarray | None) -> dict[str, pa.Array]:
    """Lists of the `used` entries of each row; without it, lists of a fixed size."""
    if used is None:
        return {name: nested(values) for name, values in columns.items()}
    places = np.flatnonzero(used)
    entries = {name: each.reshape(-1, *each.shape[2:]).take(places, 0) for name, each in columns.items()}
    return jagged(used.sum(axis=1), entries)
