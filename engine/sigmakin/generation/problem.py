"""One integral: a bridge's subprocesses at one energy, within cuts."""

import functools
import hashlib
import threading
from collections.abc import Mapping, Sequence

import cachetools

from sigmakin.compiler.resolution import Resolved
from sigmakin.errors import InputError
from sigmakin.generation.collision import Collision
from sigmakin.generation.cuts import Cut, CutLimits, parse_cuts
from sigmakin.generation.divergences import require_finite
from sigmakin.generation.event_range import whole_number
from sigmakin.generation.local_bridge import LocalBridge
from sigmakin.generation.tables import CascadeTables
from sigmakin.generation.topology import Arithmetic, Line, Topology
from sigmakin.generation.windows import MassWindows, chain_resonances
from sigmakin.process.syntax_legs import Vocabulary
from sigmakin.widths.chains import check_chain

_KEPT = 32  # problems, of a few megabytes at most


class Integral:
    """Holds nothing of a device or of the bridge, so it may outlive both."""

    def __init__(self, bridge_id: str, candidates: Mapping[int, Topology]) -> None:
        """`candidates` are the subprocesses by their index. Those that the cuts close are left out."""
        self._bridge_id, self._candidates = bridge_id, candidates
        self.collision = next(iter(candidates.values())).collision
        self.subprocesses = [index for index, topology in candidates.items() if topology.is_open]
        self.topologies = [candidates[index] for index in self.subprocesses]
        if not self.subprocesses:
            has_windows = any(topology.limits.windows for topology in candidates.values())
            advice = " and the resonances' mass windows; loosen them, or widen mass_window"
            raise InputError(
                f"no event at {self.collision.energy:g} GeV can pass these cuts"
                + (advice if has_windows else "; loosen them")
            )
        self.incoming, self.outgoing = len(self.collision.masses), len(self.topologies[0].final)
        limits = [topology.limits for topology in self.topologies]
        self.has_cuts = any(each.cuts or each.windows for each in limits)
        # Stored samplers hold this digest, so what goes into it must never change.
        of_legs = [each.of_legs_and_pairs().tolist() for each in limits]
        windows = [[tuple(window) for window in each.windows] for each in limits]
        identity = bridge_id, self.collision.energy, self.subprocesses, of_legs, *filter(any, [windows])
        self.digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]

    @functools.cached_property
    def tables(self) -> CascadeTables:
        return CascadeTables(self.topologies)

    @functools.cached_property
    def without_windows(self) -> "Integral":
        """What a sampler of format version 1 was adapted to."""
        candidates = {
            index: topology.within(CutLimits(topology.limits.cuts, topology.pdg_ids))
            for index, topology in self._candidates.items()
        }
        return Integral(self._bridge_id, candidates)


def pose(bridge: LocalBridge, energy: object, cuts: object, subprocess: object) -> Integral:
    """Checks the caller's input, and that the integral is finite."""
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
    windows = MassWindows.parse(cuts if isinstance(cuts, Mapping) else None, vocabulary)
    return _problem(bridge, collision, parsed, windows, tuple(chosen))


@cachetools.cached(
    cachetools.LRUCache(_KEPT), key=lambda bridge, *rest: (bridge.id, *rest), lock=threading.Lock()
)
def _problem(
    bridge: LocalBridge,
    collision: Collision,
    cuts: Sequence[Cut],
    windows: MassWindows,
    chosen: Sequence[int],
) -> Integral:
    """Recent ones are kept, since workers repeat them with every call."""
    resolved, channels = bridge.resolved, bridge.channels()
    lines, resonances = _lines(resolved), chain_resonances(resolved.source)
    windows.require_used(resonances)
    check_chain(resolved.model, resolved.point, resolved.source.definition)  # its warnings are the bridge's
    arithmetic = Arithmetic(resolved.spec.zero_tchannel_width, resolved.spec.precision == "single")
    topologies, closed = {}, []
    for index in chosen:
        final = bridge.subprocesses[index].pdg_ids[len(collision.masses) :]
        legs, chain = [lines[pdg] for pdg in final], resonances[index] if resonances else ()
        limits = CutLimits(cuts, final, windows.ranges(chain, lines, legs))
        topologies[index] = Topology(collision, legs, channels[index], lines, limits, arithmetic)
        closed.append(windows.closed_decay(chain, lines, legs))
    if all(closed):
        raise InputError(closed[0])
    collision.require_open(min(([leg.mass for leg in each.final] for each in topologies.values()), key=sum))
    problem = Integral(bridge.id, topologies)
    require_finite(problem.topologies)
    return problem


def _lines(resolved: Resolved) -> dict[int, Line]:
    values = resolved.point.masses
    return {
        pdg: Line(particle, *(abs(values[name]) if name else 0.0 for name in (particle.mass, particle.width)))
        for pdg, particle in resolved.model.interactions.particles.items()
    }
