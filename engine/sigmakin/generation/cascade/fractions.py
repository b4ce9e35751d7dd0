"""The kernel that draws the fractions x of the beams' energies, ahead of a cascade.

Its variables are the depth δ = −ln(x₁ x₂), and the share of it that is the first beam's. The collision's mass
follows the spectrum of the whole final state. Radiating leptons have a pole like δ^(β − 1), and where they
alone vary, it takes the upper half of the mass's grid.
"""

from typing import Any, NamedTuple

import numpy as np

from sigmakin.beams.leptons import radiation_exponent
from sigmakin.generation.cascade.drawing import PATH_COLUMNS
from sigmakin.generation.cascade.event import CascadeEvent
from sigmakin.generation.collider.beams import Content
from sigmakin.generation.curves import GRID_INTERVALS, SPECTRUM_INTERVALS, grid_at, invert
from sigmakin.generation.event import traced_collision, uniforms
from sigmakin.generation.integral import Integral
from sigmakin.generation.kinematics import store
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Value, apply, cast, select

_DRAW = 1 << 10  # past those of any cascade
_LOW_SCALE = 0.05  # of the energy; β is taken there, since too large a β would leave the weights unbounded
_LEAST_EXPONENT = 0.02


class _Beams(NamedTuple):
    """Numbers on the host, traced values in the kernel."""

    energy: Any
    rapidity: Any
    pole_share: Any
    pole_exponent: Any
    first_exponent: Any  # of a beam's own depth: β if it radiates, 1 if it is broad, 0 if it is fixed
    second_exponent: Any


def fraction_table(integral: Integral) -> np.ndarray:
    collider, scales, energy = (
        integral.conditions.collider,
        integral.conditions.scales,
        integral.collision.energy,
    )
    assert collider and scales
    exponents = [
        max(float(radiation_exponent(scale or _LOW_SCALE * energy)), _LEAST_EXPONENT)  # type: ignore[arg-type]
        if beam.content is Content.RADIATING
        else float(beam.is_broad)
        for beam, scale in zip(collider.beams, scales.fixed[1:], strict=True)
    ]
    pole_share = 0.0 if any(beam.is_broad for beam in collider.beams) else 0.5
    return np.array(
        _Beams(energy, collider.rapidity(integral.collision.masses), pole_share, sum(exponents), *exponents)
    )


def _power(base: Value, exponent: Value) -> Value:
    return apply("exp", exponent * apply("log", base))


def trace_fractions() -> Module:
    event = CascadeEvent(2, 2)
    tracer, row, root = event.tracer, event.row, event.node(event.root)
    beams = _Beams._make(tracer.buffer("fraction_table")[n] for n in range(len(_Beams._fields)))
    number = root.first_splitting + root.splittings
    grids = [event.grid(event.splitting(number), variable) for variable in (0, 2)]
    shaped = [
        invert(event.grids, grid, GRID_INTERVALS, u)
        for grid, u in zip(grids, uniforms(tracer, _DRAW), strict=True)
    ]
    path = tracer.buffer("beam_path", writable=True)
    with tracer.when(path.present):
        for column, value in enumerate([cast(number, "f64"), shaped[0], 0.0, shaped[1]]):
            path[row * PATH_COLUMNS + column] = value

    depth, density = _depth(event, beams, grids[0], shaped[0])
    is_first, doubled = shaped[1] < 0.5, 2 * apply("min", shaped[1], 1 - shaped[1])
    exponent = select(is_first, beams.first_exponent, beams.second_exponent)
    smaller = _power(doubled, 1 / exponent) / 2
    both_vary = (beams.first_exponent > 0) & (beams.second_exponent > 0)
    of_share = grid_at(event.grids, grids[1], shaped[1]) * exponent * doubled / (2 * smaller)
    density *= select(both_vary, of_share / depth, 1.0)
    shares = select(is_first, smaller, 1 - smaller), select(is_first, 1 - smaller, smaller)
    depths = [
        depth * select(both_vary, share, cast(own > 0, "f64"))
        for share, own in zip(shares, (beams.first_exponent, beams.second_exponent), strict=True)
    ]
    for beam, own in enumerate(depths):
        tracer.buffer("fractions", writable=True)[2 * row + beam] = apply("exp", -own)
        tracer.buffer("complements", writable=True)[2 * row + beam] = -apply("expm1", -own)
    tracer.buffer("rapidity", writable=True)[row] = beams.rapidity + (depths[1] - depths[0]) / 2
    energy = beams.energy * apply("exp", -depth / 2)
    flux, momenta = traced_collision(energy, event.beam_masses)
    store(
        tracer.buffer("own_collision", writable=True),
        row,
        [[energy, flux / density, energy, energy], *momenta],
    )
    return Module([tracer.finish("fractions")])


def _depth(event: CascadeEvent, beams: _Beams, grid: Value, shaped: Value) -> tuple[Value, Value]:
    """δ and its density, which is the sum of those of the spectrum and of the pole."""
    lightest, rest = event.node(event.root).lightest, 1 - beams.pole_share
    deepest = 2 * apply("log", beams.energy / apply("max", lightest, 1e-6 * beams.energy))
    excess = invert(
        event.spectra, event.spectrum(event.root), SPECTRUM_INTERVALS, apply("min", shaped / rest, 1.0)
    )
    from_pole = deepest * _power((1 - shaped) / beams.pole_share, 1 / beams.pole_exponent)
    depth = select(shaped > rest, from_pole, 2 * apply("log", beams.energy / (lightest + excess)))
    mass = beams.energy * apply("exp", -depth / 2)
    height, below = event.spectrum_at(event.root, mass)
    in_spectrum = rest * grid_at(event.grids, grid, rest * below) * height * mass / 2
    within = _power(depth / deepest, beams.pole_exponent)
    in_pole = beams.pole_share * grid_at(event.grids, grid, 1 - beams.pole_share * within)
    return depth, in_spectrum + select(depth < deepest, in_pole * beams.pole_exponent * within / depth, 0.0)
