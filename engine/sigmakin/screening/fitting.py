"""Fits a network's weights to log |me|, with NumPy on the host. `api.screen.Network` describes its form."""

import math
from typing import NamedTuple

import numpy as np

from sigmakin.api.screen import TERMS_OF_WIDTH
from sigmakin.api.steps import Progress, Steps
from sigmakin.runtime.kernels.network import gate

BATCH_ROWS = 512
_STEPS_AT_ONCE = 32
_LEARNING_RATE, _WARM_UP = 1e-2, 0.05
# A larger error in log |me| pulls no harder (Huber's loss). Too high an estimate costs one row's evaluation,
# but too low a one raises the margin for all rows, and so counts for more.
_ROBUST_BEYOND = -0.3, 0.05
_CONSTANT = 1e-3  # an input that varies less is left out, so that it does nothing when it varies later
_DAMPING = 1.0  # of the whitening, which would otherwise blow up combinations of inputs that hardly vary
_REFRESH = 16  # the steps after which the optimiser finds its axes anew


class Layers(NamedTuple):
    """As in a `Network`."""

    first_layer: np.ndarray
    biases: np.ndarray
    second_layer: np.ndarray

    def log_estimates(self, inputs: np.ndarray, bias_rows: np.ndarray) -> np.ndarray:
        width = len(self.second_layer)
        sums = inputs @ self.first_layer + self.biases[bias_rows]
        hidden, _ = _activation(sums[:, :width])
        outer, _ = _activation(hidden @ self.second_layer[:, :width].T + self.second_layer[:, -1])
        return _log_sum(sums[:, width:] + outer @ self.second_layer[:, width:-1])[0]


class FittedRows(NamedTuple):
    """The rows to fit."""

    inputs: np.ndarray
    bias_rows: np.ndarray  # in rising order
    target: np.ndarray
    importance: np.ndarray  # each step draws rows in proportion to this


def fit(fitted: FittedRows, kinds: int, width: int, steps: int, random: np.random.Generator) -> Steps[Layers]:
    """`kinds` is the number of rows of biases."""
    inputs, bias_rows, target, importance = fitted
    cumulative = np.cumsum(importance)

    def draw(count: int) -> np.ndarray:
        return np.searchsorted(cumulative, np.sort(random.random(count)) * cumulative[-1])

    typical = draw(8 * BATCH_ROWS)
    centre, whitening = _whitening(inputs[typical])
    counts, sums = (np.bincount(bias_rows, each, kinds) for each in (importance, importance * target))
    offsets = np.divide(sums, counts, out=np.full(kinds, sums.sum() / counts.sum()), where=counts > 0)
    target = (target - offsets[bias_rows]).astype(np.float32)
    white = np.ones((len(inputs), len(whitening) + 1), np.float32)  # the last column carries the bias
    for start in range(0, len(inputs), stretch := _STEPS_AT_ONCE * BATCH_ROWS):
        white[start : start + stretch, :-1] = (inputs[start : start + stretch] - centre) @ whitening
        yield Progress()

    weights = _initial(white[typical], target[typical], width, kinds, random)
    optimisers = [_Optimiser(part, rotates=part is not weights.cases) for part in weights]
    for step in range(steps):
        rows = draw(BATCH_ROWS)
        rate = _LEARNING_RATE * min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
        gradients = _gradients(weights, white[rows], bias_rows[rows], target[rows])
        for optimiser, gradient in zip(optimisers, gradients, strict=True):
            optimiser.step(gradient, rate)
        if step % _STEPS_AT_ONCE == 0:
            yield Progress()

    first_layer = whitening.astype(np.float64) @ weights.first[:-1]
    biases = weights.cases + (weights.first[-1] - centre @ first_layer)
    biases[:, width:] += offsets[:, None]
    second_layer = np.column_stack([weights.second[:-1].T, weights.last, weights.second[-1]])
    return Layers(first_layer.astype(np.float32), biases.astype(np.float32), second_layer)


class _Weights(NamedTuple):
    """For whitened inputs. The last row of `first` and of `second` is the bias."""

    first: np.ndarray
    cases: np.ndarray  # what each row of biases adds to the common one
    second: np.ndarray
    last: np.ndarray


