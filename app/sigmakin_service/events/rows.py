"""Turns the samples of one or several processes into rows of one structured type, with their resonances."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.api.arrays import Array
from sigmakin.api.protocol import BridgeLike
from sigmakin.api.results import Sample
from sigmakin.api.subprocess import Subprocess
from sigmakin.beams.variation_step import OUTPUT as RATIOS
from sigmakin.compiler.resolution import Resolved
from sigmakin.errors import BatchError, InputError
from sigmakin.generation.windows import DEFAULT_WIDTHS
from sigmakin_service.events.candidates import invariant_mass
from sigmakin_service.events.junction_tagger import JunctionTagger
from sigmakin_service.events.resonances import NO_MOTHER, RESONANCE, ResonanceChooser

CLUSTERING_SCALES = "clustering_scales"
REWEIGHT_RATIOS = "reweight_ratios"
# The further outputs that event files keep, each with its shape for a number of final particles.
_KEPT_OUTPUTS = {
    **dict.fromkeys(("x1", "x2", "mu_r"), lambda _: ()),
    "mu_f": lambda _: (2,),
    CLUSTERING_SCALES: lambda outgoing: (outgoing,),
}


class Process(NamedTuple):
    """The source of some of a file's events: one bridge, which is one `generate` line."""

    number: int  # IDPRUP, which several may share
    subprocesses: Sequence[Subprocess]
    resolved: Resolved | None = None  # without it, no resonance is listed
    bridge: BridgeLike | None = None  # to draw diagrams with; by default one is made on the CPU


class JoinedTable:
    """The helicities or the colour flows of all subprocesses, one after the other in `entries`."""

    def __init__(self, column: str, tables: Sequence[Sequence[object]], legs: int) -> None:
        self.column = column
        self.lengths = np.array([len(table) for table in tables])
        self.entries = np.concatenate([_padded(np.array(table, np.int16), legs) for table in tables])

    def places(self, events: np.ndarray) -> np.ndarray:
        return (np.cumsum(self.lengths) - self.lengths)[events["subprocess"]] + events[self.column]

    def of(self, events: np.ndarray) -> np.ndarray:
        return self.entries.take(self.places(events), axis=0)


