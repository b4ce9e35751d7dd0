"""All the trees of one subprocess, decays included, and the ways to close them into amplitudes.

`grow` takes a subprocess and runs the recursion for it and for each of its decays. `close` turns the vertices
at which the trees end into one current, the amplitude.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sigmakin.errors import ProcessError
from sigmakin.model.model import (
    FERMION,
    SCALAR,
    TENSOR,
    VECTOR,
    VECTOR_SPINOR,
    Factor,
    Particle,
    Product,
    Vertex,
    VertexTerm,
    is_fermion,
)
from sigmakin.process.currents import Current, Join, Recursion, VertexIndex, below, members
from sigmakin.process.definition import OrderLimit
from sigmakin.process.fermion_lines import ambiguous_vertex
from sigmakin.process.flavours import FlavouredLeg, Flavours
from sigmakin.process.grading import Grading
from sigmakin.process.selection import OrderPowers, Selection, Tag

UNIT = ""  # the coupling of a vertex that only contracts indices
VACUUM = Particle("", 0, 0, SCALAR, 1, None, None)  # an amplitude is the amputated current of all legs


class Leg(NamedTuple):
    """An external particle, with the helicities that are summed over."""

    particle: Particle  # as if outgoing
    incoming: bool
    helicities: tuple[int, ...]  # in MadGraph's order

    @property
    def listed_helicities(self) -> tuple[int, ...]:
        """MadGraph's tables also give a massless tensor the helicities ±1, whose amplitudes vanish."""
        if self.particle.spin == TENSOR and self.particle.mass is None and len(self.helicities) == 2:
            first, last = self.helicities
            return first, first // 2, last // 2, last
        return self.helicities

    @property
    def is_gauge_boson(self) -> bool:
        return self.particle.spin == VECTOR and self.particle.mass is None


@dataclass(frozen=True)
class Trees:
    """The diagrams of a subprocess, in groups of equal coupling orders where those must be told apart."""

    legs: tuple[Leg, ...]
    groups: list[list[Join]]  # the closing vertices; several groups only if some interferences are left out
    interferes: list[list[bool]]  # for each pair of groups, whether their product is part of |M|²

    @property
    def joins(self) -> list[Join]:
        return [join for group in self.groups for join in group]


def legs_of(index: VertexIndex, flavours: Flavours) -> tuple[Leg, ...]:
    particles, antifermions = index.interactions.particles, index.interactions.antifermions

    def leg(chosen: FlavouredLeg, incoming: bool) -> Leg:
        particle = particles[particles[chosen.pdg].anti if incoming else chosen.pdg]
        states = particle.helicities
        is_anti = particle.pdg in antifermions if is_fermion(particle.spin) else particle.pdg < 0
        return Leg(particle, incoming, chosen.helicities or (states[::-1] if is_anti else states))

    return (
        *(leg(chosen, True) for chosen in flavours.initial),
        *(leg(chosen, False) for chosen in flavours.stable),
    )


