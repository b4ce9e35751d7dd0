"""Compiles the C shell, with the description of its process inside."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sigmakin.errors import CompilerError

NATIVE = Path(__file__).with_name("native")
FORMAT = 1  # of descriptions and frames; a companion refuses a library of another format

_FLAGS = ("-shared", "-fPIC", "-O2", "-pthread", "-fvisibility=hidden")


def build_library(
    path: Path, interface: str, description: Mapping[str, Any], counts: Sequence[int] = ()
) -> None:
    """`interface` is fbridge or umami. A program that has the old file loaded goes on undisturbed."""
    text = json.dumps({"format": FORMAT, "interface": interface, **description})
    constants = {
        "char linked_python": os.fsencode(sys.executable),
        "char linked_description": text.encode(),
        "int linked_counts": counts,
    }
    compiler = shlex.split(os.environ.get("CC") or "cc")
    with tempfile.TemporaryDirectory(dir=path.absolute().parent) as folder:
        source, built = Path(folder, "linked.c"), Path(folder, "linked.so")
        # Numbers and not string literals, so that no text of the user's is ever read as C.
        source.write_text(
            "".join(
                f"const {name}[] = {{{str([*values, 0])[1:-1]}}};\n" for name, values in constants.items()
            )
        )
        sources = [source, NATIVE / "channel.c", NATIVE / f"{interface}.c"]
        try:
            subprocess.run([*compiler, *_FLAGS, "-o", built, *sources], check=True, capture_output=True)
        except FileNotFoundError as error:
            raise CompilerError(f"no C compiler {compiler[0]!r}; install one, or name it in CC") from error
        except subprocess.CalledProcessError as error:
            raise CompilerError(f"{compiler[0]} failed:\n{error.stderr.decode(errors='replace')}") from error
        built.replace(path)
