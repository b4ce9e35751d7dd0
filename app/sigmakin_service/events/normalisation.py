"""The factors that turn the weights of accepted events into weights that average to the cross section."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sigmakin.api.results import Summary
from sigmakin.api.samples import merged
from sigmakin.errors import InputError
from sigmakin_service.samples import mean_and_error

# Above this Σw / Σ|w|, dividing by Σw adds less noise than the count of accepted events has.
_MOSTLY_ONE_SIGN = 0.9
_SIGNIFICANT = 5  # standard errors
_ROUGHEST = 10  # an error of more times the samples' own is taken as a sign of another unit

EVENT_NORMS = ("average", "sum", "unity")  # as in a run card


class CrossSection(NamedTuple):
    value: float
    error: float

    @classmethod
    def checked(cls, value: float, error: float) -> "CrossSection":
        if not (math.isfinite(value) and 0 <= error < math.inf):
            raise InputError(f"the cross section is {value} ± {error}; give a finite value and error")
        return cls(float(value), float(error))

    @classmethod
    def total(cls, parts: Sequence["CrossSection"]) -> "CrossSection":
        return cls(math.fsum(each.value for each in parts), math.hypot(*(each.error for each in parts)))


class Totals(NamedTuple):
    """What is known only when all events are there. The lists have an entry for each process."""

    cross_sections: Sequence[CrossSection]
    factors: Sequence[float]  # from the samples' weights to those of the file
    largest_weight: float  # in the file
    events: int
    to_cross_section: float  # times a weight of the file, it is that event's part of the cross section

    @property
    def cross_section(self) -> CrossSection:
        return CrossSection.total(self.cross_sections)


class Normalisation:
    """Weights of one sign are scaled to have exactly the cross section as their mean.

    Where signs cancel, the sum of the weights is mostly noise, and so may the cross section be. The factor
    is then the share of the tried events that was accepted, which is unbiased for any bounds of the batches.
    """

    def __init__(self) -> None:
        self.events = 0
        self.largest, self.smallest = 0.0, math.inf
        self._sum = self._sum_of_sizes = 0.0
        self._tried: list[Summary] = []

    def add(self, weights: np.ndarray, summary: Summary) -> None:
        self.events += len(weights)
        sizes = np.abs(weights)
        self.largest = float(sizes.max(initial=self.largest))
        self.smallest = float(sizes.min(initial=self.smallest, where=sizes > 0))
        self._sum += float(weights.sum())
        self._sum_of_sizes += float(sizes.sum())
        self._tried = [merged([*self._tried, summary])]

    def factor(self, cross_section: float, error: float) -> float:
        if not self.events:
            return 1.0
        (tried,) = self._tried
        if self._has_one_sign(cross_section):
            return cross_section * self.events / self._sum
        return _change_of_unit(tried, cross_section, error) * tried.accepted / tried.events

    def _has_one_sign(self, cross_section: float) -> bool:
        (tried,) = self._tried
        # The second test sees the signs of rejected events too: with one sign, |Σw| max|w| ≥ Σw².
        return (
            abs(self._sum) > _MOSTLY_ONE_SIGN * self._sum_of_sizes
            and abs(tried.sum_weights) * tried.max_weight_seen >= _MOSTLY_ONE_SIGN * tried.sum_weights_squared
            and cross_section * self._sum > 0
        )

    @classmethod
    def separately(
        cls, parts: Sequence["Normalisation"], sections: Sequence[CrossSection], norm: str
    ) -> Totals:
        """Each process's events make up its own cross section, however many there are of each."""
        events = sum(part.events for part in parts)
        for place, (part, section) in enumerate(zip(parts, sections, strict=True)):
            if events and section.value and not part.events:
                raise InputError(
                    f"process {place} has a cross section but no event; write some of its events"
                )
        factors = [
            part.factor(*section) * events / part.events if part.events else 0.0
            for part, section in zip(parts, sections, strict=True)
        ]
        return _totals(parts, sections, factors, norm)

    @classmethod
    def jointly(cls, parts: Sequence["Normalisation"], sections: Sequence[CrossSection], norm: str) -> Totals:
        """One factor for events that were mixed by their cross sections, and unweighted to one weight."""
        made = [(part, section) for part, section in zip(parts, sections, strict=True) if part.events]
        total, weights = CrossSection.total(sections).value, sum(part._sum for part in parts)
        if not made:
            factor = 1.0
        elif all(part._has_one_sign(section.value) for part, section in made) and (
            abs(weights) > _MOSTLY_ONE_SIGN * sum(part._sum_of_sizes for part in parts)
            and total * weights > 0
        ):
            factor = total * sum(part.events for part in parts) / weights
        else:  # each accepted event stands for its bound over the number of tried events
            tried = [summary for part in parts for summary in part._tried if summary.events]
            size = sum(each.accepted * each.max_weight / each.events for each in tried)
            factor = size / min(part.smallest for part in parts)
        return _totals(parts, sections, [factor] * len(parts), norm)


def _totals(
    parts: Sequence[Normalisation], sections: Sequence[CrossSection], factors: list[float], norm: str
) -> Totals:
    """The `factors` make the weights average to the cross section."""
    events = sum(part.events for part in parts)
    made = [
        (part, abs(factor)) for part, factor in zip(parts, factors, strict=True) if part.largest and factor
    ]
    usual = min((part.smallest * factor for part, factor in made), default=1.0)
    largest = max((part.largest * factor for part, factor in made), default=0.0)
    unit = {"average": 1.0, "sum": max(events, 1), "unity": usual}[norm]
    return Totals(sections, [each / unit for each in factors], largest / unit, events, unit / max(events, 1))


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
