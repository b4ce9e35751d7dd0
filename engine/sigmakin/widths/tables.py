"""A particle's decay table, with the conventions of MadGraph's `compute_widths`."""

import math
from typing import NamedTuple

from sigmakin.errors import ProcessError
from sigmakin.model.model import VECTOR, DecayTable, ParameterPoint, Particle
from sigmakin.model.restricted import Model
from sigmakin.widths.channels import DecayChannel, DecayChannels
from sigmakin.widths.diagrams import DecayProducts, Theory
from sigmakin.widths.quadrature import ESTIMATE, MOST_PRODUCTS, partial_width
from sigmakin.widths.strong_coupling import running_alpha_s

PRECISION = 0.0025  # decays into more particles count if together they add this share; MadGraph's default
SMALLEST_SHARE = 1e-4  # of one such decay, to be listed
QCD_SCALE = 0.1  # GeV; a coloured particle hadronises before a slower decay, and MadGraph leaves those out
HADRONIC_ENERGY = 1.5  # GeV; a decay that releases less gives single hadrons, and not quarks
# A vector lighter than this share of its parent grows with energy unless all its diagrams cancel. A warning
# comes when decays with only some of them make up the second share of the width.
_LIGHT_VECTOR, _GAUGE_DEPENDENT_SHARE = 0.2, 0.05
_ROUND_OFF = 1e-24  # the share of a width that a vanishing amplitude may leave


class Decays(NamedTuple):
    table: DecayTable  # the largest partial width first
    warnings: tuple[str, ...]


class _AtMass(Theory):
    """With α_s at the decaying particle's mass. Propagators that lack a width get their two-body one."""

    def __init__(self, model: Model, point: ParameterPoint, parent: int, unknown: frozenset[str]) -> None:
        mass = abs(point.masses.get(model.interactions.particles[parent].mass or "", 0.0))
        super().__init__(model, point, running_alpha_s(point.alpha_s, mass))
        self._unknown = unknown
        self._widths: dict[int, float] = {}

    def width(self, particle: Particle) -> float:
        if (given := super().width(particle)) and particle.width not in self._unknown:
            return given
        code = abs(particle.pdg)
        if code not in self._widths:
            self._widths[code] = sum(two_body_decays(self._model, self._point, particle.pdg).values())
        return self._widths[code]


def two_body_decays(model: Model, point: ParameterPoint, parent: int) -> dict[DecayProducts, float]:
    theory = _AtMass(model, point, parent, frozenset())
    return _two_body(theory, parent, DecayChannels(theory, parent))


def _two_body(theory: Theory, parent: int, channels: DecayChannels) -> dict[DecayProducts, float]:
    return {
        c.products: partial_width(theory, parent, c.products, c.diagrams) for c in channels.with_products(2)
    }


def decay_table(model: Model, point: ParameterPoint, parent: int, unknown: frozenset[str]) -> Decays:
    """`unknown` names the widths whose values in `point` mean nothing yet."""
    particle = model.interactions.particles[parent]
    if particle.unsupported:
        raise ProcessError(f"{particle.unsupported} is not supported")
    theory = _AtMass(model, point, parent, unknown)
    channels = DecayChannels(theory, parent)
    if parent not in channels.unstable:
        return Decays({}, ())
    widths = _two_body(theory, parent, channels)
    partial = []
    for count in range(3, MOST_PRODUCTS + 1):
        known = sum(widths.values())
        found = list(channels.with_products(count, PRECISION * known))
        widths |= _many_body(theory, parent, found, known)
        partial += [channel.products for channel in found if channel.is_partial]
    total = sum(widths.values())
    if not widths:
        raise ProcessError(f"it decays, but not into {MOST_PRODUCTS} particles or fewer")
    if not math.isfinite(total):
        raise ProcessError("the result is not finite, as when α_s has its Landau pole above the mass")
    ranked = sorted(widths.items(), key=lambda item: (-float(f"{item[1]:.6e}"), item[0]))
    table = {products[::-1]: width for products, width in ranked if width > _ROUND_OFF * total}
    kept, warnings = _without_slow_decays(particle, table)
    warnings += _hadronic_warning(theory, parent, kept) + _gauge_warning(theory, parent, kept, partial)
    return Decays(kept, warnings)


def _many_body(
    theory: Theory, parent: int, found: list[DecayChannel], known: float
) -> dict[DecayProducts, float]:
    """The widths of these decays, if together they matter beside the width that is `known`."""
    leading = {
        c.products: partial_width(theory, parent, c.products, c.leading, ESTIMATE) for c in found if c.leading
    }
    added = sum(leading.values())
    if added < PRECISION * known:
        return {}
    widths = {}
    for products, diagrams, first, _ in found:
        is_estimated = len(first) == len(diagrams)
        estimate = (
            leading[products] if is_estimated else partial_width(theory, parent, products, diagrams, ESTIMATE)
        )
        if not estimate < SMALLEST_SHARE * (known + added):
            widths[products] = partial_width(theory, parent, products, diagrams)
    return widths


def _hadronic_warning(theory: Theory, parent: int, table: DecayTable) -> tuple[str, ...]:
    for products, width in table.items():
        released = theory.masses[parent] - theory.threshold(products)
        is_colored = any(theory.particles[pdg].color != 1 for pdg in products)
        if is_colored and released < HADRONIC_ENERGY and width > PRECISION * sum(table.values()):
            name = theory.names([parent])
            return (
                f"the Auto width of {name} is unreliable: {name} > {theory.names(products)} releases only "
                f"{released:.3g} GeV, where hadrons take the place of quarks and gluons",
            )
    return ()


def _gauge_warning(
    theory: Theory, parent: int, table: DecayTable, partial: list[DecayProducts]
) -> tuple[str, ...]:
    light = _LIGHT_VECTOR * theory.masses[parent]
    vectors = {
        pdg for pdg, p in theory.particles.items() if p.spin == VECTOR and 0 < theory.masses[pdg] < light
    }
    doubtful, total = sum(table.get(p[::-1], 0) for p in partial if vectors & set(p)), sum(table.values())
    if doubtful <= _GAUGE_DEPENDENT_SHARE * total:
        return ()
    return (
        f"{doubtful / total:.0%} of the Auto width of {theory.names([parent])} depends on the gauge: it "
        "comes from many-body decays into a light vector, of which, as in MadGraph, only some diagrams "
        f"count. Without them the width is {total - doubtful:.7g} GeV",
    )


def _without_slow_decays(particle: Particle, table: DecayTable) -> Decays:
    """Where MadGraph would leave no decay at all, and so make the particle stable, all are kept."""
    if particle.color == 1:
        return Decays(table, ())
    kept = {products: width for products, width in table.items() if width >= QCD_SCALE}
    whole, rest = sum(table.values()), sum(kept.values())
    if not kept:
        warning = (
            f"the Auto width of {particle.name} is {whole:.7g} GeV, and each of its decays is slower than "
            f"hadronisation; MadGraph would give 0, which {particle.width}=0 does too"
        )
        return Decays(table, (warning,) if table else ())
    warning = (
        f"the Auto width of {particle.name} is {rest:.7g} GeV: as in MadGraph, a coloured particle's partial "
        f"widths below {QCD_SCALE} GeV are left out. To count them, set {particle.width}={whole:.7g}"
    )
    return Decays(kept, (warning,) if rest < (1 - PRECISION) * whole else ())
