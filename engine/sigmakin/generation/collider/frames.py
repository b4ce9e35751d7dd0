"""Takes events from the collision's rest frame to that of the matrix element, and to the laboratory.

Helicities are defined in the frame in which the matrix element is evaluated.
"""

from sigmakin.errors import InputError
from sigmakin.generation.kinematics import Vector, along_beam, boost, load, minkowski, root, store, summed
from sigmakin.kernel.ir import Function, Module, Storage
from sigmakin.kernel.trace import Tracer, Value, select

Output = tuple[str, Storage, int]  # a row buffer: its name, its storage, and the numbers in a row


def parse_frame(given: object, incoming: int, legs: int) -> int:
    """A bit for each leg whose sum is at rest, or 0 for the rest frame of the collision."""
    if given is None:
        return 0
    is_list = isinstance(given, list | tuple) and 0 < len(given) <= legs
    if not is_list or not all(type(leg) is int and 1 <= leg <= legs for leg in given):  # type: ignore[attr-defined]
        raise InputError(f"frame is {given!r:.40}; give a list of legs, counted from 1 to {legs}")
    bits, initial = sum({1 << leg - 1 for leg in given}), (1 << incoming) - 1  # type: ignore[attr-defined]
    return 0 if bits in (initial, (1 << legs) - 1 ^ initial, (1 << legs) - 1) else bits


def trace_frames(legs: int, outputs: tuple[Output, ...]) -> Module:
    return Module([_at_fixed_energy(), _to_frame(legs), _to_laboratory(legs, outputs)])


def _at_fixed_energy() -> Function:
    """Writes what the phase space of a varying energy would."""
    tracer = Tracer()
    tracer.buffer("rapidity", writable=True)[tracer.index] = tracer.buffer("beam_rapidity")[0]
    for beam in (0, 1):
        tracer.buffer("fractions", writable=True)[2 * tracer.index + beam] = 1.0
    return tracer.finish("at_fixed_energy")


def _boosted(momenta: list[Vector], frame: Vector) -> list[Vector]:
    """`momenta` are given in the rest frame of `frame`."""
    mass = root(minkowski(frame, frame))
    reflected = [frame[0], *(-component for component in frame[1:])]
    return [[minkowski(p, reflected) / mass, *boost(p, frame, mass)] for p in momenta]


def _to_frame(legs: int) -> Function:
    tracer = Tracer()
    row, stored = tracer.index, tracer.buffer("momenta", writable=True)
    with tracer.when(abs(tracer.buffer("weight")[row]) > 0):
        momenta, chosen = (
            [load(stored, row * legs + leg) for leg in range(legs)],
            tracer.buffer("frame_legs", "i32")[0],
        )
        frame = summed(momenta, chosen)
        store(tracer.buffer("frame", writable=True), row, [frame])
        momenta = _boosted(momenta, [frame[0], *(-component for component in frame[1:])])
        for leg, momentum in enumerate(momenta):  # a leg at rest has its spin along z, whatever the rounding
            momentum[1:] = [select(chosen.equals(1 << leg), 0.0, component) for component in momentum[1:]]
        store(stored, row, momenta)
    return tracer.finish("to_frame")


def _to_laboratory(legs: int, outputs: tuple[Output, ...]) -> Function:
    """Of accepted rows, whose further outputs it also delivers. Later steps find `momenta` boosted too."""
    tracer = Tracer()
    row, stored = tracer.buffer("accepted_rows", "i32")[tracer.index], tracer.buffer("momenta", writable=True)

    def momenta() -> list[Vector]:
        return [load(stored, row * legs + leg) for leg in range(legs)]

    def deliver(name: str, storage: Storage, values: list[Value]) -> None:
        for place, value in enumerate(values):
            tracer.buffer(f"sample_{name}", storage, writable=True)[tracer.index * len(values) + place] = (
                value
            )

    with tracer.when(tracer.buffer("frame").present):
        restored = _boosted(momenta(), load(tracer.buffer("frame"), row))
        for beam in restored[:2]:  # they have a transverse momentum only by rounding, unless this is a decay
            beam[1:3] = [select(abs(part) < 1e-9 * beam[0], 0.0, part) for part in beam[1:3]]
        store(stored, row, restored)
    in_laboratory = along_beam(momenta(), tracer.buffer("rapidity").get(row, 0.0))
    store(stored, row, in_laboratory)
    deliver("momenta", "f64", [component for momentum in in_laboratory for component in momentum])
    for name, storage, width in outputs:
        values = [tracer.buffer(name, storage)[row * width + place] for place in range(width)]
        for column, own in (
            {"x1": values[:1], "x2": values[1:]}.items() if name == "fractions" else [(name, values)]
        ):
            deliver(column, storage, own)
    return tracer.finish("to_laboratory")
