"""Finds the poles of a subprocess that its cuts leave in reach and that cannot be integrated.

By power counting, a tree-level cross section is infinite in these limits only:

- a massless boson is soft, and its emitter is an external leg;
- two external legs meet in a vertex with a massless propagator, and are collinear;
- a massless boson is exchanged in elastic scattering through no angle;
- a propagator without a width passes through its mass shell.

A massless propagator with three or more legs on each side does reach its pole when those on one side are all
collinear. That is integrable, unless a pair among them is singular in its own right.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.generation.forward import forward_peaks, resolved_threshold
from sigmakin.generation.topology import Line, Propagator, Topology, members
from sigmakin.model.model import FERMION

NARROWEST = 1e-12  # of s; rounding in the momenta would distort a peak that is narrower in an invariant

_PHOTON, _NEUTRINOS = 22, (12, 14, 16)
_NARROWEST_EXCHANGE = 1e-3  # Γ/M; the grid of an angle would step over a narrower peak in t
_LIGHT = 5.0  # GeV; the leptons, and the quarks up to the bottom
_PION_MASS = 0.135  # GeV
_ANGLES = 257  # at which the decay of an unstable beam is tried against the cuts


class Pole(NamedTuple):
    reason: str
    cut: str | None = None  # one that removes it; None if only a neutrino could be cut on, or nothing
    legs: tuple[int, ...] = ()
    above: float = 0.0  # GeV; what the cut must exceed
    is_finite: bool = False  # in exact arithmetic, or with a gauge-invariant treatment of widths


def poles(topology: Topology) -> Iterator[Pole]:
    for propagator in topology.propagators:
        if propagator.exchanged:
            for beam in (0, 1):
                yield from _beam_emission(topology, propagator, beam)
                yield from _beam_decay(topology, propagator, beam)
        else:
            yield from _final_emission(topology, propagator)
            yield from _resonance(topology, propagator)
    yield from _forward_scattering(topology)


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
    elif not limits.delta_r_min[own[0], own[1]]:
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
    if legs == topology.everything:
        on_shell = not line.width and line.mass == energy
    else:
        narrow = line.mass * line.width < NARROWEST * energy**2
        on_shell = narrow and topology.lightest(legs) < line.mass < topology.heaviest(legs)
    if not on_shell or _is_below_hadrons(line.mass, [topology.final[leg] for leg in members(legs)]):
        return
    name, products = line.particle.name, " ".join(topology.names(legs))
    visible = _visible(topology, members(legs)) if legs != topology.everything else []
    if line.particle.spin == FERMION and legs.bit_count() > 2 and len(visible) > 1 and line.mass < _LIGHT:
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
    """An unstable beam decays, and one of its products hits the other beam as a real particle.

    Only the size of the beams limits such a cross section (Melnikov and Serbo, hep-ph/9601221).
    """
    line, sides = topology.lines[exchange.pdg], topology.sides(exchange)
    side, mass = sides[beam], topology.collision.masses[beam]
    own = members(side)
    products = [line, *(topology.final[leg] for leg in own)]
    if mass <= topology.lightest(side) + line.mass or _is_below_hadrons(mass, products):
        return
    if topology.width(exchange) > _NARROWEST_EXCHANGE * line.mass:
        return
    # No product of the decay can have more transverse momentum than it has in the beam's rest frame.
    reach = {
        leg: _breakup(mass, topology.final[leg].mass, line.mass + _lightest_without(topology, side, leg))
        for leg in own
    }
    if any(topology.limits.pt_min[leg] >= reach[leg] for leg in own):
        return
    across = _on_shell_transverse_momenta(topology, line, beam, side)
    if not across.size:
        return
    if len(topology.final) == 2:
        reach = dict.fromkeys((own[0], 1 - own[0]), float(across.max()))
    reason = (
        f"the unstable beam can decay to {' '.join(topology.names(side))} and a real {line.particle.name}"
    )
    if visible := _visible(topology, list(reach)):
        yield Pole(reason, "pt_min", (visible[0],), reach[visible[0]])
    else:
        yield _pole(topology, reason, "pt_min", own)


def _on_shell_transverse_momenta(topology: Topology, line: Line, beam: int, side: int) -> np.ndarray:
    """Of the side, at those angles of the beam's decay that the other side's mass and the cuts allow.

    The side is taken at its lightest, which gives the widest range.
    """
    collision, limits, rest = topology.collision, topology.limits, topology.everything ^ side
    mass, other_mass, side_mass = collision.masses[beam], collision.masses[1 - beam], topology.lightest(side)
    size = _breakup(mass, side_mass, line.mass)
    # In the decaying beam's rest frame, the rest's squared mass is linear in the cosine of the decay angle.
    other_energy = (collision.energy**2 - mass**2 - other_mass**2) / (2 * mass)
    middle = line.mass**2 + other_mass**2 + 2 * math.hypot(size, line.mass) * other_energy
    slope = 2 * size * math.sqrt(other_energy**2 - other_mass**2)
    lightest = topology.lightest(rest)
    heaviest = topology.heaviest(rest) if rest.bit_count() > 1 else lightest
    lowest, highest = max((lightest**2 - middle) / slope, -1), min((heaviest**2 - middle) / slope, 1)
    if lowest > highest:
        return np.empty(0)
    cosines = np.linspace(lowest, highest, _ANGLES)
    across = size * np.sqrt(1 - cosines**2)
    energy, momentum = abs(collision.beams[beam, [0, 3]])
    along = (momentum * math.hypot(size, side_mass) - energy * size * cosines) / mass
    with np.errstate(divide="ignore", invalid="ignore"):
        eta = np.nan_to_num(abs(np.arcsinh(along / across)))
    passes = np.ones(_ANGLES, bool)
    for legs in (side, rest):
        if legs.bit_count() == 1:
            leg = members(legs)[0]
            passes &= (across >= limits.pt_min[leg]) & (eta <= limits.eta_max[leg])
            passes &= across.min() <= limits.pt_max[leg]
    return across[passes]


def _is_below_hadrons(mass: float, products: Sequence[Line]) -> bool:
    """Massless quarks would let an electron decay. That pole is an artefact, and too weak to be drawn."""
    return mass < _PION_MASS and any(product.particle.color != 1 for product in products)


def _lightest_without(topology: Topology, legs: int, leg: int) -> float:
    return topology.lightest(legs ^ 1 << leg) if legs != 1 << leg else 0.0


def _breakup(mass: float, first: float, second: float) -> float:
    """The momentum of either product of a two-body decay."""
    return math.sqrt(max(mass**2 - (first + second) ** 2, 0) * (mass**2 - (first - second) ** 2)) / (2 * mass)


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
