"""The kernel that draws and weights a whole event."""

import functools
import math

from sigmakin.generation.event import traced_collision
from sigmakin.generation.jet_layout import JetLayout
from sigmakin.generation.jets.core import draw_core, draw_masses
from sigmakin.generation.jets.emission import draw_hardest_jet, draw_jet
from sigmakin.generation.jets.event import JetEvent
from sigmakin.generation.jets.networks import NetworkShape
from sigmakin.generation.kinematics import load, store
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import apply, is_finite, select


@functools.lru_cache(maxsize=32)
def network_shapes(layout: JetLayout) -> tuple[list[NetworkShape], int]:
    """In the order of their use, and the width of an event's path."""
    networks = _traced(layout, 0, 0).networks
    return networks.shapes, networks.columns


def trace_jets(layout: JetLayout, hidden: int, with_path: bool) -> Module:
    event = _traced(layout, hidden, network_shapes(layout)[1] if with_path else 0)
    return Module([event.tracer.finish("jets", lanes=True)], real="f32")  # as many lanes as the networks fill


def _traced(layout: JetLayout, hidden: int, path_width: int) -> JetEvent:
    event = JetEvent(layout, hidden, path_width)
    masses = draw_masses(event)
    for _ in range(len(layout.jets) - (not layout.core)):
        draw_jet(event)
    if layout.core:
        draw_core(event, masses)
    else:
        draw_hardest_jet(event)
    _finish(event)
    return event


def _finish(event: JetEvent) -> None:
    """Adds the incoming partons, and takes all legs to their rest frame."""
    tracer, (first, second), outgoing = event.tracer, event.fractions, event.layout.outgoing
    row, momenta = tracer.index, tracer.buffer("momenta", writable=True, aligned=True)
    energy, growth = event.energy * apply("sqrt", first * second), apply("sqrt", first / second)
    masses = [tracer.buffer("beam_masses")[2 * event.subprocess + beam] for beam in (0, 1)]
    flux, legs = traced_collision(energy, masses)
    for leg in range(outgoing):
        plus, px, py, minus = load(momenta, row * (2 + outgoing) + 2 + leg)
        plus, minus = plus / growth, minus * growth
        legs.append([(plus + minus) / 2, px, py, (plus - minus) / 2])
    store(momenta, row, legs)
    for beam, fraction in enumerate(event.fractions):
        tracer.buffer("fractions", writable=True)[2 * row + beam] = fraction
    tracer.buffer("rapidity", writable=True)[row] = event.beam_rapidity + apply("log", growth)
    # Conservation fixes both fractions, which leaves 2π / ŝ of dx₁/x₁ dx₂/x₂ and of the core's measure.
    weight = event.weight * flux * (2 * math.pi) / (energy * energy)
    is_possible = (
        is_finite(weight) & (weight > 0) & (first < 1) & (second < 1) & (energy > masses[0] + masses[1])
    )
    tracer.buffer("weight", writable=True)[row] = select(is_possible, weight, 0.0)
