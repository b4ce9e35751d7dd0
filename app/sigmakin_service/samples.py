"""Many batches' samples as one, with the cross section that they estimate."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from sigmakin.api.results import Sample, Summary
from sigmakin.api.samples import concatenated
from sigmakin.errors import BatchError


@dataclass(frozen=True)
class MergedSample(Sample):
    """`index` counts the rows of all batches, one batch after the other."""

    @property
    def cross_section(self) -> float:
        """The mean of weight × me over all rows: in pb if the input weights were."""
        return mean_and_error(self.summary)[0]

    @property
    def cross_section_error(self) -> float:
        """The standard error of that mean."""
        return mean_and_error(self.summary)[1]


def mean_and_error(summary: Summary) -> tuple[float, float]:
    """Of weight × me over all rows. Each is NaN if there are too few rows for it."""
    events = summary.events
    mean = summary.sum_weights / events if events else math.nan
    if events < 2:
        return mean, math.nan
    return mean, math.sqrt(max(summary.sum_weights_squared / events - mean**2, 0) / (events - 1))


def merge_samples(samples: Iterable[Sample]) -> MergedSample:
    """Events keep their weights, so they are of equal weight only if all batches had one `max_weight`."""
    parts = list(samples)
    if not parts:
        raise BatchError("there is no batch to merge; give at least one")
    return MergedSample(**vars(concatenated(parts)))
