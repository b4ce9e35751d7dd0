import itertools
import json

import numpy as np
import pytest

from sigmakin import Request
from sigmakin.api.samples import concatenated
from sigmakin.errors import BatchError
from support import assert_close, assert_identical


def assert_screens_well(rows, most_evaluations, acceptance=0.03, **options):
    weights = rows.weights()
    options = {"max_weight": np.abs(weights).mean() / acceptance, "seed": 3, **options}
    plain, screened = rows.unweight(**options), rows.unweight(screen=rows.screen, **options)
    kept = np.isin(plain.index, screened.index)
    assert kept.sum() == len(screened.index) >= 0.99 * len(plain.index)
    for name in ("momenta", "subprocess", "helicity_index", "color_index"):
        np.testing.assert_array_equal(getattr(screened, name), getattr(plain, name)[kept])
    assert_close(screened.me, plain.me[kept])
    assert np.all(screened.weight / plain.weight[kept] > 1 - 1e-12)
    assert plain.summary.evaluated == np.count_nonzero(rows.columns["weight"])
    assert screened.summary.accepted <= screened.summary.evaluated < most_evaluations * plain.summary.accepted
    added = screened.summary.sum_weights_squared - plain.summary.sum_weights_squared
    error = np.sqrt(abs(added) + 0.02 * plain.summary.sum_weights_squared)
    assert abs(screened.summary.sum_weights - weights.sum()) < 4 * error
    return screened


def test_nearly_the_same_events_come_from_few_evaluations(tops):
    assert assert_screens_well(tops, 1.5).phases["screen"] > 0


def test_mixed_subprocesses_with_a_resonance(shared_bridge, make_rows):
    bridge = shared_bridge("p p > e+ e- j", labels={"p": ["g", "u", "u~"], "j": ["g", "u"]})
    rows = make_rows(bridge, training=9000, energies=(150, 200))
    assert len(rows.screen["networks"]) > 1
    assert_screens_well(rows, 5)


def test_channels_are_learnt_or_bounded_by_their_sum(tops, make_rows):
    rows = make_rows(tops.bridge, training=7000, channel=3)
    assert_screens_well(rows, 5)
    assert_screens_well(rows._replace(screen=tops.screen), 100, acceptance=0.2)
    with pytest.raises(BatchError, match="trained with the column channel"):
        tops.unweight(max_weight=1.0, screen=rows.screen)
    unseen = rows.unweight(max_weight=1.0, screen=rows.screen, channel=7).summary
    assert unseen.evaluated == np.count_nonzero(rows.columns["weight"])


def test_an_interference_of_both_signs(shared_bridge, make_rows):
    rows = make_rows(shared_bridge("u u~ > u u~ QCD^2==2 QED^2==2"), energies=(70, 85, 95, 120))
    assert 0.1 < np.mean(rows.bridge.sequence(rows.momenta).me < 0) < 0.9
    assert_screens_well(rows, 6)


def test_the_power_of_a_fixed_coupling_is_known(tops):
    fixed = tops.bridge.train_screen(tops.momenta[:4000], weight=tops.columns["weight"][:4000])
    assert_screens_well(tops._replace(screen=fixed), 2.5)


def test_no_split_or_company_changes_a_bit(tops, bound):
    options = {"max_weight": bound, "seed": 4, "screen": json.loads(json.dumps(tops.screen))}
    whole = tops.unweight(**options)
    assert_identical(tops.unweight(**options | {"screen": tops.screen}), whole)
    cuts = [0, 1, 258, 5000, 9001, 9001, len(tops.momenta)]
    requests = [
        Request(
            "unweight",
            tops.momenta[start:stop],
            {name: column[start:stop] for name, column in tops.columns.items()},
            first_event=start,
            **options,
        )
        for start, stop in itertools.pairwise(cuts)
    ]
    joined = concatenated(tops.bridge.run(requests))
    np.testing.assert_equal(joined.columns(), whole.columns())
    assert vars(joined.summary) == pytest.approx(vars(whole.summary), rel=1e-11)


def test_rows_on_the_edge_of_acceptance_are_decided_as_without_a_screen(tops):
    sizes = np.abs(tops.weights())
    bound = 2.0 ** np.ceil(np.log2(2 * sizes.max()))  # a power of two, so that dividing by it is exact
    generous = tops.with_networks(margin=tops.screen["networks"][0]["margin"] * 1.2)
    assert not tops.unweight(max_weight=bound, rndacc=sizes / bound, screen=generous).summary.accepted
    just = tops.unweight(max_weight=bound, rndacc=np.nextafter(sizes / bound, 0), screen=generous).summary
    assert just.accepted == just.evaluated > 0.99 * np.count_nonzero(sizes)


@pytest.mark.parametrize(
    "changes",
    [
        {"margin": 0.3},
        {"first_layer": lambda numbers: 0.9 * numbers},
        {"biases": lambda numbers: numbers - 1e4, "lowest_estimate": 0},  # only the floor is left
        {"mean_ratio": -1e20},
    ],
)
def test_a_bad_screen_adds_noise_but_no_bias(tops, bound, changes):
    """The rows are fixed, so each pull is against the noise that the screen alone adds."""
    rows = tops._replace(columns=tops.columns | {"weight": np.abs(tops.columns["weight"])})
    weights, screen = rows.weights()[:6000], tops.with_networks(**changes)
    sums, squares, accepted = [], [], []
    for seed in range(60):
        sample = rows.unweight(slice(6000), max_weight=bound / 8, seed=seed, screen=screen)
        sums.append(sample.summary.sum_weights)
        squares.append(sample.summary.sum_weights_squared)
        accepted.append(sample.weight.sum())
    for estimates in (sums, accepted):
        assert abs(np.mean(estimates) - weights.sum()) < 4 * np.std(estimates) / np.sqrt(60)
    assert np.std(sums) == pytest.approx(np.sqrt(np.mean(squares) - weights @ weights), rel=0.35)


@pytest.mark.parametrize(
    "changes",
    [
        {"first_layer": lambda numbers: 0 * numbers + 3e38},
        {"biases": lambda numbers: numbers + 500},
        {"biases": lambda numbers: numbers - 500},
    ],
)
def test_rows_with_absurd_estimates_are_evaluated(tops, bound, changes):
    plain = tops.unweight(max_weight=bound, seed=1)
    screened = tops.unweight(max_weight=bound, seed=1, screen=tops.with_networks(**changes))
    np.testing.assert_array_equal(screened.index, plain.index)
    assert vars(screened.summary) == pytest.approx(vars(plain.summary), rel=1e-11)


def test_some_rows_correct_the_estimates_whatever_the_bound(tops):
    huge, huger = (
        tops.unweight(max_weight=bound, seed=1, screen=tops.screen).summary for bound in (1e20, 1e99)
    )
    assert huge.evaluated == huger.evaluated > 0
    assert huge.sum_weights == huger.sum_weights


def test_a_row_that_would_be_dropped_is_still_validated(tops, bound):
    momenta = tops.momenta.copy()
    momenta[row := np.flatnonzero(tops.columns["weight"])[4000], 2, 0] += 1
    with pytest.raises(BatchError, match=f"row {row}: particle 2"):
        tops._replace(momenta=momenta).unweight(max_weight=bound, rndacc=0.999, screen=tops.screen)
    with pytest.raises(BatchError, match=f"row {row}: particle 2"):
        tops.bridge.train_screen(momenta, **tops.columns)
