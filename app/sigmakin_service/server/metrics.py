"""Prometheus metrics. Requests add to plain numbers on the event loop; a scrape turns those into families."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from sigmakin.api.counters import Counters
from sigmakin.api.results import Outcome, Sample
from sigmakin_service.server.scheduler import Scheduler

MAX_PROCESS_LABELS = 50  # later processes share the label "other"
_SECONDS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_EVENTS = tuple(4**power for power in range(12))


class _Histogram:
    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value


class Metrics(Collector):
    def __init__(
        self, counters: Counters, scheduler: Scheduler, gauges: Callable[[], Iterable[tuple[str, str, float]]]
    ) -> None:
        """`gauges` gives the name, description and present value of each."""
        self._counters, self._scheduler, self._gauges = counters, scheduler, gauges
        self._processes: set[str] = set()
        self._requests: dict[tuple[str, int], int] = defaultdict(int)
        self._events: dict[tuple[str, str], int] = defaultdict(int)
        self._abnormal: dict[tuple[str], int] = defaultdict(int)
        self._accepted: dict[tuple[str], int] = defaultdict(int)
        self._evaluated: dict[tuple[str], int] = defaultdict(int)
        self._overweight: dict[tuple[str], int] = defaultdict(int)
        self._latency: dict[str, _Histogram] = defaultdict(lambda: _Histogram(_SECONDS))
        self._queue_wait: dict[str, _Histogram] = defaultdict(lambda: _Histogram(_SECONDS))
        self._batch_events: dict[str, _Histogram] = defaultdict(lambda: _Histogram(_EVENTS))
        self._device_status: list[dict[str, Any]] = []
        self._registry = CollectorRegistry(auto_describe=False)
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests[route, status] += 1
        self._latency[route].observe(seconds)

    def count_result(self, process: str, verb: str, waited: float, result: Outcome) -> None:
        if process not in self._processes:
            if len(self._processes) < MAX_PROCESS_LABELS:
                self._processes.add(process)
            else:
                process = "other"
        if isinstance(result, Sample):
            events, abnormal = result.summary.events, result.summary.abnormal
            self._accepted[process,] += result.summary.accepted
            self._evaluated[process,] += result.summary.evaluated
            self._overweight[process,] += result.summary.overweight
        else:
            rows = getattr(result, result.FIELDS[0])
            firsts = rows.reshape(len(rows), -1)[:, 0] if rows.ndim > 1 and rows.size else rows
            events, abnormal = len(rows), int(np.count_nonzero(np.isnan(firsts)))
        self._events[process, verb] += events
        self._abnormal[process,] += abnormal
        self._batch_events[verb].observe(events)
        self.count_wait(verb, waited)

    def count_wait(self, verb: str, seconds: float) -> None:
        self._queue_wait[verb].observe(seconds)

    def render(self, device_status: list[dict[str, Any]]) -> bytes:
        self._device_status = device_status
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._work()
        yield from self._traffic()
        yield from self._state()

    def _work(self) -> Iterator[Metric]:
        counters = self._counters
        phases = counters.phases().items()
        yield _counter("phase_seconds", "Time by phase.", ["phase"], {(n,): s for n, (s, _) in phases})
        yield _counter("phase_events", "Events by phase.", ["phase"], {(n,): e for n, (_, e) in phases})
        transfers = {(direction,): size for direction, size in counters.transfers().items()}
        yield _counter("transfer_bytes", "Bytes that crossed the bus.", ["direction"], transfers)
        yield _counter("events", "Events in answered batches.", ["process", "verb"], self._events)
        yield _counter("accepted_events", "Events that unweighting kept.", ["process"], self._accepted)
        yield _counter("evaluated_events", "Exact evaluations in unweighting.", ["process"], self._evaluated)
        yield _counter("overweight_events", "Events above max_weight.", ["process"], self._overweight)
        yield _counter("abnormal_events", "Events with no finite result.", ["process"], self._abnormal)

    def _traffic(self) -> Iterator[Metric]:
        launches = {(): self._scheduler.launches}
        yield _counter(
            "requests", "Requests; 499 is a client that left.", ["route", "status"], self._requests
        )
        yield _counter("launches", "Calls to the engine, after merging.", [], launches)
        yield _histogram("request_seconds", "From a request's head to its reply.", "route", self._latency)
        yield _histogram("queue_seconds", "A request's wait for its turns.", "verb", self._queue_wait)
        yield _histogram("batch_events", "Events per request.", "verb", self._batch_events)

    def _state(self) -> Iterator[Metric]:
        for name, text, value in self._gauges():
            yield GaugeMetricFamily(f"sigmakin_{name}", text, float(value))
        busy = {(device,): seconds for device, seconds in enumerate(self._scheduler.busy_seconds())}
        yield _counter("device_busy_seconds", "Time with at least one launch.", ["device"], busy)
        for key, text in (("memory_used_bytes", "GPU memory in use."), ("memory_total_bytes", "GPU memory.")):
            values = {
                (device,): status[key] for device, status in enumerate(self._device_status) if key in status
            }
            yield _filled(GaugeMetricFamily(f"sigmakin_device_{key}", text, labels=["device"]), values)


def _counter(name: str, text: str, labels: Sequence[str], values: Mapping[Any, float]) -> Metric:
    return _filled(CounterMetricFamily(f"sigmakin_{name}", text, labels=labels), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[Any, float]) -> Metric:
    for labels, value in values.items():
        family.add_metric([str(label) for label in labels], value)
    return family


def _histogram(name: str, text: str, label: str, histograms: Mapping[str, _Histogram]) -> Metric:
    family = HistogramMetricFamily(f"sigmakin_{name}", text, labels=[label])
    for value, histogram in histograms.items():
        bounds: Iterable[str] = (*(str(float(bound)) for bound in histogram.bounds), "+Inf")
        family.add_metric(
            [value], list(zip(bounds, accumulate(histogram.counts), strict=True)), histogram.total
        )
    return family
