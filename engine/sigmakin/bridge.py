"""The library's front door: one process, compiled for one device."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sigmakin.api.counters import Counters
from sigmakin.api.protocol import BridgeLike
from sigmakin.api.results import Outcome, Request, Sample
from sigmakin.api.spec import BridgeSpec
from sigmakin.api.steps import finish
from sigmakin.backends import open_backend
from sigmakin.backends.interface import Backend
from sigmakin.compiler.resolution import Resolved, resolve
from sigmakin.compiler.store import CHANNEL_LISTS
from sigmakin.errors import BatchError, InputError
from sigmakin.generation.flat import flat_momenta
from sigmakin.generation.generate import adapt, generate
from sigmakin.runtime.evaluator import Evaluator
from sigmakin.screening.training import training_steps


class Bridge(BridgeLike):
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
            self.evaluator = self.backend.call(Evaluator, resolved, self.backend, self.counters)
        particles = resolved.model.interactions.particles
        self.subprocesses = [
            replace(own, colors=[particles[pdg].color for pdg in own.pdg_ids])
            for own in self.evaluator.point.subprocesses
        ]
        self.squared_orders = [dict(order) for order in self.evaluator.code.numberings[0].squared_orders]
        self.structure = self.evaluator.code.structure
        self.operations = self.evaluator.code.operations
        self.idle_samplers: list[Any] = []  # see generation/recent_samplers.py

    def __repr__(self) -> str:
        return f"<Bridge {self.process!r} on {self.backend.name}>"

    def describe(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "process": self.process,
            "model": self.resolved.model.name,
            "backend": self.backend.name,
            "precision": self.resolved.spec.precision,
            "width_scheme": self.resolved.spec.width_scheme,
            "subprocesses": [dict(vars(subprocess)) for subprocess in self.subprocesses],
            "squared_orders": self.squared_orders,
            "warnings": self.warnings,
        }

    def channels(self) -> list[list[dict[str, Any]]]:
        self.evaluator.code.check_listable()
        self.evaluator.load([CHANNEL_LISTS])
        return [[each.describe() for each in tables.channels] for tables in self.evaluator.code.numberings]

    def run(self, requests: Sequence[Request]) -> list[Outcome | InputError]:
        """Small requests share a launch."""
        return self.backend.call(self.evaluator.run, requests)

    def flat_momenta(
        self, events: int, energy: float | None = None, seed: int = 0, subprocess: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        if not 0 <= subprocess < len(self.subprocesses):
            raise BatchError(
                f"subprocess is {subprocess}; give an index from 0 to {len(self.subprocesses) - 1}"
            )
        masses, incoming = self.subprocesses[subprocess].masses, self.structure.incoming
        momenta, weight = self.backend.call(
            flat_momenta, self.backend, masses, incoming, events, energy, seed, counters=self.counters
        )
        return self.backend.to_host(momenta), self.backend.to_host(weight)

    def generate(self, *, events: int, **options: Any) -> Sample:
        return self.backend.call(generate, self, events=events, **options)

    def adapt(self, **options: Any) -> dict[str, Any]:
        return self.backend.call(adapt, self, **options)

    def _train_screen(self, request: Request) -> dict[str, Any]:
        return self.backend.call(finish, training_steps(self.evaluator, request))
