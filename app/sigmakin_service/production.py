"""Calls `generate` until exactly the wanted number of events is accepted."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import sigmakin
from sigmakin.api.results import Sample, Summary
from sigmakin.api.samples import merged
from sigmakin.errors import InputError
from sigmakin_service.samples import mean_and_error

# Call sizes depend on the job and not on the clock, so that a seed fixes the cross section's estimate too.
_CALLS = 50
_FEWEST_TRIED, _MOST_TRIED, _MOST_ACCEPTED = 1 << 13, 1 << 22, 1 << 17
_HOPELESS = 100  # accepted events that were expected before the first


class Production:
    """The events are the first that are accepted, which is a fair sample; overweights keep their weight."""

    def __init__(
        self, bridge: sigmakin.BridgeLike, events: int, efficiency: float, settings: Mapping[str, Any]
    ) -> None:
        self._bridge, self._wanted, self._efficiency, self._settings = bridge, events, efficiency, settings
        self._summaries: list[Summary] = []
        self._kept = self._overweight = 0
        self._sum_kept = self._sum_excess = 0.0

    def __iter__(self) -> Iterator[Sample]:
        tried = 0
        while missing := self._wanted - self._kept:
            share = min(1.05 * missing, self._wanted / _CALLS, _MOST_ACCEPTED)
            events = min(max(math.ceil(share / self._efficiency), _FEWEST_TRIED), _MOST_TRIED)
            sample = self._bridge.generate(events=events, first_event=tried, **self._settings)
            tried += events
            self._summaries = [merged([*self._summaries, sample.summary])]
            kept = {name: column[:missing] for name, column in sample.columns().items()}
            sample = Sample.of(kept, sample.summary, sample.phases)
            sizes, bound = np.abs(sample.weight), sample.summary.max_weight
            self._kept += len(sizes)
            self._overweight += int((sizes > bound).sum())
            self._sum_kept += float(sizes.sum())
            self._sum_excess += float((sizes - bound).sum())
            if not self._kept and tried * self._efficiency > _HOPELESS:
                raise InputError(f"none of {tried} events was accepted; loosen the cuts")
            yield sample

    def report(self) -> dict[str, Any]:
        """The cross section comes from every event that was tried."""
        (total,) = self._summaries
        mean, error = mean_and_error(total)
        return {
            "cross_section": mean,
            "error": error,
            "events": self._kept,
            "tried": total.events,
            "efficiency": total.accepted / total.events,
            "overweight_events": self._overweight,
            "overweight_share": self._sum_excess / self._sum_kept,
            "largest_overweight": max(total.max_weight_seen / total.max_weight, 1.0),
            "abnormal": total.abnormal,
            "seed": total.seed,
        }
