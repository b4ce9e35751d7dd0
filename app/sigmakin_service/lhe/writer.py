"""Writes batches of accepted events as a Les Houches event file."""

import math
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from sigmakin.errors import BatchError, InputError
from sigmakin.results import Array, Sample
from sigmakin_service.lhe.digits import REAL, format_reals
from sigmakin_service.lhe.run import PROCESS_NUMBER, Run
from sigmakin_service.whole_file import whole_file

_EVENTS_PER_BLOCK = 1024  # a block's text stays in the processor's cache
_EVENT_REALS = ("weight", "scale", "alpha_qed", "alpha_s")
_CLOSE_EVENT = b"</event>\n"


class LheWriter:
    """A context manager. The file appears when the block ends without an error.

        with LheWriter("out.lhe.gz", run, bridge.subprocesses) as lhe:
            lhe.write(sample)
            lhe.set_cross_section(value, error)

    Weights are scaled by one factor so that their mean is the cross section. Both are known only at
    the end, so events wait in binary form in an unnamed file beside the output.
    """

    def __init__(self, path: str | PathLike[str], run: Run, subprocesses: Sequence[Any]) -> None:
        self.events = 0
        self._path, self._run = Path(path), run
        self._text = _EventText(subprocesses, run.incoming)
        self._cross_section: tuple[float, float] | None = None
        self._sum_weights = self._largest_weight = 0.0

    def __enter__(self) -> Self:
        with ExitStack() as files:
            self._output = files.enter_context(whole_file(self._path))
            self._waiting = files.enter_context(tempfile.TemporaryFile(dir=self._path.resolve().parent))
            self._files = files.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0] is not None:
            self._files.__exit__(*failure)
            return
        with self._files:
            self._finish()

    def write(self, sample: Sample, *, scale: Array | None = None, alpha_s: Array | None = None) -> None:
        """`scale` (GeV; √ŝ by default) and `alpha_s` are numbers, or have one value per row of `sample`."""
        rows = np.empty(len(sample.weight), self._text.row)
        if not len(rows):
            return
        _fill(rows, "momenta", sample.momenta.reshape(len(rows), -1, 4))
        _fill(rows, "weight", sample.weight)
        _fill(rows, "scale", self._collision_energy(rows["momenta"]) if scale is None else scale)
        _fill(rows, "alpha_qed", self._run.alpha_qed)
        _fill(rows, "alpha_s", self._run.alpha_s if alpha_s is None else alpha_s)
        rows["flow"], rows["helicity"] = self._text.table_rows(sample)
        self._waiting.write(rows.data)
        self.events += len(rows)
        self._sum_weights += float(rows["weight"].sum())
        self._largest_weight = max(self._largest_weight, float(np.abs(rows["weight"]).max()))

    def set_cross_section(self, value: float, error: float) -> None:
        """In pb, or the width in GeV for a decay. Call it at any time before the block ends."""
        if not (math.isfinite(value) and 0 <= error < math.inf):
            raise InputError(f"the cross section is {value} ± {error}; give a finite value and error")
        self._cross_section = value, error

    def _collision_energy(self, momenta: np.ndarray) -> np.ndarray:
        total = momenta[:, : self._run.incoming].sum(axis=1)
        return np.sqrt(np.abs(total[:, 0] ** 2 - (total[:, 1:] ** 2).sum(axis=1)))

    def _finish(self) -> None:
        if self._cross_section is None:
            raise InputError(f"{self._path} needs a cross section; call set_cross_section within the block")
        value, error = self._cross_section
        if self.events and not value * self._sum_weights > 0:
            raise InputError(
                f"weights that sum to {self._sum_weights:g} cannot be scaled to a cross section of "
                f"{value:g}; both must have the same sign, and neither may be zero"
            )
        factor = value * self.events / self._sum_weights if self.events else 1.0
        self._output.write(self._run.opening(value, error, self._largest_weight * factor))
        self._waiting.seek(0)
        while block := self._waiting.read(_EVENTS_PER_BLOCK * self._text.row.itemsize):
            self._output.write(self._text.format(np.frombuffer(block, self._text.row), factor))
        self._output.write(b"</LesHouchesEvents>\n")


