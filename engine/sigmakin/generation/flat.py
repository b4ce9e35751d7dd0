"""Flat phase space: RAMBO as a cascade of two-body decays (Plätzer, arXiv:1308.2922)."""

import math
from collections.abc import Sequence

import numpy as np

from sigmakin.backends.interface import Backend
from sigmakin.backends.library import load_module
from sigmakin.counters import Counters
from sigmakin.generation.collision import Collision
from sigmakin.generation.kinematics import breakup_momentum, decay, direction, store
from sigmakin.generation.launch import Event, Span, Step, collision_table, device_array, launch, uniforms
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer, apply
from sigmakin.results import Array


def flat_momenta(
    backend: Backend,
    masses: Sequence[float],
    incoming: int,
    events: int,
    energy: float | None,
    seed: int = 0,
    first_event: int = 0,
    counters: Counters | None = None,
) -> tuple[Array, Array]:
    """Device arrays `momenta[events, particles, 4]` and `weight[events]`, in the centre-of-mass frame.

    The mean of weight × me is the cross section in pb. A decay is at rest, takes no energy, and gives its
    width in GeV.
    """
    collision = Collision.of(masses[:incoming], energy)
    collision.require_open(masses[incoming:])
    span = Span.checked(seed, first_event, events)
    rows = {"momenta": device_array(backend, events, len(masses), 4), "weight": device_array(backend, events)}
    shared = {
        "collision": backend.to_device(collision_table(collision)),
        "masses": backend.to_device(np.abs(np.array(masses[incoming:], np.float64))),
    }
    launch(backend, [flat_step(backend, incoming, len(masses) - incoming)], span, shared, rows, counters)
    return rows["momenta"], rows["weight"]


def flat_step(backend: Backend, incoming: int, outgoing: int) -> Step:
    library = load_module(backend, trace_flat, incoming, outgoing)
    return Step("phase_space", library.kernel("flat", 600 * outgoing))


def trace_flat(incoming: int, outgoing: int) -> Module:
    tracer = Tracer()
    event = Event(tracer, incoming)
    masses = [tracer.buffer("masses")[event.subprocess * outgoing + leg] for leg in range(outgoing)]
    parent, mass, weight = event.total, event.energy, event.flux
    kinetic = mass - sum(masses)
    momenta = list(event.beams)
    for leg in range(outgoing - 1):
        remaining = outgoing - leg - 1
        rest = sum(masses[leg + 2 :], masses[leg + 1])
        if remaining > 1:
            # Massless phase space has the share u of the squared mass distributed as Beta(remaining − 1, 2),
            # which is a product of two powers of uniform numbers.
            first, second = (apply("log", 1 - uniform) for uniform in uniforms(tracer, 2 * leg + 2))
            logarithm = first / (remaining - 1) + second / remaining
            share = apply("exp", logarithm)
            density = remaining * (remaining - 1) * -apply("expm1", logarithm)
            density *= math.prod([share] * (remaining - 2))
            kept = kinetic * apply("sqrt", share)
            rest += kept
            weight *= kinetic * kinetic * rest / (2 * math.pi * kept * density)
            kinetic = kept
        weight *= breakup_momentum(mass, masses[leg], rest) / (4 * math.pi * mass)
        emitted, parent = decay(parent, mass, (masses[leg], rest), direction(*uniforms(tracer, 2 * leg + 1)))
        momenta.append(emitted)
        mass = rest
    store(tracer.buffer("momenta", writable=True), event.row, [*momenta, parent])
    tracer.buffer("weight", writable=True)[event.row] = weight
    return Module([tracer.finish("flat")])
