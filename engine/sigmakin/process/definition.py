"""A parsed process: what the user asked for, before any diagram is drawn."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

LONGITUDINAL, TRANSVERSE = (0,), (-1, 1)


class LegChoice(NamedTuple):
    """The particles that may stand at one position of a process."""

    pdg_ids: tuple[int, ...]  # several for a label such as `j`, in the label's order
    helicities: tuple[int, ...] | None = None  # a polarisation, in the order MadGraph lists it


class OrderLimit(NamedTuple):
    """A condition on a coupling order, such as `QED<=2`."""

    name: str  # one of the model's coupling orders, or WEIGHTED
    relation: Literal["<=", "==", ">"]
    value: int


@dataclass(frozen=True)
class ProcessDefinition:
    initial: tuple[LegChoice, ...]
    final: tuple[LegChoice, ...]
    amplitude_orders: tuple[OrderLimit, ...] = ()
    squared_orders: tuple[OrderLimit, ...] = ()
    forbidden: frozenset[int] = frozenset()  # `/`: holds particle and antiparticle
    forbidden_s_channels: frozenset[int] = frozenset()  # `$$`
    vetoed_resonances: frozenset[int] = frozenset()  # `$`: a cut on generated events, and no diagram is lost
    required_s_channels: tuple[tuple[int, ...], ...] = ()  # alternatives, each a set that must all appear
    decays: tuple["ProcessDefinition", ...] = ()
    overall_orders: tuple[OrderLimit, ...] = ()  # of a whole decay chain; each of its steps has them too
    text: str = ""  # the canonical spelling, decays included

    @property
    def vetoes_resonances(self) -> bool:
        """Whether the process or one of its decays has a `$`."""
        return bool(self.vetoed_resonances) or any(decay.vetoes_resonances for decay in self.decays)
