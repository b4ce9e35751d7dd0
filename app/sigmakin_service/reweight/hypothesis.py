"""All that fixes a matrix element: that which made a file's events, or one that they are reweighted to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from sigmakin.errors import ParameterError
from sigmakin.results import Array, Evaluation
from sigmakin_service.madgraph.labels import ProcessLine


class Subprocess(Protocol):
    @property
    def pdg_ids(self) -> Sequence[int]: ...
    @property
    def masses(self) -> Sequence[float]: ...
    @property
    def helicities(self) -> Sequence[Sequence[int]]: ...


class Bridge(Protocol):
    """What reweighting needs of a local or a remote bridge."""

    @property
    def process(self) -> str: ...
    @property
    def warnings(self) -> Sequence[str]: ...
    @property
    def subprocesses(self) -> Sequence[Subprocess]: ...
    def sequence(self, momenta: Array, **columns: Array) -> Evaluation: ...
    def flat_momenta(self, events: int, energy: float | None, *, subprocess: int) -> tuple[Array, Array]: ...


OpenBridge = Callable[..., Bridge]  # `sigmakin.Bridge`, or a client's `bridge`


@dataclass(frozen=True)
class Hypothesis:
    name: str
    processes: Sequence[ProcessLine]
    model: str
    param_card: str | None  # the model's defaults without one
    zero_tchannel_width: bool
    parameters: Mapping[str, float | str] = field(default_factory=dict)

    def bridges(self, open_bridge: OpenBridge) -> list[Bridge]:
        """One for each process."""
        try:
            return [
                open_bridge(
                    line.text,
                    model=self.model,
                    param_card=self.param_card,
                    parameters=dict(self.parameters),
                    labels=line.labels,
                    zero_tchannel_width=self.zero_tchannel_width,
                )
                for line in self.processes
            ]
        except ParameterError as error:
            raise ParameterError(f"{self.name}: {error}") from error


def incoming_count(bridge: Bridge) -> int:
    return len(bridge.process.partition(">")[0].split())
