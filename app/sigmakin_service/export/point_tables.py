"""Lays out the tables that depend on the parameters, which a library fills when it reads a parameter file."""

import numpy as np

from sigmakin.compiler.resolution import Resolved
from sigmakin.errors import CompilerError
from sigmakin.runtime.pipeline import Table
from sigmakin_service.export.recording import Recording
from sigmakin_service.export.values import MASSES, OfParticle, StrongSquared, ValueList

_UNUSED = -1  # in place of a value's number
_ROUNDING = 1e-13  # a bridge multiplies the same factors in another order


class PointTables:
    """One array of reals. For each of its entries, `sources` has the number of a value in the file."""

    def __init__(self, recording: Recording) -> None:
        self.values, self.sources = ValueList(), list[int]()
        self._starts: dict[bytes, int] = {}
        self._placed: dict[int, tuple[Table, int]] = {}  # by the table's identity
        self._pdg_ids = [each.pdg_ids for each in recording.subprocesses]
        self.strong_squared = self._start(np.array([self.values.number(StrongSquared())]))
        self.masses = self._of_particles(MASSES)
        for subprocess in recording.code.structure.subprocesses:
            for symbol in subprocess.symbols:
                self.values.symbol(symbol)

    def add(self, recording: Recording) -> None:
        """Give a place to each table of the recording's point."""
        for name, table in recording.point.mass_tables.items():
            self._placed[id(table)] = table, self._of_particles(name)
        subprocesses = recording.code.structure.subprocesses
        for observable, programs in sorted(recording.code.programs.items()):
            constants = [own.program.constants for own in programs]
            # A family reads only the columns of its own subprocesses, so one block serves all families.
            block = np.full((max(map(len, constants)), len(subprocesses)), _UNUSED)
            for column, subprocess in enumerate(subprocesses):
                own = [self.values.constant(each, subprocess) for each in constants[subprocess.family]]
                block[: len(own), column] = own
            start = self._start(block)
            self._placed |= {id(table): (table, start) for table in recording.point.constants(observable)}

    def start_of(self, table: Table) -> int | None:
        """None for a table that no parameter changes."""
        return self._placed[id(table)][1] if id(table) in self._placed else None

    def verify(self, resolved: Resolved) -> None:
        """Make sure that the library will find the numbers that a bridge gives its kernels."""
        filled = self.values.at(resolved.model.interactions, resolved.point)[self.sources]
        for table, start in self._placed.values():
            wanted = table.array.ravel()
            is_read = wanted != 0
            if not np.allclose(filled[start:][: len(wanted)][is_read], wanted[is_read], _ROUNDING, 0, True):
                raise CompilerError("the library's constants differ from a bridge's")

    def _of_particles(self, table: str) -> int:
        return self._start(
            np.array([[self.values.number(OfParticle(table, pdg)) for pdg in row] for row in self._pdg_ids])
        )

    def _start(self, numbers: np.ndarray) -> int:
        if (key := numbers.tobytes()) not in self._starts:
            self._starts[key] = len(self.sources)
            self.sources += numbers.ravel().tolist()
        return self._starts[key]
