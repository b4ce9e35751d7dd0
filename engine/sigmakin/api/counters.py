"""Where the time went, by phase, and what crossed the bus."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

PHASES = (
    "device_init", "compile", "helicity_filter", "receive", "decode", "queue", "random", "phase_space",
    "copy_in", "layout", "couplings", "screen", "sigma_kin", "unweight", "select", "copy_out", "statistics",
    "encode",
)  # fmt: skip
_NONE: Mapping[str, int] = {}


class Counters:
    """Running totals that any thread may add to. A phase that never ran is absent."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seconds: dict[str, float] = defaultdict(float)
        self._events: dict[str, int] = defaultdict(int)
        self._bytes = {"host_to_device": 0, "device_to_host": 0}

    def add(self, phases: Mapping[str, float], events: int = 0, fewer: Mapping[str, int] = _NONE) -> None:
        """`fewer` gives the events of the phases that did not see them all."""
        all_seconds, all_events = self._seconds, self._events
        with self._lock:
            for phase, seconds in phases.items():
                all_seconds[phase] += seconds
                all_events[phase] += events
            for phase in fewer.keys() & phases.keys():
                all_events[phase] += fewer[phase] - events

    def add_transfers(self, to_device: int = 0, to_host: int = 0) -> None:
        with self._lock:
            self._bytes["host_to_device"] += to_device
            self._bytes["device_to_host"] += to_host

    @contextmanager
    def timing(self, phase: str, events: int = 0) -> Iterator[None]:
        """Book a stretch of host time."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self.add({phase: time.perf_counter() - start}, events)

    def phases(self) -> dict[str, tuple[float, int]]:
        """Seconds and events of each phase, in the order that a batch meets them."""
        with self._lock:
            return {
                name: (self._seconds[name], self._events[name]) for name in PHASES if name in self._seconds
            }

    def transfers(self) -> dict[str, int]:
        with self._lock:
            return dict(self._bytes)

    def table(self) -> str:
        phases = self.phases()
        total = sum(seconds for seconds, _ in phases.values())
        lines = [f"{'phase':<16}{'seconds':>12}{'share':>8}{'events':>14}{'events/s':>12}"]
        for name, (seconds, events) in phases.items():
            rate = f"{events / seconds:.3e}" if events and seconds else "-"
            lines.append(f"{name:<16}{seconds:>12.6f}{seconds / (total or 1):>8.1%}{events:>14}{rate:>12}")
        return "\n".join(lines)
