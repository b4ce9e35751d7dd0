"""Events as a Parquet table, with the same weights as in an LHE file: their mean is the cross section."""

import dataclasses
import json
import tempfile
from typing import BinaryIO, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sigmakin.results import Sample
from sigmakin_service.outputs.output import Output

_ROW_GROUP = 1 << 16


class ParquetOutput(Output):
    """The weights' scale is known only at the end, so events wait in an unnamed file beside the output."""

    def __enter__(self) -> Self:
        super().__enter__()
        legs = len(self.subprocesses[0].pdg_ids)
        self._row = np.dtype(
            [
                ("weight", "f8"),
                ("me", "f8"),
                ("subprocess", "i4"),
                ("momenta", "f8", (legs, 4)),
                ("pdg_ids", "i4", (legs,)),
                ("helicities", "i1", (legs,)),
                ("colors", "i2", (legs, 2)),
            ]
        )
        self._waiting = self.files.enter_context(tempfile.TemporaryFile(dir=self.path.resolve().parent))
        return self

    def add(self, sample: Sample) -> None:
        rows = np.empty(len(sample.weight), self._row)
        for name in ("weight", "me", "subprocess", "momenta"):
            rows[name] = getattr(sample, name)
        for index in np.unique(sample.subprocess):
            own, subprocess = sample.subprocess == index, self.subprocesses[index]
            rows["pdg_ids"][own] = subprocess.pdg_ids
            rows["helicities"][own] = np.asarray(subprocess.helicities)[sample.helicity_index[own]]
            rows["colors"][own] = np.asarray(subprocess.color_flows)[sample.color_index[own]]
        self._waiting.write(rows.tobytes())

    def finish(self, file: BinaryIO) -> None:
        record = {"cross_section": self.cross_section, "error": self.error, "unit": self.unit}
        metadata = {"sigmakin.run": json.dumps(record | dataclasses.asdict(self.run))}
        schema = self._table(np.empty(0, self._row)).schema.with_metadata(metadata)
        self._waiting.seek(0)
        with pq.ParquetWriter(file, schema, compression="zstd") as writer:
            while block := self._waiting.read(_ROW_GROUP * self._row.itemsize):
                rows = np.frombuffer(block, self._row).copy()
                rows["weight"] *= self.cross_section * self.events / self.sum_weights
                writer.write_table(self._table(rows))

    def _table(self, rows: np.ndarray) -> pa.Table:
        return pa.table({name: _nested(rows[name]) for name in self._row.names or ()})


def _nested(values: np.ndarray) -> pa.Array:
    array = pa.array(values.ravel())
    for size in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array
