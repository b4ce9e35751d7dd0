"""A compiled process at one parameter point, on one device: kernels, constants and menus, uploaded once."""

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.backends.interface import Backend, Binary, Kernel, address
from sigmakin.backends.library import load_module
from sigmakin.compiler import Compiled, CompiledDiagrams
from sigmakin.counters import Counters
from sigmakin.kernel.ir import Module
from sigmakin.model.model import ParameterPoint
from sigmakin.numbering import Channel, Subprocess
from sigmakin.programs import Program
from sigmakin.results import Array
from sigmakin.runtime.kernels import selection, unweighting, validation

Menu = Sequence[tuple[int, int]]
_GLUE_OPERATIONS = 600  # what a row costs on a CPU, where these kernels use no vector workspaces


def glue(legs: int, incoming: int) -> Module:
    """The kernels around the matrix element."""
    checking = validation.widen(), validation.prepare(legs, incoming)
    accepting = unweighting.accept(), unweighting.summarize(), unweighting.compact(), unweighting.deliver()
    return Module([*checking, *accepting, selection.enlist(), selection.choose(), selection.enhance()])


class Evaluator(NamedTuple):
    """One program of one family, ready to launch."""

    kernel: Kernel
    buffers: dict[str, int]
    outputs: int
    operations: int


@functools.lru_cache(maxsize=16)
def _kernels(backend: Backend, binary: Binary, programs: tuple[Program, ...]) -> list[Kernel]:
    """Bridges that differ only in their parameters share these."""
    library = backend.load(binary)
    return [library.kernel(program.kernel, program.operations, program.table) for program in programs]


class Tables:
    def __init__(
        self,
        backend: Backend,
        counters: Counters,
        compiled: Compiled,
        point: ParameterPoint,
        subprocesses: Sequence[Subprocess],
        diagrams: Callable[[], tuple[CompiledDiagrams, list[list[Channel]]]],
    ) -> None:
        self.backend, self.layout, self.strong_squared = backend, compiled.layout, 4 * math.pi * point.alpha_s
        self.masses = [subprocess.masses for subprocess in subprocesses]
        self.channels = 0
        self.diagrams: list[Evaluator] = []
        self._counters, self._compiled, self._subprocesses, self._diagrams = (
            counters,
            compiled,
            subprocesses,
            diagrams,
        )
        self._value = functools.cache(lambda symbol: symbol.value(point))
        self._lock = threading.Lock()
        self._arrays: list[Array] = []
        library = load_module(backend, glue, self.layout.legs, self.layout.incoming)
        self.glue = functools.cache(functools.partial(library.kernel, operations=_GLUE_OPERATIONS))

        families = compiled.families
        programs = [family.summed for family in families] + [family.resolved for family in families]
        outputs = [1] * len(families) + [len(f.resolved.helicities) + len(f.leading_flows) for f in families]
        evaluators = self._evaluators(compiled.binary, programs, outputs)
        self.summed, self.resolved = evaluators[: len(families)], evaluators[len(families) :]
        self.operations = max(1, *(evaluator.operations for evaluator in self.summed))
        self.addresses = {
            "family_of": self._upload(np.array([own.family for own in compiled.subprocesses], np.int32)),
            "order": self._upload(np.array([own.order for own in compiled.subprocesses], np.int32)),
            "masses_squared": self._upload(np.array(self.masses, float) ** 2),
            "mass_tolerances": self._upload(validation.mass_tolerances(subprocesses)),
            "helicity_counts": self._upload(
                np.array([len(own.helicities) for own in subprocesses], np.int32)
            ),
            "menus": self._menus(
                [menu for own in subprocesses for menu in (own.helicity_menu, own.flow_menu)]
            ),
        }

    def load_diagrams(self) -> None:
        with self._lock:
            if self.diagrams:
                return
            compiled, tables = self._diagrams()
            width = max(map(len, tables))
            diagram_of, menus = np.full((len(tables), width), -1, np.int32), []
            for row, channels, subprocess in zip(diagram_of, tables, self._subprocesses, strict=True):
                row[: len(channels)] = [channel.diagram for channel in channels]
                menus.append([(c.diagram, number) for number, c in enumerate(channels) if c.diagram >= 0])
                outputs = {flow: output for output, flow in subprocess.flow_menu}
                menus += [[(outputs[flow], flow) for flow in channel.color_flows] for channel in channels]
                menus += [[]] * (width - len(channels))
            self.addresses = self.addresses | {
                "diagram_of": self._upload(diagram_of),
                "channel_menus": self._menus(menus),
            }
            self.channels = width
            self.diagrams = self._evaluators(
                compiled.binary, compiled.programs, [width] * len(compiled.programs)
            )

    def _upload(self, array: np.ndarray) -> int:
        self._arrays.append(self.backend.to_device(array))
        self._counters.add_transfers(to_device=array.nbytes * (self.backend.arrays is not np))
        return address(self._arrays[-1])

    def _menus(self, menus: Sequence[Menu]) -> int:
        bounds = np.cumsum([len(menus) + 1, *(2 * len(menu) for menu in menus)])
        return self._upload(
            np.concatenate([bounds, *(np.ravel(menu) for menu in menus if len(menu)), [0, 0]], dtype=np.int32)
        )

    def _evaluators(self, binary: Binary, programs: list[Program], outputs: list[int]) -> list[Evaluator]:
        families = len(self._compiled.families)
        blocks = [self._constants(program, number % families) for number, program in enumerate(programs)]
        starts = np.cumsum([self._upload(np.concatenate(blocks)), *(block.nbytes for block in blocks[:-1])])
        buffers = [
            {"constants": start, "numbers": self._upload(program.numbers) if program.numbers.size else 0}
            for start, program in zip(starts.tolist(), programs, strict=True)
        ]
        kernels = _kernels(self.backend, binary, tuple(programs))
        return list(map(Evaluator, kernels, buffers, outputs, (program.operations for program in programs)))

    def _constants(self, program: Program, family: int) -> np.ndarray:
        """A row for each constant and a column for each subprocess; only the family's own columns are
        filled.
        """
        subprocesses = self._compiled.subprocesses
        columns = [number for number, own in enumerate(subprocesses) if own.family == family]
        values = np.array([[*map(self._value, subprocesses[n].symbols), 1] for n in columns], complex).T
        coefficients = [program.factor, *(coefficient for coefficient, _ in program.constants)]
        most = max(len(coefficient.symbols) for coefficient in coefficients)
        factors = np.array([(*c.symbols, *(-1,) * (most + 1 - len(c.symbols))) for c in coefficients])
        factor, *products = np.array([[c.number] for c in coefficients]) * values[factors].prod(axis=1)
        block = np.zeros((len(program.constants), len(subprocesses)))
        block[:, columns] = np.where(
            [[imaginary] for _, imaginary in program.constants], np.imag(products), np.real(products)
        )
        block[0, columns] = (
            program.weights[0] * abs(factor) ** 2 / [subprocesses[n].denominator for n in columns]
        )
        block[1, columns] = program.weights[1] * abs(factor) ** 2
        return block
