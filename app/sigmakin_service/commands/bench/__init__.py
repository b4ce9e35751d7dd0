"""`sigmakin bench`: hands the command line to one of the benchmarks."""

import argparse
from importlib import import_module
from types import ModuleType

from sigmakin_service.text_table import format_table

_DEFAULT = "kernels"
_BENCHMARKS = {  # name: module, summary
    "kernels": ("kernels", "Time the kernels on events that are already on the device (the default)."),
    "plot": ("plot", "Draw the JSON results of the kernels' benchmark."),
    "latency": ("latency", "Time small batches, the timers themselves, and the start of a bridge."),
    "mixed": ("mixed", "Compare a shuffled batch of subprocesses with one subprocess at a time."),
    "outputs": ("outputs", "Compare further outputs of sequence with the matrix element alone."),
    "parameters": ("parameters", "Compare polynomial, scan and gradient with a single point."),
    "precision": ("precision", "Measure single precision's error on flat, soft and collinear points."),
    "generate": ("generation", "Compare generation with the kernel's rate and with flat sampling."),
    "load": ("load", "Time unweight over HTTP, from client processes to a service on loopback."),
    "soak": ("load", "Send good, bad and abandoned requests to a service on loopback, for ten minutes."),
}
_SOAK_SECONDS = 600.0


def benchmark_modules() -> dict[str, ModuleType]:
    """The `add_arguments` and `run` of every benchmark, by name."""
    return {name: _module(name) for name in _BENCHMARKS}


def _module(name: str) -> ModuleType:
    """Imported only when it is chosen, so that a command starts quickly."""
    return import_module(f"{__name__}.{_BENCHMARKS[name][0]}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # argparse has no default subcommand, so this parser takes no word as an option and `run` parses them all.
    parser.prefix_chars = "\0"
    parser.add_argument("words", nargs="*")


def run(arguments: argparse.Namespace) -> int:
    words = arguments.words
    is_named = bool(words) and words[0] in _BENCHMARKS
    name = words[0] if is_named else _DEFAULT
    listing = format_table([["", name, summary] for name, (_, summary) in _BENCHMARKS.items()], "<")
    parser = argparse.ArgumentParser(
        prog=f"sigmakin bench {name}" if is_named else "sigmakin bench",
        description=_BENCHMARKS[name][1],
        epilog=None if is_named else f"benchmarks (sigmakin bench NAME --help):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    benchmark = _module(name)
    benchmark.add_arguments(parser)
    if name == "soak":
        parser.set_defaults(soak=_SOAK_SECONDS)
    return benchmark.run(parser.parse_intermixed_args(words[is_named:]))
