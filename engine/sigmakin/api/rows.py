"""What all results have in common: arrays with one row for each event, and the time that they took."""

import dataclasses
import threading
from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from sigmakin.api.arrays import Array, converter


class RowResult:
    """Subclasses are frozen dataclasses."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    FIELDS: ClassVar[tuple[str, ...]]  # the fields that hold rows
    phases: dict[str, float]

    def columns(self) -> dict[str, Array]:
        """Every array of rows that the result has, by name."""
        own = vars(self)
        return {name: own[name] for name in self.FIELDS if own[name] is not None}

    def with_columns(self, columns: Mapping[str, Array], phases: dict[str, float]) -> Self:
        """The same kind of result for other rows."""
        return dataclasses.replace(self, **self._sorted(columns), phases=phases)

    def like(self, momenta: Array) -> Self:
        """With arrays of the framework that holds the caller's momenta, and on their device."""
        if (convert := converter(momenta)) is None:
            return self
        return self.with_columns({name: convert(own) for name, own in self.columns().items()}, self.phases)

    @classmethod
    def _sorted(cls, columns: Mapping[str, Array]) -> dict[str, Any]:
        return dict(columns)


Kind = TypeVar("Kind", bound=RowResult)


class JoinedRows(Generic[Kind]):
    """Collects the results of a batch's parts on the host, without ever holding the whole twice."""

    def __init__(self, first: Kind, events: int) -> None:
        """`first` has the first rows, and tells what the others will be like."""
        self._columns = {
            name: np.empty((events, *own.shape[1:]), own.dtype) for name, own in first.columns().items()
        }
        self._whole, self._phases = first.with_columns(self._columns, {}), Counter[str]()
        self._lock = threading.Lock()
        self.put(0, first)

    def put(self, start: int, part: Kind) -> None:
        """Any thread may put any part."""
        for name, own in part.columns().items():
            self._columns[name][start : start + len(own)] = own
        with self._lock:
            self._phases.update(part.phases)

    def whole(self) -> Kind:
        return self._whole.with_columns(self._columns, dict(self._phases))
