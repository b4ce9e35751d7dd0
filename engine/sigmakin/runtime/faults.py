"""Explains on the host what the validation kernel found wrong with a row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sigmakin.api.columns import COLUMNS
from sigmakin.api.subprocess import Subprocess
from sigmakin.errors import BatchError
from sigmakin.runtime.batch import RowFault
from sigmakin.runtime.kernels.validation import (
    NO_ENERGY,
    NO_PROJECTION,
    NOT_CONSERVED,
    NOT_FINITE,
    OFF_SHELL,
    TOLERANCES,
    VECTOR_MASS_TOLERANCE,
)


def explain(
    fault: RowFault, values: Mapping[str, Any], subprocesses: Sequence[Subprocess], incoming: int
) -> BatchError:
    """`values` are the row's momenta and columns."""
    with np.errstate(all="ignore"):
        return BatchError(f"row {fault.row}: {_cause(fault.code, values, subprocesses, incoming)}")


def _cause(code: int, values: Mapping[str, Any], subprocesses: Sequence[Subprocess], incoming: int) -> str:
    if code < len(COLUMNS):
        column = list(COLUMNS.values())[code]
        accepted = column.accepted.format(last_subprocess=len(subprocesses) - 1)
        return f"{column.name} is {values[column.name]}; give {accepted}"
    if code == NOT_FINITE:
        return "momenta holds a number that is not finite; give weight 0 to a row that is to be skipped"
    if code == NO_ENERGY:
        leg = int(np.argmax(values["momenta"][:, 0] <= 0))
        energy = values["momenta"][leg, 0]
        return f"particle {leg} of momenta has the energy {energy:.9g} GeV; give (E, px, py, pz) with E > 0"
    if code == NO_PROJECTION:
        return "no momenta nearby are on shell and balanced; check the order of particles and of components"
    allowed = f"the tolerance is {TOLERANCES[values['momenta'].dtype.name]:g} of the incoming energy"
    momenta = values["momenta"].astype(float)
    if code == NOT_CONSERVED:
        excess = ", ".join(
            f"{x:.6g}" for x in momenta[incoming:].sum(axis=0) - momenta[:incoming].sum(axis=0)
        )
        return f"momenta are not conserved, outgoing minus incoming is ({excess}) GeV; {allowed}"
    leg = code - OFF_SHELL
    square = momenta[leg, 0] ** 2 - momenta[leg, 1:] @ momenta[leg, 1:]
    found = f"energy {momenta[leg, 0]:.9g} GeV and mass {np.sign(square) * abs(square) ** 0.5:.9g} GeV"
    mass = subprocesses[int(values.get("subprocess", 0))].masses[leg]
    return (
        f"particle {leg} of momenta is off shell, with {found} where the bridge has mass {mass:.9g} GeV; "
        f"give (E, px, py, pz) with E > 0 ({allowed}, "
        f"and {VECTOR_MASS_TOLERANCE:.0%} of a vector boson's mass)"
    )
