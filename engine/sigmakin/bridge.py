"""The library's front door: one process, compiled for one device."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sigmakin import store
from sigmakin.backends import open_backend
from sigmakin.backends.interface import Backend, Target
from sigmakin.compiler import Compiled, CompiledDiagrams
from sigmakin.counters import Counters
from sigmakin.errors import BatchError, InputError, ParameterError
from sigmakin.model.model import VECTOR
from sigmakin.numbering import Channel, Subprocess, number_channels, number_subprocesses
from sigmakin.process.rules import Mass
from sigmakin.results import Array, Evaluation, Request, Sample
from sigmakin.runtime.batch import Batch, admit, needs_diagrams
from sigmakin.runtime.executor import Executor
from sigmakin.runtime.tables import Tables
from sigmakin.spec import BridgeSpec, Resolved, resolve


class Bridge:
    """Evaluates a process on NumPy or CuPy arrays. Any number of threads may share one.

    The keyword arguments beyond those named are the fields of `BridgeSpec`.
    """

    def __init__(
        self,
        process: str | Resolved,
        *,
        backend: str | Backend = "auto",
        models: Path | str | None = None,
        counters: Counters | None = None,
        **options: Any,
    ) -> None:
        if isinstance(process, Resolved) and options:
            raise InputError(f"a resolved process already has its {', '.join(options)}")
        self.resolved = resolved = (
            process if isinstance(process, Resolved) else resolve(BridgeSpec(process, **options), models)
        )
        self.id, self.process, self.warnings = resolved.id, resolved.process, list(resolved.point.warnings)
        self.backend = open_backend(backend) if isinstance(backend, str) else backend
        self.counters = counters or Counters()
        if "device_init" not in self.counters.phases():
            self.counters.add({"device_init": self.backend.startup_seconds})
        with self.counters.timing("compile"):
            compiled = store.kernels(resolved, self.backend.target)
            self.subprocesses = number_subprocesses(
                compiled, _masses(resolved, compiled), resolved.spec.numbering
            )
            self._channels = functools.cache(
                functools.partial(_channels, resolved, compiled, self.subprocesses)
            )
            diagrams = functools.partial(_diagrams, resolved, self.backend.target, self._channels)
            self.tables = Tables(
                self.backend, self.counters, compiled, resolved.point, self.subprocesses, diagrams
            )
            if store.has_channels(resolved):
                self.tables.load_diagrams()
        self.operations = self.tables.operations
        self._executor = Executor(self.tables, self.counters)

    def __repr__(self) -> str:
        return f"<Bridge {self.process!r} on {self.backend.name}>"

    def describe(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "process": self.process,
            "model": self.resolved.model.name,
            "backend": self.backend.name,
            "precision": self.resolved.spec.precision,
            "subprocesses": [subprocess.describe() for subprocess in self.subprocesses],
            "warnings": self.warnings,
        }

    def channels(self) -> list[list[dict[str, Any]]]:
        """For each subprocess, the table that `channel`, `color_channel`, `amp2` and `diagram_index` refer
        to.
        """
        return [[channel.describe() for channel in table] for table in self._channels()]

    def sequence(self, momenta: Array, *, amp2: bool = False, **columns: Array | None) -> Evaluation:
        """|M|² for every row, and the choice that each of `rndhel`, `rndcol` and `rnddiagram` makes."""
        return self._run_one(Request("sequence", momenta, _given(columns), amp2=amp2))

    def unweight(
        self,
        momenta: Array,
        *,
        max_weight: float | None = None,
        seed: int | None = None,
        first_event: int = 0,
        **columns: Array | None,
    ) -> Sample:
        """The rows accepted with probability |weight × me| / max_weight, each with a helicity and a colour
        flow.
        """
        return self._run_one(
            Request("unweight", momenta, _given(columns), False, max_weight, seed, first_event)
        )

    def _run_one(self, request: Request) -> Any:
        (result,) = self.run([request])
        if isinstance(result, InputError):
            raise result
        return result

    def run(self, requests: Sequence[Request]) -> list[Evaluation | Sample | InputError]:
        """Small requests share launches. Each result, or error, is what its request would give alone."""
        return self.backend.call(self._run, requests)

    def _run(self, requests: Sequence[Request]) -> list[Evaluation | Sample | InputError]:
        admitted: list[Batch | InputError] = []
        for request in requests:
            try:
                admitted.append(self._admit(request))
            except InputError as error:
                admitted.append(error)
        results = iter(self._executor.run([batch for batch in admitted if isinstance(batch, Batch)]))
        return [next(results) if isinstance(batch, Batch) else batch for batch in admitted]

    def _admit(self, request: Request) -> Batch:
        batch = admit(request, self.backend, self.tables.layout.legs, len(self.subprocesses))
        if needs_diagrams(request) and not self.tables.diagrams:
            with self.counters.timing("compile"):
                self.tables.load_diagrams()
        return batch

    def flat_momenta(
        self, events: int, energy: float | None = None, seed: int = 0, subprocess: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Flat phase space on the host.

        The mean of weight × me is the cross section in pb, or the width in GeV.
        """
        from sigmakin.generation.flat import flat_momenta

        if not 0 <= subprocess < len(self.subprocesses):
            raise BatchError(
                f"subprocess is {subprocess}; give an index from 0 to {len(self.subprocesses) - 1}"
            )
        masses, incoming = self.subprocesses[subprocess].masses, self.tables.layout.incoming
        momenta, weight = self.backend.call(
            flat_momenta, self.backend, masses, incoming, events, energy, seed, counters=self.counters
        )
        return self.backend.to_host(momenta), self.backend.to_host(weight)

    def generate(self, **options: Any) -> Sample:
        """Sample phase space on the device and unweight it; see `sigmakin.generation.generate.generate`."""
        from sigmakin.generation.generate import generate

        return self.backend.call(generate, self, **options)

    def adapt(self, **options: Any) -> Any:
        """Train a sampler for `generate`; see `sigmakin.generation.generate.adapt`."""
        from sigmakin.generation.generate import adapt

        return self.backend.call(adapt, self, **options)


def _given(columns: dict[str, Array | None]) -> dict[str, Array]:
    return {name: column for name, column in columns.items() if column is not None}


def _masses(resolved: Resolved, compiled: Compiled) -> dict[int, float]:
    particles, values = resolved.model.interactions.particles, resolved.point.masses
    for particle in particles.values():
        is_lost = particle.spin == VECTOR and particle.mass and not values[particle.mass]
        if is_lost and any(Mass(particle.mass or "") in own.symbols for own in compiled.subprocesses):
            raise ParameterError(
                f"{particle.mass} is 0, but {particle.name} is a massive vector in this model"
            )
    return {pdg: abs(values.get(particle.mass or "", 0.0)) for pdg, particle in particles.items()}


def _channels(resolved: Resolved, compiled: Compiled, subprocesses: list[Subprocess]) -> list[list[Channel]]:
    given, lists = (resolved.spec.numbering or {}).get("channels"), store.diagram_lists(resolved)
    rows = zip(subprocesses, compiled.subprocesses, lists, strict=True)
    return [number_channels(subprocess, own.order, diagrams, given) for subprocess, own, diagrams in rows]


def _diagrams(
    resolved: Resolved, target: Target, channels: Any
) -> tuple[CompiledDiagrams, list[list[Channel]]]:
    tables = channels()  # first, since a mismatch is found in much less time than kernels are compiled
    return store.diagram_kernels(resolved, target), tables
