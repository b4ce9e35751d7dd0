"""Seeds are fixed, and a result must lie within four standard errors."""

import math

import numpy as np

from sigmakin.generation.generate import generate

KEEP_ALL = 1e-300  # a bound that accepts every event with a weight


def estimate(bridge, events, **settings):
    summary = generate(bridge, events=events, **{"seed": 1, "max_weight": 1e30} | settings).summary
    mean = summary.sum_weights / events
    return mean, math.sqrt((summary.sum_weights_squared / events - mean**2) / events)


def assert_agrees(found, expected, expected_error=0.0, precision=0.01):
    value, error = found
    assert error < precision * expected
    assert abs(value - expected) < 4 * math.hypot(error, expected_error)


def mass_of(sample, *legs):
    return np.sqrt(sample.momenta[:, legs].sum(axis=1) ** 2 @ [1, -1, -1, -1])