class _EventText:
    """Every event has the same length, so a block of them is one structured array filled column by column."""

    def __init__(self, subprocesses: Sequence[Any], incoming: int) -> None:
        legs = len(subprocesses[0].pdg_ids)
        origins = ["-1 0 0"] * incoming + [f" 1 1 {2 if incoming == 2 else 0}"] * (legs - incoming)
        self._opening = f"<event>\n{legs} {PROCESS_NUMBER}".encode()
        self._flows = _aligned(
            [
                [
                    f"\n{pdg:>8} {origin} {color:>3} {anticolor:>3}"
                    for pdg, origin, (color, anticolor) in zip(each.pdg_ids, origins, flow, strict=True)
                ]
                for each in subprocesses
                for flow in each.color_flows
            ]
        )
        self._helicities = _aligned(
            [
                [f" {abs(mass):.10e} 0. {spin:>2}." for mass, spin in zip(each.masses, spins, strict=True)]
                for each in subprocesses
                for spins in each.helicities
            ]
        )
        self._flow_counts = np.array([len(each.color_flows) for each in subprocesses])
        self._helicity_counts = np.array([len(each.helicities) for each in subprocesses])
        reals = [(name, "f8") for name in _EVENT_REALS]
        self.row = np.dtype([*reals, ("momenta", "f8", (legs, 4)), ("flow", "i4"), ("helicity", "i4")])
        particle = [("flow", self._flows.dtype), ("momentum", REAL, 4), ("spin", self._helicities.dtype)]
        self._event = np.dtype(
            [
                ("opening", f"S{len(self._opening)}"),
                ("reals", REAL, len(_EVENT_REALS)),
                ("particles", particle, legs),
                ("closing", f"S{len(_CLOSE_EVENT) + 1}"),
            ]
        )

    def table_rows(self, sample: Sample) -> list[np.ndarray]:
        """Each event's place in the tables of colour flows and of helicities, which join all subprocesses."""
        subprocess = _index(sample, "subprocess", len(self._flow_counts))
        return [
            (np.cumsum(counts) - counts)[subprocess] + _index(sample, name, counts[subprocess])
            for name, counts in (
                ("color_index", self._flow_counts),
                ("helicity_index", self._helicity_counts),
            )
        ]

    def format(self, rows: np.ndarray, weight_factor: float) -> bytes:
        events = np.empty(len(rows), self._event)
        reals = np.stack([rows[name] for name in _EVENT_REALS], axis=1)
        reals[:, 0] *= weight_factor
        events["opening"] = self._opening
        format_reals(reals, events["reals"])
        particles = events["particles"]
        particles["flow"] = self._flows[rows["flow"]]
        format_reals(np.roll(rows["momenta"], -1, axis=2), particles["momentum"])  # the energy comes last
        particles["spin"] = self._helicities[rows["helicity"]]
        events["closing"] = b"\n" + _CLOSE_EVENT
        return events.tobytes()


def _aligned(texts: list[list[str]]) -> np.ndarray:
    table = np.array(texts, "S")
    return np.strings.ljust(table, table.itemsize)


def _on_host(values: Array) -> np.ndarray:
    return np.asarray(values.get() if hasattr(values, "__cuda_array_interface__") else values)


def _fill(rows: np.ndarray, name: str, given: Array) -> None:
    values, shape = _on_host(given), rows[name].shape
    if values.ndim and values.shape != shape:
        raise BatchError(
            f"`{name}` has shape {values.shape}, but the sample needs {shape}; "
            "select the accepted rows of a batch's column with `column[sample.index]`"
        )
    rows[name] = values
    if not (finite := np.isfinite(rows[name])).all():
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
