"""One integral: a bridge's subprocesses, between given beams or at one energy, within cuts."""

import functools
import hashlib
import itertools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import cachetools

from sigmakin.compiler.resolution import Resolved
from sigmakin.generation.clustering.durham import durham_limits
from sigmakin.generation.collision import Collision
from sigmakin.generation.conditions import Conditions
from sigmakin.generation.cuts.limits import CutLimits
from sigmakin.generation.errors import NoEventsError
from sigmakin.generation.finiteness.divergences import require_finite
from sigmakin.generation.jet_layout import JetLayout, jet_layout
from sigmakin.generation.local_bridge import LocalBridge
from sigmakin.generation.propagators import anatomies
from sigmakin.generation.topology import Arithmetic, Line, Propagator, Topology, Veto, propagator_of
from sigmakin.generation.windows import Resonance, chain_resonances
from sigmakin.process.currents import members
from sigmakin.widths.chains import check_chain

_KEPT = 32  # integrals, of a few megabytes at most

Made = TypeVar("Made")
Trees = Iterable[frozenset[Propagator]]


class Integral:
    """Holds nothing of a device or of the bridge, so it may outlive both."""

    def __init__(self, sampler_id: str, conditions: Conditions, candidates: Mapping[int, Topology]) -> None:
        """`candidates` are the subprocesses by their index. Those that the cuts close are left out."""
        self._sampler_id, self.conditions, self._candidates = sampler_id, conditions, candidates
        self.subprocesses = [index for index, topology in candidates.items() if topology.is_open]
        self.topologies = [candidates[index] for index in self.subprocesses]
        if not self.subprocesses:
            has_windows = any(topology.limits.windows for topology in candidates.values())
            advice = " and the resonances' mass windows; loosen them, or widen mass_window"
            raise NoEventsError(
                f"no event at {conditions.energy:g} GeV can pass these cuts"
                + (advice if has_windows else "; loosen them")
            )
        self.collision = self.topologies[0].collision
        self.incoming, self.outgoing = len(self.collision.masses), len(self.topologies[0].final)
        self.initial_states = [each.initial for each in self.topologies]
        self.layout: JetLayout | None = None  # if there is one, the sampler of jets serves this integral
        # For each subprocess of the bridge, if the scales vary: the powers of α_s in its diagrams' squares.
        self.strong_powers: list[frozenset[int]] = []

    @functools.cached_property
    def digest(self) -> str:
        """Stored samplers hold this, so what goes into it must never change."""
        limits = [topology.limits for topology in self.topologies]
        of_legs = [each.of_legs_and_pairs().tolist() for each in limits]
        windows = [[tuple(window) for window in each.windows] for each in limits]
        identity = (
            self._sampler_id,
            self.collision.energy,
            self.subprocesses,
            of_legs,
            *filter(any, [windows]),
        )
        return hashlib.sha256(repr((*identity, *self.conditions.beyond_fixed_energy)).encode()).hexdigest()[
            :16
        ]

    @functools.cached_property
    def without_windows(self) -> "Integral":
        """What a sampler of format version 1 was adapted to."""
        candidates = {
            index: each.within(each.limits.without_windows()) for index, each in self._candidates.items()
        }
        return Integral(self._sampler_id, self.conditions, candidates)


def once_for_each_integral(make: Callable[[Integral], Made]) -> Callable[[Integral], Made]:
    """Keeps what `make` returns for as long as the integral lives."""
    return cachetools.cached(WeakKeyDictionary(), key=lambda integral: integral, lock=threading.Lock())(make)


def pose(bridge: LocalBridge, energy: object, cuts: object, subprocess: object, **others: Any) -> Integral:
    """Checks the caller's input, and that the integral is finite. `others` go to `Conditions.parse`."""
    return _integral(bridge, Conditions.parse(bridge, energy, cuts, subprocess, **others))


