"""Random on-shell events that are made on the device and stay there."""

import math
from collections import defaultdict

import numpy as np

import sigmakin
from sigmakin.api.arrays import Array
from sigmakin.generation.flat import flat_momenta
from sigmakin.kernel.ir import GROUP
from sigmakin.screening.examples import MOST_ROWS

DeviceColumns = dict[str, Array]  # `momenta` is among them

ENERGY = 1500.0  # GeV, as in CUDACPP's own benchmarks
ACCEPTANCE = 0.01  # of unweighting; typical for a few jets
_TRAINING_EVENTS = {"cpu": 20_000, "cuda": 100_000}  # for a screen of up to seven legs
SCREEN_GAIN = 32  # a screened batch must be about so much larger to keep a device as busy
_ALPHA_S = 0.08, 0.16  # the range that it runs over at the LHC
_MOST_EVENTS = 1 << 22  # in one batch


def collision_energy(bridge: sigmakin.Bridge, asked: float | None) -> float | None:
    """A decay needs none."""
    return asked or (ENERGY if bridge.structure.incoming == 2 else None)


def batch_size(bridge: sigmakin.Bridge, seconds: float) -> int:
    """A power of two that keeps the device busy for about this long, if memory allows."""
    backend = bridge.backend
    in_time = seconds * backend.operations_per_second / max(bridge.operations, 1)
    in_memory = backend.workspace_bytes / event_bytes(bridge)
    return 1 << int(math.log2(max(min(in_time, in_memory, _MOST_EVENTS), GROUP)))


def training_events(backend: str, legs: int) -> int:
    """Each leg past seven doubles a screen's inputs, and so the events that it needs."""
    return min(_TRAINING_EVENTS[backend] << max(legs - 7, 0), MOST_ROWS)


def event_bytes(bridge: sigmakin.Bridge) -> int:
    return 32 * bridge.structure.legs


def flat_events(
    bridge: sigmakin.Bridge,
    events: int,
    energy: float | None,
    seed: int,
    first_event: int = 0,
    counters: sigmakin.Counters | None = None,
) -> DeviceColumns:
    """`momenta` and `weight`, and for several subprocesses `subprocess`, in which they take turns."""
    backend, structure, count = bridge.backend, bridge.structure, len(bridge.subprocesses)
    arrays = backend.arrays

    def draw(masses: tuple[float, ...], rows: int, offset: int = 0) -> tuple[Array, Array]:
        first = first_event + offset
        return flat_momenta(backend, masses, structure.incoming, rows, energy, seed, first, counters)

    by_masses = defaultdict(list)
    for number, subprocess in enumerate(bridge.subprocesses):
        by_masses[tuple(subprocess.masses)].append(number)
    columns = {}
    if count > 1:
        columns["subprocess"] = (arrays.arange(events, dtype=np.int32) + first_event % count) % count
    if len(by_masses) == 1:
        momenta, weight = draw(next(iter(by_masses)), events)
    else:
        momenta, weight = arrays.empty((events, structure.legs, 4)), arrays.empty(events)
        drawn = 0
        for masses, numbers in by_masses.items():
            is_member = backend.to_device(np.isin(np.arange(count), numbers))
            rows = arrays.flatnonzero(is_member[columns["subprocess"]])
            momenta[rows], weight[rows] = draw(masses, len(rows), drawn)
            drawn += len(rows)
    return {"momenta": momenta, "weight": weight, **columns}


class EventPool:
    """Hands out batches in rotation, so that each comes from memory if the pool outgrows the caches."""

    def __init__(self, bridge: sigmakin.Bridge, events: int, energy: float | None, seed: int) -> None:
        self._bridge, self._events, self._next = bridge, events, 0
        self._random = np.random.default_rng(seed)
        self._columns = flat_events(bridge, events, energy, seed)

    def take(self, events: int, names: tuple[str, ...] = ()) -> DeviceColumns:
        """Views of `momenta`, `alpha_s`, `subprocess` if it is needed, and the columns named."""
        start = self._next if self._next + events <= self._events else 0
        self._next = start + math.ceil(events / GROUP) * GROUP  # every view is aligned, so none is copied
        names = ("momenta", "alpha_s", *names, *self._columns.keys() & {"subprocess"})
        for name in names:
            if name not in self._columns:
                self._columns[name] = self._bridge.backend.to_device(self._draw(name))
        return {name: self._columns[name][start : start + events] for name in names}

    def _draw(self, name: str) -> np.ndarray:
        if name == "channel":
            counts = np.resize([len(table) for table in self._bridge.channels()], self._events)
            return self._random.integers(counts, dtype=np.int32)
        low, high = _ALPHA_S if name == "alpha_s" else (0.0, 1.0)
        return self._random.uniform(low, high, self._events)


def bound_for_batch(bridge: sigmakin.Bridge, batch: DeviceColumns) -> float:
    me = bridge.backend.to_host(bridge.sequence(**batch).me)
    return bound_for_acceptance(me * bridge.backend.to_host(batch.get("weight", np.ones(1))))


def bound_for_acceptance(weights: np.ndarray) -> float:
    """The `max_weight` at which `unweight` is expected to keep the share ACCEPTANCE of these events."""
    weights = np.sort(np.abs(np.nan_to_num(weights)))[::-1]
    # If the k largest are overweight, each counts 1 and the others count in proportion to their weight.
    # Any other k than the true one gives a larger bound.
    wanted = ACCEPTANCE * len(weights)
    overweight = np.arange(math.ceil(wanted))
    others = np.cumsum(weights[::-1])[::-1][overweight]
    return float((others / (wanted - overweight)).min()) or 1.0
