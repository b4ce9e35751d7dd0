"""All that fixes a matrix element: that which made a file's events, or one that they are reweighted to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sigmakin.api.protocol import BridgeLike
from sigmakin.errors import ParameterError
from sigmakin_service.madgraph.labels import ProcessLine

OpenProcess = Callable[..., BridgeLike]  # `sigmakin.Bridge`, or a client's `bridge`

OLD_NAME = "the file's own parameters"


@dataclass(frozen=True)
class Hypothesis:
    name: str
    processes: Sequence[ProcessLine]
    model: str
    param_card: str | None  # the model's defaults without one
    zero_tchannel_width: bool
    width_scheme: str
    parameters: Mapping[str, float | str] = field(default_factory=dict)

    def bridges(self, open_bridge: OpenProcess) -> list[BridgeLike]:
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
                    width_scheme=self.width_scheme,
                )
                for line in self.processes
            ]
        except ParameterError as error:
            raise ParameterError(f"{self.name}: {error}") from error


@dataclass(frozen=True)
class Treatment:
    """How events are brought to a new matrix element."""

    sum_helicities: bool | None = None  # None uses an event's own, unless that would give a wrong result
    keep_ordering: bool = False  # an event's particles are in the order of its subprocess's legs
    by_number: bool = False  # an event's process number chooses among new processes too
    allows_missing: bool = True  # an event that no new process has gets the weight 0, and is no error


@dataclass(frozen=True)
class NewWeight:
    hypothesis: Hypothesis
    treatment: Treatment
    description: str
    id: str | None = None  # without one, it is numbered