def _whitening(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inputs' mean, and a matrix that takes most of their correlation away."""
    centre, spread = inputs.mean(axis=0, dtype=np.float64), inputs.std(axis=0, dtype=np.float64)
    scale = (spread > _CONSTANT) / np.maximum(spread, 0.3)
    scaled = (inputs - centre) * scale
    variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    whitening = scale[:, None] * axes / np.sqrt(variances + _DAMPING)
    return centre.astype(np.float32), whitening.astype(np.float32)


def _initial(
    inputs: np.ndarray, target: np.ndarray, width: int, cases: int, random: np.random.Generator
) -> _Weights:
    """Every term starts near the linear fit."""
    terms = TERMS_OF_WIDTH[width]

    def noise(rows: int, columns: int, size: float) -> np.ndarray:
        return random.normal(0, size / math.sqrt(rows), (rows, columns)).astype(np.float32)

    count = inputs.shape[1]
    first = noise(count, width + terms, 0.7)
    first[:, width:] += np.linalg.solve(inputs.T @ inputs + 10 * np.eye(count), inputs.T @ target)[:, None]
    first[-1, width:] -= math.log(terms)
    own = np.zeros((cases, width + terms), np.float32)
    return _Weights(first, own, noise(width + 1, width, 1.0), noise(width, terms, 0.3))


def _gradients(weights: _Weights, inputs: np.ndarray, bias_rows: np.ndarray, target: np.ndarray) -> _Weights:
    width = len(weights.last)
    sums = inputs @ weights.first + weights.cases[bias_rows]
    hidden, hidden_slope = _activation(np.ascontiguousarray(sums[:, :width]))
    outer, outer_slope = _activation(hidden @ weights.second[:-1] + weights.second[-1])
    estimate, shares = _log_sum(sums[:, width:] + outer @ weights.last)

    by_terms = shares * np.clip(estimate - target, *_ROBUST_BEYOND)[:, None]
    by_outer = by_terms @ weights.last.T * outer_slope
    by_sums = np.hstack([by_outer @ weights.second[:-1].T * hidden_slope, by_terms])
    by_cases = np.zeros_like(weights.cases)
    if len(by_cases) > 1:
        present, starts = np.unique(bias_rows, return_index=True)
        by_cases[present] = np.add.reduceat(by_sums, starts)
    by_second = np.vstack([hidden.T @ by_outer, by_outer.sum(axis=0)])
    return _Weights(inputs.T @ by_sums, by_cases, by_second, outer.T @ by_terms)


def _activation(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A hidden unit's value and its derivative."""
    root = 1 / np.sqrt(x * x + 1)
    step = gate(x, lambda _: root)
    return x * step, step + (step - 0.5) * root * root


def _log_sum(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log Σ exp(term), and each term's share of the sum."""
    largest = terms.max(axis=1, keepdims=True)
    sizes = np.exp(np.maximum(terms - largest, -30))  # subnormal numbers would slow every product
    total = sizes.sum(axis=1, keepdims=True)
    return (largest + np.log(total))[:, 0], sizes / total


class _Optimiser:
    """Adam along the principal axes of a matrix's gradients (SOAP: Vyas et al., arXiv:2409.11321).

    For networks as small as these it needs a fraction of plain Adam's steps.
    """

    def __init__(self, weights: np.ndarray, rotates: bool) -> None:
        self._weights, self._steps = weights, 0
        self._mean, self._square = np.zeros_like(weights), np.zeros_like(weights)
        self._covariances = [np.zeros((size, size), np.float32) for size in weights.shape * rotates]
        self._axes: list[np.ndarray] = []

    def step(self, gradient: np.ndarray, rate: float) -> None:
        if self._covariances:
            self._follow_axes(gradient)
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        mean = self._mean
        if self._axes:
            left, right = self._axes
            gradient, mean = left.T @ gradient @ right, left.T @ mean @ right
        self._square += max(0.02, 1 / self._steps) * (gradient * gradient - self._square)
        change = mean / (np.sqrt(self._square) + 1e-5)
        self._weights -= rate * (left @ change @ right.T if self._axes else change)

    def _follow_axes(self, gradient: np.ndarray) -> None:
        for covariance, own in zip(self._covariances, (gradient, gradient.T), strict=True):
            covariance += 0.03 * (own @ own.T - covariance)
        if self._steps % _REFRESH == 0:
            self._axes = [np.linalg.eigh(covariance)[1] for covariance in self._covariances]
