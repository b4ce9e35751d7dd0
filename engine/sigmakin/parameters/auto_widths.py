"""Finds the Auto widths that change with some parameters, which no polynomial or gradient follows."""

import random
from collections.abc import Sequence

from sigmakin.errors import InputError
from sigmakin.parameters.subject import Subject

_NUDGE = 0.01  # relative, or absolute for a parameter that is 0


def moved_widths(subject: Subject, names: Sequence[str], widths: list[str], nearby: bool) -> list[str]:
    """Those of the widths that change: `nearby` the bridge's point, or else perhaps anywhere."""
    own, generator = subject.point, random.Random(0)
    values = ((name, own.external[name]) for name in names)
    try:
        moved = subject.changed_point(
            {n: x + (x or 1) * _NUDGE * generator.uniform(0.5, 1) for n, x in values}
        )
    except InputError:
        return widths
    interactions = subject.resolved.model.interactions
    affected = {pdg for pdg, table in own.decay_tables.items() if moved.decay_tables[pdg] != table}
    if not nearby:
        # Far away, decays count that are closed here, or so rare that they are left out.
        masses = {particle.mass for particle in interactions.particles.values() if particle.mass}
        if any(moved.masses[name] != own.masses[name] for name in masses):
            return widths
        for vertex in interactions.vertices:
            if any(moved.couplings[term.coupling] != own.couplings[term.coupling] for term in vertex.terms):
                affected.update(vertex.particles)
    changed = {interactions.particles[pdg].width for pdg in affected}
    return [width for width in widths if width in changed]