class EventRows:
    """A row's `subprocess` counts through all processes. Rows have room for the most legs that any has."""

    def __init__(
        self,
        processes: Sequence[Process],
        incoming: int,
        weights: int = 0,
        bwcutoff: float = DEFAULT_WIDTHS,
        reweights: int = 0,
    ) -> None:
        """Events have so many `weights` and `reweights`, and list resonances within `bwcutoff` widths."""
        if not processes:
            raise InputError("an event file needs a process")
        self.processes, self.incoming, self._weights = processes, incoming, weights
        self._reweights = reweights
        self._choosers = [
            ResonanceChooser(each.resolved, each.subprocesses, each.bridge, bwcutoff)
            if each.resolved
            else None
            for each in processes
        ]
        self._taggers = [
            JunctionTagger(
                each.subprocesses, incoming, each.resolved.source.interactions if each.resolved else None
            )
            for each in processes
        ]
        # Whether rows hold their own colour tags. Otherwise those of their colour flows serve.
        self.has_own_colors = any(tagger.is_needed for tagger in self._taggers)
        counts = [len(each.subprocesses) for each in processes]
        subprocesses = [subprocess for each in processes for subprocess in each.subprocesses]
        self._starts = np.cumsum([0, *counts])
        # These tables are indexed by subprocess.
        self.places = np.repeat(np.arange(len(processes)), counts)
        self.numbers = np.array([each.number for each in processes], np.int32)[self.places]
        self.legs = np.array([len(each.pdg_ids) for each in subprocesses])
        most = int(self.legs.max())
        self.pdg_ids = np.concatenate([_padded(np.array([s.pdg_ids], np.int32), most) for s in subprocesses])
        self.masses = np.concatenate([_padded(np.abs([s.masses], dtype=float), most) for s in subprocesses])
        self.helicities = JoinedTable("helicity_index", [each.helicities for each in subprocesses], most)
        self.colors = JoinedTable("color_index", [each.color_flows for each in subprocesses], most)
        self.outputs: list[str] | None = None

    def expect(self, sample: Sample) -> None:
        """The first sample decides which further outputs the rows keep. Call it before `make`."""
        own = [name for name in _KEPT_OUTPUTS if name in sample.outputs]
        if self.outputs is None:
            self.outputs = own
        elif own != self.outputs:
            raise BatchError(f"the sample has the outputs {own}, but an earlier one had {self.outputs}")

    @property
    def dtype(self) -> np.dtype:
        legs = self.pdg_ids.shape[1]
        outgoing = legs - self.incoming
        fields = [
            *((name, "f8") for name in ("weight", "me", "scale", "alpha_s")),
            ("momenta", "f8", (legs, 4)),
            *((name, "f8", _KEPT_OUTPUTS[name](outgoing)) for name in self.outputs or ()),
            (RATIOS, "f8", (self._weights,)),
            (REWEIGHT_RATIOS, "f8", (self._reweights,)),
            *((name, "i4") for name in ("subprocess", "helicity_index", "color_index")),
            ("resonances", RESONANCE, (outgoing - 1,)),  # the used slots come first
            ("mothers", "i1", (legs,)),  # slots of `resonances`
            *[("colors", "i2", (legs, 2))] * self.has_own_colors,
        ]
        return np.dtype(fields, align=True)

    def make(self, place: int, sample: Sample, first_event: int, alpha_s: float) -> np.ndarray:
        """The rows of the process at `place`. `alpha_s` serves if the sample has none of its own."""
        events, start = np.zeros(len(sample.weight), self.dtype), self._starts[place]
        if not len(events):
            return events
        legs, momenta = self.legs[start], on_host(sample.momenta).reshape(len(events), -1, 4)
        _fill(events["momenta"][:, :legs], "momenta", momenta)
        given: dict[str, Array] = {"alpha_s": alpha_s, **sample.columns()}
        if "scale" not in given:
            given["scale"] = invariant_mass(events["momenta"][:, : self.incoming].sum(axis=1))
        self._check_ratios(given)
        for name in [
            "weight",
            "me",
            "scale",
            "alpha_s",
            *(self.outputs or ()),
            *[RATIOS] * (RATIOS in given),
        ]:
            column = events[name][:, : legs - self.incoming] if name == CLUSTERING_SCALES else events[name]
            _fill(column, name, given[name])
        events["subprocess"] = own = _index(sample, "subprocess", self._starts[place + 1] - start)
        for table in (self.helicities, self.colors):
            events[table.column] = _index(sample, table.column, table.lengths[start + own])
        events["mothers"] = NO_MOTHER
        numbers = on_host(sample.index).astype(np.uint64) + int(first_event)
        if chooser := self._choosers[place]:
            chooser.choose(events, momenta, sample.summary.seed, numbers)
        if self.has_own_colors:
            self._taggers[place].tag(events, numbers)
        events["subprocess"] += start
        return events

    def color_tags(self, events: np.ndarray) -> np.ndarray:
        return events["colors"] if self.has_own_colors else self.colors.of(events)

    def _check_ratios(self, given: Mapping[str, Array]) -> None:
        shape = np.shape(given[RATIOS])[1:] if RATIOS in given else (0,)
        if shape != (self._weights,):
            raise BatchError(
                f"the run declares {self._weights} further weights, but `{RATIOS}` has the shape {shape} "
                "for each event; give the run's `weights` one declaration for each"
            )


def joined(parts: Sequence[np.ndarray], order: np.ndarray | None = None) -> np.ndarray:
    """The rows of all `parts`: one part after the other, or each from the part that `order` names."""
    if len(parts) == 1:
        return parts[0]
    # NumPy would copy structured rows field by field.
    opaque = [part.view(f"V{part.itemsize}") for part in parts]
    if order is None:
        return np.concatenate(opaque).view(parts[0].dtype)
    rows = np.empty(len(order), opaque[0].dtype)
    for place, part in enumerate(opaque):
        rows[order == place] = part
    return rows.view(parts[0].dtype)


def on_host(values: Array) -> np.ndarray:
    return np.asarray(values.get() if hasattr(values, "__cuda_array_interface__") else values)


def _padded(table: np.ndarray, legs: int) -> np.ndarray:
    """The second axis is that of the legs."""
    padded = np.zeros((len(table), legs, *table.shape[2:]), table.dtype)
    padded[:, : table.shape[1]] = table
    return padded


def _fill(column: np.ndarray, name: str, given: Array) -> None:
    values = on_host(given)
    if values.ndim and values.shape != column.shape:
        raise BatchError(
            f"`{name}` has shape {values.shape}, but the sample needs {column.shape}; "
            "select the accepted rows of a batch's column with `column[sample.index]`"
        )
    column[...] = values
    if not np.isfinite(values if values.dtype.kind == "f" else column).all():
        raise BatchError(
            f"`{name}` is not finite in row {np.argwhere(~np.isfinite(column))[0, 0]} of the sample"
        )


def _index(sample: Sample, name: str, counts: Array) -> np.ndarray:
    values = on_host(getattr(sample, name))
    if (outside := (values < 0) | (values >= counts)).any():
        row = outside.argmax()
        raise BatchError(
            f"`{name}` is {values[row]} in row {row} of the sample, outside the table; "
            "give the writer the `subprocesses` of the bridge that made the sample"
        )
    return values
