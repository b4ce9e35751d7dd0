"""`sigmakin bench`: times the kernels on events that are already on the device."""

import argparse
import functools
import secrets
from typing import Any

from tqdm import tqdm

import sigmakin
from sigmakin.ahead_of_time import CHANNEL_PARTS, USUAL_PARTS
from sigmakin_service.bench.device import device_name
from sigmakin_service.bench.kernels import BUFFER_MIB, MODES, Sweep, describe_kernels, measure_batches
from sigmakin_service.bench.peak import peak_rate
from sigmakin_service.bench.plot import draw
from sigmakin_service.bench.timing import plus_minus
from sigmakin_service.commands import kernel_options
from sigmakin_service.commands.bench.plot import plot_path
from sigmakin_service.commands.compile import compile_all
from sigmakin_service.commands.options import (
    positive_integer,
    positive_number,
)
from sigmakin_service.text_table import format_table

PROCESSES = (
    "e+ e- > mu+ mu-",
    "g g > t t~",
    "g g > t t~ g",
    "g g > t t~ g g",
    "g g > t t~ g g g",
    "g u > t t~ u",
    "u u~ > t t~ g g",
    "g u > t t~ g u",
    "u u > t t~ u u",
    "sm-no_b_mass:u d~ > t t~ w+ g",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("processes", nargs="*", metavar="PROCESS", help=kernel_options.PROCESS_HELP)
    parser.add_argument(
        "--sizes",
        type=_sizes,
        default="sweep",
        metavar="N,N|largest|sweep",
        help="events in a batch; sweep goes from 1 up to the largest [sweep]",
    )
    parser.add_argument(
        "--modes",
        type=_modes,
        default="summed,selected,unweight",
        metavar="MODE,MODE",
        help="; ".join(f"{name}: {mode.summary}" for name, mode in MODES.items()).replace("%", "%%")
        + " [%(default)s]",
    )
    parser.add_argument("--runs", type=positive_integer, default=10, help="of each measurement [10]")
    parser.add_argument("--seconds", type=positive_number, default=0.015, help="of one run [0.015]")
    parser.add_argument(
        "--buffer-mib",
        type=positive_integer,
        metavar="N",
        help="of momenta to rotate through [{cpu} on a CPU, {cuda} on a GPU]".format(**BUFFER_MIB),
    )
    kernel_options.add_energy_option(parser)
    kernel_options.add_output_option(parser)
    parser.add_argument("--plot", type=plot_path, metavar="FILE", help="draw the results")
    kernel_options.add_bridge_options(parser)


def run(arguments: argparse.Namespace) -> int:
    backend = kernel_options.open_device(arguments)
    resolved = [kernel_options.resolve(text, arguments) for text in arguments.processes or PROCESSES]
    prepare = functools.partial(
        sigmakin.precompile,
        target=backend.target,
        parts=CHANNEL_PARTS if "channels" in arguments.modes else USUAL_PARTS,
    )
    were_cached = [sigmakin.is_compiled(each, backend.target) for each in resolved]
    compile_seconds = compile_all(prepare, resolved)
    report: dict[str, Any] = {
        "device": backend.describe(),
        "precision": arguments.precision,
        "peak_multiply_adds_per_second": peak_rate(backend, resolved[0].source.precision.real),
        "runs": arguments.runs,
        "seed": secrets.randbits(53),
        "processes": [],
    }
    sweep = Sweep(*(getattr(arguments, name) for name in Sweep._fields))
    print(_heading(report, arguments.modes), flush=True)
    with tqdm(resolved, "timing", leave=False, disable=None) as progress:
        for each, was_cached, seconds in zip(progress, were_cached, compile_seconds, strict=True):
            bridge = sigmakin.Bridge(each, backend=backend)
            result = describe_kernels(bridge)
            result.update(compile_seconds=None if was_cached else seconds, batches=[])
            progress.write(_title(result, arguments.modes))
            for batch in measure_batches(
                bridge, sweep, kernel_options.energy(bridge, arguments), report["seed"]
            ):
                if summed := batch["modes"].get("summed"):
                    rate = summed["events_per_second"]["mean"] * result["operations"]
                    batch["share_of_peak"] = rate / report["peak_multiply_adds_per_second"]
                result["batches"].append(batch)
                progress.write(_row(batch))
            report["processes"].append(result)
            kernel_options.save(report, arguments.output)  # an interrupted run keeps what it has
    if arguments.plot:
        draw([report], arguments.plot)
    return 0


def _heading(report: dict[str, Any], modes: list[str]) -> str:
    lines = [
        f"{device_name(report['device'])}; {report['precision']} precision; "
        f"peak {report['peak_multiply_adds_per_second']:.3e} multiply-adds/s",
        f"Events/s, mean ± spread of {report['runs']} runs; in brackets, as a share of the first column.",
    ]
    return "\n".join([*lines, format_table([["", name, MODES[name].summary] for name in modes], "<")])


def _title(result: dict[str, Any], modes: list[str]) -> str:
    seconds = result["compile_seconds"]
    facts = [
        f"{result['operations']} operations/event",
        *(f"{name.replace('_', ' ')} {value}" for name, value in result["resources"].items()),
        "from the cache" if seconds is None else f"compiled in {seconds:.1f} s",
    ]
    heading = _line(["batch", *modes, *["of peak"] * ("summed" in modes)], len(modes))
    return f"\n{result['process']} ({result['model']}): {', '.join(facts)}\n{heading}"


def _row(batch: dict[str, Any]) -> str:
    first, *others = (mode["events_per_second"] for mode in batch["modes"].values())
    cells = [str(batch["events"]), plus_minus(first)]
    cells += [f"{plus_minus(rate)} ({rate['mean'] / first['mean']:4.0%})" for rate in others]
    cells += [f"{batch['share_of_peak']:.1%}"] if "share_of_peak" in batch else []
    return _line(cells, len(batch["modes"]))


def _line(cells: list[str], modes: int) -> str:
    return format_table([cells], ">", widths=(9, 17, *[24] * (modes - 1), 7))


def _sizes(text: str) -> str | list[int]:
    return text if text in ("sweep", "largest") else sorted(set(map(positive_integer, text.split(","))))


def _modes(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in MODES]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(MODES)}")
    return [name for name in MODES if name in names]
