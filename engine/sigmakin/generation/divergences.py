"""Refuses a process whose cross section is infinite within its cuts, and names the cuts that it needs."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sigmakin.errors import InputError
from sigmakin.generation.collision import Collision
from sigmakin.generation.topology import Line, Propagator, Topology, members
from sigmakin.model.model import VECTOR

_NARROWEST = 1e-12  # of s; rounding in the momenta would distort a peak that is narrower in an invariant
_EXAMPLES = {"pt_min": 20, "delta_r_min": 0.4, "mass_min": 20}


class Need(NamedTuple):
    cut: str
    particles: str
    reason: str


def require_finite(topologies: Sequence[Topology]) -> None:
    needs: dict[tuple[str, str], Need] = {}
    for topology in topologies:
        for propagator in topology.propagators:
            _require_width(topology, propagator)
            for need in (_exchange if propagator.exchanged else _splitting)(topology, propagator):
                needs.setdefault((need.cut, need.particles), need)
    if needs:
        example: dict[str, dict[str, float]] = {}
        for cut, particles in needs:
            example.setdefault(cut, {})[particles] = _EXAMPLES[cut]
        reasons = [f"{cut} on '{particles}' ({reason})" for cut, particles, reason in needs.values()]
        raise InputError(
            f"the process diverges without a cut: it needs {', '.join(reasons)}; "
            f"for example, add the cuts {json.dumps(example)}"
        )


def _require_width(topology: Topology, propagator: Propagator) -> None:
    line, legs = topology.lines[propagator.pdg], propagator.legs
    if propagator.exchanged or legs == topology.everything:
        return
    narrow = line.mass * line.width < _NARROWEST * topology.collision.energy**2
    if narrow and topology.lightest(legs) < line.mass < topology.heaviest(legs):
        name = line.particle.name
        raise InputError(
            f"the process diverges where {' '.join(topology.names(legs))} have the mass of {name}, "
            f"{line.mass:g} GeV, whose width of {line.width:g} GeV is too small to integrate over; "
            f"give it a width, make it a final particle, exclude it with '/ {name}', "
            "or cut it away with mass_min or mass_max"
        )


def _splitting(topology: Topology, propagator: Propagator) -> Iterator[Need]:
    """An s-channel propagator reaches its pole when a gauge boson is soft, or massless legs are collinear."""
    line, legs, limits = topology.lines[propagator.pdg], propagator.legs, topology.limits
    if legs == topology.everything or topology.lightest(legs) != line.mass:
        return
    own = members(legs)
    if len(own) == 2:
        yield from (need for leg in own for need in _soft(topology, leg))
    # A gauge boson that could be soft is refused for that.
    hard = (limits.pt_min > 0) | [_is_gauge_boson(leg) for leg in topology.final]
    if line.mass or any(limits.delta_r_min[i, j] and hard[[i, j]].any() for i, j in topology.pairs(legs)):
        return
    # A larger set is safe once a pair within it is, and such a pair is named in its own right.
    if any(
        other.legs != legs and other.legs & legs == other.legs for other in _massless_splittings(topology)
    ):
        return
    names = topology.names(legs)
    cut = "delta_r_min" if hard[own[:2]].any() else "mass_min"
    yield Need(cut, " ".join(names[:2]), "they can be collinear")


def _massless_splittings(topology: Topology) -> Iterator[Propagator]:
    return (p for p in topology.propagators if not p.exchanged and not topology.lines[p.pdg].mass)


def _exchange(topology: Topology, propagator: Propagator) -> Iterator[Need]:
    """A t-channel propagator reaches its pole when a beam radiates softly, or scatters through no angle."""
    line, limits, collision = topology.lines[propagator.pdg], topology.limits, topology.collision
    sides = topology.everything ^ propagator.legs, propagator.legs
    for side, beam in zip(sides, collision.masses, strict=True):
        if side.bit_count() == 1 and line.mass == beam:
            yield from _soft(topology, members(side)[0])
    masses = [topology.lightest(side) for side in sides]
    if line.width or line.mass**2 - _largest_transfer(collision, masses) > _NARROWEST * collision.energy**2:
        return
    off_axis = (limits.pt_min > 0) | (limits.eta_max < math.inf)
    if any(side.bit_count() == 1 and limits.pt_min[members(side)[0]] for side in sides):
        return
    if len(topology.final) == 2 and off_axis.any():
        return
    # A side that can be as light as its beam reaches the pole whatever the other side does.
    margin = math.sqrt(_NARROWEST) * collision.energy
    light = [
        side
        for side, mass, beam in zip(sides, masses, collision.masses, strict=True)
        if mass <= beam + margin
    ]
    for own in map(members, light or sides):
        if not off_axis[own].any():
            bosons = [leg for leg in own if _is_gauge_boson(topology.final[leg])]
            yield Need("pt_min", topology.final[(bosons or own)[0]].particle.name, "it can run along a beam")


def _largest_transfer(collision: Collision, masses: Sequence[float]) -> float:
    """Mandelstam t when the beams turn into bodies of these masses without deflection."""
    transfer = collision.beams[0] - Collision(collision.energy, tuple(masses)).beams[0]
    return float(transfer[0] ** 2 - transfer[3] ** 2)


def _soft(topology: Topology, leg: int) -> Iterator[Need]:
    """Asked only of a leg whose emitter keeps its mass."""
    line, limits = topology.final[leg], topology.limits
    hard = limits.pt_min[leg] or any(limits.mass_min[leg] > [other.mass for other in topology.final])
    rest = topology.everything ^ 1 << leg
    if (
        _is_gauge_boson(line)
        and not hard
        and topology.heaviest(rest) == topology.collision.energy
        and rest.bit_count() > 1
    ):
        yield Need("pt_min", line.particle.name, "it can be soft")


def _is_gauge_boson(line: Line) -> bool:
    return line.particle.spin == VECTOR and not line.mass
