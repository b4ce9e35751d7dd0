"""What generation needs of a bridge. `Bridge` offers generation, so generation does not import it."""

from typing import Any, Protocol

from sigmakin.api.subprocess import Subprocess
from sigmakin.backends.interface import Backend
from sigmakin.counters import Counters
from sigmakin.results import Array, Evaluation, Sample
from sigmakin.spec import Resolved


class Evaluator(Protocol):
    """One process, compiled for one device."""

    @property
    def id(self) -> str: ...

    @property
    def process(self) -> str: ...

    @property
    def resolved(self) -> Resolved: ...

    @property
    def backend(self) -> Backend: ...

    @property
    def counters(self) -> Counters: ...

    @property
    def subprocesses(self) -> list[Subprocess]: ...

    @property
    def operations(self) -> float:
        """The arithmetic operations for one event."""

    def channels(self) -> list[list[dict[str, Any]]]: ...

    def sequence(self, momenta: Array, *, amp2: bool = False, **columns: Array) -> Evaluation: ...

    def unweight(
        self,
        momenta: Array,
        *,
        max_weight: float | None = None,
        seed: int | None = None,
        first_event: int = 0,
        **columns: Array,
    ) -> Sample: ...
