"""Beam particles that scatter through a tiny angle, by emitting an almost real photon or gluon.

A beam of mass m that gives up the share x of its energy has |t| ≥ m² x² (Budnev et al., Phys. Rep. 15, 181).
Such a peak is finite, but in two-photon processes it lies twenty orders of magnitude below s.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.generation.topology import Line, Propagator, Topology
from sigmakin.process.currents import members

# The rounding error that the amplitude may have at the very tip of a peak, relative to its value. At these
# limits it moves two-photon muon pairs by under 0.2%. The second is for momenta put back on shell.
_MOST_NOISE, _MOST_NOISE_ON_SHELL = 0.1, 2.0


class ForwardPeak(NamedTuple):
    beam: int
    leg: int  # the beam particle after it has scattered
    exchange: Propagator
    rest: int  # all other final legs, which the boson makes with the other beam
    threshold: float  # the mass of the rest from which the diagrams matter
    energy_share: float  # x at that threshold; 0 for elastic scattering
    least_transfer: float  # √|t| at that threshold
    unmatched_width: float  # see `_unmatched_width`


def forward_peaks(topology: Topology) -> Iterator[ForwardPeak]:
    """Those of massive beams that the cuts leave in."""
    collision = topology.collision
    for exchange in topology.propagators:
        if not exchange.exchanged or topology.lines[exchange.pdg].mass:
            continue
        for beam, side in enumerate(topology.sides(exchange)):
            leg, mass = members(side)[0], collision.masses[beam]
            if side == 1 << leg and 0 < mass == topology.final[leg].mass and topology.can_follow_beam(leg):
                yield _peak(topology, exchange, beam, leg)


def resolved_threshold(topology: Topology, peak: ForwardPeak, both_scatter: bool) -> float:
    """The least threshold at which rounding leaves the peak intact; a higher one means a larger x."""
    is_single = topology.arithmetic.single_precision
    rounding = float(np.finfo(np.float32 if is_single else np.float64).epsneg)
    if is_single and topology.collision.masses[peak.beam] ** 2 < rounding * topology.collision.energy**2:
        return math.inf  # the beam's current loses its mass term, whatever x is
    noise = rounding / peak.energy_share * peak.threshold / peak.least_transfer
    allowed = _MOST_NOISE_ON_SHELL if both_scatter and not is_single else _MOST_NOISE
    return peak.threshold * math.cbrt(noise / allowed)


def _peak(topology: Topology, exchange: Propagator, beam: int, leg: int) -> ForwardPeak:
    collision, rest = topology.collision, topology.everything ^ 1 << leg
    trees = [tree for tree in topology.trees if exchange in tree]
    # Far below the mass of its heaviest propagator, a diagram is a contact interaction and dies out.
    heavy = min(max(topology.lines[propagator.pdg].mass for propagator in tree) for tree in trees)
    lightest = topology.lightest_along_beam(rest)
    threshold = lightest if rest.bit_count() == 1 else max(lightest, min(heavy, topology.heaviest(rest) / 2))
    share = abs(threshold**2 - collision.masses[1 - beam] ** 2) / collision.energy**2
    width = _unmatched_width(topology, trees)
    return ForwardPeak(beam, leg, exchange, rest, threshold, share, share * collision.masses[beam], width)


def _unmatched_width(topology: Topology, trees: Sequence[frozenset[Propagator]]) -> float:
    """The largest width that a charged particle has on one side of the boson's vertex and not on the other.

    A fixed width keeps gauge invariance if all lines of that particle have it. External legs have none, nor
    may t-channels, and a decay chain, whose resonance is in every diagram, leaves out the other side.
    """
    external = {*topology.collision.masses, *(leg.mass for leg in topology.final)}
    in_every_diagram = frozenset.intersection(*topology.trees)
    width = 0.0
    for propagator in frozenset().union(*trees):
        line = topology.lines[propagator.pdg]
        is_unmatched = line.mass in external or propagator in in_every_diagram
        if _may_be_charged(line) and (is_unmatched or topology.arithmetic.zero_tchannel_width):
            width = max(width, topology.width(propagator))
    return width


def _may_be_charged(line: Line) -> bool:
    return line.particle.pdg != line.particle.anti or line.particle.color != 1
