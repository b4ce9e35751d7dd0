"""Sums of weights over a file, for the cross sections and for how well the events cover each hypothesis."""

import numpy as np

# With a smaller share of the file's effective events, errors are over four times those of the file.
_FEWEST_EFFECTIVE = 0.05


class WeightSums:
    """Each array has the file's own weight first, and then the new ones."""

    def __init__(self, new_weights: int) -> None:
        self.events = 0
        self.sums, self._sizes, self._squares = np.zeros((3, 1 + new_weights))

    def add(self, old: np.ndarray, new: np.ndarray) -> None:
        self.events += len(old)
        for places, weights in ((slice(1), old[:, None]), (slice(1, None), new)):
            self.sums[places] += weights.sum(axis=0)
            self._sizes[places] += np.abs(weights).sum(axis=0)
            self._squares[places] += np.einsum("ew,ew->w", weights, weights)

    def effective_events(self) -> np.ndarray:
        """(Σ|w|)²/Σw². With sizes, the signs of an interference are not taken for bad coverage."""
        return np.divide(self._sizes**2, self._squares, out=np.zeros_like(self.sums), where=self._squares > 0)

    def badly_covered(self) -> np.ndarray:
        effective = self.effective_events()
        return effective < _FEWEST_EFFECTIVE * effective[0]
