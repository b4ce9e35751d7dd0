"""Requests and what comes back. The library and the HTTP client share these types."""

from dataclasses import dataclass, field
from typing import Literal

from sigmakin.api.arrays import Array
from sigmakin.api.columns import COLUMNS

REAL_COLUMNS = tuple(name for name, column in COLUMNS.items() if not column.is_index)
INDEX_COLUMNS = tuple(name for name, column in COLUMNS.items() if column.is_index)


@dataclass(frozen=True)
class Request:
    """One batch and what to do with it."""

    verb: Literal["sequence", "unweight"]
    momenta: Array  # (events, particles, 4) or (events, 4 × particles), float64 or float32
    columns: dict[str, Array] = field(default_factory=dict)  # names from REAL_COLUMNS and INDEX_COLUMNS
    amp2: bool = False
    max_weight: float | None = None
    seed: int | None = None
    first_event: int = 0
    returns_momenta: bool = True  # if not, the caller takes `momenta[index]` itself, perhaps piece by piece


@dataclass(frozen=True)
class Evaluation:
    """One row per input row. `me` is NaN where a valid row has no finite result."""

    me: Array
    helicity_index: Array | None = None
    color_index: Array | None = None
    diagram_index: Array | None = None
    amp2: Array | None = None  # (events, channels), padded with zeros to the widest subprocess
    phases: dict[str, float] = field(default_factory=dict)  # seconds


@dataclass(frozen=True)
class Summary:
    events: int
    accepted: int
    overweight: int
    abnormal: int
    sum_weights: float
    sum_weights_squared: float
    max_weight: float
    max_weight_seen: float
    seed: int


@dataclass(frozen=True)
class Sample:
    """The accepted rows, in input order."""

    index: Array
    momenta: Array  # (accepted, particles, 4)
    subprocess: Array
    me: Array
    weight: Array
    helicity_index: Array
    color_index: Array
    summary: Summary
    phases: dict[str, float] = field(default_factory=dict)  # seconds
