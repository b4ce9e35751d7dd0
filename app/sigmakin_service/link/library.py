"""Compiles the C shell, with the description of its process inside."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sigmakin.errors import CompilerError

NATIVE = Path(__file__).with_name("native")
# The version of descriptions and frames. A companion serves libraries of its own and every earlier one.
# Version 2 begins each UMAMI request with its operation, and sends UMAMI's inputs 6 to 8.
FORMAT = 2

_FLAGS = ("-shared", "-fPIC", "-O2", "-pthread", "-fvisibility=hidden")


def build_library(
    path: Path,
    interface: str,
    description: Mapping[str, Any],
    counts: Sequence[int] = (),
    macros: Sequence[str] = (),
) -> None:
    """`interface` is fbridge or umami. A program that has the old file loaded goes on undisturbed."""
    text = json.dumps({"format": FORMAT, "interface": interface, **description})
    constants = {
        "char linked_python": os.fsencode(sys.executable),
        "char linked_description": text.encode(),
        "int linked_counts": counts,
    }
    with tempfile.TemporaryDirectory(dir=path.absolute().parent) as folder:
        source, built = Path(folder, "linked.c"), Path(folder, "linked.so")
        # Numbers and not string literals, so that no text of the user's is ever read as C.
        source.write_text(
            "".join(
                f"const {name}[] = {{{str([*values, 0])[1:-1]}}};\n" for name, values in constants.items()
            )
        )
        sources = [source, NATIVE / "channel.c", NATIVE / f"{interface}.c"]
        compile_c([*(f"-D{macro}" for macro in macros), "-o", built, *sources])
        built.replace(path)


def compile_c(arguments: Sequence[str | Path], folder: Path | None = None) -> None:
    """Run the C compiler in that folder, with the flags for a shared library."""
    name, *own_flags = shlex.split(os.environ.get("CC") or "cc")
    if not (compiler := shutil.which(name)):
        raise CompilerError(f"no C compiler {name!r}; install one, or name it in CC")
    command = [os.path.abspath(compiler), *own_flags, *_FLAGS, *arguments]
    try:
        subprocess.run(command, check=True, capture_output=True, cwd=folder)
    except subprocess.CalledProcessError as error:
        raise CompilerError(f"{name} failed:\n{error.stderr.decode(errors='replace')}") from error
