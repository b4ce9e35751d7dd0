"""The service's state: devices, bridges, queues and health."""

import asyncio
import logging
from typing import Any

import sigmakin
from sigmakin import cache
from sigmakin.ahead_of_time import USUAL_PARTS
from sigmakin.api.counters import Counters
from sigmakin.backends.interface import Backend
from sigmakin.errors import DeviceError
from sigmakin_service.codec.reader import BatchLimits
from sigmakin_service.errors import TooLargeError, UnavailableError
from sigmakin_service.server import logs
from sigmakin_service.server.bodies import Admission, BufferPool
from sigmakin_service.server.bridges import Bridges, LoadedBridge
from sigmakin_service.server.jobs import LongJobs
from sigmakin_service.server.metrics import Metrics
from sigmakin_service.server.plans import Plans
from sigmakin_service.server.scheduler import Scheduler, Work
from sigmakin_service.server.screens import Screens
from sigmakin_service.server.settings import Settings


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        cache.size_limit()  # a bad setting of the cache must stop the service, and not each compilation
        cache.cache_directory()
        self.token = settings.bearer_token()
        self.limits = BatchLimits(settings.max_rows, settings.max_body_bytes, settings.max_json_bytes)
        self.counters = Counters()
        with self.counters.timing("device_init"):
            self.backends = _open_backends(settings)
        self.admission = Admission(settings.max_queue_requests, settings.max_queue_bytes)
        self.buffers = BufferPool(self.backends[0].host_buffer, settings.max_queue_bytes // 4)
        self.bridges = Bridges(settings, self.backends, self.counters)
        self.screens = Screens(self.bridges)
        self.plans = Plans(self.bridges)
        self.scheduler = Scheduler(len(self.backends), settings.lanes, self.fail)
        self.jobs = LongJobs(settings, self.scheduler, len(self.backends), self.check_alive)
        self.metrics = Metrics(self.counters, self.scheduler, self._gauges)
        self.preloading = bool(settings.preload)
        self.draining = False
        self.failure: Exception | None = None

    async def preload(self) -> None:
        async def load(process: str) -> None:
            await self.bridges.load_parts(
                await self.bridges.create(sigmakin.BridgeSpec(process)), USUAL_PARTS
            )

        try:
            await asyncio.gather(*map(load, self.settings.preload))
        except Exception as error:
            self.fail(error)
        self.preloading = False

    async def close(self) -> None:
        await self.bridges.close()
        self.scheduler.close()

    def fail(self, error: Exception) -> None:
        """Give up for good: both probes fail from now on, and `sigmakin serve` exits."""
        if self.failure is None:
            self.failure = error
            logs.log(logging.CRITICAL, "the service has failed", detail=str(error))

    def check_alive(self) -> None:
        if self.failure:
            raise UnavailableError(f"the service has failed and must be restarted: {self.failure}")

    @property
    def ready(self) -> bool:
        return not (self.failure or self.preloading or self.draining)

    def _gauges(self) -> list[tuple[str, str, float]]:
        admission, waiting = self.admission, self.scheduler.waiting + self.jobs.waiting
        pressure = max(admission.requests / admission.max_requests, admission.bytes / admission.max_bytes)
        return [
            ("ready", "1 while /readyz succeeds.", self.ready),
            ("failed", "1 after a fatal error, such as a lost device.", self.failure is not None),
            ("queue_requests", "Admitted requests, from first byte to reply.", admission.requests),
            ("queue_bytes", "Memory that admitted requests hold.", admission.bytes),
            ("queue_waiting", "Decoded batches and long jobs that wait for their turn.", waiting),
            ("queue_pressure", "The fuller of the two queue limits; 429 starts at 1.", pressure),
            ("long_jobs", "Jobs that run in slices.", sum(self.jobs.on_device)),
            ("idle_buffer_bytes", "Host buffers kept for reuse.", self.buffers.idle_bytes),
            ("bridges", "Loaded bridges.", len(self.bridges.loaded)),
            ("screens", "Screens that can be named by their hash.", len(self.screens)),
            ("compilations", "Running compilations.", self.bridges.compiler.running),
        ]

    def reply_bytes(self, events: int, event_bytes: int) -> int:
        """The size of a reply that grows with a number in the request, if it is within the limits."""
        limit = min(self.settings.max_rows, self.settings.max_body_bytes // max(event_bytes, 1))
        if events > limit:
            raise TooLargeError(
                f"the reply for {events} events would be too large; the limit is {limit} events"
            )
        return events * event_bytes

    async def run(self, loaded: LoadedBridge, work: Work, rows: int) -> tuple[Any, float]:
        """Run work in its turn. Also gives the seconds that it waited."""
        self.check_alive()
        if self.admission.requests == 1:
            await asyncio.sleep(0)  # others that came in the same round of the event loop are admitted now
        return await self.scheduler.run(loaded, work, rows, alone=self.admission.requests == 1)


def _open_backends(settings: Settings) -> list[Backend]:
    name = "cuda" if settings.devices and settings.backend == "auto" else settings.backend
    first = sigmakin.open_backend(name, device=(*settings.devices, 0)[0], threads=settings.threads)
    if first.name != "cuda":
        if settings.devices:
            raise DeviceError("--devices names GPUs, but --backend is cpu")
        return [first]
    others = list(dict.fromkeys(settings.devices or range(sigmakin.device_count())))[1:]
    return [first, *(sigmakin.open_backend("cuda", device=device) for device in others)]
