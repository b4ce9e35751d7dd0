"""Compiles a process for one target, and builds its pipelines without loading or running any kernel."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from sigmakin.api.counters import Counters
from sigmakin.api.results import Request
from sigmakin.backends.cpu.device import CpuBackend
from sigmakin.backends.cpu.portable import LinkableBinary, PortableTarget
from sigmakin.backends.interface import TYPICAL_OPERATIONS, Binary, Kernel, Library, TaskTable
from sigmakin.compiler.resolution import Resolved
from sigmakin.errors import InputError
from sigmakin.kernel.ir import BufferSpec
from sigmakin.runtime.admission import check_options
from sigmakin.runtime.code import LoadedCode
from sigmakin.runtime.evaluator import recipe_of
from sigmakin.runtime.pipeline import Pipeline
from sigmakin.runtime.point import LoadedPoint
from sigmakin.runtime.recipes import Recipe, build_pipeline, needed_parts


@dataclass
class RecordedKernel(Kernel):
    name: str
    parameters: Mapping[str, BufferSpec]
    binary: LinkableBinary
    table: TaskTable | None


class _RecordedLibrary(Library):
    def kernel(
        self, name: str, operations: int = TYPICAL_OPERATIONS, table: TaskTable | None = None
    ) -> Kernel:
        assert isinstance(self._binary, LinkableBinary)
        return RecordedKernel(name, self._binary.parameters[name], self._binary, table)


class _RecordingBackend(CpuBackend):
    def load(self, binary: Binary) -> Library:
        return _RecordedLibrary(binary)


class Recording:
    """What an `Evaluator` holds of a process, for a processor that this machine need not have."""

    def __init__(self, resolved: Resolved, target: PortableTarget) -> None:
        self.code = LoadedCode(resolved, _RecordingBackend(target, threads=1))
        self.point = LoadedPoint(self.code, resolved.model.interactions, resolved.point, Counters())
        particles = resolved.model.interactions.particles
        self.subprocesses = [
            replace(own, colors=[particles[pdg].color for pdg in own.pdg_ids])
            for own in self.point.subprocesses
        ]
        self._refusals: dict[str, InputError] = {}  # of the parts that this process cannot have

    @property
    def squared_orders(self) -> list[dict[str, int]]:
        return [dict(order) for order in self.code.numberings[0].squared_orders]

    def load(self, parts: Collection[str]) -> None:
        """Compile as many of the parts as the process can have, if possible in one go."""
        try:
            self.code.load(set(parts) - self._refusals.keys())
        except InputError:
            for part in sorted(self.code.missing(parts) - self._refusals.keys()):
                try:
                    self.code.load([part])
                except InputError as error:
                    self._refusals[part] = error

    def pipeline(self, recipe: Recipe) -> Pipeline:
        """Raises the InputError that a bridge would raise, if a part cannot be compiled."""
        parts = needed_parts(recipe)
        if self.code.missing(parts):
            self.load(parts)
        for part in sorted(parts & self._refusals.keys()):
            raise self._refusals[part]
        return build_pipeline(self.code, self.point, recipe)


def sequence_recipe(columns: Collection[str], outputs: Collection[str]) -> Recipe:
    """Raises the InputError that a bridge would raise, if they do not go together."""
    request = Request("sequence", (), dict.fromkeys(columns), outputs=tuple(outputs))
    check_options(request, subprocesses=1)
    return recipe_of(request)
