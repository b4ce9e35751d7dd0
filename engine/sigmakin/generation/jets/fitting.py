"""Fits the networks to the paths of events, by maximum likelihood, with Adam (arXiv:1412.6980)."""

from collections.abc import Sequence

import numpy as np

from sigmakin.generation.jets.networks import BINS, NO_LABEL, NetworkShape, padded

# A bin that is too unlikely gives huge weights, and one that is too likely wastes only a few events. So these
# shares of the labels, of all networks together, go to all bins alike and to the two neighbouring bins.
_TO_ALL, _TO_NEIGHBOURS = 0.08, 0.4
_MEMORIES = 0.9, 0.99  # of the gradient, and of its square
_STACKED = 3  # networks; it does not follow the number of cores, since the rounding depends on it
_ONES, _ZEROS = -2, -1  # the last rows of a batch


def batches_of(paths: np.ndarray) -> np.ndarray:
    """From (batches, events, columns) to a row for each column, then a row of ones and one of zeros."""
    batches = np.zeros((len(paths), paths.shape[2] + 2, paths.shape[1]), np.float32)
    batches[:, :_ONES], batches[:, _ONES] = paths.transpose(0, 2, 1), 1
    return batches


class Fit:
    """The networks do not depend on one another, so its `stacks` may be stepped on different threads."""

    def __init__(self, shapes: Sequence[NetworkShape], hidden: int, random: np.random.Generator) -> None:
        self._shapes = shapes
        self.stacks = []
        for is_continuous in (True, False):
            alike = [shape for shape in shapes if (len(shape.prior) == BINS) == is_continuous]
            alike.sort(key=lambda shape: -len(shape.inputs))
            self.stacks += [
                Stack(alike[start : start + _STACKED], hidden, len(shapes), random)
                for start in range(0, len(alike), _STACKED)
            ]

    def table(self) -> np.ndarray:
        """The weights in the order in which the kernel reads them."""
        parts = {shape: part for stack in self.stacks for shape, part in stack.tables()}
        return np.concatenate([parts[shape] for shape in self._shapes])


class Stack:
    """A few networks, padded to one size. Each call of NumPy is then long enough to let other threads run."""

    def __init__(
        self, shapes: Sequence[NetworkShape], hidden: int, networks: int, random: np.random.Generator
    ) -> None:
        self._shapes, count = shapes, len(shapes)
        inputs, bins = (max(len(getattr(each, name)) for each in shapes) for name in ("inputs", "prior"))
        self._inputs = np.full((count, inputs + 1), _ZEROS)
        self._labels = [shape.label for shape in shapes]
        self._targets = np.zeros((bins, count, bins + 1), np.float32)  # the last column is that of NO_LABEL
        sizes = [(count, bins, 1), (count, hidden, inputs + 1), (count, bins, hidden)]
        ends = np.cumsum(np.prod(sizes, axis=1))
        self._weights, self._gradient, self._mean, self._square = np.zeros((4, ends[-1]), np.float32)
        self._layers, self._gradients = (
            [part.reshape(size) for part, size in zip(np.split(each, ends[:-1]), sizes, strict=True)]
            for each in (self._weights, self._gradient)
        )
        biases, first, _ = self._layers
        biases[:] = -np.inf
        for place, shape in enumerate(shapes):
            own, outputs = len(shape.inputs) + 1, len(shape.prior)
            self._inputs[place, :own] = [*shape.inputs, _ONES]
            self._targets[:outputs, place, :outputs] = _targets(outputs, networks)
            biases[place, :outputs, 0] = shape.prior
            first[place, :, :own] = random.normal(0, own**-0.5, (hidden, own))
        self._steps = 0

    def step(self, batch: np.ndarray, rate: float, decay: float) -> None:
        """`batch` is one of `batches_of`. The `decay` draws all weights but the outputs' biases towards 0."""
        biases, first, second = self._layers
        inputs, labels = batch[self._inputs], batch[self._labels].astype(np.intp)
        hidden = first @ inputs
        np.maximum(hidden, 0, out=hidden)
        errors = second @ hidden
        errors += biases
        errors -= errors.max(axis=1, keepdims=True)
        np.exp(np.maximum(errors, -30, out=errors), out=errors)  # smaller numbers are slow
        errors *= (labels != NO_LABEL)[:, None] / errors.sum(axis=1, keepdims=True)
        for place, own in enumerate(labels):
            errors[place] -= self._targets[:, place].take(own, axis=1)
        back = second.transpose(0, 2, 1) @ errors
        back *= hidden > 0
        errors.sum(axis=2, keepdims=True, out=self._gradients[0])
        np.matmul(back, inputs.transpose(0, 2, 1), out=self._gradients[1])
        np.matmul(errors, hidden.transpose(0, 2, 1), out=self._gradients[2])

        self._steps += 1
        self._mean += (1 - _MEMORIES[0]) * (self._gradient - self._mean)
        self._square += (1 - _MEMORIES[1]) * (np.square(self._gradient) + 1e-8 - self._square)
        of_mean, of_square = (1 - memory**self._steps for memory in _MEMORIES)
        self._weights -= rate * of_square**0.5 / of_mean * self._mean / np.sqrt(self._square)
        self._weights[biases.size :] *= 1 - rate * decay

    def tables(self) -> list[tuple[NetworkShape, np.ndarray]]:
        """Each network's part of the kernel's table."""
        parts = []
        for shape, biases, first, second in zip(self._shapes, *self._layers, strict=True):
            inputs, outputs = len(shape.inputs) + 1, len(shape.prior)
            part = np.zeros(shape.size(len(first)), np.float32)
            rows = part[padded(outputs) :].reshape(len(first), shape.row)
            part[:outputs], rows[:, :inputs] = biases[:outputs, 0], first[:, :inputs]
            rows[:, padded(inputs) :][:, :outputs] = second[:outputs].T
            parts.append((shape, part))
        return parts


def _targets(bins: int, networks: int) -> np.ndarray:
    """For each label, a column with the probabilities that are wanted."""
    neighbours = np.eye(bins, k=1) + np.eye(bins, k=-1) if bins == BINS else 0
    targets = np.eye(bins) + (_TO_ALL / bins + _TO_NEIGHBOURS / 2 * neighbours) / networks
    return targets / targets.sum(axis=0)
