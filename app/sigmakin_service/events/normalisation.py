"""The one factor that turns the weights of accepted events into weights that average to the cross section."""

import math

import numpy as np

from sigmakin.api.results import Summary
from sigmakin.api.samples import merged
from sigmakin.errors import InputError
from sigmakin_service.samples import mean_and_error

# Above this Σw / Σ|w|, dividing by Σw adds less noise than the count of accepted events has.
_MOSTLY_ONE_SIGN = 0.9
_SIGNIFICANT = 5  # standard errors
_ROUGHEST = 10  # an error of more times the samples' own is taken as a sign of another unit


class Normalisation:
    """Weights of one sign are scaled to have exactly the cross section as their mean.

    Where signs cancel, the sum of the weights is mostly noise, and so may the cross section be. The factor
    is then the share of the tried events that was accepted, which is unbiased for any bounds of the batches.
    """

    def __init__(self) -> None:
        self.events = 0
        self.largest = 0.0
        self._sum = self._sum_of_sizes = 0.0
        self._tried: list[Summary] = []

    def add(self, weights: np.ndarray, summary: Summary) -> None:
        self.events += len(weights)
        self.largest = float(np.abs(weights).max(initial=self.largest))
        self._sum += float(weights.sum())
        self._sum_of_sizes += float(np.abs(weights).sum())
        self._tried = [merged([*self._tried, summary])]

    def factor(self, cross_section: float, error: float) -> float:
        if not self.events:
            return 1.0
        (tried,) = self._tried
        # The second test sees the signs of rejected events too: with one sign, |Σw| max|w| ≥ Σw².
        if (
            abs(self._sum) > _MOSTLY_ONE_SIGN * self._sum_of_sizes
            and abs(tried.sum_weights) * tried.max_weight_seen >= _MOSTLY_ONE_SIGN * tried.sum_weights_squared
            and cross_section * self._sum > 0
        ):
            return cross_section * self.events / self._sum
        return _change_of_unit(tried, cross_section, error) * tried.accepted / tried.events


def _change_of_unit(tried: Summary, cross_section: float, error: float) -> float:
    """The caller's weights may lack a constant factor that the cross section has, such as GeV⁻² to pb."""
    own, own_error = mean_and_error(tried)
    rounding = 1e-6 + 1 / tried.events  # a variance may be divided by n or by n − 1
    if error and own_error > 0 and math.isclose(cross_section * own_error, own * error, rel_tol=rounding):
        return cross_section / own if own else error / own_error  # the samples' estimate, times a constant
    spread = math.hypot(min(error, _ROUGHEST * own_error), own_error)
    if not abs(cross_section - own) > _SIGNIFICANT * spread:
        return 1.0  # another estimate in the same unit
    if cross_section * own > 0 and abs(own) > _SIGNIFICANT * own_error:
        return cross_section / own
    raise InputError(
        f"the samples have a cross section of {own:g} ± {own_error:g}, so their weights cannot be scaled to "
        f"{cross_section:g} ± {error:g}; give `unweight` weights in the unit of the cross section"
    )
