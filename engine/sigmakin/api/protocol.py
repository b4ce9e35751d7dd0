"""What a local bridge and a service's bridge have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sigmakin.api.arrays import Array
from sigmakin.api.counters import Counters
from sigmakin.api.results import Evaluation, Request, Sample
from sigmakin.api.subprocess import Subprocess
from sigmakin.errors import InputError


class BridgeLike(ABC):
    """One process at one parameter point. Code that takes this type works locally and through a service."""

    id: str  # a hash of everything that affects a result
    process: str  # in its canonical spelling
    warnings: list[str]
    subprocesses: list[Subprocess]
    counters: Counters

    def sequence(
        self, momenta: Array, *, amp2: bool = False, outputs: Sequence[str] = (), **columns: Array | None
    ) -> Evaluation:
        """|M|² for every row, the choices that the random columns make, and the further `outputs` named."""
        result = self._run_one(Request("sequence", momenta, _given(columns), amp2=amp2, outputs=outputs))
        assert isinstance(result, Evaluation)
        return result

    def unweight(
        self,
        momenta: Array,
        *,
        max_weight: float | None = None,
        seed: int | None = None,
        first_event: int = 0,
        screen: Mapping[str, Any] | None = None,
        **columns: Array | None,
    ) -> Sample:
        """Accept each row with probability |weight × me| / max_weight, and give it a helicity and colour.

        A `screen` from `train_screen` spares most of the rejected rows their matrix element.
        """
        given = _given(columns)
        request = Request("unweight", momenta, given, False, max_weight, seed, first_event, screen=screen)
        result = self._run_one(request)
        assert isinstance(result, Sample)
        return result

    def train_screen(self, momenta: Array, *, seed: int = 0, **columns: Array | None) -> dict[str, Any]:
        """Train a screen for `unweight` on rows like those that it will get, and return it as JSON data."""
        return self._train_screen(Request("unweight", momenta, _given(columns), seed=seed))

    @abstractmethod
    def run(self, requests: Sequence[Request]) -> list[Evaluation | Sample | InputError]:
        """Several requests at once. Each result, or error, is what its request would give alone."""

    @abstractmethod
    def generate(self, *, events: int, **options: Any) -> Sample:
        """Sample phase space on the device and unweight it; `generation_steps` explains the options."""

    @abstractmethod
    def adapt(self, **options: Any) -> dict[str, Any]:
        """Train a sampler for `generate`; `adaptation_steps` explains the options."""

    @abstractmethod
    def flat_momenta(
        self, events: int, energy: float | None = None, seed: int = 0, subprocess: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Flat phase space on the host. The mean of weight × me is in pb, or in GeV for a decay."""

    @abstractmethod
    def channels(self) -> list[list[dict[str, Any]]]:
        """For each subprocess, the table behind `channel`, `color_channel`, `amp2` and `diagram_index`."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The bridge and its tables, as JSON data."""

    @abstractmethod
    def _train_screen(self, request: Request) -> dict[str, Any]: ...

    def _run_one(self, request: Request) -> Evaluation | Sample:
        (result,) = self.run([request])
        if isinstance(result, InputError):
            raise result
        return result


def _given(columns: dict[str, Array | None]) -> dict[str, Array]:
    return {name: column for name, column in columns.items() if column is not None}
