import base64

import numpy as np
import pytest

from sigmakin.api.screen import read_screen
from sigmakin.errors import InputError
from sigmakin.screening.fitting import Layers
from sigmakin.screening.inputs import Inputs, invariants_of


def integers(*numbers):
    return base64.b64encode(np.array(numbers, "<i4").tobytes()).decode()


def test_the_kernel_computes_the_network_that_was_trained(tops):
    """Where no row is evaluated, the sum of weights is that of the estimates."""
    (network,) = read_screen(tops.screen).networks
    order, columns = network.cases[0, 3:], tops.columns
    invariants = invariants_of(tops.momenta[:, order], 4 * np.pi * columns["alpha_s"], network.alike)
    values = Inputs(network.input_legs, network.poles).values(invariants, 5, 2)
    estimates = np.exp(Layers(*network[-3:]).log_estimates(values, np.zeros(len(values), int)), dtype=float)
    summary = tops.unweight(max_weight=1e30, rndacc=0.5, screen=tops.screen).summary
    assert summary.evaluated == 0
    expected = network.mean_ratio * estimates * columns["weight"]
    assert summary.sum_weights_squared == pytest.approx(expected @ expected, rel=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"margin": float("nan")}, "margin must be from"),
        ({"margin": 0}, "margin must be from"),
        ({"margin": [1]}, "margin must be a number or text"),
        ({"width": 64.0}, "width must be one of"),
        ({"width": 16}, "has the wrong size"),
        ({"poles": "not Base64"}, "poles must be numbers of 32 bits"),
        ({"poles": 7}, "poles must be numbers of 32 bits"),
        ({"first_layer": lambda numbers: numbers[96:]}, "first_layer has the wrong size"),
        ({"biases": lambda numbers: numbers * np.nan}, "biases must be finite"),
        ({"cases": integers(0, 0, 1, 0, 1, 2, 3, 4)}, "must point to its own biases and legs"),
        ({"cases": integers(0, 0, 0, 0, 1, 2, 3, 5)}, "must point to its own biases and legs"),
        ({"cases": integers(-1, 0, 0, 0, 1, 2, 3, 4)}, "must point to its own biases and legs"),
        ({"cases": integers(1, 0, 0, 0, 1, 2, 3, 4)}, "that the bridge lacks"),
        ({"cases": integers(0, 1, 0, 0, 1, 2, 3, 4)}, "that the bridge lacks"),
        ({"input_legs": integers(32)}, "must name its own legs"),
    ],
)
def test_a_damaged_network_is_refused(tops, changes, message):
    with pytest.raises(InputError, match=message):
        tops.unweight(max_weight=1.0, screen=tops.with_networks(**changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "format version 2, and this sigmakin reads 1"),
        ({"bridge": "0123"}, "trained for the bridge '0123'"),
        ({"networks": []}, "networks must be 1 to"),
        ({"networks": [{}]}, "each with the keys"),
        ({"legs": 10**9}, "legs must be from"),
        ({"margin": 2}, "keys must be"),
    ],
)
def test_other_data_is_refused(tops, changes, message):
    with pytest.raises(InputError, match=message):
        tops.unweight(max_weight=1.0, screen=tops.screen | changes)


def test_a_screen_needs_its_own_parameters_and_a_bound(tops, shared_bridge):
    heavier = tops._replace(bridge=shared_bridge("g g > t t~ g", parameters={"MT": 180.0}))
    with pytest.raises(InputError, match="same process, model and parameters"):
        heavier.unweight(max_weight=1.0, screen=tops.screen)
    with pytest.raises(InputError, match="needs `unweight` with a max_weight"):
        tops.unweight(screen=tops.screen)
    with pytest.raises(InputError, match="give what `train_screen` returned"):
        tops.unweight(max_weight=1.0, screen="screen.json")


def test_training_is_repeatable_and_needs_enough_rows(tops):
    first, again, other = (tops.bridge.train_screen(tops.momenta[:300], seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    for rows, weight in ((49, 1), (0, 1), (100, 0)):
        with pytest.raises(InputError, match="a screen needs at least 50"):
            tops.bridge.train_screen(tops.momenta[:rows], weight=weight)
