"""`sigmakin compile`: fills the disk cache, for this machine's device or for a GPU that it lacks."""

import argparse
import functools
import itertools
import time
from collections.abc import Collection, Sequence
from typing import Protocol

from tqdm import tqdm

import sigmakin
from sigmakin import cache
from sigmakin.ahead_of_time import CHANNEL_PARTS, USUAL_PARTS
from sigmakin.backends.interface import Target
from sigmakin.backends.library import compile_module
from sigmakin.compiler.store import CHANNEL_LISTS, Products, units_of
from sigmakin.compiler.workers import Job, available_cores, run_jobs
from sigmakin.errors import SigmakinError
from sigmakin.generation.cascade import trace_cascade
from sigmakin.generation.cuts import trace_cuts
from sigmakin.generation.flat import trace_flat
from sigmakin.generation.sampler import trace_choice
from sigmakin.model.complex_masses import FIXED
from sigmakin.process.diagrams import MAX_DIAGRAMS
from sigmakin_service.commands import kernel_options
from sigmakin_service.commands.options import positive_integer


class Prepare(Protocol):
    def __call__(self, resolved: sigmakin.Resolved, *, cores: int) -> None: ...


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("processes", nargs="+", metavar="PROCESS", help=kernel_options.PROCESS_HELP)
    parser.add_argument("--diagrams", action="store_true", help="also the kernels for amp2 and channels")
    parser.add_argument("--jobs", type=positive_integer, metavar="N", help="cores to use [all available]")
    kernel_options.add_target_options(parser)


def run(arguments: argparse.Namespace) -> int:
    target = kernel_options.target(arguments)
    # `generate` drops t-channel widths and a bridge keeps them, so by default both are made ready.
    is_open = arguments.zero_tchannel_width is None and arguments.width_scheme == FIXED
    conventions = (False, True) if is_open else (bool(arguments.zero_tchannel_width),)
    resolved = [
        each
        for text in arguments.processes
        for each in _distinct(
            [kernel_options.resolve(text, arguments, zero_tchannel_width=dropped) for dropped in conventions]
        )
    ]
    parts = CHANNEL_PARTS if arguments.diagrams else USUAL_PARTS
    prepare = functools.partial(_warm, target=target, parts=parts)
    for each, seconds in zip(resolved, compile_all(prepare, resolved, arguments.jobs), strict=True):
        if not sigmakin.is_compiled(each, target, parts):
            raise SigmakinError(
                f"the cache {cache.cache_directory()} did not keep {each.process}; "
                "set SIGMAKIN_CACHE_DIR to a writable folder, or raise SIGMAKIN_CACHE_BYTES"
            )
        convention = ", without t-channel widths" if each.spec.zero_tchannel_width else ""
        print(f"{seconds:7.1f} s  {each.process} ({each.model.name}){convention}")
    print(f"The kernels are in {cache.cache_directory()}")
    return 0


def _distinct(conventions: list[sigmakin.Resolved]) -> list[sigmakin.Resolved]:
    """Of one process with and without t-channel widths, those that differ in their kernels."""
    return (
        conventions if any(unit.has_t_channel_width for unit in units_of(conventions[0])) else conventions[:1]
    )


def compile_all(
    prepare: Prepare, resolved: Sequence[sigmakin.Resolved], jobs: int | None = None
) -> list[float]:
    """The seconds that each took. Processes of one unit share the cores, so `prepare` must pickle.

    The others can use all cores by themselves, so they take turns.
    """
    cores = jobs or available_cores()
    single = {n: units[0] for n, each in enumerate(resolved) if len(units := units_of(each)) == 1}
    numbers = sorted(single, key=lambda n: -single[n].effort)
    share = max(cores // max(len(single), 1), 1)
    work = [Job(functools.partial(_timed, prepare, resolved[n], share), single[n].memory) for n in numbers]
    finished = itertools.chain(
        ((numbers[position], seconds) for position, seconds in run_jobs(work, cores)),
        ((n, _timed(prepare, each, cores)) for n, each in enumerate(resolved) if n not in single),
    )
    seconds = dict(tqdm(finished, desc="compiling", total=len(resolved), leave=False, disable=None))
    return [seconds[n] for n in range(len(resolved))]


def _timed(prepare: Prepare, resolved: sigmakin.Resolved, cores: int) -> float:
    start = time.perf_counter()
    prepare(resolved, cores=cores)
    return time.perf_counter() - start


def _warm(resolved: sigmakin.Resolved, target: Target, parts: Collection[str], cores: int) -> None:
    """The bridge, and what `generate` and `check` add to it."""
    # A bridge of too many diagrams serves all but `generate`.
    has_channels = max(unit.most_channels for unit in units_of(resolved)) <= MAX_DIAGRAMS
    sigmakin.precompile(resolved, target, {*parts, *[CHANNEL_LISTS] * has_channels}, cores)
    structure = Products(resolved, target).structure()
    if (outgoing := structure.legs - structure.incoming) > 1:
        compile_module(target, trace_choice)
        for trace in (trace_flat, trace_cuts, trace_cascade):
            compile_module(target, trace, structure.incoming, outgoing)
