"""Writes the events of an LHE file as a Parquet table, with a column for each new weight."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sigmakin.errors import InputError
from sigmakin_service.codec.arrays import jagged, lists_with_nulls, nested
from sigmakin_service.lhe.list_directed import read_values
from sigmakin_service.lhe.reader import EVENT_LINE, PARTICLE_LINE, Block, EventFileError, LheReader
from sigmakin_service.reweight.declarations import FileWeights, tagged_weights
from sigmakin_service.reweight.lhe_output import WriteBlock
from sigmakin_service.reweight.reweighter import Reweighter

FORMAT_VERSION = 1  # of the table, and of its `sigmakin.reweight` metadata

_ROW_GROUP_BYTES = 1 << 24  # the writer keeps every group's statistics, so they must not be small


@contextmanager
def parquet_output(
    file: BinaryIO, source: LheReader, declarations: FileWeights, reweighter: Reweighter
) -> Iterator[WriteBlock]:
    ids = [each.id for each in reweighter.weights]
    record = {
        "version": FORMAT_VERSION,
        "weights": {each.id: each.description for each in reweighter.weights},
        "earlier_weights": declarations.earlier,
        "header": source.header.decode(errors="replace"),
    } | ({"polynomial": reweighter.polynomial} if reweighter.polynomial else {})
    nothing = Block(1, [], np.empty(0, EVENT_LINE), np.empty(0, PARTICLE_LINE))
    schema = _table(nothing, np.empty((0, len(ids))), ids, declarations).schema
    schema = schema.with_metadata({"sigmakin.reweight": json.dumps(record)})
    waiting: list[pa.Table] = []

    def write(block: Block, weights: np.ndarray) -> None:
        waiting.append(_table(block, weights, ids, declarations))
        if sum(table.nbytes for table in waiting) >= _ROW_GROUP_BYTES:
            writer.write_table(pa.concat_tables(waiting))
            waiting.clear()

    # Weights and momenta do not repeat, so dictionaries would only cost time.
    with pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=False) as writer:
        yield write
        if waiting:
            writer.write_table(pa.concat_tables(waiting))


def _table(block: Block, weights: np.ndarray, ids: Sequence[str], declarations: FileWeights) -> pa.Table:
    events, particles = block.events, block.particles
    per_particle = {
        "momenta": np.column_stack([particles["E"], particles["p"]]),
        "pdg_ids": particles["pdg"].astype("i4"),
        "helicities": particles["spin"],
        "colors": particles["colors"].astype("i4"),
        "status": particles["status"].astype("i4"),
        "mother_lines": particles["mothers"].astype("i4"),
        "masses": particles["mass"],
        "lifetimes": particles["lifetime"],
    }
    earlier = [_earlier_weights(text, n, declarations) for n, text in enumerate(block.texts, block.first)]
    columns = (
        {"earlier_weights": lists_with_nulls(earlier)}
        | {"process": nested(events["process"].astype("i4")), "scale": nested(events["scale"])}
        | {"alpha_qed": nested(events["aqed"]), "alpha_s": nested(events["alpha_s"])}
        | jagged(events["count"], per_particle)
    )
    for name in {"weight", *columns}.intersection(ids):
        raise InputError(f"a weight cannot be called {name}: the Parquet table has a column of that name")
    new = dict(zip(ids, map(nested, np.ascontiguousarray(weights.T)), strict=True))
    return pa.table({"weight": nested(events["weight"])} | new | columns)


def _earlier_weights(event: bytes, number: int, declarations: FileWeights) -> list[float | None]:
    """In the order of their declarations, with None for one that the event lacks."""
    if declarations.is_compact:
        return [_weight(text, number) for text in declarations.compact_weights(event, number)]
    if not declarations.earlier:
        return []
    tagged = tagged_weights(event)
    return [_weight(tagged[name], number) if name in tagged else None for name in declarations.earlier]


def _weight(text: bytes, number: int) -> float:
    try:
        return float(text)
    except ValueError as error:
        if values := read_values([text], 0, 1)[0]:
            return values[0]
        shown = text.strip()[:40].decode(errors="replace")
        raise EventFileError(f"event {number} has the weight {shown!r}; expected a number") from error
