"""Chooses a network's inputs, and computes them on the host as `runtime.kernels.network` does on a device."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.api.screen import COUPLING
from sigmakin.api.steps import Progress, Steps
from sigmakin.runtime.kernels.network import input_coefficients, leg_pairs

_MOST_PLAIN_INPUTS = 256  # enough for every propagator of nine legs
_MOST_MASSIVE_INPUTS, _MOST_CANDIDATES = 24, 2048
_USEFUL = 0.015  # the share of the unexplained variance that a massive propagator must explain
_SIGNIFICANT = 40  # and it must explain as much as this many rows do
_LEAST_SPREAD = 1e-24  # GeV⁴; it keeps a logarithm finite


class Inputs(NamedTuple):
    """The fields `input_legs` and `poles` of a `Network`."""

    legs: np.ndarray
    poles: np.ndarray

    def values(self, invariants: np.ndarray, event_legs: int, incoming: int) -> np.ndarray:
        coefficients = input_coefficients(self.legs, event_legs, incoming).astype(np.float32)
        offsets, spreads = self.poles.astype(np.float32).T
        with np.errstate(all="ignore"):  # beyond 1e9 GeV the kernel gives no estimate, so any value will do
            values = np.log(np.square(invariants @ coefficients.T + offsets) + spreads)
        return np.nan_to_num(values, copy=False, posinf=0)


def invariants_of(momenta: np.ndarray, strong_squared: np.ndarray, alike: np.ndarray) -> np.ndarray:
    """Legs that are alike are first ordered by falling transverse momentum."""
    momenta = momenta.astype(np.float64)
    for kind in set(alike.tolist()):
        if len(same := np.flatnonzero(alike == kind)) > 1:
            own = momenta[:, same]
            order = np.argsort(-np.square(own[..., 1:3]).sum(axis=-1), axis=1)
            momenta[:, same] = np.take_along_axis(own, order[..., None], axis=1)
    products = momenta * [1, -1, -1, -1] @ momenta.transpose(0, 2, 1)
    first, second = np.transpose(leg_pairs(len(alike)))
    return np.column_stack([products[:, first, second], strong_squared]).astype(np.float32)


def choose_inputs(
    invariants: np.ndarray,
    target: np.ndarray,
    masses: Sequence[float],
    incoming: int,
    exchanged: Sequence[tuple[float, float]],
) -> Steps[Inputs]:
    """The strong coupling, a propagator for each small set of legs, and the massive ones that matter.

    `exchanged` lists the masses and widths in the amplitude. Where those propagators occur is read from
    `target`, which is log |me|, and not from the diagrams, of which there may be too many to list.
    """
    legs = len(masses)
    subsets = _subsets(legs)
    plain = [(COUPLING, 0.0, _LEAST_SPREAD)]
    for subset in itertools.chain.from_iterable(_fitting(subsets)):
        heavy = [masses[leg] for leg in subset if masses[leg]]  # one massive leg goes on as the propagator
        plain.append(_pole(subset, masses, heavy[0] if len(heavy) == 1 else 0.0, 0.0))
    candidates = [
        _pole(subset, masses, mass, width)
        for subset in itertools.chain.from_iterable(subsets)
        for mass, width in exchanged
    ][:_MOST_CANDIDATES]
    if not candidates:
        return _inputs(plain)

    # Forward selection: take the candidate that best explains what a linear fit of the others leaves over.
    known = _inputs(plain).values(invariants, legs, incoming)
    basis = np.linalg.qr(np.column_stack([np.ones(len(target)), known]))[0]
    yield Progress()
    columns = np.column_stack([_inputs(candidates).values(invariants, legs, incoming), target])
    columns -= basis @ (basis.T @ columns)
    useful = max(_USEFUL, _SIGNIFICANT / max(len(target) - len(plain), 1))
    for _ in range(_MOST_MASSIVE_INPUTS):
        yield Progress()
        left = columns[:, -1]
        # The added constant rules out a candidate that only rounding tells from the inputs so far.
        squares = np.einsum("ij,ij->j", columns, columns) + 1e-4 * len(target)
        explained = np.square(left @ columns[:, :-1]) / (squares[:-1] * squares[-1])
        if not explained[best := int(explained.argmax())] > useful:
            break
        plain.append(candidates[best])
        columns -= np.outer(columns[:, best], columns[:, best] @ columns / squares[best])
    return _inputs(plain)


def _subsets(legs: int) -> list[list[tuple[int, ...]]]:
    """By their size. A set and the rest of the legs have the same propagator, so only one is listed."""
    return [
        [own for own in itertools.combinations(range(legs), size) if 2 * size < legs or 0 in own]
        for size in range(2, legs // 2 + 1)
    ]


def _fitting(subsets: list[list[tuple[int, ...]]]) -> list[list[tuple[int, ...]]]:
    totals = itertools.accumulate(map(len, subsets))
    return [own for own, total in zip(subsets, totals, strict=True) if total <= _MOST_PLAIN_INPUTS]


def _pole(
    subset: Sequence[int], masses: Sequence[float], mass: float, width: float
) -> tuple[int, float, float]:
    offset = math.fsum(masses[leg] ** 2 for leg in subset) - mass**2
    return sum(1 << leg for leg in subset), offset, max((mass * width) ** 2, _LEAST_SPREAD)


def _inputs(poles: Sequence[tuple[int, float, float]]) -> Inputs:
    table = np.array(poles)
    return Inputs(table[:, 0].astype(np.int32), table[:, 1:])
