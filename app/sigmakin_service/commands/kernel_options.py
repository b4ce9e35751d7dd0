"""Options of the commands that time or compile kernels: `bench`, `check`, `compile` and `inspect`."""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import Any

import sigmakin
from sigmakin.backends.interface import Backend, Target
from sigmakin.errors import InputError
from sigmakin_service.bench.events import ENERGY, collision_energy
from sigmakin_service.commands import options
from sigmakin_service.whole_file import whole_file

PROCESS_HELP = 'in MadGraph\'s syntax, or with its own model, as in "sm-no_b_mass:u d~ > t t~ w+"'


def add_bridge_options(parser: argparse.ArgumentParser) -> None:
    """`open_device` and `resolve` read them back."""
    options.add_backend_option(parser)
    parser.add_argument(
        "--threads", type=options.positive_integer, metavar="N", help="on the CPU [all available cores]"
    )
    parser.add_argument(
        "--simd-bits", type=int, choices=(64, 128, 256, 512), help="on the CPU; 64 is scalar [the widest]"
    )
    options.add_process_options(parser)


def add_target_options(parser: argparse.ArgumentParser) -> None:
    """For commands that only compile. `target` and `resolve` read them back."""
    parser.add_argument("--arch", metavar="sm_90", help="a GPU architecture; it needs NVRTC, but no GPU")
    add_bridge_options(parser)


def add_energy_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--energy",
        type=options.positive_number,
        metavar="GEV",
        help=f"of a collision, in its centre-of-mass frame [{ENERGY:g}]",
    )


def add_output_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=output_path, metavar="FILE", help="write the results as JSON")


def output_path(text: str) -> Path:
    """Checked at once, so that no measurement is lost to a misspelt folder."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a file in a folder that exists")
    return path


def save(report: dict[str, Any], path: Path | None) -> None:
    if path:
        with whole_file(path) as file:
            file.write(json.dumps(report, indent=1).encode() + b"\n")


def open_device(arguments: argparse.Namespace) -> Backend:
    name = arguments.backend
    if arguments.threads or arguments.simd_bits:
        if name == "cuda":
            raise InputError("--threads and --simd-bits are for the cpu back end, and not for cuda")
        name = "cpu"
    return sigmakin.open_backend(name, threads=arguments.threads, simd_bits=arguments.simd_bits)


def target(arguments: argparse.Namespace) -> Target:
    if arguments.arch and arguments.simd_bits:
        raise InputError("--arch names a GPU and --simd-bits a CPU; give one of them")
    return sigmakin.cuda_target(arguments.arch) if arguments.arch else open_device(arguments).target


def resolve(text: str, arguments: argparse.Namespace, **changes: Any) -> sigmakin.Resolved:
    """`text` is PROCESS or MODEL:PROCESS; `changes` are fields of `BridgeSpec`."""
    model, _, process = text.rpartition(":")
    spec = options.bridge_spec(process, arguments)
    spec = dataclasses.replace(spec, model=model.strip() or spec.model, **changes)
    return sigmakin.resolve(spec, arguments.models)


def energy(bridge: sigmakin.Bridge, arguments: argparse.Namespace) -> float | None:
    return collision_energy(bridge, arguments.energy)
