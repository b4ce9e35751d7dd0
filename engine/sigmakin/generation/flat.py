"""Flat phase space: RAMBO as a cascade of two-body decays (Plätzer, arXiv:1308.2922)."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from sigmakin.api.arrays import Array
from sigmakin.api.counters import Counters
from sigmakin.backends.interface import Backend
from sigmakin.backends.library import load_module
from sigmakin.errors import InputError
from sigmakin.generation.collision import Collision
from sigmakin.generation.event import TracedCollision, collision_table, uniforms
from sigmakin.generation.event_range import EventRange
from sigmakin.generation.integral import Integral
from sigmakin.generation.kinematics import breakup_momentum, decay, direction, store
from sigmakin.generation.phase_space import Site
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer, apply
from sigmakin.runtime.batch import Batch
from sigmakin.runtime.executor import Executor
from sigmakin.runtime.pipeline import Binding, Pipeline, Role, Table

_OPERATIONS_PER_PARTICLE = 600  # with its logarithms and sines; it only sets the size of a launch
_ONE_SUBPROCESS = dict.fromkeys(["subprocess", "subprocess_shares", "event_numbers"])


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
    event_range = EventRange.checked(seed, first_event, events)
    pipeline = Pipeline()
    pipeline.declare("momenta", (np.float64, (len(masses), 4)), Role.RESULT)
    pipeline.declare("weight", np.float64, Role.RESULT)
    tables = {"collision": collision_table(collision), "masses": np.abs(np.array(masses[incoming:], float))}
    bindings = {name: Table.upload(table, backend) for name, table in tables.items()}
    _add_flat_step(pipeline, backend, incoming, len(masses) - incoming, bindings | _ONE_SUBPROCESS)
    pipeline.operations += _OPERATIONS_PER_PARTICLE * (len(masses) - incoming)
    batch = Batch(pipeline, event_range.events, {}, True, event_range.seed, event_range.first_event)
    Executor(backend, counters or Counters()).run([batch])
    return batch.results["momenta"], batch.results["weight"]


class FlatPhaseSpace:
    def __init__(self, integral: Integral) -> None:
        if integral.collision.varies:
            raise InputError('the sampler "flat" needs a fixed energy; leave it out, or call `adapt`')
        self._integral, self.operations = integral, _OPERATIONS_PER_PARTICLE * integral.outgoing

    def tables(self) -> dict[str, np.ndarray]:
        masses = [[leg.mass for leg in topology.final] for topology in self._integral.topologies]
        return {"masses": np.array(masses, float), "subprocess_shares": np.full(len(masses), 1 / len(masses))}

    def add_steps(self, site: Site) -> None:
        _add_flat_step(
            site.pipeline, site.backend, self._integral.incoming, self._integral.outgoing, site.bindings
        )
        site.add_cuts()


def _add_flat_step(
    pipeline: Pipeline, backend: Backend, incoming: int, outgoing: int, bindings: Mapping[str, Binding]
) -> None:
    operations = _OPERATIONS_PER_PARTICLE * outgoing
    kernel = load_module(backend, trace_flat, incoming, outgoing).kernel("flat", operations)
    pipeline.add("phase_space", kernel, own={**bindings, "collision_vectors": None})


def trace_flat(incoming: int, outgoing: int) -> Module:
    tracer = Tracer()
    event = TracedCollision(tracer, incoming)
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
