"""The kernel for the cuts that most runs have: transverse momentum, pseudorapidity, ΔR and masses."""

import functools
import itertools
import math
import operator
from collections.abc import Iterable

from sigmakin.generation.kinematics import Vector, along_beam, load, minkowski, root, summed
from sigmakin.kernel.ir import Module
from sigmakin.kernel.trace import Tracer, Value, apply, cast, select


def pseudorapidity(momentum: Vector) -> Value:
    _, px, py, pz = momentum
    size = apply("log", (root(px * px + py * py + pz * pz) + abs(pz)) / root(px * px + py * py))
    return select(pz < 0, -size, size)


def squared_separation(one: tuple[Value, Value], other: tuple[Value, Value]) -> Value:
    """ΔR² of two directions, each a rapidity or pseudorapidity and an azimuth."""
    along, around = (abs(a - b) for a, b in zip(one, other, strict=True))
    around = apply("min", around, 2 * math.pi - around)
    return along * along + around * around


def trace_cuts(incoming: int, outgoing: int) -> Module:
    """Sets the weight of a cut event to 0, so that its matrix element is skipped."""
    tracer = Tracer()
    row, table, weight = tracer.index, tracer.buffer("cuts"), tracer.buffer("weight", writable=True)
    with tracer.when(weight[row] > 0):
        before_windows = 3 * outgoing * (outgoing + 1) // 2
        first = tracer.buffer("subprocess", "i32").get(row, 0) * (before_windows + 3 * outgoing)
        limits = ([table[first + (start + column)] for column in range(3)] for start in itertools.count(0, 3))
        legs = range(incoming, incoming + outgoing)
        momenta = [load(tracer.buffer("momenta"), row * (incoming + outgoing) + leg) for leg in legs]
        failures, directions = [], []
        for momentum in along_beam(momenta, tracer.buffer("rapidity").get(row, 0.0)):
            pt_min, pt_max, eta_max = next(limits)
            _, px, py, _ = momentum
            pt, eta = root(px * px + py * py), pseudorapidity(momentum)
            failures.append((pt < pt_min) | (pt > pt_max) | (abs(eta) > eta_max))
            directions.append((eta, apply("atan2", py, px)))
        for one, other in itertools.combinations(range(outgoing), 2):
            delta_r_min, mass_min, mass_max = next(limits)
            pair = [a + b for a, b in zip(momenta[one], momenta[other], strict=True)]
            mass = root(minkowski(pair, pair))
            is_close = squared_separation(directions[one], directions[other]) < delta_r_min * delta_r_min
            failures.append(is_close | (mass < mass_min) | (mass > mass_max))
        weight[row] = select(any_of(failures), 0.0, weight[row])
        with tracer.loop(outgoing) as place:
            products, lowest, highest = (table[first + 3 * place + (before_windows + c)] for c in range(3))
            with tracer.when(products > 0):
                total = summed(momenta, cast(products, "int"))
                mass = root(minkowski(total, total))
                weight[row] = select((mass < lowest) | (mass > highest), 0.0, weight[row])
    return Module([tracer.finish("cuts")])


def any_of(conditions: Iterable[Value]) -> Value:
    return functools.reduce(operator.or_, conditions)
