"""What the kernel of jets must know of each subprocess."""

from typing import Any, NamedTuple

import numpy as np

from sigmakin.generation.curves import COLUMNS, SPECTRUM_INTERVALS, broad_spectrum
from sigmakin.generation.integral import Integral, once_for_each_integral
from sigmakin.generation.jet_layout import JetLayout
from sigmakin.generation.topology import Topology
from sigmakin.model.model import is_fermion

# A jet is a gluon (0), or a quark (1), plus 1 if it can be the first beam's own, plus 2 if the second's.
JET_KINDS = 5

_VALENCE = {2: 1.0, 1: 0.6, 21: 0.0, 22: 0.0}  # how hard a density is; the sea's is softer still
_SEA = -0.3


class LegRow(NamedTuple):
    """The columns of a final leg: numbers on the host, traced values in the kernel."""

    mass: Any
    pt_min: Any
    pt_max: Any
    rapidity_max: Any
    kind: Any
    partners: Any  # a bit for each leg with which it can come from one propagator
    delta_r_min: Any  # from any other jet
    mass_min: Any  # with any other jet


class ClusterRow(NamedTuple):
    """The columns of each set of legs that decays."""

    lightest: Any
    span: Any
    spectrum: Any


class BeamRow(NamedTuple):
    """What the networks are told of an incoming parton."""

    is_boson: Any
    hardness: Any
    sign: Any


@once_for_each_integral
def jet_tables(integral: Integral) -> dict[str, np.ndarray]:
    layout, collider = integral.layout, integral.conditions.collider
    assert layout and collider
    spectra = [np.zeros((SPECTRUM_INTERVALS, COLUMNS))]
    numbers: dict[object, int] = {}

    def cluster(topology: Topology, legs: int) -> ClusterRow:
        lightest = topology.least_energy if legs == topology.everything else topology.lightest(legs)
        key = lightest, topology.heaviest(legs), tuple(topology.resonances(legs))
        if key not in numbers:
            numbers[key] = len(spectra)
            spectra.append(broad_spectrum(topology, legs, lightest))
        return ClusterRow(lightest, topology.heaviest(legs) - lightest, numbers[key])

    def beam(side: int, pdg: int) -> BeamRow:
        own = pdg if pdg > 20 or (collider.beams[side].particle or 0) > 0 else -pdg
        return BeamRow(pdg > 20, _VALENCE.get(own, _SEA), 0 if pdg > 20 else np.sign(pdg))

    clusters = [[cluster(each, one | other) for one, other in layout.decays] for each in integral.topologies]
    return {
        "jet_collider": np.array([integral.collision.energy, collider.rapidity(integral.collision.masses)]),
        "jet_beams": np.array(
            [[beam(*each) for each in enumerate(own)] for own in integral.initial_states], float
        ),
        "jet_legs": np.array([_legs(topology, layout) for topology in integral.topologies], float),
        "jet_clusters": np.array(clusters if layout.decays else [0], float),
        "beam_masses": np.array([topology.collision.masses for topology in integral.topologies]),
        "spectra": np.array(spectra),
    }


def _legs(topology: Topology, layout: JetLayout) -> list[LegRow]:
    limits, rows = topology.limits, []
    pairs = {legs for legs, exchanged, _ in topology.propagators if not exchanged and legs.bit_count() == 2}
    bosons = {
        legs
        for legs, exchanged, pdg in topology.propagators
        if exchanged and not is_fermion(topology.lines[pdg].particle.spin)
    }
    for leg, line in enumerate(topology.final):
        bit, others = 1 << leg, [other for other in layout.jets if other != leg]
        kind = 1 + (topology.everything ^ bit in bosons) + 2 * (bit in bosons)
        separations = np.maximum(limits.delta_r_min[leg, others], limits.separation_min[leg, others])
        rows.append(
            LegRow(
                line.mass,
                limits.pt_min[leg],
                limits.pt_max[leg],
                min(limits.eta_max[leg], limits.rapidity_max[leg]),  # |η| is never below |y|
                kind if is_fermion(line.particle.spin) else 0,
                sum(pair ^ bit for pair in pairs if pair & bit),
                min(separations, default=0.0),
                min(limits.mass_min[leg, others], default=0.0),
            )
        )
    return rows
