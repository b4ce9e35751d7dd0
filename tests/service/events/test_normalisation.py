"""Weights w = offset + x, for x uniform in (−1, 1), have the mean `offset` and mean size (1 + offset²)/2."""

import numpy as np
import pytest

from sigmakin.api.results import Summary
from sigmakin.api.samples import merged
from sigmakin.errors import InputError
from sigmakin_service.events.normalisation import Normalisation
from sigmakin_service.samples import mean_and_error

TRIED = 20_000
NOISE = 0.03  # four standard errors of the mean size, at these counts


def unweighted(offset, seed, bounds=(0.7, 1.0, 4.0), tried=TRIED):
    """The normalisation of one batch for each bound, all accepted weights, and the samples' own estimate."""
    random, normalisation, kept, summaries = np.random.default_rng(seed), Normalisation(), [], []
    for bound in bounds:
        w = offset + random.uniform(-1, 1, tried)
        accepted = w[random.random(tried) * bound < abs(w)]
        kept.append(np.sign(accepted) * np.maximum(abs(accepted), bound))
        summaries.append(Summary(tried, len(accepted), 0, 0, w.sum(), w @ w, bound, abs(w).max(), seed))
        normalisation.add(kept[-1], summaries[-1])
    return normalisation, np.concatenate(kept), mean_and_error(merged(summaries))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("offset", [0, 0.002, -0.1, 0.5, 0.9])
@pytest.mark.parametrize("unit", [1, 3.894e8])
def test_signed_weights_have_the_right_size_and_keep_their_signs(offset, seed, unit):
    normalisation, weights, (value, error) = unweighted(offset, seed)
    factor = normalisation.factor(unit * value, unit * error)
    assert factor * abs(weights).mean() == pytest.approx(unit * (1 + offset**2) / 2, rel=NOISE)
    assert factor * weights.mean() == pytest.approx(unit * offset, abs=unit * NOISE)


@pytest.mark.parametrize("given", [(0.0, 0.0), (0.01, 0.01), (-0.01, 0.01)])
def test_a_vanishing_cross_section_may_come_from_elsewhere(given):
    normalisation, weights, _ = unweighted(0, seed=1)
    assert normalisation.factor(*given) * abs(weights).mean() == pytest.approx(0.5, rel=NOISE)


@pytest.mark.parametrize("error", [0, 200])
def test_a_clear_cross_section_from_elsewhere_sets_the_unit(error):
    normalisation, weights, _ = unweighted(0.5, seed=1)
    assert normalisation.factor(500, error) * abs(weights).mean() == pytest.approx(625, rel=NOISE)


@pytest.mark.parametrize("offset", [1, -2])
def test_weights_of_one_sign_average_to_exactly_the_cross_section(offset):
    normalisation, weights, _ = unweighted(offset, seed=1)
    assert normalisation.factor(7 * offset, 0.1) * weights.mean() == pytest.approx(7 * offset, rel=1e-12)


def test_a_few_events_whose_signs_agree_by_chance_are_not_scaled_to_zero():
    sizes = []
    for seed in range(200):
        normalisation, weights, estimate = unweighted(0, seed, bounds=[500.0], tried=2000)
        sizes.append(normalisation.factor(*estimate) * abs(weights).sum() / max(len(weights), 1))
    assert np.mean(sizes) == pytest.approx(0.5, rel=0.2)


@pytest.mark.parametrize(("offset", "value"), [(0, 100), (2, -2), (2, 0)])
def test_a_cross_section_that_the_samples_contradict_is_refused(offset, value):
    with pytest.raises(InputError, match="cannot be scaled"):
        unweighted(offset, seed=1)[0].factor(value, 0)