@cachetools.cached(
    cachetools.LRUCache(_KEPT), key=lambda bridge, conditions: (bridge.id, conditions), lock=threading.Lock()
)
def _integral(bridge: LocalBridge, conditions: Conditions) -> Integral:
    """Recent ones are kept, since workers repeat them with every call."""
    resolved, structure, collider = bridge.resolved, bridge.evaluator.code.structure, conditions.collider
    chains = chain_resonances(resolved.source)
    conditions.windows.require_used(chains)
    check_chain(resolved.model, resolved.point, resolved.source.definition)  # its warnings are the bridge's
    known = anatomies(resolved, structure) if conditions.scales else []
    integral = None
    if collider and all(beam.is_broad for beam in collider.beams):
        # These may have too many diagrams to list. All their propagators then stand as one tree.
        integral = _from_trees(bridge, conditions, chains, [[each.propagators] for each in known])
        integral.layout = jet_layout(integral.topologies, chains)
    if integral is None or integral.layout is None:
        legs = structure.incoming, structure.legs - structure.incoming
        integral = _from_trees(bridge, conditions, chains, [_trees(own, *legs) for own in bridge.channels()])
        integral.collision.require_several(integral.outgoing)
    require_finite(integral.topologies)
    integral.strong_powers = [each.strong_powers for each in known]
    return integral


def _trees(channels: Sequence[Mapping[str, Any]], incoming: int, outgoing: int) -> Trees:
    for lines in (channel["propagators"] for channel in channels if channel["propagators"] is not None):
        sides = ((sum(1 << leg for leg in line["legs"]), line["pdg_id"]) for line in lines)
        yield frozenset(propagator_of(side, pdg, incoming, outgoing) for side, pdg in sides)


def _from_trees(
    bridge: LocalBridge,
    conditions: Conditions,
    chains: Sequence[tuple[Resonance, ...]],
    trees: Sequence[Trees],
) -> Integral:
    spec, lines, windows = bridge.resolved.spec, _lines(bridge.resolved), conditions.windows
    incoming = bridge.evaluator.code.structure.incoming
    arithmetic = Arithmetic(spec.zero_tchannel_width, spec.precision == "single")
    vetoed = bridge.resolved.source.definition.vetoed_resonances
    topologies: dict[int, Topology] = {}
    limits: dict[object, CutLimits] = {}
    alike: dict[object, Topology] = {}
    closed = []
    for index in conditions.subprocesses:
        subprocess, chain = bridge.subprocesses[index], chains[index] if chains else ()
        final = tuple(subprocess.pdg_ids[incoming:])
        legs = [lines[pdg] for pdg in final]
        if (final, chain) not in limits:
            limits[final, chain] = _limits(
                conditions, CutLimits(final, windows.ranges(chain, lines, legs)), legs, chain
            )
        masses = tuple(map(abs, subprocess.masses))
        collision = Collision(conditions.energy, masses[:incoming], conditions.varies)
        topologies[index] = topology = Topology(
            collision,
            subprocess.pdg_ids[:incoming],
            legs,
            trees[index],
            lines,
            limits[final, chain],
            arithmetic,
            Veto(vetoed, conditions.card["bwcutoff"], _decay_products(chain)),
        )
        topology.share_ranges(alike.setdefault((masses, topology.limits.key), topology))
        closed.append(windows.closed_decay(chain, lines, legs))
    if all(closed):
        raise NoEventsError(closed[0])
    collision.require_open(min(([leg.mass for leg in each.final] for each in topologies.values()), key=sum))
    return Integral(bridge.resolved.sampler_id, conditions, topologies)


def _limits(
    conditions: Conditions, limits: CutLimits, legs: Sequence[Line], chain: Sequence[Resonance]
) -> CutLimits:
    card, merging = conditions.card, conditions.merging
    products = 0 if card["cut_decays"] else _decay_products(chain)
    limits = limits.with_cuts(conditions.cuts)
    if card.given:
        card.apply(limits, [leg.mass for leg in legs], products)
    if merging.is_on:
        merged, least_pt, least_mass = durham_limits(merging, limits.final, products, conditions.varies)
        for leg in members(merged):
            limits.tighten("pt_min", (leg,), least_pt)
        for pair in itertools.combinations(members(merged), 2):
            limits.tighten("mass_min", pair, least_mass)
        limits.merging_scale = merging.xqcut
    return limits


def _decay_products(chain: Sequence[Resonance]) -> int:
    return functools.reduce(int.__or__, (each.legs for each in chain), 0)


def _lines(resolved: Resolved) -> dict[int, Line]:
    values = resolved.point.masses
    return {
        pdg: Line(particle, *(abs(values[name]) if name else 0.0 for name in (particle.mass, particle.width)))
        for pdg, particle in resolved.model.interactions.particles.items()
    }
