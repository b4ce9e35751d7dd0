"""Tags the events of a process that has the colour ε, since their tags do not follow from the flow alone."""

import functools
from collections.abc import Sequence

import numpy as np

from sigmakin.api.subprocess import Subprocess
from sigmakin.model.model import Interactions
from sigmakin_service.events.junctions import event_tags
from sigmakin_service.events.resonance_colors import has_junctions
from sigmakin_service.events.resonances import NO_MOTHER


class JunctionTagger:
    """Gives each event the tags of `event_tags`. Only a process for which it `is_needed` pays for that."""

    def __init__(self, subprocesses: Sequence[Subprocess], incoming: int, model: Interactions | None) -> None:
        """Without a `model`, no event lists a resonance."""
        self._subprocesses, self._incoming = subprocesses, incoming
        self._particles = model.particles if model else {}
        self._ways = functools.cache(self._find_ways)
        if model:  # a pair of junctions need not show in any flow
            products = (
                product for vertex in model.vertices for term in vertex.terms for product in term.color
            )
            self.is_needed = any(name.startswith("Epsilon") for _, factors in products for name, _ in factors)
        else:
            self.is_needed = any(has_junctions(np.array(each.color_flows)).any() for each in subprocesses)

    def tag(self, events: np.ndarray, numbers: np.ndarray) -> None:
        """Fills the `colors` of the events and of their resonances.

        Among equally good ways the event's number decides, on which its kinematics do not depend.
        """
        resonances, legs = events["resonances"], len(self._subprocesses[0].pdg_ids)
        keys = [events["subprocess"], events["color_index"], resonances["legs"], resonances["pdg_id"]]
        kinds, kind_of = np.unique(np.column_stack(keys), axis=0, return_inverse=True)
        order, ends = np.argsort(kind_of), np.cumsum(np.bincount(kind_of))
        for (subprocess, flow, *slots), rows in zip(kinds.tolist(), np.split(order, ends[:-1]), strict=True):
            listed = tuple(own for own in zip(*np.split(np.array(slots, int), 2), strict=True) if own[0])
            if not len(ways := self._ways(subprocess, flow, listed)):
                # Each resonance suits the flow, but not all together. The event is whole without them.
                ways = self._ways(subprocess, flow, ())
                resonances[rows], events["mothers"][rows] = 0, NO_MOTHER
            chosen = ways[numbers[rows] % np.uint64(len(ways))]
            events["colors"][rows, :legs] = chosen[:, :legs]
            resonances["colors"][rows, : chosen.shape[1] - legs] = chosen[:, legs:]

    def _find_ways(self, subprocess: int, flow: int, listed: tuple[tuple[int, int], ...]) -> np.ndarray:
        resonances = [(int(legs), self._particles[pdg].color) for legs, pdg in listed]
        return np.array(
            event_tags(self._subprocesses[subprocess].color_flows[flow], self._incoming, resonances)
        )
