"""Numbers a subprocess's diagrams as channels."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sigmakin.errors import ProcessError
from sigmakin.numbering.diagram_table import NO_DIAGRAM, Channel, DiagramTable
from sigmakin.numbering.matching import check_nesting, match
from sigmakin.numbering.tables import Numbering
from sigmakin.process.structure import FamilyDiagrams, ProcessStructure


def with_channels(
    numberings: Sequence[Numbering],
    structure: ProcessStructure,
    diagrams: Sequence[FamilyDiagrams],
    given: Any,
) -> list[Numbering]:
    """The tables of each subprocess. `given` is the caller's own table of channels, if there is one."""
    unchanged = [{number: number for number in range(len(family.trees))} for family in diagrams]

    @functools.cache
    def numbered(tables: Numbering, family: int, particles: tuple[int, ...]) -> Numbering:
        own = DiagramTable(diagrams[family], particles, tables.order, tables.flow_index, tables.leading_flows)
        if given is None:
            return replace(tables, diagrams=own, channels=own, channel_index=unchanged[family])
        channels = _as_given(tables, list(own), given)
        index = {channel.diagram: number for number, channel in enumerate(channels)}
        return replace(tables, diagrams=own, channels=channels, channel_index=index)

    return [
        numbered(tables, own.family, diagrams[own.family].particles[number])
        for number, (tables, own) in enumerate(zip(numberings, structure.subprocesses, strict=True))
    ]


def _as_given(numbering: Numbering, own: list[Channel], given: Any) -> list[Channel]:
    if not isinstance(given, list | tuple):
        raise ProcessError("numbering: channels must be a list")
    wanted = [_read_channel(entry, number, numbering) for number, entry in enumerate(given)]
    everything = (1 << len(numbering.order)) - 1

    def topology(channel: Channel) -> object:
        lines = channel.propagators
        return (
            None
            if lines is None
            else frozenset((min(legs, everything ^ legs), abs(pdg)) for legs, pdg in lines)
        )

    for diagram, number in match("channels", list(map(topology, own)), list(map(topology, wanted))).items():
        wanted[number] = wanted[number]._replace(
            diagram=diagram, color_flows=wanted[number].color_flows or own[diagram].color_flows
        )
    return wanted


def _read_channel(entry: Any, number: int, numbering: Numbering) -> Channel:
    legs = len(numbering.order)
    form = '{"propagators": [{"legs": [2, 3], "pdg_id": 6}], "color_flows": [0]}'
    try:
        flows, lines = entry.get("color_flows") or [], entry["propagators"]
        check_nesting(
            [flows, *([line["pdg_id"], *line["legs"]] for line in lines or ())], 2, f"channel {number}"
        )
    except (AttributeError, KeyError, TypeError) as error:
        raise ProcessError(f"numbering: channel {number} does not have the form {form}") from error
    if lines is None:
        return Channel(NO_DIAGRAM, None, [])
    if any(not 0 <= leg < legs for line in lines for leg in line["legs"]):
        raise ProcessError(f"numbering: channel {number} names a leg outside 0 to {legs - 1}")
    flows = [own for flow in flows if (own := numbering.spare_flows.get(flow, flow)) is not None]
    if extra := sorted(set(flows) - set(numbering.leading_flows)):
        raise ProcessError(
            f"numbering: channel {number} allows flow {extra[0]}, which no diagram has at leading colour"
        )
    return Channel(
        NO_DIAGRAM,
        [(sum(1 << leg for leg in set(line["legs"])), line["pdg_id"]) for line in lines],
        sorted(set(flows)),
    )
