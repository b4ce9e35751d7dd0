"""Checks every row on the device, and explains on the host what was wrong with the first bad one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sigmakin.api.columns import COLUMNS
from sigmakin.errors import BatchError
from sigmakin.kernel.ir import Function
from sigmakin.kernel.trace import Tracer, Value, apply, cast, is_finite, select
from sigmakin.numbering import Subprocess
from sigmakin.runtime.kernels.control import FAULTS_PER_ROW, Control, Header, Segment, segment_word

# As shares of the event's incoming energy: momenta printed with seven digits, and 16 roundings of a float32.
TOLERANCES = {"float64": 1e-6, "float32": 2e-6}
# Diagrams with a longitudinal vector cancel only at its true mass, so at high energy that mass has to be
# right even where it hardly changes the vector's energy.
VECTOR_MASS_TOLERANCE = 0.01
_RANDOM_COLUMNS = ("rndhel", "rndcol", "rndacc", "rnddiagram")
_COLUMNS = ("weight", "subprocess", "alpha_s", "gs", *_RANDOM_COLUMNS, "channel", "color_channel", "helicity")
_NOT_FINITE, _NOT_CONSERVED, _OFF_SHELL = range(len(_COLUMNS), len(_COLUMNS) + 3)  # the last, plus the leg
_SOUND = FAULTS_PER_ROW - 1


def widen() -> Function:
    tracer = Tracer()
    tracer.buffer("momenta", writable=True)[tracer.index] = cast(
        tracer.buffer("narrow_momenta", "f32")[tracer.index], "f64"
    )
    return tracer.finish("widen")


def prepare(legs: int, incoming: int) -> Function:
    """Gives each row its coupling and its family, which is −1 for a row that is not to be evaluated."""
    tracer = Tracer()
    control, row = Control(tracer, writable=True), tracer.index
    segment, family = control.segment_of(row), tracer.variable(-1, "int")
    local = row - segment[Segment.START]
    with tracer.when(local < segment[Segment.ROWS]):
        weight = tracer.buffer("weight").get(row, 1.0)
        with tracer.when(weight.equals(0.0)):
            tracer.buffer("me", writable=True)[row] = 0.0
        with tracer.when(~weight.equals(0.0)):
            given = tracer.buffer("subprocess", "i32").get(row, 0)
            exists = (given >= 0) & (given < control.integers[Header.SUBPROCESSES])
            subprocess = select(exists, given, 0)
            sound = {"weight": is_finite(weight), "subprocess": exists} | _sound_columns(
                control, row, subprocess
            )
            checks = [(_COLUMNS.index(name), holds) for name, holds in sound.items()]
            checks += _kinematic_checks(control, row, subprocess, legs, incoming)
            fault = tracer.constant(_SOUND, "int")
            for code, holds in reversed(checks):
                fault = select(holds, fault, code)
            with tracer.when(fault < _SOUND):
                control.integers.lower(
                    segment_word(segment.number, Segment.FAULT), local * FAULTS_PER_ROW + fault
                )
            family.value = select(fault < _SOUND, -1, tracer.buffer("family_of", "i32")[subprocess])
            alpha_s, gs = tracer.buffer("alpha_s"), tracer.buffer("gs")
            square = select(
                gs.present, gs.get(row, 0.0) * gs.get(row, 0.0), control.reals[Header.STRONG_SQUARED]
            )
            tracer.buffer("strong_squared", writable=True)[row] = select(
                alpha_s.present, alpha_s.get(row, 0.0) * (4 * np.pi), square
            )
    tracer.buffer("family", "i32", writable=True)[row] = family.value
    return tracer.finish("prepare")


def _sound_columns(control: Control, row: Value, subprocess: Value) -> dict[str, Value]:
    tracer, sound = control.tracer, {}
    for name in ("alpha_s", "gs", *_RANDOM_COLUMNS):
        value = tracer.buffer(name).get(row, 0.0)
        sound[name] = (value >= 0.0) & (value < (1.0 if name in _RANDOM_COLUMNS else np.inf))
    width = control.integers[Header.CHANNELS]
    for name in ("channel", "color_channel"):
        column = tracer.buffer(name, "i32")
        inside = (column.get(row, 0) >= 0) & (column.get(row, 0) < width)
        diagram = tracer.buffer("diagram_of", "i32").get(
            subprocess * width + select(inside, column.get(row, 0), 0), 0
        )
        sound[name] = ~column.present | (inside & (diagram >= 0))
    helicity = tracer.buffer("helicity", "i32").get(row, -1)
    sound["helicity"] = (helicity >= -1) & (helicity < tracer.buffer("helicity_counts", "i32")[subprocess])
    return sound


def mass_tolerances(subprocesses: Sequence[Subprocess]) -> np.ndarray:
    """How far each particle's squared mass may be off, whatever the energy."""
    is_vector = np.array([own.massive_vectors for own in subprocesses])
    masses = np.array([own.masses for own in subprocesses])
    return np.where(is_vector, 2 * VECTOR_MASS_TOLERANCE * masses**2, np.inf)


