"""Fits the networks to the paths of events, by maximum likelihood, with Adam (arXiv:1412.6980)."""

import numpy as np

from sigmakin.generation.jets.networks import BINS, NO_LABEL, NetworkShape, padded

# A bin that is too unlikely gives huge weights, and one that is too likely wastes only a few events. So these
# shares of the labels, of all networks together, go to all bins alike and to the two neighbouring bins.
_TO_ALL, _TO_NEIGHBOURS = 0.08, 0.4
_MEMORIES = 0.9, 0.99  # of the gradient, and of its square


class Fit:
    """The weights are in the order of the kernel's table, and each layer is a view of them."""

    def __init__(
        self, shapes: list[NetworkShape], hidden: int, weights: np.ndarray, random: np.random.Generator
    ) -> None:
        self._shapes, self.weights = shapes, weights.copy()
        self._gradient, self._mean, self._square = np.zeros((3, len(weights)), np.float32)
        self._layers, self._gradients = (
            _layers(shapes, hidden, each) for each in (self.weights, self._gradient)
        )
        self._steps = 0
        self._targets = {bins: _targets(bins, len(shapes)) for bins in {len(shape.prior) for shape in shapes}}
        for _, first, _ in self._layers:
            first[:] = random.normal(0, first.shape[1] ** -0.5, first.shape)

    def step(self, paths: np.ndarray, rate: float) -> None:
        """`paths` has a column for each event, and a last row of ones for the biases."""
        for shape, (biases, first, second), gradients in zip(
            self._shapes, self._layers, self._gradients, strict=True
        ):
            inputs, labels = paths[[*shape.inputs, -1]], paths[shape.label].astype(np.intp)
            hidden = np.maximum(first @ inputs, 0)
            errors = second.T @ hidden
            errors += biases[:, None]
            errors -= errors.max(axis=0)
            np.exp(np.maximum(errors, -30, out=errors), out=errors)  # smaller numbers are slow
            errors /= errors.sum(axis=0)
            errors -= self._targets[len(biases)].take(labels, axis=1)
            errors *= labels != NO_LABEL
            back = second @ errors
            back *= hidden > 0
            gradients[0][:], gradients[1][:], gradients[2][:] = (
                errors.sum(axis=1),
                back @ inputs.T,
                hidden @ errors.T,
            )
        self._steps += 1
        self._mean += (1 - _MEMORIES[0]) * (self._gradient - self._mean)
        self._square += (1 - _MEMORIES[1]) * (np.square(self._gradient) + 1e-8 - self._square)
        of_mean, of_square = (1 - memory**self._steps for memory in _MEMORIES)
        self.weights -= rate * of_square**0.5 / of_mean * self._mean / np.sqrt(self._square)


def _targets(bins: int, networks: int) -> np.ndarray:
    """For each label, a column with the probabilities that are wanted."""
    neighbours = np.eye(bins, k=1) + np.eye(bins, k=-1) if bins == BINS else 0
    targets = np.eye(bins) + (_TO_ALL / bins + _TO_NEIGHBOURS / 2 * neighbours) / networks
    return (targets / targets.sum(axis=0)).astype(np.float32)


def _layers(shapes: list[NetworkShape], hidden: int, weights: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """Of each network: the outputs' biases, and the hidden units' weights for the inputs and the outputs."""
    layers: list[tuple[np.ndarray, ...]] = []
    start = 0
    for shape in shapes:
        inputs, outputs = len(shape.inputs) + 1, len(shape.prior)
        rows = weights[start + padded(outputs) : start + shape.size(hidden)].reshape(hidden, shape.row)
        layers.append(
            (weights[start : start + outputs], rows[:, :inputs], rows[:, padded(inputs) :][:, :outputs])
        )
        start += shape.size(hidden)
    return layers
