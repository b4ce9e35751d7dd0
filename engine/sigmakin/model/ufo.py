"""Reads a UFO folder. It is executable Python, so it runs in a child process and comes back as JSON."""

import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from sigmakin import cache
from sigmakin.errors import ModelError
from sigmakin.model.expressions import in_order_of_use
from sigmakin.model.plain_structures import with_masses
from sigmakin.model.source import (
    ExternalParameter,
    InternalParameter,
    ModelSource,
    RunningTerm,
    SourceCoupling,
    SourceFunction,
    SourceOrder,
    SourceParticle,
    SourcePropagator,
    SourceTerm,
    SourceVertex,
)

TIME_LIMIT_SECONDS = 120.0

_EXPORTER = Path(__file__).with_name("ufo_export.py")


def is_ufo(folder: Path) -> bool:
    return all((folder / name).is_file() for name in ("particles.py", "vertices.py"))


def folder_stamp(folder: Path) -> tuple[tuple[str, int, int, int], ...]:
    """Changes when a file does, and is quick to take."""
    try:
        stats = ((str(path), path.stat()) for path in _files(folder))
        return tuple((name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats)
    except OSError as error:
        raise ModelError(f"model {folder.name} cannot be read: {error.strerror}") from error


def read_ufo(folder: Path) -> ModelSource:
    key = _cache_key(folder)
    exported = cache.read(key)
    if exported is None:
        exported = _export(folder)
        if _cache_key(folder) == key:  # a folder that was being edited meanwhile is not stored
            cache.write(key, exported)
    return _source(json.loads(exported))


def _files(folder: Path) -> list[Path]:
    """All that the model's code might read. MadGraph and Python leave caches there, which do not count."""
    return sorted(
        path for path in folder.rglob("*") if path.suffix not in (".pyc", ".pkl") and path.is_file()
    )


def _cache_key(folder: Path) -> str:
    digest = hashlib.sha256(_EXPORTER.read_bytes())
    try:
        for path in _files(folder):
            digest.update(bytes(path.relative_to(folder)) + hashlib.sha256(path.read_bytes()).digest())
    except OSError as error:
        raise ModelError(f"model {folder.name} cannot be read: {error.strerror}") from error
    return f"ufo-{digest.hexdigest()}"


def _export(folder: Path) -> bytes:
    with tempfile.TemporaryDirectory(prefix="sigmakin-ufo-") as scratch:
        output = Path(scratch) / "model.json"
        # -I keeps our modules off the model's import path, and -B keeps bytecode out of its folder.
        command = [sys.executable, "-I", "-B", _EXPORTER, folder, output]
        try:
            child = subprocess.run(
                list(map(str, command)),
                cwd=scratch,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=TIME_LIMIT_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise ModelError(f"model {folder.name} did not load within {TIME_LIMIT_SECONDS:g} s") from error
        if child.returncode or not output.exists():
            lines = child.stderr.decode(errors="replace").strip().splitlines()
            cause = lines[-1][:400] if lines else f"its code exited with status {child.returncode}"
            raise ModelError(f"model {folder.name} cannot be loaded: {cause}")
        return output.read_bytes()


def _source(data: dict[str, Any]) -> ModelSource:
    structures = data["structures"]  # each as it is written, and with its form factors' values
    particles = tuple(SourceParticle(*row) for row in data["particles"])
    by_pdg = {particle.pdg: particle for particle in particles}

    def vertex(legs: list[int], terms: list[tuple[str, int, str]]) -> SourceVertex:
        own = [by_pdg[pdg] for pdg in legs if pdg in by_pdg]
        return SourceVertex(
            tuple(legs),
            tuple(SourceTerm(color, with_masses(structures[at][1], own), name) for color, at, name in terms),
        )

    return ModelSource(
        particles=particles,
        external=tuple(
            ExternalParameter(name, default, block, tuple(code))
            for name, default, block, code in data["external"]
        ),
        internal=in_order_of_use([InternalParameter(*row) for row in data["internal"]]),
        couplings={name: SourceCoupling(*row) for name, row in data["couplings"].items()},
        vertices=tuple(vertex(*row) for row in data["vertices"]),
        orders={name: SourceOrder(*row) for name, row in data["orders"].items()},
        functions=tuple(SourceFunction(name, tuple(names), body) for name, names, body in data["functions"]),
        running=tuple(RunningTerm(term[0], tuple(term[1:])) for term in data["running"] if term),
        feynman_gauge_only=data["feynman_gauge_only"],
        written_vertices=tuple(
            SourceVertex(
                tuple(legs), tuple(SourceTerm(color, structures[at][0], name) for color, at, name in terms)
            )
            for legs, terms in data["vertices"]
        ),
        propagators={pdg: SourcePropagator(*row) for pdg, *row in data["propagators"]},
    )
