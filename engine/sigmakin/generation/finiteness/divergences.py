"""Refuses a process that cannot be integrated within its cuts, and names the fewest cuts that it needs."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sigmakin.errors import InputError
from sigmakin.generation.cuts.named import Cut
from sigmakin.generation.finiteness.poles import Pole, poles
from sigmakin.generation.topology import Topology

# The values in the example are customary ones, or a share of the energy that leaves room for events.
_USUAL_GEV, _MOST_OF_ENERGY, _USUAL_DELTA_R = 20, 0.05, 0.4
_CLEARANCE = 1.2  # times what a cut must exceed; just beyond a pole, the cross section is still huge


class _Need(NamedTuple):
    cut: Cut
    particles: str
    reason: str
    is_finite: bool


def require_finite(topologies: Sequence[Topology]) -> None:
    needs: dict[tuple[str, str], _Need] = {}
    singular = [topology for topology in topologies if any(poles(topology))]
    for topology in singular:
        # One cut at a time, since it may remove other poles or change which cut suits them.
        while found := _remaining(topology, needs.values()):
            need = _need(topology, min(found, key=_urgency))
            key = need.cut.name, need.particles
            if key in needs and need.cut.value <= needs[key].cut.value:  # too small to count at this energy
                need = need._replace(cut=replace(need.cut, value=10 * needs[key].cut.value))
            needs[key] = need
    for key in reversed(list(needs)):
        others = [need for other, need in needs.items() if other != key]
        cut = needs[key].cut
        if not any(_remaining(each, others) for each in singular if any(cut.legs(each.pdg_ids))):
            del needs[key]
    if needs:
        raise InputError(_refusal(list(needs.values())))


def _remaining(topology: Topology, needs: Iterable[_Need]) -> list[Pole]:
    return list(poles(topology.within(topology.limits.with_cuts([need.cut for need in needs]))))


def _urgency(pole: Pole) -> tuple[bool, bool, float]:
    """First what no cut removes; then cuts on single legs, which decide what pairs need."""
    return pole.cut is not None, pole.cut != "pt_min", -pole.above


def _need(topology: Topology, pole: Pole) -> _Need:
    if pole.cut is None:
        raise InputError(f"the process diverges where {pole.reason}")
    usual = min(_USUAL_GEV, float(f"{_MOST_OF_ENERGY * topology.collision.energy:.1g}"))
    value = _USUAL_DELTA_R if pole.cut == "delta_r_min" else float(f"{_CLEARANCE * pole.above:.2g}") or usual
    particles = [topology.final[leg].particle for leg in pole.legs]
    cut = Cut(pole.cut, tuple(frozenset([particle.pdg]) for particle in particles), value)
    reason = pole.reason + (f", up to {pole.above:.3g} GeV" if pole.above else "")
    return _Need(cut, " ".join(particle.name for particle in particles), reason, pole.is_finite)


def _refusal(needs: Sequence[_Need]) -> str:
    example: dict[str, dict[str, float]] = {}
    alike: dict[tuple[str, str], list[str]] = {}
    for cut, particles, reason, _ in needs:
        example.setdefault(cut.name, {})[particles] = int(cut.value) if cut.value % 1 == 0 else cut.value
        alike.setdefault((cut.name, reason), []).append(f"'{particles}'")
    reasons = ", ".join(
        f"{name} on {' and '.join(whom)} ({reason})" for (name, reason), whom in alike.items()
    )
    verdict = "cannot be integrated" if all(need.is_finite for need in needs) else "diverges"
    return (
        f"the process {verdict} without a cut: it needs {reasons}; "
        f"for example, add the cuts {json.dumps(example)}"
    )
