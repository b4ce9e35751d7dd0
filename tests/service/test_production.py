import itertools

import numpy as np
import pytest

from sigmakin.api.results import Sample, Summary
from sigmakin_service.production import Production, TrainedBridge


class Uniform:
    """Weights that are uniform from `low` to `high`, unweighted as a bridge does it."""

    def __init__(self, low, high):
        self.low, self.high, self.ranges = low, high, []

    def generate(self, *, events, first_event, seed, max_weight, sampler):
        self.ranges.append((first_event, first_event + events))
        rng = np.random.default_rng([seed, first_event])
        weights = rng.uniform(self.low, self.high, events)
        index = np.flatnonzero(rng.random(events) * max_weight < abs(weights))
        kept = np.sign(weights[index]) * abs(weights[index]).clip(max_weight)
        sums = weights.sum(), (weights**2).sum()
        summary = Summary(events, len(index), 0, 0, *sums, max_weight, abs(weights).max(), seed)
        return Sample.of({"index": index, "weight": kept}, summary, {})


def trained(low, high, bound):
    return TrainedBridge(Uniform(low, high), {}, {"max_weight": bound, "efficiency": 0.5})


def test_weights_share_out_as_cross_sections_whatever_the_bounds_and_signs():
    bridges = [trained(0, 2, 20), trained(0, 8, 4), trained(-3, 1, 3), trained(0, 2e-5, 2e-5)]
    production, rounds = Production(bridges, 200_001, seed=1), []
    totals = production.run(rounds.append)
    assert sum(len(each.order) for each in rounds) == totals.events == 200_001
    sums = np.sum([[sample.weight.sum() for sample in each.samples] for each in rounds], axis=0)
    assert sums / sums.sum() * totals.cross_section == pytest.approx([1, 4, -1, 0], abs=0.03)
    for (value, error), expected in zip(production.cross_sections(), [1, 4, -1, 1e-5], strict=True):
        assert abs(value - expected) < 4 * error
    assert totals.overweight_share == pytest.approx(1 / 6.25, rel=0.03)
    ranges = sorted(each for bridge in bridges for each in bridge.bridge.ranges)
    assert all(one[1] <= other[0] for one, other in itertools.pairwise(ranges))


def test_a_failed_write_stops_the_production():
    def write(_):
        raise OSError("the disk is full")

    bridge = trained(0, 2, 2)
    with pytest.raises(OSError, match="full"):
        Production([bridge], 10**9, seed=1).run(write)
    assert len(bridge.bridge.ranges) == 2
