"""The JSON form of an adapted sampler, as far as it is the same for every phase space."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sigmakin.errors import InputError
from sigmakin.generation.integral import Integral

# Numbers are whole, so that they survive any JSON library, and at least 1, so that no region is left out.
LARGEST = 99_999

# Version 1 has no key "version". It predates mass windows, so its grids span each resonance's whole range.
# Version 2 is that of a fixed energy. Version 3 adds beams, scales and the cuts of a run card.
VERSION = 3


def heading(integral: Integral) -> dict[str, Any]:
    return {"version": VERSION if integral.conditions.beyond_fixed_energy else 2, "problem": integral.digest}


def adapted_integral(data: object, integral: Integral) -> Integral:
    """The integral that a sampler's numbers refer to, if it may serve this one."""
    if not isinstance(data, Mapping):
        raise InputError(f'sampler is {data!r:.40}; give what `adapt` returned, "flat", or nothing')
    version = data.get("version", 1)
    if version not in range(1, VERSION + 1):
        raise InputError(
            f"the sampler has format version {version!r:.20}, and this sigmakin reads 1 to {VERSION}; "
            "upgrade it, or call `adapt` again"
        )
    adapted = integral.without_windows if version == 1 and not integral.layout else integral
    if data.get("problem") != adapted.digest:
        raise InputError(
            "the sampler was not adapted to this bridge, energy, cuts and subprocess, or to these beams, "
            "parton densities, scales and merging; call `adapt` with the same ones as `generate`"
        )
    return adapted


def positive(name: str, value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not 0 < value < 1e300:
        raise InputError(f"{name} is {value!r:.40}; give a positive number")
    return float(value)


def whole_weights(weights: np.ndarray) -> list[Any]:
    return np.rint(weights * (LARGEST / weights.max(axis=-1, keepdims=True))).clip(1).astype(int).tolist()


def read_weights(data: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> np.ndarray:
    fault = InputError(
        f"the sampler's {name} must be {' × '.join(map(str, shape))} numbers from 1 to {LARGEST}; "
        "pass on what `adapt` returned, unchanged"
    )
    try:
        values = np.array(data.get(name, math.nan), np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise fault from error
    if values.shape != shape or not ((values >= 1) & (values <= LARGEST)).all():
        raise fault
    return values
