"""`sigmakin inspect`: compiles one observable afresh on one core, and prints its IR and each stage's time."""

import argparse
import gc

from sigmakin.compiler.driver import Compilation
from sigmakin.compiler.programs import Program
from sigmakin.compiler.store import without_garbage_collection
from sigmakin.kernel.printer import format_module
from sigmakin.observables import OBSERVABLES
from sigmakin.stopwatch import Stopwatch
from sigmakin_service.commands import kernel_options
from sigmakin_service.text_table import format_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("process", metavar="PROCESS", help=kernel_options.PROCESS_HELP)
    parser.add_argument("--observable", choices=list(OBSERVABLES), default="summed", help="[summed]")
    parser.add_argument(
        "--show",
        choices=("ir", "source", "nothing"),
        default="ir",
        help="what to print before the times; the source is CUDA C++ or LLVM assembly [ir]",
    )
    kernel_options.add_target_options(parser)


def run(arguments: argparse.Namespace) -> int:
    target, resolved = kernel_options.target(arguments), kernel_options.resolve(arguments.process, arguments)
    stopwatch, rows = Stopwatch(), {}
    with without_garbage_collection():
        for number, unit in enumerate(resolved.source.units(stopwatch)):
            compilation = Compilation(resolved.source, unit, stopwatch=stopwatch)
            module, programs = compilation.lower(OBSERVABLES[arguments.observable], target)
            with stopwatch.stage("machine code"):
                target.compile(module)
            if arguments.show != "nothing":
                print(format_module(module) if arguments.show == "ir" else target.source(module), end="\n\n")
            for family, program in zip(unit.families, programs, strict=True):
                rows[family.number] = _row(family.number, number, program)
            del compilation, module
            gc.collect()
    heading = ["family", "unit", "kernel", "operations", "slots", "scratch bytes"]
    print(format_table([heading, *(rows[family] for family in sorted(rows))], "<<<>"), end="\n\n")
    seconds = {**stopwatch.seconds, "total": sum(stopwatch.seconds.values())}
    print(format_table([["stage", "seconds"], *([name, f"{time:.3f}"] for name, time in seconds.items())]))
    return 0


def _row(family: int, unit: int, program: Program) -> list[str]:
    scratch = program.table.scratch_bytes if program.table else 0
    return list(map(str, (family, unit, program.kernel, program.operations, program.slots, scratch)))
