"""`generate` and `adapt`: the engine's own steps, run as long jobs within the service's limits."""

import functools
from collections.abc import Callable
from typing import Any

from sigmakin.ahead_of_time import GENERATION_PARTS, USUAL_PARTS
from sigmakin.api.results import Sample
from sigmakin.api.steps import Result, Steps
from sigmakin.generation.generate import adaptation_steps, generation_steps
from sigmakin_service.errors import TooLargeError
from sigmakin_service.server.bodies import Ticket
from sigmakin_service.server.bridges import LoadedBridge
from sigmakin_service.server.jobs import SPLIT_ADVICE
from sigmakin_service.server.schemas import AdaptRequest, GenerateRequest
from sigmakin_service.server.service import Service


async def generate(
    service: Service, bridge_id: str, order: GenerateRequest, ticket: Ticket
) -> tuple[Sample, float]:
    """The sample, and the seconds spent waiting."""
    _check_events(service, order.events, SPLIT_ADVICE)
    loaded = await service.bridges.get(bridge_id, order.carried())
    sample, waited = await _run(service, loaded, generation_steps, order.arguments(), ticket)
    service.metrics.count_result(loaded.bridge.process, "generate", waited, sample)
    return sample, waited


async def adapt(service: Service, bridge_id: str, order: AdaptRequest, ticket: Ticket) -> dict[str, Any]:
    _check_events(service, order.events or 0, "train on fewer")
    loaded = await service.bridges.get(bridge_id, order.carried())
    sampler, waited = await _run(service, loaded, adaptation_steps, order.arguments(), ticket)
    service.metrics.count_wait("adapt", waited)
    return sampler


def _check_events(service: Service, events: int, advice: str) -> None:
    if events > (limit := service.settings.max_tried_events):
        raise TooLargeError(f"events is {events}, and the limit is {limit}; {advice}")


async def _run(
    service: Service,
    loaded: LoadedBridge,
    steps: Callable[..., Steps[Result]],
    arguments: dict[str, Any],
    ticket: Ticket,
) -> tuple[Result, float]:
    # Between beams, only the set-up tells whether channels or squared diagrams are needed. Many jets need
    # neither, and have too many diagrams to list.
    await service.bridges.load_parts(loaded, USUAL_PARTS if "beams" in arguments else GENERATION_PARTS)
    job = functools.partial(steps, **arguments)
    return await service.bridges.with_parts(loaded, lambda: service.jobs.run(loaded, job, ticket))