def in_standard_order(index: VertexIndex, flavours: Flavours) -> tuple[Flavours, list[int]]:
    """Reorder the legs so that like subprocesses look alike. Also returns where each leg came from.

    Flavours are ranked by the part that they play, so `u g > u d d~` and `d g > d u u~` get the same order.
    """
    if any(leg.decay for leg in flavours.final):
        return flavours, list(range(len(flavours.initial) + len(flavours.stable)))
    legs = (*flavours.initial, *flavours.final)
    incoming = len(flavours.initial)

    def part_played(flavour: int) -> list[tuple[bool, int]]:
        return sorted(
            (n >= incoming, leg.pdg // flavour) for n, leg in enumerate(legs) if abs(leg.pdg) == flavour
        )

    def rank(position: int) -> tuple[object, ...]:
        particle = index.interactions.particles[legs[position].pdg]
        return (
            position >= incoming,
            particle.spin,
            particle.mass is None,
            -particle.color,
            part_played(abs(particle.pdg)),
            particle.pdg % 2,  # up-type or down-type
            abs(particle.pdg),
            particle.pdg,
        )

    order = sorted(range(len(legs)), key=rank)
    ordered = tuple(legs[position] for position in order)
    return replace(flavours, initial=ordered[:incoming], final=ordered[incoming:]), order


def _everything_alike(leaf: Current) -> bool:
    return False


def _is_matter(leaf: Current) -> bool:
    return leaf.particle.spin != VECTOR or leaf.particle.mass is not None


def _is_colored_matter(leaf: Current) -> bool:
    return _is_matter(leaf) and leaf.particle.color != 1


# Trees close among the legs that count as heavy. Which choice costs least depends on the process.
CENTRES = (_everything_alike, _is_matter, _is_colored_matter)


def grow(index: VertexIndex, flavours: Flavours, is_heavy: Callable[[Current], bool] = CENTRES[0]) -> Trees:
    """The trees of a subprocess. They close among the legs that are heavy, if there are several of those."""
    legs = legs_of(index, flavours)
    externals = iter([Current(1 << number, leg.particle) for number, leg in enumerate(legs)])
    leaves = [next(externals) for _ in flavours.initial] + _leaves(index, flavours, externals)
    heavy = [is_heavy(leaf) for leaf in leaves]
    weights = [2 * len(leaves) if chosen and sum(heavy) > 1 else 2 for chosen in heavy]
    # `Recursion` needs an odd sum.
    weights[max(range(len(leaves)), key=lambda n: (weights[n], _is_matter(leaves[n])))] += 1
    incoming = (1 << len(flavours.initial)) - 1
    kept, selection = _select(
        index, flavours, incoming, lambda s: Recursion(index, leaves, s, weights).closed_trees()
    )
    if limits := flavours.definition.overall_orders:
        kept = {orders: _within(limits, joins) for orders, joins in kept.items()}
        if not any(kept.values()):
            raise ProcessError(
                f"a subprocess of {flavours.definition.text} has no diagram within the overall orders"
            )
    interferes = [[selection.interfere(first, second) for second in kept] for first in kept]
    if all(map(all, interferes)):
        trees = Trees(legs, [[join for joins in kept.values() for join in joins]], [[True]])
    else:
        trees = Trees(legs, list(kept.values()), interferes)
    _check_supported(index, trees)
    return trees


def _within(limits: Sequence[OrderLimit], joins: list[Join]) -> list[Join]:
    """The closing vertices with only those diagrams whose orders, decays included, keep to the limits."""
    by_orders = Grading([limit.name for limit in limits]).split(Current(0, VACUUM, joins))
    return [
        join
        for powers, current in by_orders.items()
        if all(power <= limit.value for power, limit in zip(powers, limits, strict=True))
        for join in current.joins
    ]


def _leaves(index: VertexIndex, flavours: Flavours, externals: Iterator[Current]) -> list[Current]:
    return [
        _decay(index, leg.decay, leg.helicities or (), externals) if leg.decay else next(externals)
        for leg in flavours.final
    ]


def _decay(
    index: VertexIndex, flavours: Flavours, helicities: tuple[int, ...], externals: Iterator[Current]
) -> Current:
    """The current of a resonance, whose legs are its decay products."""
    if flavours.definition.squared_orders:
        raise ProcessError("squared coupling orders inside a decay are not supported")
    leaves = _leaves(index, flavours, externals)
    parent = index.interactions.particles[flavours.initial[0].pdg]
    kept, _ = _select(
        index, flavours, 0, lambda s: Recursion(index, leaves, s, [1] * len(leaves)).open_trees(parent.pdg)
    )
    joins = [join for group in kept.values() for join in group]
    return Current(sum(leaf.legs for leaf in leaves), parent, joins, helicities=tuple(sorted(helicities)))


def _select(
    index: VertexIndex,
    flavours: Flavours,
    incoming: int,
    search: Callable[[Selection], list[tuple[Tag, Join]]],
) -> tuple[dict[OrderPowers, list[Join]], Selection]:
    """Run `search`, and keep the trees that the process asks for.

    If some coupling orders excluded nothing, the search is run again without them, so that their currents
    merge.
    """
    selection = Selection(index.interactions, flavours.definition, incoming, flavours.lowest)
    kept = selection.accept(search(selection))
    if selection.binding != set(selection.names):
        selection = Selection(
            index.interactions, flavours.definition, incoming, flavours.lowest, selection.binding
        )
        kept = selection.accept(search(selection))
    return kept, selection


def _check_supported(index: VertexIndex, trees: Trees) -> None:
    currents = below(trees.joins)
    for current in currents:
        if feature := current.particle.unsupported:
            raise ProcessError(
                f"the process needs the particle {current.particle.name}: {feature} is not supported"
            )
    joins = (*trees.joins, *(join for current in currents for join in current.joins))
    for vertex in {id(join.vertex): join.vertex for join in joins}.values():
        if feature := vertex.unsupported:
            names = " ".join(index.interactions.particles[pdg].name for pdg in vertex.particles)
            raise ProcessError(f"the process needs a vertex of {names}: {feature} is not supported")
    if ambiguous := ambiguous_vertex(index.interactions, trees.joins):
        names = " ".join(index.interactions.particles[pdg].name for pdg in ambiguous.particles)
        raise ProcessError(
            f"the process needs a vertex of {names}: a vector or derivative coupling of two particles is not "
            "supported on a fermion line that reverses twice, where MadGraph reads it inconsistently"
        )


def close(index: VertexIndex, joins: Sequence[Join], legs: Sequence[Leg], prefer_real: bool) -> Current:
    """The amplitude, as a sum of products of a large current and the amputated current of all other legs.

    Each closing vertex is cut at its largest part. Among parts of one size, `prefer_real` chooses for or
    against those that hold only gauge bosons, whose currents are real.
    """

    def size(part: Current) -> tuple[int, bool]:
        is_real = all(legs[leg].is_gauge_boson for leg in members(part.legs))
        return part.legs.bit_count(), is_real == prefer_real

    everything = (1 << len(legs)) - 1
    rests: dict[Current, Current] = {}
    for vertex, vertex_legs, parts in joins:
        n = parts.index(max(parts, key=size))
        if parts[n] not in rests:
            anti = index.interactions.particles[parts[n].particle.anti]
            rests[parts[n]] = Current(everything ^ parts[n].legs, anti, amputated=True)
        rests[parts[n]].joins.append(
            Join(vertex, vertex_legs[:n] + vertex_legs[n + 1 :], parts[:n] + parts[n + 1 :])
        )
    products = [Join(_contraction(part.particle), (1, 2), (part, rest)) for part, rest in rests.items()]
    return Current(everything, VACUUM, products, amputated=True)


@functools.cache
def _contraction(particle: Particle) -> Vertex:
    """The vertex that contracts the spin and colour indices of a particle with those of its antiparticle."""
    spinor, vector = Factor("Identity", (2, 3)), Factor("Metric", (2, 3))
    by_spin = {
        FERMION: (spinor,),
        VECTOR: (vector,),
        VECTOR_SPINOR: (spinor, vector),
        TENSOR: (Factor("Metric", (1002, 1003)), Factor("Metric", (2002, 2003))),
    }
    lorentz = by_spin.get(particle.spin, ())
    color = () if particle.color == 1 else (Factor("Identity", (2, 3)),)
    term = VertexTerm((Product(1, color),), (Product(1, lorentz),), UNIT)
    return Vertex((VACUUM.pdg, particle.pdg, particle.anti), (term,), ())
