"""`sigmakin bench generate`: generation's rate against the kernel's, and its gain over flat sampling."""

import argparse
import json
import time
from collections import Counter
from typing import Any

import numpy as np

import sigmakin
from sigmakin.generation.generate import adapt, generate
from sigmakin.generation.launch import Span
from sigmakin.generation.problem import pose
from sigmakin.generation.sampler import Sampler
from sigmakin.generation.samples import merged
from sigmakin.generation.training import suggest_max_weight, survey
from sigmakin_service.commands.options import add_backend_option, positive_integer, positive_number
from sigmakin_service.samples import mean_and_error

_CUTS = {"pt_min": {"j": 20}, "eta_max": {"j": 5}, "delta_r_min": {"j j": 0.4}}
_CALL = 1 << 24  # events to try
_MOST_SURVEYED = 10_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--process", default="g g > t t~ g g")
    parser.add_argument("--energy", type=positive_number, default=1500.0, metavar="GEV")
    parser.add_argument(
        "--cuts", type=json.loads, default=_CUTS, metavar="JSON", help=f"[{json.dumps(_CUTS)}]"
    )
    parser.add_argument("--seconds", type=positive_number, default=1.0, help="for each measurement")
    parser.add_argument("--adapt-events", type=positive_integer, metavar="N")
    parser.add_argument("--json", action="store_true")
    add_backend_option(parser)


def run(arguments: argparse.Namespace) -> int:
    bridge = sigmakin.Bridge(arguments.process, backend=arguments.backend)
    settings = {"energy": arguments.energy, "cuts": arguments.cuts, "seed": 1}
    kernel_rate = _kernel_rate(bridge, arguments.energy, arguments.seconds)
    events = max(int(kernel_rate * arguments.seconds), 1000)
    generate(bridge, events=1000, **settings)  # compiles
    start = time.perf_counter()
    sampler = adapt(bridge, events=arguments.adapt_events, **settings)
    adapt_seconds = time.perf_counter() - start

    # Flat sampling's bound follows the same rule as the adapted one: equal overweight shares.
    flat = Sampler(bridge, pose(bridge, arguments.energy, arguments.cuts, None), None)
    flat_bound = suggest_max_weight(survey(bridge, flat, Span(2, 0, min(events, _MOST_SURVEYED))).weights)
    adapted = _measure(bridge, events, sampler=sampler, **settings)
    plain = _measure(bridge, events, sampler="flat", max_weight=flat_bound, **settings)
    report = {
        "process": bridge.process,
        "backend": bridge.backend.name,
        "kernel_events_per_second": kernel_rate,
        "adapt_seconds": adapt_seconds,
        "tried_over_kernel": adapted["tried_per_second"] / kernel_rate,
        "unweighted_over_flat": adapted["unweighted_per_second"] / (plain["unweighted_per_second"] or np.nan),
        "adapted": adapted,
        "flat": plain,
    }
    print(json.dumps(report) if arguments.json else "\n".join(_lines(report)))
    return 0


def _kernel_rate(bridge: "sigmakin.Bridge", energy: float, seconds: float) -> float:
    """The `sigma_kin` phase alone, on events that are all evaluated."""
    in_time = int(seconds / 4 * bridge.backend.operations_per_second / bridge.operations)
    momenta, _ = bridge.flat_momenta(min(max(in_time, 256), 1 << 20), energy)
    return len(momenta) / min(bridge.sequence(momenta).phases["sigma_kin"] for _ in range(3))


def _measure(bridge: "sigmakin.Bridge", events: int, **settings: Any) -> dict[str, Any]:
    """By the wall clock, from the call to the accepted rows on the host."""
    generate(bridge, events=min(events // 4, _CALL), **settings)  # fills the memory pools
    summaries, phases, seconds, kept = [], Counter[str](), 0.0, 0.0
    for first in range(0, events, _CALL):
        start = time.perf_counter()
        sample = generate(bridge, events=min(_CALL, events - first), first_event=first, **settings)
        seconds += time.perf_counter() - start
        summaries.append(sample.summary)
        phases.update(sample.phases)
        kept += float(np.abs(sample.weight).sum())
    summary = merged(summaries)
    mean, error = mean_and_error(summary)
    return {
        "tried": events,
        "tried_per_second": events / seconds,
        "unweighted_per_second": summary.accepted / seconds,
        "efficiency": summary.accepted / events,
        "overweight_share": 1 - summary.accepted * summary.max_weight / kept if kept else 0.0,
        "cross_section": mean,
        "error": error,
        "share_of_time": {phase: spent / seconds for phase, spent in phases.items()},
    }


def _lines(report: dict[str, Any], indent: str = "") -> list[str]:
    lines = []
    for name, value in report.items():
        if isinstance(value, dict):
            lines += [indent + name, *_lines(value, indent + "  ")]
        else:
            lines.append(f"{indent + name:<28}{format(value, '.5g' if isinstance(value, float) else '')}")
    return lines
