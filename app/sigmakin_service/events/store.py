"""Holds accepted events on disk until the cross section, and with it the scale of their weights, is known."""

import math
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from sigmakin.api.arrays import Array
from sigmakin.api.results import Sample
from sigmakin.api.subprocess import Subprocess
from sigmakin.errors import BatchError, InputError
from sigmakin_service.events.candidates import invariant_mass
from sigmakin_service.events.normalisation import Normalisation
from sigmakin_service.events.resonances import NO_MOTHER, RESONANCE, ResonanceChooser


class EventStore:
    """Events are rows of the structured type `row`. Memory does not grow with their number."""

    def __init__(
        self,
        file: BinaryIO,
        subprocesses: Sequence[Subprocess],
        incoming: int,
        chooser: ResonanceChooser | None,
    ) -> None:
        """`file` is empty scratch space. Without a `chooser`, no resonance is listed."""
        self._file, self._incoming, self._chooser = file, incoming, chooser
        self._normalisation, self._next_event = Normalisation(), 0
        self.cross_section = self.error = math.nan
        self.pdg_ids = np.array([each.pdg_ids for each in subprocesses], np.int32)
        self.masses = np.abs([each.masses for each in subprocesses], dtype=float)
        self.helicities = JoinedTable("helicity_index", [each.helicities for each in subprocesses])
        self.colors = JoinedTable("color_index", [each.color_flows for each in subprocesses])
        legs = self.pdg_ids.shape[1]
        self.row = np.dtype(
            [
                *((name, "f8") for name in ("weight", "me", "scale", "alpha_s")),
                ("momenta", "f8", (legs, 4)),
                *((name, "i4") for name in ("subprocess", "helicity_index", "color_index")),
                ("resonances", RESONANCE, (legs - incoming - 1,)),  # the used slots come first
                ("mothers", "i1", (legs,)),  # slots of `resonances`
            ],
            align=True,
        )

    def __len__(self) -> int:
        return self._normalisation.events

    def add(
        self, sample: Sample, *, alpha_s: Array, scale: Array | None = None, first_event: int | None = None
    ) -> None:
        """The arguments are those of `LheWriter.write`."""
        first_event = self._next_event if first_event is None else first_event
        events = np.zeros(len(sample.weight), self.row)
        if len(events):
            momenta = _on_host(sample.momenta).reshape(len(events), -1, 4)
            _fill(events, "momenta", momenta)
            _fill(events, "weight", sample.weight)
            _fill(events, "me", sample.me)
            _fill(events, "scale", self._collision_energy(events["momenta"]) if scale is None else scale)
            _fill(events, "alpha_s", alpha_s)
            events["subprocess"] = subprocess = _index(sample, "subprocess", len(self.pdg_ids))
            for table in (self.helicities, self.colors):
                events[table.column] = _index(sample, table.column, table.lengths[subprocess])
            events["mothers"] = NO_MOTHER
            if self._chooser:
                numbers = _on_host(sample.index).astype(np.uint64) + int(first_event)
                self._chooser.choose(events, momenta, sample.summary.seed, numbers)
            self._file.write(events.view(np.uint8).data)
        self._normalisation.add(events["weight"], sample.summary)
        self._next_event = first_event + sample.summary.events

    def set_cross_section(self, value: float, error: float) -> None:
        if not (math.isfinite(value) and 0 <= error < math.inf):
            raise InputError(f"the cross section is {value} ± {error}; give a finite value and error")
        self.cross_section, self.error = value, error

    @property
    def largest_weight(self) -> float:
        return self._normalisation.largest * self._normalisation.factor(self.cross_section, self.error)

    def blocks(self, size: int) -> Iterator[np.ndarray]:
        """All events, `size` at a time, with weights that average to the cross section."""
        factor = self._normalisation.factor(self.cross_section, self.error)
        self._file.seek(0)
        while block := self._file.read(size * self.row.itemsize):
            events = np.frombuffer(bytearray(block), self.row)
            events["weight"] *= factor
            yield events

    def _collision_energy(self, momenta: np.ndarray) -> np.ndarray:
        return invariant_mass(momenta[:, : self._incoming].sum(axis=1))


class JoinedTable:
    """The helicities or the colour flows of all subprocesses, one after the other in `entries`."""

    def __init__(self, column: str, tables: Sequence[Sequence[object]]) -> None:
        self.column = column
        self.lengths = np.array([len(table) for table in tables])
        self.entries = np.concatenate([np.array(table, np.int32) for table in tables])

    def places(self, events: np.ndarray) -> np.ndarray:
        return (np.cumsum(self.lengths) - self.lengths)[events["subprocess"]] + events[self.column]

    def of(self, events: np.ndarray) -> np.ndarray:
        return self.entries[self.places(events)]


def _on_host(values: Array) -> np.ndarray:
    return np.asarray(values.get() if hasattr(values, "__cuda_array_interface__") else values)


def _fill(events: np.ndarray, name: str, given: Array) -> None:
    values, shape = _on_host(given), events[name].shape
    if values.ndim and values.shape != shape:
        raise BatchError(
            f"`{name}` has shape {values.shape}, but the sample needs {shape}; "
            "select the accepted rows of a batch's column with `column[sample.index]`"
        )
    events[name] = values
    if not (finite := np.isfinite(events[name])).all():
        raise BatchError(f"`{name}` is not finite in row {np.argwhere(~finite)[0, 0]} of the sample")


def _index(sample: Sample, name: str, counts: Array) -> np.ndarray:
    values = _on_host(getattr(sample, name))
    if (outside := (values < 0) | (values >= counts)).any():
        row = outside.argmax()
        raise BatchError(
            f"`{name}` is {values[row]} in row {row} of the sample, outside the table; "
            "give the writer the `subprocesses` of the bridge that made the sample"
        )
    return values
