"""Events as a Parquet table, with the same weights and resonances as in an LHE file."""

import json
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sigmakin_service.events.resonances import four_momenta
from sigmakin_service.events.store import EventStore
from sigmakin_service.lhe import Run

_ROW_GROUP = 1 << 16


def write_parquet(file: BinaryIO, run: Run, store: EventStore) -> None:
    total = {"cross_section": store.cross_section, "error": store.error, "unit": run.unit}
    metadata = {"sigmakin.run": json.dumps(total | run.record())}
    schema = _table(np.empty(0, store.row), store).schema.with_metadata(metadata)
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for events in store.blocks(_ROW_GROUP):
            writer.write_table(_table(events, store))


def _table(events: np.ndarray, store: EventStore) -> pa.Table:
    """The columns of a particle hold the incoming and final ones only, as `sequence` takes them."""
    columns = {name: events[name] for name in ("weight", "me", "subprocess", "momenta")} | {
        "pdg_ids": store.pdg_ids[events["subprocess"]],
        "helicities": store.helicities.of(events).astype(np.int8),
        "colors": store.colors.of(events).astype(np.int16),
        "mothers": events["mothers"],
    }
    used = events["resonances"]["legs"] != 0
    resonances = events["resonances"][used]
    lists = {
        "resonance_pdg_ids": resonances["pdg_id"],
        "resonance_momenta": four_momenta(events, used.shape[1])[used],
        "resonance_colors": resonances["colors"].astype(np.int16),
        "resonance_mothers": resonances["mother"],
    }
    offsets = np.append(0, used.sum(axis=1).cumsum()).astype(np.int32)
    return pa.table(
        {name: nested(values) for name, values in columns.items()}
        | {name: pa.ListArray.from_arrays(offsets, nested(values)) for name, values in lists.items()}
    )


def nested(values: np.ndarray) -> pa.Array:
    """Every axis after the first becomes a list of fixed size."""
    array = pa.array(values.ravel())
    for size in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array
