"""Makes the sampler of a call to `generate`. Production repeats its calls, so a bridge keeps its last few."""

import contextlib
import copy
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from sigmakin.generation.cascade.state import CascadeState
from sigmakin.generation.event_steps import EventSteps
from sigmakin.generation.flat import FlatPhaseSpace
from sigmakin.generation.integral import Integral
from sigmakin.generation.jets.state import JetState
from sigmakin.generation.local_bridge import LocalBridge
from sigmakin.generation.phase_space import PhaseSpace
from sigmakin.generation.sampler import Sampler
from sigmakin.generation.stored import positive

_KEPT = 4  # for each bridge
_SPARE_ROOM = 4  # a chunk has room for this many times the events that it is expected to accept

_lock = threading.Lock()


def phase_space_of(integral: Integral, sampler: Any) -> PhaseSpace:
    if sampler == "flat":
        return FlatPhaseSpace(integral)
    if layout := integral.layout:
        return (
            JetState.initial(integral, layout)
            if sampler is None
            else JetState.from_json(sampler, integral, layout)
        )
    return CascadeState.initial(integral) if sampler is None else CascadeState.from_json(sampler, integral)


@contextlib.contextmanager
def recent_sampler(
    bridge: LocalBridge, integral: Integral, sampler: Any, variations: object, bound: float | None
) -> Iterator[Sampler]:
    """No other caller gets it meanwhile."""
    idle = bridge.idle_samplers
    wanted = integral, bound, variations, sampler
    with _lock:
        found = next((idle.pop(place) for place, (made_of, _) in enumerate(idle) if made_of == wanted), None)
    if found is None:
        source = _made(bridge, integral, sampler, variations, bound)
        found = (integral, bound, *copy.deepcopy((variations, sampler))), source
    yield found[1]
    with _lock:
        idle[:] = [found, *idle][:_KEPT]


def _made(
    bridge: LocalBridge, integral: Integral, sampler: Any, variations: object, bound: float | None
) -> Sampler:
    phase_space, accepted_share, screening = phase_space_of(integral, sampler), 1.0, None
    if bound and isinstance(sampler, Mapping):
        own = [positive(f"the sampler's {name}", sampler.get(name)) for name in ("efficiency", "max_weight")]
        if own[0] and own[1]:
            accepted_share = min(max(_SPARE_ROOM * own[0] * own[1] / bound, 0.05), 1.0)
        if "screen" in sampler:
            screening = bridge.evaluator.screening(sampler["screen"], bound)
    steps = EventSteps(bridge, integral, variations)
    return Sampler(bridge.evaluator, integral, phase_space, steps, screening, accepted_share)
