"""The `sigmakin` command. Only the chosen command's module is imported, so that it starts quickly."""

import argparse
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module

from sigmakin.errors import InputError, SigmakinError
from sigmakin_service.console import spell_out_missing_characters

COMMANDS = {
    "serve": "Run the service.",
    "demo": "Start a service, run a worker against it, and print the cross section and the counters.",
    "check": "Time one process on flat phase space.",
    "bench": "Benchmark the kernels or the service.",
    "compile": "Compile bridges into the disk cache ahead of time.",
    "run": "Generate the events of a MadGraph script, its cards or a MadEvent folder.",
    "generate": "Generate unweighted events and write them to a file.",
    "reweight": "Add weights for other parameter points to an LHE file.",
    "pdf": "List or install sets of parton densities.",
    "link": "Build a drop-in library for MadEvent or UMAMI.",
    "export": "Build a library of matrix elements that needs no Python.",
    "inspect": "Print the IR of a process, and the time of each stage of the compiler.",
    "hashes": "Print a hash of each generated kernel, for both back ends.",
}
EXIT_FAILURE, EXIT_BAD_INPUT, EXIT_INTERRUPTED, EXIT_READER_GONE = 1, 2, 130, 141
_EXIT_SIGNALLED = 128  # plus the signal's number, as shells report it
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)  # from a batch system, and from a terminal that closes
_BAD_INPUT = (InputError, FileNotFoundError, IsADirectoryError, NotADirectoryError)


def main(argv: Sequence[str] | None = None) -> int:
    spell_out_missing_characters()
    try:
        try:
            return _run(list(sys.argv[1:] if argv is None else argv))
        finally:
            sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more on exit
        if isinstance(error, BrokenPipeError):  # as after `| head`
            return EXIT_READER_GONE
        print(f"sigmakin: error: {error.filename or 'standard output'}: {error.strerror}", file=sys.stderr)
        return EXIT_FAILURE


def _run(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="sigmakin", description="Tree-level matrix elements for event generators, on GPUs and CPUs."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            command = import_module(f"sigmakin_service.commands.{name}")
            command.add_arguments(subparser)
    arguments = parser.parse_args(words)
    try:
        with nullcontext() if words[0] == "serve" else _unwinding_on_signals():  # a service drains instead
            return int(command.run(arguments))
    except BrokenPipeError:
        raise
    except (SigmakinError, OSError) as error:
        cause = (
            f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        )
        print(f"sigmakin {words[0]}: error: {cause}", file=sys.stderr)
        return EXIT_BAD_INPUT if isinstance(error, _BAD_INPUT) else EXIT_FAILURE
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Turns a signal into an exception, so that half-written files and child processes are removed."""
    handled = [number for number in _ENDING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]  # nohup

    def unwind(received: int, _: object) -> None:
        for number in handled:  # a second signal would cut the tidying short
            signal.signal(number, lambda *_: None)
        sys.exit(_EXIT_SIGNALLED + received)

    previous = {number: signal.signal(number, unwind) for number in handled}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version  # 30 ms that no other option should pay

        print(f"sigmakin {version('sigmakin')}")
        parser.exit()
