"""Requests and what comes back. The library and the HTTP client share these types."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from sigmakin.api.arrays import Array
from sigmakin.api.columns import COLUMNS
from sigmakin.api.screen import Screen
from sigmakin.errors import BatchError

_NO_OUTPUTS: frozenset[str] = frozenset()


def fresh_seed() -> int:
    return secrets.randbits(53)  # exact in every JSON reader


@dataclass(frozen=True)
class Request:
    """One batch and what to do with it."""

    verb: Literal["sequence", "unweight"]
    momenta: Array  # (events, particles, 4) or (events, 4 × particles), float64 or float32
    columns: dict[str, Array] = field(default_factory=dict)  # by their names in COLUMNS
    amp2: bool = False
    max_weight: float | None = None
    seed: int | None = None
    first_event: int = 0
    returns_momenta: bool = True  # if not, the caller takes `momenta[index]` itself, perhaps piece by piece
    outputs: Sequence[str] = ()  # what `sequence` is to return beside `me`
    screen: Mapping[str, Any] | Screen | None = None  # what `train_screen` returned

    @property
    def all_outputs(self) -> frozenset[str]:
        """`outputs` without `me`, which is always returned, and with `amp2` if that is asked for."""
        names = self.outputs
        if type(names) is tuple and not names and not self.amp2:
            return _NO_OUTPUTS
        if not isinstance(names, list | tuple | set | frozenset) or not all(type(n) is str for n in names):
            raise BatchError(f"outputs is {names!r:.80}; give a list of names, such as ['helicity_me']")
        return frozenset((*names, "amp2") if self.amp2 else names) - {"me"}


class _Columns:
    """A result's arrays: those that are always fields, and further `outputs`, which are attributes too."""

    FIELDS: ClassVar[tuple[str, ...]]
    outputs: dict[str, Array]

    def columns(self) -> dict[str, Array]:
        """Every array that the result has, by name."""
        own = vars(self)
        return {name: own[name] for name in self.FIELDS if own[name] is not None} | self.outputs

    @classmethod
    def _sorted(cls, columns: Mapping[str, Array]) -> dict[str, Any]:
        outputs = dict(columns)
        return {**{name: outputs.pop(name, None) for name in cls.FIELDS}, "outputs": outputs}

    def __getattr__(self, name: str) -> Array:
        try:
            return vars(self)["outputs"][name]
        except KeyError:
            raise AttributeError(f"the result has no {name}; an output must be named in `outputs`") from None


@dataclass(frozen=True)
class Evaluation(_Columns):
    """One row per input row. `me` is NaN where a valid row has no finite result."""

    FIELDS = ("me", *(column.fills for column in COLUMNS.values() if column.fills))

    me: Array
    helicity_index: Array | None = None
    color_index: Array | None = None
    diagram_index: Array | None = None
    outputs: dict[str, Array] = field(default_factory=dict)
    phases: dict[str, float] = field(default_factory=dict)  # seconds

    @classmethod
    def of(cls, columns: Mapping[str, Array], phases: dict[str, float]) -> "Evaluation":
        return cls(**cls._sorted(columns), phases=phases)

    @property
    def amp2(self) -> Array | None:
        return self.outputs.get("amp2")


@dataclass(frozen=True)
class Summary:
    """With a screen, the sums are over an unbiased estimate of each row's weight, so they are used alike."""

    events: int
    accepted: int
    overweight: int
    abnormal: int
    sum_weights: float
    sum_weights_squared: float
    max_weight: float
    max_weight_seen: float
    seed: int
    evaluated: int = 0  # the rows whose exact matrix element was computed


@dataclass(frozen=True)
class Sample(_Columns):
    """The accepted rows, in input order."""

    FIELDS = ("index", "momenta", "subprocess", "me", "weight", "helicity_index", "color_index")

    index: Array
    momenta: Array  # (accepted, particles, 4)
    subprocess: Array
    me: Array
    weight: Array
    helicity_index: Array
    color_index: Array
    summary: Summary
    phases: dict[str, float] = field(default_factory=dict)  # seconds
    outputs: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Mapping[str, Array], summary: Summary, phases: dict[str, float]) -> "Sample":
        if columns.keys() == _SAMPLE_FIELDS:  # the usual case, in a third of the time
            return cls(summary=summary, phases=phases, **columns)
        return cls(**cls._sorted(columns), summary=summary, phases=phases)


_SAMPLE_FIELDS = frozenset(Sample.FIELDS)