def _kinematic_checks(
    control: Control, row: Value, subprocess: Value, legs: int, incoming: int
) -> list[tuple[int, Value]]:
    tracer = control.tracer
    buffer = tracer.buffer("momenta", aligned=True)
    momenta = [[buffer[row * (4 * legs) + (4 * leg + axis)] for axis in range(4)] for leg in range(legs)]
    slack = control.reals[Header.TOLERANCE] * sum(abs(momentum[0]) for momentum in momenta[:incoming])
    balance: list[Any] = [
        sum(parts[incoming:]) - sum(parts[:incoming]) for parts in zip(*momenta, strict=True)
    ]
    checks = [(_NOT_FINITE, is_finite(sum(balance[1:], balance[0])))]
    for leg, (energy, px, py, pz) in enumerate(momenta):
        offset = (
            energy * energy
            - px * px
            - py * py
            - pz * pz
            - tracer.buffer("masses_squared")[subprocess * legs + leg]
        )
        allowed = apply(
            "min",
            slack * (energy + energy + slack),
            tracer.buffer("mass_tolerances")[subprocess * legs + leg],
        )
        checks.append((_OFF_SHELL + leg, (energy > 0.0) & (abs(offset) <= allowed)))
    return checks + [(_NOT_CONSERVED, abs(part) <= slack) for part in balance]


def explain(
    fault: int,
    row: int,
    momenta: np.ndarray,
    values: Mapping[str, float],
    masses: Sequence[Sequence[float]],
    incoming: int,
) -> BatchError:
    """`momenta` and `values` are those of the row; `masses` lists them for each subprocess."""
    if fault < len(_COLUMNS):
        name = _COLUMNS[fault]
        accepted = COLUMNS[name].accepted.format(last_subprocess=len(masses) - 1)
        return BatchError(f"row {row}: {name} is {values[name]}; give {accepted}")
    if fault == _NOT_FINITE:
        return BatchError(
            f"row {row}: momenta holds a number that is not finite; "
            "give weight 0 to a row that is to be skipped"
        )
    allowed = f"the tolerance is {TOLERANCES[momenta.dtype.name]:g} of the incoming energy"
    momenta = momenta.astype(float)
    with np.errstate(all="ignore"):
        if fault == _NOT_CONSERVED:
            excess = ", ".join(
                f"{x:.6g}" for x in momenta[incoming:].sum(axis=0) - momenta[:incoming].sum(axis=0)
            )
            return BatchError(
                f"row {row}: momenta are not conserved, outgoing minus incoming is ({excess}) GeV; {allowed}"
            )
        leg = fault - _OFF_SHELL
        square = momenta[leg, 0] ** 2 - momenta[leg, 1:] @ momenta[leg, 1:]
        found = f"energy {momenta[leg, 0]:.9g} GeV and mass {np.sign(square) * abs(square) ** 0.5:.9g} GeV"
    mass = masses[int(values.get("subprocess", 0))][leg]
    return BatchError(
        f"row {row}: particle {leg} of momenta is off shell, with {found} "
        f"where the bridge has mass {mass:.9g} GeV; give (E, px, py, pz) with E > 0 ({allowed}, "
        f"and {VECTOR_MASS_TOLERANCE:.0%} of a vector boson's mass)"
    )
