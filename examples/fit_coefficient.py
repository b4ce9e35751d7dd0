"""Fits a coefficient to events by gradient descent on the likelihood of the matrix-element method.

    python examples/fit_coefficient.py [URL]

The coefficient is κ, the top quark's Yukawa coupling over its value in the Standard Model. In W⁺W⁻ → t t̄ the
Higgs boson cancels an amplitude that grows with energy, so any κ other than 1 changes the angles of the tops.
The toy data are generated with a known κ and smeared as by a detector. With a URL, a service does the work.
"""

import sys
from functools import partial

import numpy as np

import sigmakin
import sigmakin_service

PROCESS, ENERGY = "w+ w- > t t~", 1200.0
NAME, STANDARD_VALUE = "ymt", 173.0  # the model gives the Yukawa coupling as a mass
TRUE_KAPPA, START = 1.5, 2.2
RESOLUTION = 0.01
STEPS, LEARNING_RATE = 10, 0.7


def toy_data(truth: sigmakin.BridgeLike) -> np.ndarray:
    """The tops as they are measured: off shell and out of balance."""
    momenta, weight = truth.flat_momenta(300_000, ENERGY, seed=1)
    tops = truth.unweight(momenta, weight=weight, seed=1).momenta[:, 2:]
    return tops * np.random.default_rng(1).normal(1, RESOLUTION, tops.shape)


def slopes(bridge: sigmakin.BridgeLike, data: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """For each event, the derivative of log(me / cross section) with respect to κ."""
    events, total = bridge.gradient(data, [NAME]), bridge.gradient(flat, [NAME])
    return STANDARD_VALUE * (events.gradient[:, 0] / events.me - total.gradient.sum() / total.me.sum())


def main(url: str | None = None) -> None:
    new_bridge = partial(sigmakin_service.Client(url).bridge if url else sigmakin.Bridge, PROCESS)

    def bridge_at(kappa: float) -> sigmakin.BridgeLike:
        return new_bridge(parameters={NAME: kappa * STANDARD_VALUE})  # other values compile nothing

    truth = bridge_at(TRUE_KAPPA)
    data = truth.project(toy_data(truth))
    flat, _ = truth.flat_momenta(100_000, ENERGY, seed=2)  # its weights are all equal

    kappa = START
    for step in range(STEPS):
        slope = slopes(bridge_at(kappa), data, flat)
        information = (slope**2).sum()  # Fisher's, which sets the scale of a step
        kappa += LEARNING_RATE * slope.sum() / information
        print(f"step {step}: kappa = {kappa:.3f}")
    error = 1 / np.sqrt(information)
    print(f"kappa = {kappa:.3f} +- {error:.3f} from {len(data)} events; the truth is {TRUE_KAPPA}")


if __name__ == "__main__":
    main(*sys.argv[1:])
