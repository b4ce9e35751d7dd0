"""Groups subprocesses into families, whose amplitudes differ only in the values of couplings and masses.

One program serves a whole family, such as `u u~ > g g` and `d d~ > g g`.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from sigmakin.model.model import Particle, Vertex
from sigmakin.process.currents import Join, VertexIndex, below
from sigmakin.process.flavours import Flavours
from sigmakin.process.grading import Grading, order_names
from sigmakin.process.rules import Mass, RuleBook, Symbol
from sigmakin.process.s_channels import SChannels, s_channels
from sigmakin.process.trees import Trees, grow, in_standard_order


class SymbolKind(Protocol):
    """What a kernel must know of a symbol."""

    @property
    def dimension(self) -> int: ...

    @property
    def is_real(self) -> bool: ...


Symbols = dict[SymbolKind, int]  # the number by which coefficients name each


class Member(NamedTuple):
    """One subprocess of a family."""

    subprocess: int
    flavours: Flavours  # in the family's order of legs
    order: list[int]  # the caller's position of each of those legs
    symbols: list[Symbol | Mass]
    s_channels: SChannels  # in the family's order too; event files list their resonances from these


@dataclass
class Family:
    """The trees and symbols are those of the first member. The others put their own symbols in its places."""

    trees: Trees
    symbols: Symbols
    members: list[Member] = field(default_factory=list)


def families(index: VertexIndex, rules: RuleBook, subprocesses: list[Flavours]) -> list[Family]:
    by_signature: dict[object, Family] = {}
    known: dict[Flavours, tuple[Family, list[Symbol | Mass], SChannels]] = {}
    for number, subprocess in enumerate(subprocesses):
        flavours, order = in_standard_order(index, subprocess)
        if flavours not in known:
            trees = grow(index, flavours)
            symbols: dict[Symbol | Mass, int] = {}
            grading = Grading(order_names(index.interactions, flavours.definition))
            signature = _signature(trees, rules, symbols, grading)
            family = by_signature.setdefault(signature, Family(trees, Symbols(symbols.items())))
            known[flavours] = family, list(symbols), s_channels(trees)
        family, own, lines = known[flavours]
        family.members.append(Member(number, flavours, order, own, lines))
    return list(by_signature.values())


def _signature(trees: Trees, rules: RuleBook, symbols: dict[Symbol | Mass, int], grading: Grading) -> object:
    """Everything that the amplitude depends on, except for the values of couplings and masses.

    This also fills `symbols`, numbering them in the order in which it meets them.
    """
    currents = {current: number for number, current in enumerate(below(trees.joins))}

    def named(symbol: Symbol | Mass) -> int:
        return symbols.setdefault(symbol, len(symbols))

    def propagator(which: Vertex) -> object:
        rule, own = rules[which]
        return rule, tuple(map(named, own))

    def particle(which: Particle) -> object:
        custom = [rules.propagator(which, has_width) for has_width in (True, False)]
        return (
            (which.pdg >= which.anti, *map(propagator, filter(None, custom))) if custom[0] else None,
            which.spin,
            which.color,
            *(named(Mass(name)) if name else None for name in (which.mass, which.width)),
        )

    def join(which: Join) -> object:
        rule, own = rules[which.vertex]
        parts = tuple(currents[part] for part in which.parts)
        return rule, grading.of_vertex(which.vertex), tuple(map(named, own)), which.vertex_legs, parts

    return (
        tuple((leg.incoming, leg.helicities) for leg in trees.legs),
        tuple((c.legs, c.helicities, particle(c.particle), *map(join, c.joins)) for c in currents),
        tuple(tuple(map(join, group)) for group in trees.groups),
        tuple(map(tuple, trees.interferes)),
        tuple((symbol.dimension, symbol.is_real) for symbol in symbols),
    )
