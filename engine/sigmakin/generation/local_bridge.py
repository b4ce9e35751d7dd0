"""What generation needs of a bridge. `Bridge` offers generation, so generation does not import it."""

from typing import Any, Protocol

from sigmakin.api.counters import Counters
from sigmakin.api.subprocess import Subprocess
from sigmakin.backends.interface import Backend
from sigmakin.compiler.resolution import Resolved
from sigmakin.runtime.evaluator import Evaluator


class LocalBridge(Protocol):
    """One process, compiled for one device."""

    @property
    def id(self) -> str: ...

    @property
    def process(self) -> str: ...

    @property
    def resolved(self) -> Resolved: ...

    @property
    def evaluator(self) -> Evaluator: ...

    @property
    def backend(self) -> Backend: ...

    @property
    def counters(self) -> Counters: ...

    @property
    def subprocesses(self) -> list[Subprocess]: ...

    @property
    def operations(self) -> float:
        """The arithmetic operations for one event."""

    @property
    def idle_samplers(self) -> list[Any]:
        """Where `recent_sampler` keeps them."""

    def channels(self) -> list[list[dict[str, Any]]]: ...
