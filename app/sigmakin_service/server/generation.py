"""`generate`, cut into short jobs: others get their turn between them, and a lost client ends the run."""

from collections.abc import AsyncIterator
from operator import methodcaller

from sigmakin.generation.samples import SAMPLE_COLUMNS
from sigmakin.results import Sample
from sigmakin_service.errors import TooLargeError
from sigmakin_service.samples import fresh_seed, merge_samples
from sigmakin_service.server.bodies import Ticket
from sigmakin_service.server.bridges import LoadedBridge
from sigmakin_service.server.schemas import GenerateRequest
from sigmakin_service.server.service import Service

SLICE_SECONDS = 0.5
SLICE_EVENTS = 1 << 12, 1 << 21  # the fewest and the most
_ABOVE_ALL_WEIGHTS = 1e299
_ADVICE = "try fewer events a request, advancing first_event"


async def generate(
    service: Service, loaded: LoadedBridge, order: GenerateRequest, ticket: Ticket
) -> tuple[Sample, float]:
    """The events that one call to the engine would give, and the seconds spent waiting for lanes."""
    if order.events > service.settings.max_tried_events:
        raise TooLargeError(
            f"events is {order.events}, and the limit is {service.settings.max_tried_events}; {_ADVICE}"
        )
    bridge, arguments = loaded.bridge, order.arguments()
    arguments["seed"] = fresh_seed() if order.seed is None else order.seed
    affordable = int(SLICE_SECONDS * bridge.backend.operations_per_second / max(bridge.operations, 1))
    step = min(max(affordable, SLICE_EVENTS[0]), SLICE_EVENTS[1])

    async def slices(max_weight: float | None) -> AsyncIterator[tuple[Sample, float]]:
        for start in range(0, max(order.events, 1), step):
            events = min(step, order.events - start)
            call = arguments | {"events": events, "first_event": order.first_event + start}
            call["max_weight"] = max_weight
            yield await service.run(loaded, methodcaller("generate", **call), events)

    bound = order.max_weight
    sampler_has_bound = isinstance(order.sampler, dict) and order.sampler.get("max_weight") is not None
    if bound is None and not sampler_has_bound and order.events > step:
        bound = max([part.summary.max_weight_seen async for part, _ in slices(_ABOVE_ALL_WEIGHTS)]) or None
    parts, size, waited = [], 0, 0.0
    async for part, wait in slices(bound):
        part_size = sum(getattr(part, name).nbytes for name in SAMPLE_COLUMNS)
        size, waited = size + part_size, waited + wait
        parts.append(part)
        expected = size * order.events // max(min(len(parts) * step, order.events), 1)
        if expected > service.settings.max_body_bytes:
            raise TooLargeError(
                f"the accepted events would take about {expected} bytes, and the limit is "
                f"{service.settings.max_body_bytes}; {_ADVICE}"
            )
        ticket.reserve(part_size)
    sample = parts[0] if len(parts) == 1 else merge_samples(parts)
    service.metrics.count_result(bridge.process, "generate", waited, sample)
    return sample, waited
