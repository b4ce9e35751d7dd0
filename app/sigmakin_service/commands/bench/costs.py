"""What `sigmakin bench outputs` and `sigmakin bench parameters` share: their options and their table."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sigmakin
from sigmakin_service.bench.costs import Call, measure_costs
from sigmakin_service.bench.device import device_name
from sigmakin_service.bench.timing import plus_minus
from sigmakin_service.commands import kernel_options
from sigmakin_service.commands.options import positive_integer, positive_number
from sigmakin_service.text_table import format_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("processes", nargs="*", metavar="PROCESS", help=kernel_options.PROCESS_HELP)
    parser.add_argument("--events", type=positive_integer, metavar="N", help="in a batch [by --seconds]")
    parser.add_argument("--runs", type=positive_integer, default=5, help="of each measurement [5]")
    parser.add_argument("--seconds", type=positive_number, default=0.015, help="of a plain call [0.015]")
    kernel_options.add_energy_option(parser)
    kernel_options.add_output_option(parser)
    kernel_options.add_bridge_options(parser)


def comma_separated(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def run(
    arguments: argparse.Namespace,
    default_processes: Sequence[str],
    calls_of: Callable[[sigmakin.Bridge], Mapping[str, Call]],
) -> int:
    backend = kernel_options.open_device(arguments)
    resolved = [kernel_options.resolve(text, arguments) for text in arguments.processes or default_processes]
    report: dict[str, Any] = {"device": backend.describe(), "precision": arguments.precision, "processes": []}
    print(f"{device_name(report['device'])}; {arguments.precision} precision")
    print(
        f"Events/s, mean ± spread of {arguments.runs} runs. The cost is in plain calls of sequence.",
        flush=True,
    )
    for each in resolved:
        bridge = sigmakin.Bridge(each, backend=backend)
        result = measure_costs(
            bridge,
            calls_of(bridge),
            events=arguments.events,
            seconds=arguments.seconds,
            runs=arguments.runs,
            energy=kernel_options.energy(bridge, arguments),
        )
        print(f"\n{_table(result)}", flush=True)
        report["processes"].append(result)
        kernel_options.save(report, arguments.output)  # an interrupted run keeps what it has
    return 0


def _table(result: dict[str, Any]) -> str:
    rows = [["", "numbers", "sigma_kin", "cost", "wall clock", "cost", "first call"]]
    for name, call in result["calls"].items():
        rows.append([name, str(call["entries"])])
        for clock in (call["sigma_kin"], call["wall"]):
            rows[-1] += [plus_minus(clock["events_per_second"]), f"{clock['cost']:.2f}"]
        rows[-1].append(f"{call['first_call_seconds']:.1f} s")
    return f"{result['process']} ({result['model']}), {result['events']} events\n{format_table(rows)}"
