"""The text of LHE events. A block of events is one structured array of bytes, filled column by column."""

from typing import BinaryIO

import numpy as np

from sigmakin_service.events.candidates import invariant_mass
from sigmakin_service.events.resonances import four_momenta
from sigmakin_service.events.store import EventStore
from sigmakin_service.lhe.digits import REAL, format_integers, format_reals
from sigmakin_service.lhe.run import PROCESS_NUMBER, Run

_EVENTS_PER_BLOCK = 1024  # a block's text stays in the processor's cache
_PDG_WIDTH, _TAG_WIDTH = 7, 3
_INCOMING, _FINAL, _RESONANCE = b" -1", b"  1", b"  2"  # status codes


def write_lhe(file: BinaryIO, run: Run, store: EventStore) -> None:
    file.write(run.opening(store.cross_section, store.error, store.largest_weight))
    text = _EventText(run, store)
    for events in store.blocks(_EVENTS_PER_BLOCK):
        file.write(text.format(events))
    file.write(b"</LesHouchesEvents>\n")


class _EventText:
    """An event lists its incoming particles, then its resonances, then its final particles."""

    def __init__(self, run: Run, store: EventStore) -> None:
        self._run, self._store, self._legs = run, store, store.pdg_ids.shape[1]
        slots = store.row["resonances"].shape[0]
        self._openings = _padded([f"<event>\n{self._legs + n} {PROCESS_NUMBER}" for n in range(slots + 1)])
        self._pdg_ids = format_integers(store.pdg_ids, _PDG_WIDTH)
        self._colors = _joined(format_integers(store.colors.entries, _TAG_WIDTH))
        self._masses = _real_text(store.masses)
        self._spins = _spin_text(store.helicities.entries)
        lines = [f" {run.incoming + 1 + slot} {run.incoming + 1 + slot}" for slot in range(slots)]
        # By the mother's slot. The slot −1, for no mother among the resonances, finds the last entry.
        self._mothers = _padded([*lines, " 1 2" if run.incoming == 2 else " 1 0"])

    def format(self, events: np.ndarray) -> bytes:
        counts = np.count_nonzero(events["resonances"]["legs"], axis=1)
        reals = np.broadcast_arrays(events["weight"], events["scale"], self._run.alpha_qed, events["alpha_s"])
        external, incoming = self._external_lines(events), self._run.incoming
        head = (
            self._openings[counts],
            _joined(_real_text(np.stack(reals, axis=1))),
            _joined(external[:, :incoming]),
        )
        tail = _joined(external[:, incoming:]), b"\n</event>\n"
        if not counts.any():
            return _side_by_side(*head, *tail).tobytes()
        resonances = self._resonance_lines(events, counts)
        text = _side_by_side(*head, _joined(resonances), *tail)
        # Each event has room for the most resonances that any has. The unused room is cut out.
        starts = np.arange(len(events)) * text.itemsize + sum(part.itemsize for part in head)
        gaps = starts + counts * resonances.itemsize, starts + counts.max() * resonances.itemsize
        kept = map(slice, [0, *gaps[1].tolist()], [*gaps[0].tolist(), None])
        return b"".join(map(text.tobytes().__getitem__, kept))

    def _external_lines(self, events: np.ndarray) -> np.ndarray:
        store, subprocess = self._store, events["subprocess"]
        is_incoming = np.arange(self._legs) < self._run.incoming
        return _side_by_side(
            b"\n",
            self._pdg_ids[subprocess],
            np.where(is_incoming, _INCOMING, _FINAL),
            np.where(is_incoming, b" 0 0".ljust(self._mothers.itemsize), self._mothers[events["mothers"]]),
            self._colors[store.colors.places(events)],
            _momentum_text(events["momenta"]),
            self._masses[subprocess],
            self._spins[store.helicities.places(events)],
        )

    def _resonance_lines(self, events: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """One row for each event, filled from the left."""
        slots = counts.max()
        used = np.arange(slots) < counts[:, None]
        resonances, momenta = events["resonances"][:, :slots][used], four_momenta(events, slots)[used]
        text = _side_by_side(
            b"\n",
            format_integers(resonances["pdg_id"], _PDG_WIDTH),
            _RESONANCE,
            self._mothers[resonances["mother"]],
            _joined(format_integers(resonances["colors"], _TAG_WIDTH)),
            _momentum_text(momenta),
            _real_text(invariant_mass(momenta)),
            b" 0.  0.",  # no lifetime, and the helicity that MadEvent gives a resonance
        )
        lines = np.zeros(used.shape, text.dtype)
        lines[used] = text
        return lines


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
