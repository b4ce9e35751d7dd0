"""Requests and what comes back. The library and the HTTP client share these types."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from sigmakin.api.arrays import Array
from sigmakin.api.columns import COLUMNS
from sigmakin.api.parameter_results import Gradient, Point, Polynomial, Scan
from sigmakin.api.rows import RowResult
from sigmakin.api.screen import Screen
from sigmakin.errors import BatchError, ParameterError

Verb = Literal["sequence", "unweight", "scan", "polynomial", "gradient", "project"]
Invalid = Literal["refuse", "nan"]  # what a bad row does: it refuses the batch, or its results are NaN
PARAMETER_VERBS = ("scan", "polynomial", "gradient")
_VERBS = get_args(Verb)
_NO_OUTPUTS: frozenset[str] = frozenset()


def fresh_seed() -> int:
    return secrets.randbits(53)  # exact in every JSON reader


def _is_list_of(given: object, kind: type) -> bool:
    return isinstance(given, list | tuple) and all(isinstance(each, kind) for each in given)


@dataclass(frozen=True)
class Request:
    """One batch and what to do with it."""

    verb: Verb
    momenta: Array  # (events, particles, 4) or (events, 4 × particles), float64 or float32
    columns: dict[str, Array] = field(default_factory=dict)  # by their names in COLUMNS
    amp2: bool = False
    max_weight: float | None = None
    seed: int | None = None
    first_event: int = 0
    returns_momenta: bool = True  # if not, the caller takes `momenta[index]` itself, perhaps piece by piece
    outputs: Sequence[str] = ()  # what `sequence` is to return beside `me`
    screen: Mapping[str, Any] | Screen | None = None  # what `train_screen` returned
    names: Sequence[str] = ()  # the parameters of `polynomial` and `gradient`
    points: Sequence[Point] = ()  # of `scan`
    invalid: Invalid = "refuse"
    first_row: int = 0  # what messages call the first row, where the batch is a part of the caller's
    plan: object = None  # for the names or points, from `make_plan`, which a service calls in a child process

    def rows(self, start: int, stop: int) -> "Request":
        """A part of a request whose columns are arrays with a row for each event."""
        return replace(
            self,
            momenta=self.momenta[start:stop],
            columns={name: column[start:stop] for name, column in self.columns.items()},
            first_event=self.first_event + start,
            first_row=self.first_row + start,
        )

    def check_form(self) -> None:
        """What can be judged without a bridge."""
        if self.verb not in _VERBS:
            raise BatchError(f"the verb is {self.verb!r:.80}; choose one of {', '.join(_VERBS)}")
        if self.invalid != "refuse" and (self.invalid != "nan" or self.verb == "unweight"):
            choices = (
                "'refuse', and give a bad row the weight 0"
                if self.verb == "unweight"
                else "'refuse' or 'nan'"
            )
            raise BatchError(f"invalid is {self.invalid!r:.80}; choose {choices}")
        if self.verb == "scan":
            if not _is_list_of(self.points, Mapping):
                raise ParameterError(f"points is {self.points!r:.80}; give a list, such as [{{'MT': 172.5}}]")
        elif self.verb in PARAMETER_VERBS and not _is_list_of(self.names, str):
            raise ParameterError(f"names is {self.names!r:.80}; give a list of parameters, such as ['MT']")

    @property
    def all_outputs(self) -> frozenset[str]:
        """`outputs` without `me`, which is always returned, and with `amp2` if that is asked for."""
        names = self.outputs
        if type(names) is tuple and not names and not self.amp2:
            return _NO_OUTPUTS
        if not isinstance(names, list | tuple | set | frozenset) or not all(type(n) is str for n in names):
            raise BatchError(f"outputs is {names!r:.80}; give a list of names, such as ['helicity_me']")
        return frozenset((*names, "amp2") if self.amp2 else names) - {"me"}


class _WithOutputs(RowResult):
    """A result's arrays: those that are always fields, and further `outputs`, which are attributes too."""

    outputs: dict[str, Array]

    def columns(self) -> dict[str, Array]:
        return super().columns() | self.outputs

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
class Evaluation(_WithOutputs):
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
class Sample(_WithOutputs):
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


@dataclass(frozen=True)
class Projection(RowResult):
    FIELDS = ("momenta",)

    momenta: Array  # (events, particles, 4)
    phases: dict[str, float] = field(default_factory=dict)  # seconds


Outcome = Evaluation | Sample | Scan | Polynomial | Gradient | Projection  # what a `Request` gives
