"""The kernels' rates on events that are already on the device."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import sigmakin
from sigmakin.ahead_of_time import USUAL_PARTS
from sigmakin_service.bench.events import (
    SCREEN_GAIN,
    EventPool,
    batch_size,
    bound_for_batch,
    event_bytes,
    training_events,
)
from sigmakin_service.bench.timing import time_runs

BUFFER_MIB = {"cpu": 128, "cuda": 1024}  # more than the caches hold
_SIZE_STEP = 8  # from one batch size of a sweep to the next
_MOST_SURVEYED = 1 << 18  # events from which the bound for unweighting is found


class Mode(NamedTuple):
    summary: str
    columns: tuple[str, ...] = ()
    unweights: bool = False
    screens: bool = False


class Sweep(NamedTuple):
    sizes: str | list[int]  # events in a batch, or "largest", or "sweep" for 1 up to the largest
    modes: list[str]
    runs: int
    seconds: float  # of one run
    buffer_mib: int | None  # of momenta to rotate through


MODES = {
    "summed": Mode("sigma_kin for the summed value"),
    "selected": Mode("sigma_kin with a helicity and a colour for every event", ("rndhel", "rndcol")),
    "unweight": Mode("all phases of unweight at 1% acceptance, validation included", (), True),
    "weighted": Mode("as unweight, with a weight column", ("weight",), True),
    "screened": Mode("as unweight, with a screen that was trained on other events", (), True, True),
    "channels": Mode("as selected, with a random channel for every event", ("rndhel", "rndcol", "channel")),
}


def describe_kernels(bridge: sigmakin.Bridge) -> dict[str, Any]:
    """Operations are the mean over subprocesses; resources are those of the heaviest."""
    bridge.evaluator.load(USUAL_PARTS)
    description: dict[str, Any] = {"process": bridge.process, "model": bridge.resolved.model.name}
    for prefix, observable in (("", "summed"), ("selected_", "terms")):
        programs = bridge.evaluator.code.programs[observable]
        own = [programs[subprocess.family] for subprocess in bridge.structure.subprocesses]
        description |= {
            f"{prefix}operations": round(sum(each.program.operations for each in own) / len(own)),
            f"{prefix}resources": max(own, key=lambda each: each.program.operations).kernel.resources(),
        }
    return description


def measure_batches(
    bridge: sigmakin.Bridge, sweep: Sweep, energy: float | None, seed: int
) -> Iterator[dict[str, Any]]:
    """The rates of every mode, for one batch size after the other."""
    gain = SCREEN_GAIN if any(MODES[name].screens for name in sweep.modes) else 1
    largest, sizes = batch_size(bridge, 2 * gain * sweep.seconds), sweep.sizes
    if isinstance(sizes, str):
        steps = range(largest.bit_length() if sizes == "sweep" else 0)
        sizes = [*(size for step in steps if (size := _SIZE_STEP**step) < largest), largest]
    buffer_bytes = (sweep.buffer_mib or BUFFER_MIB[bridge.backend.name]) << 20
    events = max(buffer_bytes // event_bytes(bridge), 2 * max(sizes))
    pool = EventPool(bridge, events, energy, seed)
    calls: dict[str, Callable[..., Any]] = dict.fromkeys(sweep.modes, bridge.sequence)
    for name in sweep.modes:
        if MODES[name].unweights:
            survey = pool.take(min(8 * largest, _MOST_SURVEYED, events), MODES[name].columns)
            screen = _trained_screen(bridge, energy, seed + 1) if MODES[name].screens else None
            bound = bound_for_batch(bridge, survey)
            calls[name] = functools.partial(bridge.unweight, max_weight=bound, screen=screen)
    for size in sizes:
        modes = {
            name: time_runs(
                call,
                functools.partial(pool.take, size, MODES[name].columns),
                sweep.runs,
                sweep.seconds,
                None if MODES[name].unweights else "sigma_kin",
            )
            for name, call in calls.items()
        }
        yield {"events": size, "modes": modes}


def _trained_screen(bridge: sigmakin.Bridge, energy: float | None, seed: int) -> dict[str, Any]:
    events = training_events(bridge.backend.name, bridge.structure.legs)
    return bridge.train_screen(**EventPool(bridge, events, energy, seed).take(events))
