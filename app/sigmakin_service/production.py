"""Calls `generate` on one bridge or on several until exactly the wanted number of events is accepted.

Bridges are mixed as the channels of one sampler are: each tries events in proportion to its bound. An
accepted event then stands for the same cross section whichever bridge made it, so no estimate enters the mix.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import sigmakin
from sigmakin.api.results import Sample, Summary
from sigmakin.api.samples import merged
from sigmakin.errors import InputError
from sigmakin_service.samples import mean_and_error

# Call sizes depend on the job and not on the clock, so that a seed fixes the cross section's estimate too.
_ROUNDS = 8  # at least; a GPU needs many events of each family at once
_FEWEST_TRIED, _MOST_TRIED, _MOST_ACCEPTED = 1 << 13, 1 << 23, 1 << 17  # in a round
_MOST_PARTS = 32  # of a round; the last round has only as many as it needs
_FEWEST_OF_A_BRIDGE = 16
_NUMBERS_OF_A_BRIDGE = 1 << 48  # each has its own range of event numbers, and so its own random numbers
_HOPELESS = 100  # accepted events that were expected before the first
_WORRYING_SHARE = 0.02  # of the cross section in overweights: twenty times what adaptation allows


class TrainedBridge(NamedTuple):
    bridge: sigmakin.BridgeLike
    options: Mapping[str, Any]  # of `generate`
    sampler: Mapping[str, Any]  # what `adapt` returned for them


class Round(NamedTuple):
    """The events of one call to each bridge, with weights on one scale."""

    samples: list[Sample]
    order: np.ndarray  # the bridge of each event, shuffled so that any stretch of a file is a fair sample
    first_events: list[int]


@dataclass(frozen=True)
class Totals:
    """The cross section comes from every event that was tried."""

    cross_section: float
    cross_section_error: float
    events: int
    effective_events: float  # (Σw)² / Σw²
    tried: int
    efficiency: float
    overweight_events: int
    overweight_share: float  # of Σ|w|, above the bound
    largest_overweight: float
    abnormal: int
    seed: int

    @property
    def has_large_overweights(self) -> bool:
        return self.overweight_share > _WORRYING_SHARE


class Production:
    """The events are the first that are accepted, which is a fair sample; overweights keep their weight."""

    def __init__(self, bridges: Sequence[TrainedBridge], events: int, seed: int) -> None:
        self._bridges, self._wanted, self._seed = bridges, events, seed
        bounds = [each.sampler["max_weight"] for each in bridges]
        shares = [bound / sum(bounds) for bound in bounds]
        self._efficiency = float(np.dot(shares, [each.sampler["efficiency"] for each in bridges]))
        accepted = min(events / _ROUNDS, _MOST_ACCEPTED)
        tried = min(max(math.ceil(accepted / self._efficiency), _FEWEST_TRIED), _MOST_TRIED)
        self._parts = min(tried // _FEWEST_TRIED, _MOST_PARTS)
        tried = math.ceil(tried / self._parts)
        self._tries = [max(math.ceil(tried * share), _FEWEST_OF_A_BRIDGE) for share in shares]  # in a part
        self._bounds = [sum(bounds) * (tries / tried) for tries in self._tries]
        self._bound = sum(self._bounds)
        self._summaries: list[list[Summary]] = [[] for _ in bridges]
        self.events = [0] * len(bridges)  # kept of each
        self._overweight = 0
        self._sum = self._sum_of_squares = self._sum_of_sizes = self._sum_of_excesses = 0.0

    def run(self, write: Callable[[Round], None]) -> Totals:
        """`write` takes each round in turn, in another thread, while the next one is generated."""
        with ThreadPoolExecutor(1, "sigmakin-output") as writer:
            written: Future[None] | None = None
            for each in self._rounds():
                if written:
                    written.result()
                written = writer.submit(write, each)
            if written:
                written.result()
        return self._totals()

    def cross_sections(self) -> list[tuple[float, float]]:
        """Of each bridge, with its error."""
        return [mean_and_error(total) for (total,) in self._summaries]

    def _rounds(self) -> Iterator[Round]:
        number = 0  # of the next part
        while missing := self._wanted - sum(self.events):
            firsts = [place * _NUMBERS_OF_A_BRIDGE + number * n for place, n in enumerate(self._tries)]
            needed = (missing + 2 * math.sqrt(missing)) / self._efficiency
            parts = min(math.ceil(needed / sum(self._tries)), self._parts)
            samples = [self._generate(place, first, parts) for place, first in enumerate(firsts)]
            order = np.repeat(np.arange(len(samples)), [len(sample.weight) for sample in samples])
            np.random.default_rng([self._seed, number]).shuffle(order)
            order, number = order[:missing], number + parts
            counts = np.bincount(order, minlength=len(samples)).tolist()
            samples = [self._keep(place, samples[place], count) for place, count in enumerate(counts)]
            if not any(self.events) and (tried := number * sum(self._tries)) * self._efficiency > _HOPELESS:
                raise InputError(f"none of {tried} events was accepted; loosen the cuts")
            yield Round(samples, order, firsts)

    def _generate(self, place: int, first_event: int, parts: int) -> Sample:
        bridge, options, sampler = self._bridges[place]
        sample = bridge.generate(
            events=parts * self._tries[place],
            first_event=first_event,
            seed=self._seed,
            max_weight=self._bounds[place],
            sampler=sampler,
            **options,
        )
        self._summaries[place] = [merged([*self._summaries[place], sample.summary])]
        return sample

    def _keep(self, place: int, sample: Sample, count: int) -> Sample:
        """The first events, with the weights that one sampler over all bridges would have given them."""
        kept = {name: column[:count] for name, column in sample.columns().items()}
        relative = kept["weight"] / self._bounds[place]
        sizes = np.abs(relative)
        self.events[place] += count
        self._overweight += int((sizes > 1).sum())
        self._sum += float(relative.sum())
        self._sum_of_squares += float((sizes * sizes).sum())
        self._sum_of_sizes += float(sizes.sum())
        self._sum_of_excesses += float((sizes - 1).sum())
        return Sample.of(kept | {"weight": relative * self._bound}, sample.summary, sample.phases)

    def _totals(self) -> Totals:
        summaries = [total for (total,) in self._summaries]
        total, (values, errors) = merged(summaries), zip(*self.cross_sections(), strict=True)
        return Totals(
            cross_section=sum(values),
            cross_section_error=math.hypot(*errors),
            events=sum(self.events),
            effective_events=self._sum**2 / self._sum_of_squares,
            tried=total.events,
            efficiency=total.accepted / total.events,
            overweight_events=self._overweight,
            overweight_share=self._sum_of_excesses / self._sum_of_sizes,
            largest_overweight=max(1.0, *(each.max_weight_seen / each.max_weight for each in summaries)),
            abnormal=total.abnormal,
            seed=self._seed,
        )
