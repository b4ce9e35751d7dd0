"""An observable is what one kernel computes from a family's amplitudes. It owns its named outputs."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sigmakin.amplitude.family import FamilyAmplitudes
from sigmakin.lowering.planning import Plan
from sigmakin.numbering.tables import Numbering


class Axis(NamedTuple):
    """What the entries of an output run over."""

    size: Callable[[Numbering], int]  # for one subprocess
    position: Callable[[Numbering, Any], int]  # of the entry that a `Sum` has given this label
    shape: Callable[[Numbering], tuple[int, ...]] | None = None  # if the entries form an array, row by row

    @classmethod
    def of_array(
        cls, shape: Callable[[Numbering], tuple[int, ...]], indices: Callable[[Numbering, Any], Sequence[int]]
    ) -> "Axis":
        """The shape must be the same for all subprocesses."""

        def position(tables: Numbering, label: Any) -> int:
            return int(np.ravel_multi_index(tuple(indices(tables, label)), shape(tables)))

        return cls(lambda tables: math.prod(shape(tables)), position, shape)


# The label of an entry is its helicities, its flow, or the number of its diagram.
HELICITIES = Axis(lambda tables: len(tables.helicities), lambda tables, label: tables.helicity_index[label])
FLOWS = Axis(lambda tables: len(tables.color_flows), lambda tables, label: tables.flow_index[label])
CHANNELS = Axis(lambda tables: len(tables.channels), lambda tables, label: tables.channel_index[label])


class Output(NamedTuple):
    """A result of `sequence`: one number for each event, or one for each event and each entry of an axis.

    An entry that no `Sum` fills is 0, and so are those past the end of a subprocess's own table.
    """

    name: str
    description: str  # for the OpenAPI contract
    axis: Axis | None = None


class Observable(NamedTuple):
    name: str
    outputs: tuple[Output, ...]
    plan: Callable[[FamilyAmplitudes], Plan]  # called once for each family, when the observable is compiled
    gives_me: bool = False  # whether its plan also has a sum for `me`, so that `summed` need not run
    takes_spin_vector: bool = False  # as its plan does
