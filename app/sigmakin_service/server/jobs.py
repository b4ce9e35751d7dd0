"""Long jobs, run a slice at a time: others get their turn between slices, and a lost client ends its job.

A job is a generator of short steps; see `sigmakin.api.steps`. All long jobs together have no more
slices under way than the devices have lanes, so a batch waits for one slice at most, however many jobs run.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic

import sigmakin
from sigmakin.api.steps import Progress, Result, Steps
from sigmakin_service.errors import TooLargeError
from sigmakin_service.server.bodies import Ticket
from sigmakin_service.server.scheduler import BridgeQueue, Scheduler
from sigmakin_service.server.settings import Settings

SLICE_SECONDS = 0.05  # a slice ends with the first step past this; a change of threads costs 1% as much
SPLIT_ADVICE = "try fewer events a request, advancing first_event"


class _Job(Generic[Result]):
    result: Result

    def __init__(self, bridge: sigmakin.Bridge, steps: Steps[Result]) -> None:
        self._backend, self._steps = bridge.backend, steps
        self._stepping = threading.Lock()
        self.progress = Progress()
        self.is_over = False

    def advance(self, seconds: float, largest_result: int) -> None:
        deadline = time.perf_counter() + seconds
        with self._stepping:
            while not self.is_over:
                try:
                    self.progress = self._backend.call(next, self._steps)
                except StopIteration as end:
                    self.result, self.is_over = end.value, True
                if time.perf_counter() >= deadline or self.progress.result_bytes > largest_result:
                    break
        if self.is_over:
            self.close()

    def close(self) -> None:
        """If a step is under way, its thread closes the generator afterwards."""
        self.is_over = True
        if self._stepping.acquire(blocking=False):
            self._steps.close()
            self._stepping.release()


class LongJobs:
    """Used on the event loop only."""

    def __init__(
        self, settings: Settings, scheduler: Scheduler, devices: int, check_alive: Callable[[], None]
    ) -> None:
        self._scheduler, self._check_alive = scheduler, check_alive
        self._largest_result = settings.max_body_bytes
        self._slices = asyncio.Semaphore(devices * settings.lanes)
        self._set_ups = asyncio.Semaphore(settings.max_compilations)
        self._set_up_threads = ThreadPoolExecutor(settings.max_compilations, "sigmakin-set-up")
        self.on_device = [0] * devices
        self.waiting = 0

    async def run(
        self,
        queue: BridgeQueue,
        start: Callable[[sigmakin.Bridge], Steps[Result]],
        ticket: Ticket,
        has_set_up: bool = True,
    ) -> tuple[Result, float]:
        """The job's result, and the seconds that it waited for its turns.

        A set-up, which is the first step, may take seconds. It runs on the host, and takes no lane.
        """
        device = self.on_device.index(min(self.on_device))  # for good, since the job's arrays lie there
        job = _Job(queue.replicas[device], start(queue.replicas[device]))
        limit, reserved, waited = self._largest_result, 0, 0.0
        self.on_device[device] += 1
        try:
            if has_set_up:
                async with self._turn(self._set_ups) as waited:
                    await asyncio.wrap_future(self._set_up_threads.submit(job.advance, 0, limit))
            while not job.is_over:
                async with self._turn(self._slices) as for_turn:
                    _, for_lane = await self._scheduler.run(
                        queue, lambda _: job.advance(SLICE_SECONDS, limit), 0, device=device
                    )
                waited += for_turn + for_lane
                held, expected = job.progress
                if expected > limit:
                    raise TooLargeError(
                        f"the reply would take about {expected} bytes, and the limit is {limit}; "
                        + SPLIT_ADVICE
                    )
                if held > reserved:
                    ticket.reserve(held - reserved)
                    reserved = held
            return job.result, waited
        finally:
            self.on_device[device] -= 1
            job.close()

    @contextlib.asynccontextmanager
    async def _turn(self, places: asyncio.Semaphore) -> AsyncIterator[float]:
        """Gives the seconds spent waiting for it."""
        start = time.perf_counter()
        self.waiting += 1
        try:
            await places.acquire()
        finally:
            self.waiting -= 1
        try:
            self._check_alive()
            yield time.perf_counter() - start
        finally:
            places.release()
