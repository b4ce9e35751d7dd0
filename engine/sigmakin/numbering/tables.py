"""Numbers a subprocess's helicity combinations and colour flows."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from sigmakin.color.flows import Flow, has_sextets_or_junctions, madgraph_rank, relabel
from sigmakin.color.tags import connections, les_houches_tags
from sigmakin.errors import ProcessError
from sigmakin.numbering.diagram_table import Channel, DiagramTable
from sigmakin.numbering.matching import check_nesting, match
from sigmakin.process.grading import SquaredOrder
from sigmakin.process.spin_legs import is_spin_leg
from sigmakin.process.structure import FamilyStructure, ProcessStructure

_KEYS = ("helicities", "color_flows", "channels")
Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Numbering:
    """The tables of one subprocess. Kernels label things in their family's order of legs, and the three
    `_index` mappings give the row of the caller's table for each such label.
    """

    order: tuple[int, ...]  # the caller's position of each of the family's legs
    helicities: list[list[int]]
    helicity_index: Mapping[tuple[int, ...], int]
    color_flows: list[list[list[int]]]  # Les Houches tags
    flow_index: Mapping[Flow, int]
    leading_flows: list[int]
    spin_legs: list[int]  # the caller's positions of the gluons and photons that are not polarised
    squared_orders: list[SquaredOrder]  # of the whole process
    # The rows of the caller's table that are never chosen, and the row that stands for each, if any.
    spare_flows: Mapping[int, int | None] = field(default_factory=dict)
    # These three are there only after `with_channels`.
    diagrams: DiagramTable | None = None  # in the family's order, whatever the caller's table says
    channels: Sequence[Channel] = ()
    channel_index: Mapping[int, int] = field(default_factory=dict)


def in_callers_order(items: Sequence[Item], order: Sequence[int]) -> list[Item]:
    return [items[order.index(position)] for position in range(len(order))]


def number_subprocesses(structure: ProcessStructure, given: Mapping[str, Any] | None) -> list[Numbering]:
    """MadGraph's tables, or those that the caller has `given`. Subprocesses with equal tables share them."""
    if given and (unknown := sorted(set(given) - set(_KEYS))):
        raise ProcessError(f"numbering has the unknown key {unknown[0]!r}; it takes {', '.join(_KEYS)}")
    if given and len(structure.subprocesses) > 1:
        raise ProcessError(
            f"numbering needs a process with one subprocess; this one has {len(structure.subprocesses)}"
        )
    orders = sorted({order for family in structure.families for order in family.squared_orders}, reverse=True)
    tables = functools.cache(functools.partial(_madgraph, squared_orders=orders))
    return [
        _renumbered(tables(structure.families[own.family], own.order, structure.incoming), given or {})
        for own in structure.subprocesses
    ]


def _madgraph(
    family: FamilyStructure, order: tuple[int, ...], incoming: int, squared_orders: list[SquaredOrder]
) -> Numbering:
    rows = list(itertools.product(*(leg.listed_helicities for leg in in_callers_order(family.legs, order))))
    helicity_index = {tuple(row[position] for position in order): number for number, row in enumerate(rows)}
    flows = {relabel(flow, dict(enumerate(order))): flow for flow in family.flows}
    ordered = sorted(flows, key=madgraph_rank)
    flow_index = {flows[flow]: number for number, flow in enumerate(ordered)}
    tags = [les_houches_tags(flow, len(order), incoming) for flow in ordered]
    leading = sorted(flow_index[flow] for flow in family.leading_flows)
    spin_legs = sorted(position for position, leg in zip(order, family.legs, strict=True) if is_spin_leg(leg))
    helicities = list(map(list, rows))
    return Numbering(order, helicities, helicity_index, tags, flow_index, leading, spin_legs, squared_orders)


def _renumbered(tables: Numbering, given: Mapping[str, Any]) -> Numbering:
    if (rows := given.get("helicities")) is not None:
        check_nesting(rows, 2, "helicities")
        new = match("helicities", list(map(tuple, tables.helicities)), list(map(tuple, rows)))
        index = {label: new[old] for label, old in tables.helicity_index.items()}
        tables = replace(tables, helicities=list(map(list, rows)), helicity_index=index)
    if (rows := given.get("color_flows")) is not None:
        check_nesting(rows, 3, "color_flows")
        if any(len(row) != len(tables.order) or {len(pair) for pair in row} != {2} for row in rows):
            raise ProcessError(f"numbering: a row of color_flows must hold {len(tables.order)} pairs of tags")
        own, wanted = list(map(connections, tables.color_flows)), list(map(connections, rows))
        spare = _spare_flows(own, wanted) if any(map(has_sextets_or_junctions, tables.flow_index)) else {}
        new = match("color_flows", own, [None if n in spare else row for n, row in enumerate(wanted)])
        tables = replace(
            tables,
            color_flows=[list(map(list, flow)) for flow in rows],
            flow_index={flow: new[old] for flow, old in tables.flow_index.items()},
            leading_flows=sorted(new[old] for old in tables.leading_flows),
            spare_flows=spare,
        )
    return tables


def _spare_flows(own: Sequence[object], wanted: Sequence[object]) -> dict[int, int | None]:
    """MadGraph lists a flow with a K6 or an ε once for each way in which it has named the summed indices.

    It also keeps some whose amplitudes cancel.
    """
    known = set(own)
    first = {row: number for number, row in reversed(list(enumerate(wanted))) if row in known}
    return {number: first.get(row) for number, row in enumerate(wanted) if first.get(row) != number}
