"""Checks every row on the device, and reports the first bad one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sigmakin.api.columns import COLUMNS, Column
from sigmakin.kernel.ir import Function
from sigmakin.kernel.trace import Buffer, Tracer, Value, apply, cast, is_finite, select
from sigmakin.runtime.kernels.control import (
    FAULTS_PER_ROW,
    Control,
    Header,
    Segment,
    SegmentView,
    segment_field,
)
from sigmakin.runtime.kernels.lookup import EMPTY, SlotTable

# As shares of the event's incoming energy: momenta printed with seven digits, and 16 roundings of a float32.
TOLERANCES = {"float64": 1e-6, "float32": 2e-6}
# Diagrams with a longitudinal vector cancel only at its true mass, so at high energy that mass has to be
# right even where it hardly changes the vector's energy.
VECTOR_MASS_TOLERANCE = 0.01
# These columns are checked against one of their row's subprocess's tables, which is bound as NAME_range.
RANGED_COLUMNS = {
    name: column.indexes for name, column in COLUMNS.items() if column.indexes and name != "subprocess"
}

# The codes of faults. OFF_SHELL has the leg added to it.
COLUMN_FAULTS = {name: code for code, name in enumerate(COLUMNS)}
NOT_FINITE, NOT_CONSERVED, NO_ENERGY, NO_PROJECTION, OFF_SHELL = range(len(COLUMNS), len(COLUMNS) + 5)
Check = tuple[int, Value]  # a fault's code, and the condition that a row without that fault meets
_SOUND = FAULTS_PER_ROW - 1


def mass_tolerances(masses: np.ndarray, is_vector: np.ndarray) -> np.ndarray:
    """How far each particle's squared mass may be off, whatever the energy."""
    return np.where(is_vector & (masses > 0), 2 * VECTOR_MASS_TOLERANCE * masses**2, np.inf)


def widen() -> Function:
    tracer = Tracer()
    tracer.buffer("momenta", writable=True)[tracer.index] = cast(
        tracer.buffer("float32_momenta", "f32")[tracer.index], "f64"
    )
    return tracer.finish("widen")


def prepare(legs: int, incoming: int) -> Function:
    """Gives each row its coupling and its family, which is −1 for a row that is not to be evaluated."""
    tracer = Tracer()
    control, row = Control(tracer, writable=True), tracer.index
    segment, family = control.segment_of(row), tracer.variable(-1, "int")
    with tracer.when(row - segment[Segment.START] < segment[Segment.ROWS]):
        weight = tracer.buffer("weight").get(row, 1.0)
        with tracer.when(weight.equals(0.0)):
            tracer.buffer("me", writable=True)[row] = 0.0
        with tracer.when(~weight.equals(0.0)):
            subprocess, exists = subprocess_of(control, row)
            checks = [
                (code, exists if name == "subprocess" else _is_valid(tracer, column, row, subprocess))
                for code, (name, column) in enumerate(COLUMNS.items())
                if name != "spin_vector"  # it depends on the momenta, so it is checked after them
            ]
            checks += _kinematic_checks(control, row, subprocess, legs, incoming)
            is_sound = report_fault(control, segment, row, checks)
            family.value = select(is_sound, tracer.buffer("family_of", "i32")[subprocess], -1)
            alpha_s, gs = tracer.buffer("alpha_s"), tracer.buffer("gs")
            square = select(
                gs.present, gs.get(row, 0.0) * gs.get(row, 0.0), control.reals[Header.STRONG_SQUARED]
            )
            tracer.buffer("strong_squared", writable=True)[row] = select(
                alpha_s.present, alpha_s.get(row, 0.0) * (4 * np.pi), square
            )
    tracer.buffer("family", "i32", writable=True)[row] = family.value
    return tracer.finish("prepare")


def subprocess_of(control: Control, row: Value) -> tuple[Value, Value]:
    """An index that is safe to use, and whether it is the row's own."""
    given = control.tracer.buffer("subprocess", "i32").get(row, 0)
    exists = (given >= 0) & (given < control.integers[Header.SUBPROCESSES])
    return select(exists, given, 0), exists


def report_fault(control: Control, segment: SegmentView, row: Value, checks: Sequence[Check]) -> Value:
    """Report the first check that fails, and return whether all hold."""
    fault = control.tracer.constant(_SOUND, "int")
    for code, holds in reversed(checks):
        fault = select(holds, fault, code)
    with control.tracer.when(fault < _SOUND):
        place = (row - segment[Segment.START]) * FAULTS_PER_ROW + fault
        control.integers.lower(segment_field(segment.number, Segment.FAULT), place)
    return fault.equals(_SOUND)


def _is_valid(tracer: Tracer, column: Column, row: Value, subprocess: Value) -> Value:
    if not column.is_index:
        value = tracer.buffer(column.name).get(row, 0.0)
        return (value >= column.lowest) & (value < column.beyond)
    valid = tracer.variable(1, "int")
    with tracer.when(tracer.buffer(f"{column.name}_range", "i32").present):
        index = tracer.buffer(column.name, "i32").get(row, 0)
        rows = SlotTable(tracer, f"{column.name}_range", subprocess)
        valid.value = cast((index >= column.lowest) & (index < 0), "int")
        with tracer.when((index >= 0) & (index < rows.width)):
            valid.value = cast(rows[index] > EMPTY, "int")
    return valid.value > 0


def _kinematic_checks(
    control: Control, row: Value, subprocess: Value, legs: int, incoming: int
) -> list[Check]:
    tracer = control.tracer
    buffer = tracer.buffer("momenta", aligned=True)
    momenta = [[buffer[row * (4 * legs) + (4 * leg + axis)] for axis in range(4)] for leg in range(legs)]
    slack = control.reals[Header.TOLERANCE] * sum(abs(momentum[0]) for momentum in momenta[:incoming])
    balance: list[Any] = [
        sum(parts[incoming:]) - sum(parts[:incoming]) for parts in zip(*momenta, strict=True)
    ]
    checks = [(NOT_FINITE, is_finite(sum(balance[1:], balance[0])))]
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
        checks.append((OFF_SHELL + leg, (energy > 0.0) & (abs(offset) <= allowed)))
    checks += [(NOT_CONSERVED, abs(part) <= slack) for part in balance]
    return [*checks, (COLUMN_FAULTS["spin_vector"], _is_orthogonal(buffer, row, legs, slack))]


def _is_orthogonal(momenta: Buffer, row: Value, legs: int, slack: Value) -> Value:
    """Whether `spin_vector` is finite and orthogonal to the momentum of `spin_leg`, if the row names one."""
    tracer = momenta.tracer
    leg, valid = tracer.buffer("spin_leg", "i32").get(row, -1), tracer.variable(1, "int")
    with tracer.when((leg >= 0) & (leg < legs)):
        vector = [tracer.buffer("spin_vector").get(row * 4 + axis, 0.0) for axis in range(4)]
        time, *space = (own * momenta[(row * legs + leg) * 4 + axis] for axis, own in enumerate(vector))
        size = sum(map(abs, vector[1:]), abs(vector[0]))
        valid.value = cast(is_finite(size) & (abs(time - sum(space)) <= slack * size), "int")
    return valid.value > 0
