"""What the Parquet and plot outputs share. They are used like `LheWriter`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, Self

from sigmakin.results import Sample
from sigmakin_service.lhe import Run
from sigmakin_service.whole_file import whole_file


class Output(ABC):
    """A context manager. The file appears when the block ends without an error."""

    def __init__(self, path: Path, run: Run, subprocesses: Sequence[Any]) -> None:
        self.path, self.run, self.subprocesses = path, run, subprocesses
        self.events, self.sum_weights = 0, 0.0
        self.files = ExitStack()

    def __enter__(self) -> Self:
        self._file = self.files.enter_context(whole_file(self.path))
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0] is not None:
            self.files.__exit__(*failure)
            return
        with self.files:
            self.finish(self._file)

    def write(self, sample: Sample) -> None:
        self.events += len(sample.weight)
        self.sum_weights += float(sample.weight.sum())
        self.add(sample)

    def set_cross_section(self, value: float, error: float) -> None:
        self.cross_section, self.error = value, error

    @property
    def unit(self) -> str:
        return "pb" if self.run.incoming == 2 else "GeV"

    @abstractmethod
    def add(self, sample: Sample) -> None: ...

    @abstractmethod
    def finish(self, file: BinaryIO) -> None: ...
