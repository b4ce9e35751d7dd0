"""What a bridge is asked to be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class BridgeSpec:
    process: str
    model: str = "sm"
    param_card: str | None = None
    parameters: Mapping[str, float | str] = field(default_factory=dict)  # a width may be "Auto"
    precision: str = "double"
    zero_tchannel_width: bool = False
    numbering: Mapping[str, Any] | None = None
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    width_scheme: str = "fixed"  # or "complex_mass"

    def __post_init__(self) -> None:
        if isinstance(self.parameters, Mapping):  # NumPy's numbers become Python's, which JSON can hold
            plain = {name: plain_number(value) for name, value in self.parameters.items()}
            object.__setattr__(self, "parameters", plain)


def plain_number(value: object) -> object:
    is_number = isinstance(value, np.generic | np.ndarray) and value.ndim == 0 and value.dtype.kind in "fiu"
    return float(value) if is_number else value  # type: ignore[arg-type]
