"""`sigmakin bench latency`: small batches, the timers, and the start of a bridge."""

import argparse
import functools
from typing import Any

import sigmakin
from sigmakin_service.bench.device import device_name
from sigmakin_service.bench.latency import Start, measure_small_batch, measure_start, measure_timers
from sigmakin_service.commands import kernel_options
from sigmakin_service.commands.options import (
    parameter_assignment,
    positive_integer,
    positive_number,
)

_PARTS = ("start", "batch", "timers")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS, help="the parts to run")
    parser.add_argument("--process", default="g g > t t~ g g", help="of batch and timers [%(default)s]")
    parser.add_argument("--events", type=positive_integer, default=1024, help="of batch [1024]")
    parser.add_argument("--timer-events", type=positive_integer, default=16384, help="of timers [16384]")
    parser.add_argument("--seconds", type=positive_number, default=1.0, help="of batch and of timers [1]")
    parser.add_argument("--start-process", default="g g > t t~ g g g", help="of start [%(default)s]")
    parser.add_argument(
        "--new-point",
        type=parameter_assignment,
        default="MT=172.5",
        metavar="NAME=VALUE",
        help="the parameter that start changes [%(default)s]",
    )
    kernel_options.add_energy_option(parser)
    kernel_options.add_output_option(parser)
    kernel_options.add_bridge_options(parser)


def run(arguments: argparse.Namespace) -> int:
    report: dict[str, Any] = {}
    if "start" in arguments.only:  # first, since a child's peak memory is never less than its parent's
        open_device = functools.partial(kernel_options.open_device, arguments)
        resolve = functools.partial(kernel_options.resolve, arguments.start_process, arguments)
        report["start"] = measure_start(
            Start(open_device, resolve, arguments.models, arguments.energy, arguments.new_point)
        )
        for cache, start in report["start"].items():
            print(
                f"{start['process']}, {cache} cache: a bridge in {start['bridge_seconds']:.3f} s "
                f"(device {start['device_init_seconds']:.3f} s, "
                f"first call {start['first_call_seconds']:.3f} s), "
                f"peak memory {start['peak_memory_bytes'] / 1e6:.0f} MB, "
                f"a new parameter point in {1e3 * start['new_point_seconds']:.1f} ms"
            )
    backend = kernel_options.open_device(arguments)
    report["device"] = backend.describe()
    resolved = kernel_options.resolve(arguments.process, arguments)
    if "batch" in arguments.only:
        report["batch"] = measure_small_batch(
            sigmakin.Bridge(resolved, backend=backend), arguments.events, arguments.energy, arguments.seconds
        )
        for memory, batch in report["batch"].items():
            low, high = (1e6 * seconds for seconds in batch["deciles"])
            print(
                f"{resolved.process}, unweight of {arguments.events} events in {memory} host memory: median "
                f"{1e6 * batch['median_seconds']:.1f} µs (10% to 90%: {low:.1f} to {high:.1f}); mean phases: "
                + ", ".join(f"{phase} {1e6 * seconds:.1f}" for phase, seconds in batch["phases"].items())
            )
    if "timers" in arguments.only:
        report["timers"] = timers = measure_timers(
            resolved, backend, arguments.timer_events, arguments.energy, arguments.seconds
        )
        print(
            f"{resolved.process}, unweight of {arguments.timer_events} events: timers and counters take "
            f"{1e6 * timers['cost_seconds']:.1f} ± {1e6 * timers['cost_error_seconds']:.1f} µs "
            f"of {1e6 * timers['median_seconds']:.1f} µs, or {timers['share']:.2%}"
        )
    print(device_name(report["device"]))
    kernel_options.save(report, arguments.output)
    return 0
