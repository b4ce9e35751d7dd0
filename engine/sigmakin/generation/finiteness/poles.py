"""Finds the poles of a subprocess that its cuts leave in reach and that cannot be integrated.

By power counting, a tree-level cross section is infinite in these limits only:

- a massless boson is soft, and its emitter is an external leg;
- two external legs meet in a vertex with a massless propagator, and are collinear;
- a massless boson is exchanged in elastic scattering through no angle;
- the energy varies, and the whole collision can be soft;
- a propagator without a width passes through its mass shell.

A massless propagator with three or more external legs on each side does reach its pole when those on one side
are all collinear. That is integrable, unless a pair among them is singular in its own right.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sigmakin.generation.finiteness.unstable_beams import is_below_hadrons, reach_on_shell
from sigmakin.generation.forward import forward_peaks, resolved_threshold
from sigmakin.generation.topology import Line, Propagator, Topology
from sigmakin.model.model import is_fermion
from sigmakin.process.currents import members

NARROWEST = 1e-12  # of s; rounding in the momenta would distort a peak that is narrower in an invariant

_PHOTON, _NEUTRINOS = 22, (12, 14, 16)
_LIGHT = 5.0  # GeV; the leptons, and the quarks up to the bottom


class Pole(NamedTuple):
    reason: str
    cut: str | None = None  # one that removes it; None if only a neutrino could be cut on, or nothing
    legs: tuple[int, ...] = ()
    above: float = 0.0  # GeV; what the cut must exceed
    is_finite: bool = False  # in exact arithmetic, or with a gauge-invariant treatment of widths


def poles(topology: Topology) -> Iterator[Pole]:
    for pole in _all_poles(topology):
        partons = [topology.final[leg].particle.color != 1 for leg in pole.legs]
        if not (topology.limits.merging_scale and partons and all(partons) and not pole.above):
            yield pole


def _all_poles(topology: Topology) -> Iterator[Pole]:
    for propagator in topology.propagators:
        if propagator.exchanged:
            for beam in (0, 1):
                yield from _beam_emission(topology, propagator, beam)
                yield from _beam_decay(topology, propagator, beam)
        else:
            yield from _final_emission(topology, propagator)
            yield from _resonance(topology, propagator)
    yield from _forward_scattering(topology)
    yield from _soft_collision(topology)


def _soft_collision(topology: Topology) -> Iterator[Pole]:
    """A diagram without any mass grows as 1 / ŝ. With two final legs, a diagram has one propagator."""
    if topology.collision.varies and _is_massless(topology, topology.least_energy):
        massless = [_is_massless(topology, topology.lines[each.pdg].mass) for each in topology.propagators]
        if (any if len(topology.final) == 2 else all)(massless) and not topology.limits.energy_min.any():
            visible = _visible(topology, members(topology.everything))
            yield _pole(topology, "the whole collision can be soft", "pt_min", visible[:1] or [0])


def _final_emission(topology: Topology, propagator: Propagator) -> Iterator[Pole]:
    line, own = topology.lines[propagator.pdg], members(propagator.legs)
    rest = members(topology.everything ^ propagator.legs)
    if len(rest) == 1 and topology.collision.masses == (line.mass,):  # the decaying particle radiates
        yield from _soft(topology, rest[0])
    if len(own) != 2 or not rest:
        return
    for leg, emitter in (own, own[::-1]):
        if topology.final[emitter].mass == line.mass:
            yield from _soft(topology, leg)
    vertex = [line, *(topology.final[leg] for leg in own)]
    if not _is_massless(topology, line.mass, topology.lightest(propagator.legs)) or _is_dipole(vertex):
        return
    limits, masses = topology.limits, [each.mass for each in vertex]
    # A boson that can be soft, or follow a beam, is refused for that.
    is_hard = any(limits.pt_min[leg] or topology.final[leg].is_massless_boson for leg in own)
    # ΔR does not part two legs that are soft together, or that follow a beam together.
    follow_beam = len(topology.collision.masses) == 2 and all(map(topology.can_follow_beam, own))
    if not is_hard and (follow_beam or topology.can_be_soft(propagator.legs)):
        yield _unresolved(_pole(topology, "they can be collinear", "mass_min", own), masses)
    elif not limits.are_separated(*own):
        cut = "delta_r_min" if is_hard else "mass_min"
        yield _unresolved(_pole(topology, "they can be collinear", cut, own), masses)


def _beam_emission(topology: Topology, exchange: Propagator, beam: int) -> Iterator[Pole]:
    side = members(topology.sides(exchange)[beam])
    if len(side) != 1:
        return
    line, leg, mass = topology.lines[exchange.pdg], topology.final[side[0]], topology.collision.masses[beam]
    if line.mass == mass:
        yield from _soft(topology, side[0])
    if mass == leg.mass > 0 and not line.mass:
        return  # see `_forward_scattering`
    # If the beam keeps its mass, t comes close to 0 however heavy it is.
    scales = (line.mass,) if mass == leg.mass else (line.mass, leg.mass, mass)
    if _is_massless(topology, *scales) and topology.can_follow_beam(side[0]) and not _is_dipole([line, leg]):
        yield _unresolved(_off_axis(topology, "it can run along a beam", side[0]), scales)


def _forward_scattering(topology: Topology) -> Iterator[Pole]:
    """Gauge invariance cancels the diagrams of a forward peak down to √|t| / threshold of their size.

    Whatever spoils it must be smaller still: the width of a charged particle, or rounding.
    """
    peaks = list(forward_peaks(topology))
    for peak in peaks:
        on_axis = _off_axis(topology, "it can run along a beam", peak.leg)
        if not peak.energy_share:
            yield on_axis
            continue
        precision = "single" if topology.arithmetic.single_precision else "double"
        too_narrow = f"in a peak that is finite but too narrow for {precision} precision"
        made = sorted(_visible(topology, members(peak.rest)), key=lambda leg: -topology.final[leg].mass)
        least = resolved_threshold(topology, peak, both_scatter=len({each.beam for each in peaks}) == 2)
        if peak.unmatched_width > peak.least_transfer:
            spoilt = "where the fixed width of a charged particle spoils gauge invariance"
            yield on_axis._replace(reason=f"{on_axis.reason}, {spoilt}", is_finite=True)
        elif least > peak.threshold and len(made) > 2 and least < topology.heaviest(peak.rest) / 2:
            yield Pole(f"light pairs lie {too_narrow}", "mass_min", tuple(sorted(made[:2])), least, True)
        elif least > peak.threshold:
            yield on_axis._replace(reason=f"{on_axis.reason}, {too_narrow}", is_finite=True)


def _soft(topology: Topology, leg: int) -> Iterator[Pole]:
    """Asked only of a leg whose emitter keeps its mass."""
    if topology.final[leg].is_massless_boson and topology.can_be_soft(1 << leg):
        yield Pole("it can be soft", "pt_min", (leg,))


def _resonance(topology: Topology, propagator: Propagator) -> Iterator[Pole]:
    line, legs, energy = topology.lines[propagator.pdg], propagator.legs, topology.collision.energy
    is_fixed = legs == topology.everything and not topology.collision.varies
    if is_fixed:
        on_shell = not line.width and line.mass == energy
    else:
        narrow = line.mass * line.width < NARROWEST * energy**2
        on_shell = narrow and topology.lightest(legs) < line.mass < topology.heaviest(legs)
    if not on_shell or is_below_hadrons(line.mass, [topology.final[leg] for leg in members(legs)]):
        return
    name, products = line.particle.name, " ".join(topology.names(legs))
    visible = _visible(topology, members(legs)) if not is_fixed else []
    if is_fermion(line.particle.spin) and legs.bit_count() > 2 and len(visible) > 1 and line.mass < _LIGHT:
        # The weak decay of a light fermion is rarely what the user is after, and a small cut removes it.
        yield Pole(f"{products} can come from a real {name}", "mass_min", tuple(visible[-2:]), line.mass)
        return
    cures = ["give it a width", "make it a final particle", f"exclude it with '/ {name}'"]
    cures += ["cut it away with mass_min or mass_max"] if len(visible) > 1 else []
    yield Pole(
        f"{products} have the mass of {name}, {line.mass:g} GeV, whose width of {line.width:g} GeV is too "
        f"small to integrate over; {', '.join(cures[:-1])}, or {cures[-1]}"
    )


def _beam_decay(topology: Topology, exchange: Propagator, beam: int) -> Iterator[Pole]:
    if not (reach := reach_on_shell(topology, exchange, beam)):
        return
    side, name = topology.sides(exchange)[beam], topology.lines[exchange.pdg].particle.name
    reason = f"the unstable beam can decay to {' '.join(topology.names(side))} and a real {name}"
    if visible := _visible(topology, list(reach)):
        yield Pole(reason, "pt_min", (visible[0],), reach[visible[0]])
    else:
        yield _pole(topology, reason, "pt_min", members(side))


def _is_massless(topology: Topology, *masses: float) -> bool:
    return max(masses) ** 2 < NARROWEST * topology.collision.energy**2


def _unresolved(pole: Pole, masses: Sequence[float]) -> Pole:
    """Says so if the pole is one only because these masses count as none."""
    if not any(masses):
        return pole
    reason = f"{pole.reason}, and a mass of {max(masses):g} GeV is too small to resolve at this energy"
    return pole._replace(reason=reason, is_finite=True)


def _is_dipole(vertex: Sequence[Line]) -> bool:
    """A photon couples to a neutrino through a dipole moment at most, which vanishes at the pole."""
    codes = {abs(line.particle.pdg) for line in vertex}
    return _PHOTON in codes and not codes.isdisjoint(_NEUTRINOS)


def _visible(topology: Topology, legs: Sequence[int]) -> list[int]:
    return [leg for leg in legs if abs(topology.final[leg].particle.pdg) not in _NEUTRINOS]


def _off_axis(topology: Topology, reason: str, leg: int) -> Pole:
    balancing = [1 - leg] if len(topology.final) == 2 else []
    return _pole(topology, reason, "pt_min", _visible(topology, [leg, *balancing])[:1] or [leg])


def _pole(topology: Topology, reason: str, cut: str, legs: Sequence[int]) -> Pole:
    if _visible(topology, legs) == list(legs):
        return Pole(reason, cut, tuple(legs))
    names = " ".join(topology.final[leg].particle.name for leg in legs)
    return Pole(f"{names} cannot be seen, and {reason}; exclude those diagrams, as with '/' and a particle")
