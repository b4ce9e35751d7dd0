"""One integral: a bridge's subprocesses at one energy, within cuts."""

import functools
import hashlib
import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sigmakin.errors import InputError
from sigmakin.generation.collision import Collision
from sigmakin.generation.cuts import Cut, Limits, parse_cuts
from sigmakin.generation.divergences import require_finite
from sigmakin.generation.grammar import Grammar
from sigmakin.generation.launch import whole_number
from sigmakin.generation.tables import Tables
from sigmakin.generation.topology import Line, Topology
from sigmakin.process.syntax_legs import Vocabulary

if TYPE_CHECKING:
    from sigmakin.bridge import Bridge

_KEPT = 32
_recent: OrderedDict[object, "Problem"] = OrderedDict()
_lock = threading.Lock()


class Problem:
    """Holds nothing of a device or of the bridge, so it may outlive both."""

    def __init__(
        self, bridge: "Bridge", collision: Collision, cuts: Sequence[Cut], chosen: Sequence[int]
    ) -> None:
        values = bridge.resolved.point.masses
        lines = {
            pdg: Line(
                particle, *(abs(values[name]) if name else 0.0 for name in (particle.mass, particle.width))
            )
            for pdg, particle in bridge.resolved.model.interactions.particles.items()
        }
        self.collision, self.incoming = collision, len(collision.masses)
        channels, topologies = bridge.channels(), {}
        for index in chosen:
            final = bridge.subprocesses[index].pdg_ids[self.incoming :]
            legs = [lines[pdg] for pdg in final]
            topologies[index] = Topology(collision, legs, channels[index], lines, Limits(cuts, final))
        collision.require_open(min(([leg.mass for leg in t.final] for t in topologies.values()), key=sum))
        self.subprocesses = [index for index in chosen if topologies[index].is_open]
        if not self.subprocesses:
            raise InputError(f"no event at {collision.energy:g} GeV can pass these cuts; loosen them")
        self.topologies = [topologies[index] for index in self.subprocesses]
        self.outgoing, self.has_cuts = len(self.topologies[0].final), bool(cuts)
        require_finite(self.topologies)
        limits = [topology.limits.table().tolist() for topology in self.topologies]
        identity = bridge.id, collision.energy, self.subprocesses, limits
        self.digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]

    @functools.cached_property
    def tables(self) -> Tables:
        return Tables([Grammar(topology) for topology in self.topologies])


def pose(bridge: "Bridge", energy: object, cuts: object, subprocess: object) -> Problem:
    """Checks the caller's input. Recent problems are kept, since workers repeat them with every call."""
    incoming, subprocesses = len(bridge.resolved.source.definition.initial), bridge.subprocesses
    chosen = list(range(len(subprocesses)))
    if subprocess is not None:
        chosen = [whole_number("subprocess", subprocess, 0, len(subprocesses) - 1)]
    if len({tuple(subprocesses[index].pdg_ids[:incoming]) for index in chosen}) > 1:
        raise InputError(
            f"{bridge.process} has several initial states, whose sum needs parton densities; "
            f"name the incoming particles, or choose one subprocess from 0 to {len(subprocesses) - 1}"
        )
    collision = Collision.of(subprocesses[chosen[0]].masses[:incoming], energy)
    vocabulary = Vocabulary(bridge.resolved.model, bridge.resolved.spec.labels)
    parsed = parse_cuts(cuts, vocabulary, [each.pdg_ids[incoming:] for each in subprocesses])
    key = bridge.id, collision, parsed, tuple(chosen)
    with _lock:
        problem = _recent.pop(key, None)
    problem = problem or Problem(bridge, collision, parsed, chosen)
    with _lock:
        _recent[key] = problem
        if len(_recent) > _KEPT:
            _recent.popitem(last=False)
    return problem
