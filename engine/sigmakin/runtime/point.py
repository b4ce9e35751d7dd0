"""One parameter point on a device: the masses and constants that loaded kernels read."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sigmakin.api.counters import Counters
from sigmakin.api.subprocess import Subprocess
from sigmakin.model.model import VECTOR, Interactions, ParameterPoint
from sigmakin.numbering.tables import in_callers_order
from sigmakin.parameters.vector_masses import require_vector_masses
from sigmakin.process.structure import ProcessStructure
from sigmakin.runtime.code import LoadedCode, LoadedProgram
from sigmakin.runtime.kernels.validation import mass_tolerances
from sigmakin.runtime.pipeline import Table
from sigmakin.tasks.graph import Constant


class LoadedPoint:
    def __init__(
        self, code: LoadedCode, interactions: Interactions, point: ParameterPoint, counters: Counters
    ) -> None:
        self._code, self._point, self._counters = code, point, counters
        self._constants: dict[str, list[Table]] = {}
        self.strong_squared = 4 * math.pi * float(point.alpha_s)
        structure = code.structure
        symbols = {symbol for own in structure.subprocesses for symbol in own.symbols}
        require_vector_masses(symbols, interactions, point)
        self.subprocesses = []
        for own, tables in zip(structure.subprocesses, code.numberings, strict=True):
            pdg_ids, family = in_callers_order(own.pdg_ids, own.order), structure.families[own.family]
            masses = masses_of(pdg_ids, interactions, point)
            self.subprocesses.append(
                Subprocess(pdg_ids, masses, tables.helicities, family.good_helicities, tables.color_flows)
            )
        arrays = mass_tables([own.pdg_ids for own in self.subprocesses], interactions, point)
        self.mass_tables = {name: self._upload(table) for name, table in arrays.items()}

    def constants(self, observable: str) -> list[Table]:
        """For each family's program."""
        if observable not in self._constants:
            programs = self._code.programs[observable]
            table = constant_table(self._code, programs, _symbol_values(self._code.structure, self._point))
            self._constants.setdefault(observable, [self._upload(table)] * len(programs))
        return self._constants[observable]

    def _upload(self, array: np.ndarray) -> Table:
        return Table.upload(array, self._code.backend, self._counters)


def _symbol_values(structure: ProcessStructure, point: ParameterPoint) -> list[np.ndarray]:
    """For each family, a row for each symbol and a column for each of its subprocesses."""
    value = functools.cache(lambda symbol: symbol.value(point))
    columns: list[list[list[complex]]] = [[] for _ in structure.families]
    for own in structure.subprocesses:
        columns[own.family].append(list(map(value, own.symbols)))
    return [np.array(own, complex).T for own in columns]


def constant_table(
    code: LoadedCode, programs: Sequence[LoadedProgram], values: Sequence[np.ndarray]
) -> np.ndarray:
    """A row for each constant and a column for each subprocess, from the values of each family's symbols.

    A family reads only the columns of its own subprocesses, so one table serves all.
    """
    subprocesses = code.structure.subprocesses
    families, denominators = np.array([(own.family, own.denominator) for own in subprocesses]).T
    table = np.zeros((max(len(own.program.constants) for own in programs), len(subprocesses)))
    for family, (own, symbols) in enumerate(zip(programs, values, strict=True)):
        constants, members = own.program.constants, families == family
        table[: len(constants), members] = constant_values(constants, symbols, denominators[members])
    return table


def constant_values(constants: Sequence[Constant], values: np.ndarray, denominators: ArrayLike) -> np.ndarray:
    """A row for each constant. `values` has a row for each symbol, and a column for each denominator."""
    if not constants:
        return np.zeros((0, values.shape[1]))
    # The last row is 1, and pads every product of symbols to the same length.
    values = np.vstack([values, np.ones(values.shape[1])])
    coefficients, parts, scales, averaged = zip(*constants, strict=True)
    length = 1 + max(len(each.symbols) for each in coefficients)
    factors = np.array([(*each.symbols, *(-1,) * (length - len(each.symbols))) for each in coefficients])
    products = np.array([[each.number] for each in coefficients]) * values[factors].prod(axis=1)
    part = np.array(parts)[:, None]
    chosen = np.select(
        [part == "real", part == "imaginary"], [products.real, products.imag], abs(products) ** 2
    )
    return np.array(scales)[:, None] * chosen / np.where(np.array(averaged)[:, None], denominators, 1)


def masses_of(pdg_ids: Sequence[int], interactions: Interactions, point: ParameterPoint) -> list[float]:
    return [abs(point.masses.get(interactions.particles[pdg].mass or "", 0.0)) for pdg in pdg_ids]


def mass_tables(
    rows: Sequence[Sequence[int]], interactions: Interactions, point: ParameterPoint
) -> dict[str, np.ndarray]:
    """What validation reads, for each PDG code in `rows`."""
    masses = np.array([masses_of(row, interactions, point) for row in rows], float)
    is_vector = np.array([[interactions.particles[pdg].spin >= VECTOR for pdg in row] for row in rows])
    return {"masses_squared": masses**2, "mass_tolerances": mass_tolerances(masses, is_vector)}
