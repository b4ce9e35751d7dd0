"""The helicity, colour-flow and channel tables that callers index: MadGraph's, or the caller's own."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sigmakin.color import flows as color_flows
from sigmakin.color.flows import Flow
from sigmakin.compiler import Compiled, CompiledFamily, Diagram
from sigmakin.errors import ProcessError
from sigmakin.process.currents import members

Menu = list[tuple[int, int]]  # (kernel output, index in the table), in table order
_KEYS = ("helicities", "color_flows", "channels")


class Channel(NamedTuple):
    diagram: int  # the kernel's output; −1 for a placeholder
    propagators: list[tuple[int, int]] | None  # the caller's legs on one side, as bits, and the particle
    color_flows: list[int]

    def describe(self) -> dict[str, Any]:
        lines = self.propagators
        propagators = (
            None if lines is None else [{"legs": members(legs), "pdg_id": pdg} for legs, pdg in lines]
        )
        return {"propagators": propagators, "color_flows": self.color_flows}


class _Numbered(NamedTuple):
    helicities: list[list[int]]
    helicity_menu: Menu
    color_flows: list[list[list[int]]]
    flow_menu: Menu
    flow_of: dict[Flow, int]  # by the family's flow


@dataclass(frozen=True)
class Subprocess:
    pdg_ids: list[int]
    masses: list[float]
    massive_vectors: list[bool]
    helicities: list[list[int]]
    helicity_menu: Menu
    color_flows: list[list[list[int]]]
    flow_menu: Menu
    flow_of: dict[Flow, int]

    @property
    def good_helicities(self) -> int:
        return len(self.helicity_menu)

    def describe(self) -> dict[str, Any]:
        return {
            name: getattr(self, name)
            for name in ("pdg_ids", "masses", "helicities", "good_helicities", "color_flows")
        }


def _in_callers_order(items: Sequence[Any], order: Sequence[int]) -> list[Any]:
    return [items[order.index(position)] for position in range(len(order))]


def number_subprocesses(
    compiled: Compiled, masses: Mapping[int, float], numbering: Mapping[str, Any] | None
) -> list[Subprocess]:
    if numbering and (unknown := sorted(set(numbering) - set(_KEYS))):
        raise ProcessError(f"numbering has the unknown key {unknown[0]!r}; it takes {', '.join(_KEYS)}")
    if numbering and len(compiled.subprocesses) > 1:
        raise ProcessError(
            f"numbering needs a process with one subprocess; this one has {len(compiled.subprocesses)}"
        )
    found = []
    for own in compiled.subprocesses:
        tables = _madgraph(
            compiled.families[own.family], tuple(own.order), tuple(own.helicities), compiled.layout.incoming
        )
        pdg_ids = _in_callers_order(own.pdg_ids, own.order)
        found.append(
            Subprocess(
                pdg_ids,
                [masses[pdg] for pdg in pdg_ids],
                _in_callers_order(own.massive_vectors, own.order),
                *_renumbered(tables, numbering or {}),
            )
        )
    return found


@functools.lru_cache(maxsize=512)
def _madgraph(
    family: CompiledFamily, order: tuple[int, ...], states: tuple[tuple[int, ...], ...], incoming: int
) -> _Numbered:
    helicities = list(itertools.product(*_in_callers_order(states, order)))
    outputs = {tuple(_in_callers_order(own, order)): n for n, own in enumerate(family.resolved.helicities)}
    if family.resolved.mirrored:
        outputs |= {tuple(-helicity for helicity in row): n for row, n in outputs.items()}
    flows = {color_flows.relabel(flow, dict(enumerate(order))): flow for flow in family.flows}
    ordered = sorted(flows, key=color_flows.madgraph_rank)
    flow_of = {flows[flow]: number for number, flow in enumerate(ordered)}
    flow_menu = [
        (len(family.resolved.helicities) + n, flow_of[family.flows[flow]])
        for n, flow in enumerate(family.leading_flows)
    ]
    return _Numbered(
        [list(row) for row in helicities],
        [(outputs[row], number) for number, row in enumerate(helicities) if row in outputs],
        [color_flows.les_houches_tags(flow, len(order), incoming) for flow in ordered],
        _in_table_order(flow_menu),
        flow_of,
    )


def _in_table_order(menu: Iterable[tuple[int, int]]) -> Menu:
    return sorted(menu, key=lambda item: item[1])


def _renumbered(tables: _Numbered, numbering: Mapping[str, Any]) -> _Numbered:
    if (given := numbering.get("helicities")) is not None:
        _check_nesting(given, 2, "helicities")
        new = _match("helicities", list(map(tuple, tables.helicities)), list(map(tuple, given)))
        menu = _in_table_order((output, new[old]) for output, old in tables.helicity_menu)
        tables = tables._replace(helicities=[list(row) for row in given], helicity_menu=menu)
    if (given := numbering.get("color_flows")) is not None:
        _check_nesting(given, 3, "color_flows")
        new = _match("color_flows", list(map(_untagged, tables.color_flows)), list(map(_untagged, given)))
        menu = _in_table_order((output, new[old]) for output, old in tables.flow_menu)
        flow_of = {flow: new[old] for flow, old in tables.flow_of.items()}
        tables = tables._replace(
            color_flows=[[list(t) for t in flow] for flow in given], flow_menu=menu, flow_of=flow_of
        )
    return tables


def _check_nesting(given: Any, depth: int, name: str) -> None:
    if not isinstance(given, list | tuple if depth else int):
        wanted = "a list" if depth else "a whole number"
        raise ProcessError(f"numbering: {name} holds {str(given)[:40]!r} where {wanted} belongs")
    for item in given if depth else ():  # type: ignore[union-attr]
        _check_nesting(item, depth - 1, name)


def _untagged(flow: Sequence[Sequence[int]]) -> tuple[tuple[int, ...], ...]:
    tags = {0: 0}
    return tuple(tuple(tags.setdefault(tag, len(tags)) for tag in particle) for particle in flow)


def _match(name: str, own: Sequence[Any], given: Sequence[Any]) -> dict[int, int]:
    """Pair equal rows up, in order where there are repeats. A given row of None is a placeholder."""
    places = defaultdict(list)
    for number, row in enumerate(own):
        places[row].append(number)
    new = {}
    for number, row in enumerate(given):
        if row is not None:
            if not places[row]:
                raise ProcessError(
                    f"numbering: row {number} of {name} is repeated, or not one of the process's {len(own)}"
                )
            new[places[row].pop(0)] = number
    if len(new) != len(own):
        raise ProcessError(f"numbering: {name} has {len(new)} rows, but the process has {len(own)}")
    return new


def number_channels(
    subprocess: Subprocess, order: Sequence[int], diagrams: Sequence[Diagram], given: Any
) -> list[Channel]:
    usable = {flow for _, flow in subprocess.flow_menu}
    own = [
        Channel(
            number,
            [(sum(1 << order[leg] for leg in members(legs)), pdg) for legs, pdg in propagators],
            sorted(usable & {subprocess.flow_of.get(flow, -1) for flow in flows}) or sorted(usable),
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

    for diagram, number in _match("channels", list(map(topology, own)), list(map(topology, wanted))).items():
        wanted[number] = wanted[number]._replace(
            diagram=diagram, color_flows=wanted[number].color_flows or own[diagram].color_flows
        )
    return wanted


def _read_channel(entry: Any, number: int, legs: int, usable: set[int]) -> Channel:
    form = '{"propagators": [{"legs": [2, 3], "pdg_id": 6}], "color_flows": [0]}'
    try:
        flows, lines = entry.get("color_flows") or [], entry["propagators"]
        _check_nesting(
            [flows, *([line["pdg_id"], *line["legs"]] for line in lines or ())], 2, f"channel {number}"
        )
    except (AttributeError, KeyError, TypeError) as error:
        raise ProcessError(f"numbering: channel {number} does not have the form {form}") from error
    if lines is None:
        return Channel(-1, None, [])
    if any(not 0 <= leg < legs for line in lines for leg in line["legs"]):
        raise ProcessError(f"numbering: channel {number} names a leg outside 0 to {legs - 1}")
    if extra := sorted(set(flows) - usable):
        raise ProcessError(
            f"numbering: channel {number} allows flow {extra[0]}, which no diagram has at leading colour"
        )
    return Channel(
        -1,
        [(sum(1 << leg for leg in set(line["legs"])), line["pdg_id"]) for line in lines],
        sorted(set(flows)),
    )
