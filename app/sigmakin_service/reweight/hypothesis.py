"""All that fixes a matrix element: that which made a file's events, or one that they are reweighted to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sigmakin.api.protocol import BridgeLike
from sigmakin.errors import ParameterError
from sigmakin_service.madgraph.labels import ProcessLine

OpenBridge = Callable[..., BridgeLike]  # `sigmakin.Bridge`, or a client's `bridge`


@dataclass(frozen=True)
class Hypothesis:
    name: str
    processes: Sequence[ProcessLine]
    model: str
    param_card: str | None  # the model's defaults without one
    zero_tchannel_width: bool
    parameters: Mapping[str, float | str] = field(default_factory=dict)

    def bridges(self, open_bridge: OpenBridge) -> list[BridgeLike]:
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


def incoming_count(bridge: BridgeLike) -> int:
    return len(bridge.process.partition(">")[0].split())
