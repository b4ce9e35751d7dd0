"""Queues work per bridge, merges small requests into one launch, and shares threads between bridges.

A bridge has a few lanes on each device, and a lane runs one launch at a time. Requests that arrive
in one round of the event loop, or that wait for a lane, leave together; nothing waits for a timer. No bridge
can hold more threads than it has lanes, and bridges take turns, so a heavy one cannot shut a light one out.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import sigmakin
from sigmakin.api.results import Request
from sigmakin.errors import DeviceError

THREADS_PER_LANE = 6  # so many bridges can fill their lanes before another waits for a thread
MERGED_ROWS = 65_536  # enough to keep a GPU busy with the lightest process
MERGED_OPERATIONS = 10**10  # a few milliseconds of a GPU: merging more gains nothing and delays replies
BRIEF_ROWS, BRIEF_SECONDS = 4096, 2e-4  # about what it costs to wake a thread and be woken by it

Work = Request | Callable[[sigmakin.Bridge], Any]


@dataclass(eq=False, slots=True)
class Job:
    work: Work
    rows: int
    future: asyncio.Future[Any]
    device: int | None  # if the work cannot run on just any
    queued_at: float = field(default_factory=time.perf_counter)
    waited: float = 0.0


class BridgeQueue:
    """One bridge, loaded on every device, and the jobs that wait for it."""

    def __init__(self, replicas: Sequence[sigmakin.Bridge]) -> None:
        self.replicas = replicas
        operations = max(int(replicas[0].operations), 1)
        self.merged_rows = min(MERGED_ROWS, MERGED_OPERATIONS // operations)
        self._brief_rows = min(
            BRIEF_ROWS, BRIEF_SECONDS * replicas[0].backend.operations_per_second / operations
        )
        self.is_gathering = False  # the jobs of this round of the event loop
        self.jobs: deque[Job] = deque()
        self.lanes_taken = 0  # running, or waiting for a thread
        self.running = [0] * len(replicas)

    def is_brief(self, rows: int) -> bool:
        return rows <= self._brief_rows


class Scheduler:
    def __init__(self, devices: int, lanes: int, on_failure: Callable[[Exception], None]) -> None:
        self._lanes = devices * lanes
        self._on_failure = on_failure
        self._lock = threading.Lock()
        self._turns: SimpleQueue[BridgeQueue | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._lanes_taken = 0
        self._running = [0] * devices
        self._busy_since = [0.0] * devices
        self._busy_seconds = [0.0] * devices
        self.waiting = 0
        self.launches = 0

    async def run(
        self, queue: BridgeQueue, work: Work, rows: int, alone: bool = False, device: int | None = None
    ) -> tuple[Any, float]:
        """The result, and the seconds spent waiting. Cancelling drops work that has not started.

        A brief request that is `alone` in the service runs on the event loop, which has nothing else to do.
        """
        if alone and not self._lanes_taken and isinstance(work, Request) and queue.is_brief(rows):
            result, waited = self._run_here(queue, work), 0.0
        else:
            result, waited = await self._run_in_lane(queue, work, rows, device)
        if isinstance(result, Exception):
            try:
                raise result
            finally:
                del result  # a cycle through the traceback would keep the body's buffer from the pool
        return result, waited

    def _run_here(self, queue: BridgeQueue, request: Request) -> Any:
        """No lane is taken, so no other thread touches the counts."""
        start = time.perf_counter()
        (result,) = self._launch(queue.replicas[0], [request])
        self._busy_seconds[0] += time.perf_counter() - start
        self.launches += 1
        return result

    async def _run_in_lane(
        self, queue: BridgeQueue, work: Work, rows: int, device: int | None
    ) -> tuple[Any, float]:
        loop = asyncio.get_running_loop()
        job = Job(work, rows, loop.create_future(), device)
        with self._lock:
            queue.jobs.append(job)
            self.waiting += 1
        if not queue.is_gathering:
            queue.is_gathering = True
            loop.call_soon(self._start_gathered, queue)
        try:
            return await job.future, job.waited
        except asyncio.CancelledError:
            with self._lock:
                if job in queue.jobs:
                    queue.jobs.remove(job)
                    self.waiting -= 1
            raise

    def _start_gathered(self, queue: BridgeQueue) -> None:
        queue.is_gathering = False
        with self._lock:
            self._claim_lane(queue)

    def busy_seconds(self) -> list[float]:
        """Per device, the time during which it had at least one launch."""
        with self._lock:
            now = time.perf_counter()
            states = zip(self._busy_seconds, self._busy_since, self._running, strict=True)
            return [seconds + (now - since if running else 0) for seconds, since, running in states]

    def close(self) -> None:
        for _ in self._threads:
            self._turns.put(None)

    def _claim_lane(self, queue: BridgeQueue) -> None:
        """One at a time: a lane that leaves jobs behind claims the next."""
        if queue.jobs and queue.lanes_taken == sum(queue.running) < self._lanes:
            queue.lanes_taken += 1
            self._lanes_taken += 1
            self._turns.put(queue)
            if len(self._threads) < min(self._lanes_taken, THREADS_PER_LANE * self._lanes):
                self._threads.append(threading.Thread(target=self._work, name="sigmakin-lane", daemon=True))
                self._threads[-1].start()

    def _work(self) -> None:
        while queue := self._turns.get():
            self._take_turn(queue)
            del queue  # an idle thread must not keep an evicted bridge loaded

    def _take_turn(self, queue: BridgeQueue) -> None:
        with self._lock:
            jobs = _next_launch(queue)
            self.waiting -= len(jobs)
            self.launches += bool(jobs)
            _, _, device = min(zip(queue.running, self._running, range(len(self._running)), strict=True))
            if jobs and jobs[0].device is not None:
                device = jobs[0].device
            started = self._count_running(queue, device, 1)
            self._claim_lane(queue)
        for job in jobs:
            job.waited = started - job.queued_at
        results = self._launch(queue.replicas[device], [job.work for job in jobs]) if jobs else []
        with self._lock:
            self._count_running(queue, device, -1)
            queue.lanes_taken -= 1
            self._lanes_taken -= 1
            self._claim_lane(queue)
        if jobs and not (loop := jobs[0].future.get_loop()).is_closed():
            loop.call_soon_threadsafe(_deliver, [job.future for job in jobs], results)

    def _count_running(self, queue: BridgeQueue, device: int, change: int) -> float:
        now = time.perf_counter()
        if self._running[device]:
            self._busy_seconds[device] += now - self._busy_since[device]
        self._busy_since[device] = now
        self._running[device] += change
        queue.running[device] += change
        return now

    def _launch(self, bridge: sigmakin.Bridge, works: list[Any]) -> list[Any]:
        try:
            return list(bridge.run(works)) if isinstance(works[0], Request) else [works[0](bridge)]
        except DeviceError as error:
            self._on_failure(error)
            return [DeviceError(str(error)) for _ in works]
        except Exception as error:
            if len(works) == 1:
                return [error]
        # Most likely the device had no room. Whichever request is to blame must not fail the others.
        return [self._launch(bridge, [work])[0] for work in works]


def _next_launch(queue: BridgeQueue) -> list[Job]:
    jobs: list[Job] = []
    rows = 0
    while queue.jobs:
        job = queue.jobs[0]
        rows += job.rows
        mergeable = isinstance(job.work, Request) and rows <= queue.merged_rows
        if mergeable or not jobs:
            jobs.append(queue.jobs.popleft())
        if not mergeable:
            break
    return jobs


def _deliver(futures: list[asyncio.Future[Any]], results: list[Any]) -> None:
    for future, result in zip(futures, results, strict=True):
        if not future.done():
            future.set_result(result)
