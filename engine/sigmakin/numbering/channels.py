"""Numbers a subprocess's diagrams as channels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sigmakin.errors import ProcessError
from sigmakin.numbering.matching import check_nesting, match
from sigmakin.numbering.tables import NO_DIAGRAM, Channel, Numbering
from sigmakin.process.currents import members
from sigmakin.process.structure import Diagram


def with_channels(numbering: Numbering, diagrams: Sequence[Diagram], given: Any) -> Numbering:
    """`given` is the caller's own table of channels, if there is one."""
    channels = _channels(numbering, diagrams, given)
    index = {channel.diagram: number for number, channel in enumerate(channels)}
    return replace(numbering, channels=channels, channel_index=index)


def _channels(numbering: Numbering, diagrams: Sequence[Diagram], given: Any) -> list[Channel]:
    order, usable = numbering.order, set(numbering.leading_flows)
    own = [
        Channel(
            number,
            [(sum(1 << order[leg] for leg in members(legs)), pdg) for legs, pdg in propagators],
            sorted(usable & {numbering.flow_index.get(flow, -1) for flow in flows}) or sorted(usable),
        )
        for number, (propagators, flows) in enumerate(diagrams)
    ]
    if given is None:
        return own
    if not isinstance(given, list | tuple):
        raise ProcessError("numbering: channels must be a list")
    wanted = [_read_channel(entry, number, len(order), usable) for number, entry in enumerate(given)]
    everything = (1 << len(order)) - 1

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


def _read_channel(entry: Any, number: int, legs: int, usable: set[int]) -> Channel:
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
    if extra := sorted(set(flows) - usable):
        raise ProcessError(
            f"numbering: channel {number} allows flow {extra[0]}, which no diagram has at leading colour"
        )
    return Channel(
        NO_DIAGRAM,
        [(sum(1 << leg for leg in set(line["legs"])), line["pdg_id"]) for line in lines],
        sorted(set(flows)),
    )
