"""`sigmakin compile`: fills the disk cache, for this machine's device or for a GPU that it lacks."""

import argparse
import contextlib
import functools
import multiprocessing
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

from tqdm import tqdm

import sigmakin
from sigmakin import cache
from sigmakin.ahead_of_time import CHANNEL_PARTS, USUAL_PARTS
from sigmakin.backends.interface import Target
from sigmakin.backends.library import compile_module
from sigmakin.compiler.store import Products
from sigmakin.errors import CompilerError, ComplexityError, SigmakinError
from sigmakin.generation.cascade import trace_cascade
from sigmakin.generation.cuts import trace_cuts
from sigmakin.generation.flat import trace_flat
from sigmakin.generation.sampler import trace_choice
from sigmakin_service.commands import kernel_options
from sigmakin_service.commands.options import positive_integer

Prepare = Callable[[sigmakin.Resolved], None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("processes", nargs="+", metavar="PROCESS", help=kernel_options.PROCESS_HELP)
    parser.add_argument("--diagrams", action="store_true", help="also the kernels for amp2 and channels")
    parser.add_argument("--jobs", type=positive_integer, metavar="N", help="at once [all available cores]")
    kernel_options.add_target_options(parser)
    parser.set_defaults(zero_tchannel_width=None)


def run(arguments: argparse.Namespace) -> int:
    target = kernel_options.target(arguments)
    # `generate` drops t-channel widths and a bridge keeps them, so by default both are made ready.
    conventions = (False, True) if arguments.zero_tchannel_width is None else (arguments.zero_tchannel_width,)
    resolved = [
        kernel_options.resolve(text, arguments, zero_tchannel_width=dropped)
        for text in arguments.processes
        for dropped in conventions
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


def compile_all(
    prepare: Prepare, resolved: Sequence[sigmakin.Resolved], jobs: int | None = None
) -> list[float]:
    """The seconds that each took. Several share the cores as child processes, so `prepare` must pickle."""
    jobs = min(jobs or sigmakin.open_backend("cpu").properties()["threads"], len(resolved))
    timed = functools.partial(_timed, prepare)
    progress = functools.partial(tqdm, desc="compiling", total=len(resolved), leave=False, disable=None)
    if jobs == 1:
        return list(progress(map(timed, resolved)))
    # Forking would copy a CUDA context. `cpu_target` sets LLVM up, which unpickling a target does not.
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), sigmakin.cpu_target) as children:
        try:
            return list(progress(children.map(timed, resolved)))
        except BrokenExecutor as error:
            raise CompilerError(
                "a compiling process died, perhaps for lack of memory; compile fewer at once"
            ) from error


def _timed(prepare: Prepare, resolved: sigmakin.Resolved) -> float:
    start = time.perf_counter()
    prepare(resolved)
    return time.perf_counter() - start


def _warm(resolved: sigmakin.Resolved, target: Target, parts: Collection[str]) -> None:
    """The bridge, and what `generate` and `check` add to it."""
    sigmakin.precompile(resolved, target, parts)
    products = Products(resolved, target)
    structure = products.structure()
    if (outgoing := structure.legs - structure.incoming) > 1:
        compile_module(target, trace_choice)
        for trace in (trace_flat, trace_cuts, trace_cascade):
            compile_module(target, trace, structure.incoming, outgoing)
        with contextlib.suppress(ComplexityError):  # a bridge of too many diagrams serves all but `generate`
            products.diagrams()
