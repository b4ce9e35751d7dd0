"""What a local bridge and a service's bridge have in common."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from sigmakin.api.arrays import Array
from sigmakin.api.counters import Counters
from sigmakin.api.parameter_results import Gradient, Point, Polynomial, Scan
from sigmakin.api.results import Evaluation, Invalid, Outcome, Projection, Request, Sample
from sigmakin.api.rows import Kind
from sigmakin.api.subprocess import Subprocess
from sigmakin.errors import InputError

_Invalid: TypeAlias = Invalid | Array  # the second only lets `**columns` past a type checker


class BridgeLike(ABC):
    """One process at one parameter point. Code that takes this type works locally and through a service."""

    id: str  # a hash of everything that affects a result
    process: str  # in its canonical spelling
    warnings: list[str]
    subprocesses: list[Subprocess]
    squared_orders: list[dict[str, int]]  # what the entries of the output of that name stand for
    counters: Counters

    @functools.cached_property
    def incoming(self) -> int:
        """How many of the particles come in: 2, or 1 for a decay."""
        return len(self.process.partition(">")[0].split())

    def sequence(
        self,
        momenta: Array,
        *,
        amp2: bool = False,
        outputs: Sequence[str] = (),
        invalid: _Invalid = "refuse",
        **columns: Array | None,
    ) -> Evaluation:
        """|M|² for every row, the choices that the random columns make, and the further `outputs` named."""
        request = Request("sequence", momenta, _given(columns), amp2=amp2, outputs=outputs, invalid=invalid)
        return self._ask(request, Evaluation)

    def scan(
        self,
        momenta: Array,
        points: Iterable[Point],
        *,
        invalid: _Invalid = "refuse",
        **columns: Array | None,
    ) -> Scan:
        """|M|² for every row at every point. A point gives the parameters that differ from the bridge's."""
        return self._ask(
            Request("scan", momenta, _given(columns), points=_listed(points), invalid=invalid), Scan
        )

    def polynomial(
        self, momenta: Array, names: Iterable[str], *, invalid: _Invalid = "refuse", **columns: Array | None
    ) -> Polynomial:
        """Every row's |M|² as an exact polynomial in the external parameters `names`."""
        request = Request("polynomial", momenta, _given(columns), names=_listed(names), invalid=invalid)
        return self._ask(request, Polynomial)

    def gradient(
        self, momenta: Array, names: Iterable[str], *, invalid: _Invalid = "refuse", **columns: Array | None
    ) -> Gradient:
        """Every row's |M|², and its exact derivatives with respect to the external parameters `names`."""
        request = Request("gradient", momenta, _given(columns), names=_listed(names), invalid=invalid)
        return self._ask(request, Gradient)

    def project(self, momenta: Array, *, invalid: _Invalid = "refuse", **columns: Array | None) -> Array:
        """The nearest momenta that are on shell and balanced, of shape (events, particles, 4)."""
        return self._ask(Request("project", momenta, _given(columns), invalid=invalid), Projection).momenta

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
        return self._ask(request, Sample)

    def train_screen(self, momenta: Array, *, seed: int = 0, **columns: Array | None) -> dict[str, Any]:
        """Train a screen for `unweight` on rows like those that it will get, and return it as JSON data."""
        return self._train_screen(Request("unweight", momenta, _given(columns), seed=seed))

    @abstractmethod
    def run(self, requests: Sequence[Request]) -> list[Outcome | InputError]:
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

    def _ask(self, request: Request, kind: type[Kind]) -> Kind:
        result = self._run_one(request)
        assert isinstance(result, kind)
        return result

    def _run_one(self, request: Request) -> Outcome:
        (result,) = self.run([request])
        if isinstance(result, InputError):
            raise result
        return result


def _given(columns: dict[str, Array | None]) -> dict[str, Array]:
    return {name: column for name, column in columns.items() if column is not None}


def _listed(given: Any) -> Any:
    """What has an order of its own becomes a list. The request's check refuses the rest by name."""
    is_ordered = isinstance(given, Iterable) and not isinstance(given, str | Mapping | set | frozenset)
    return list(given) if is_ordered else given
