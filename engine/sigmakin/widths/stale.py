"""Warns of the widths and decay tables that were left as they were when other parameters changed."""

import functools
from collections.abc import Iterator

from sigmakin.errors import InputError
from sigmakin.model.inputs import AUTO, Choice, ParameterSettings, listing
from sigmakin.model.model import ParameterPoint, Particle
from sigmakin.model.restricted import Model
from sigmakin.widths.tables import two_body_decays

TOLERATED_RATIO = 1.05  # of two widths that should be equal; higher orders are as large


def stale_values(model: Model, choice: Choice, point: ParameterPoint) -> Iterator[str]:
    """A value is compared with where it came from: the card before `parameters`, or the model's defaults."""
    before, defaults = (_earlier(model, each, point) for each in (choice.before, model.choose().values))
    particles = [p for p in model.interactions.particles.values() if p.pdg >= p.anti]
    for particle in particles:
        if choice.values.get(particle.width or "") is not None:
            warnings = (
                _stale_width(model, particle, earlier, point) for earlier in (before, defaults) if earlier
            )
            if warning := next(filter(None, warnings), None):
                yield warning
    if before and before is not point and point.card:
        given = point.card.decay_rows()
        affected = _affected(model, before, point) - point.decay_tables.keys()
        if stale := [p for p in particles if p.pdg in given and p.pdg in affected]:
            example = f", as in {stale[0].width}={AUTO}," if stale[0].width else ""
            yield (
                f"the param card's branching ratios of {listing(p.name for p in stale)} are kept, although "
                f"masses or couplings in these decays were changed after the card; make a width "
                f"{AUTO}{example} to compute its table again"
            )


def _earlier(model: Model, settings: ParameterSettings, point: ParameterPoint) -> ParameterPoint | None:
    values = {name: point.external[name] if value is None else value for name, value in settings.items()}
    return point if values == point.external else _derived(model, tuple(values.items()))


@functools.lru_cache(maxsize=32)
def _derived(model: Model, values: tuple[tuple[str, float], ...]) -> ParameterPoint | None:
    try:
        return model.derive(dict(values))
    except InputError:  # `parameters` may have mended a card that gives no point
        return None


def _stale_width(
    model: Model, particle: Particle, earlier: ParameterPoint, point: ParameterPoint
) -> str | None:
    width = point.external[particle.width or ""]
    old_mass, mass = (abs(each.masses.get(particle.mass or "", 0.0)) for each in (earlier, point))
    if not width or width != earlier.external[particle.width or ""] or mass == old_mass:
        return None
    try:
        old, new = (sum(two_body_decays(model, each, particle.pdg).values()) for each in (earlier, point))
    except InputError:
        old = new = 0.0
    if not old and not new:  # a width grows at least as fast as the mass
        old, new = old_mass, mass
    if max(old, new) <= TOLERATED_RATIO * min(old, new):
        return None
    return (
        f"{particle.mass} is {mass:.7g} GeV, but {particle.width} is still {width:.7g} GeV, the width at "
        f"{old_mass:.7g} GeV; set {particle.width}={AUTO}, or give the new width"
    )


def _affected(model: Model, earlier: ParameterPoint, point: ParameterPoint) -> set[int]:
    """The particles that meet a changed coupling or mass at some vertex, or in their decay table."""
    particles = model.interactions.particles
    moved = {pdg for pdg, p in particles.items() if p.mass and point.masses[p.mass] != earlier.masses[p.mass]}
    changed = {name for name, value in point.couplings.items() if value != earlier.couplings[name]}
    affected = moved | {
        abs(pdg)
        for vertex in model.interactions.vertices
        if any(term.coupling in changed for term in vertex.terms)
        for pdg in vertex.particles
    }
    codes = set(map(str, moved))
    tables = point.card.decay_rows() if point.card else {}
    return affected | {pdg for pdg, rows in tables.items() if any(codes & set(r.words[2:]) for r in rows)}
