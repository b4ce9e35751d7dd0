"""Numbers a subprocess's helicity combinations and colour flows."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from sigmakin.color.flows import Flow, les_houches_tags, madgraph_rank, relabel
from sigmakin.errors import ProcessError
from sigmakin.numbering.diagram_table import Channel, DiagramTable
from sigmakin.numbering.matching import check_nesting, match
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
    tables = functools.cache(_madgraph)
    return [
        _renumbered(tables(structure.families[own.family], own.order, structure.incoming), given or {})
        for own in structure.subprocesses
    ]


def _madgraph(family: FamilyStructure, order: tuple[int, ...], incoming: int) -> Numbering:
    rows = list(itertools.product(*(leg.helicities for leg in in_callers_order(family.legs, order))))
    helicity_index = {tuple(row[position] for position in order): number for number, row in enumerate(rows)}
    flows = {relabel(flow, dict(enumerate(order))): flow for flow in family.flows}
    ordered = sorted(flows, key=madgraph_rank)
    flow_index = {flows[flow]: number for number, flow in enumerate(ordered)}
    tags = [les_houches_tags(flow, len(order), incoming) for flow in ordered]
    leading = sorted(flow_index[flow] for flow in family.leading_flows)
    return Numbering(order, list(map(list, rows)), helicity_index, tags, flow_index, leading)


def _renumbered(tables: Numbering, given: Mapping[str, Any]) -> Numbering:
    if (rows := given.get("helicities")) is not None:
        check_nesting(rows, 2, "helicities")
        new = match("helicities", list(map(tuple, tables.helicities)), list(map(tuple, rows)))
        index = {label: new[old] for label, old in tables.helicity_index.items()}
        tables = replace(tables, helicities=list(map(list, rows)), helicity_index=index)
    if (rows := given.get("color_flows")) is not None:
        check_nesting(rows, 3, "color_flows")
        new = match("color_flows", list(map(_untagged, tables.color_flows)), list(map(_untagged, rows)))
        tables = replace(
            tables,
            color_flows=[list(map(list, flow)) for flow in rows],
            flow_index={flow: new[old] for flow, old in tables.flow_index.items()},
            leading_flows=sorted(new[old] for old in tables.leading_flows),
        )
    return tables


def _untagged(flow: Sequence[Sequence[int]]) -> tuple[tuple[int, ...], ...]:
    """Renames the tags in order of appearance, since only which of them are equal matters."""
    tags = {0: 0}
    return tuple(tuple(tags.setdefault(tag, len(tags)) for tag in particle) for particle in flow)
