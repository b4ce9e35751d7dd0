"""What fbridge_caller.c reads, and what it must write."""

from pathlib import Path

import numpy as np

import sigmakin
from service.link import toy_output as toy

CALLER = Path(__file__).with_name("fbridge_caller.c")
EVENTS = 257  # as in the caller
RESULTS = np.dtype([("me", "f8", EVENTS), ("helicity", "i4", EVENTS), ("color", "i4", EVENTS)])


def make_batch(mass=toy.TOP_MASS):
    random = np.random.default_rng(3)
    return {
        "momenta": toy.top_pairs(EVENTS, mass),
        "gs": random.uniform(1, 1.4, EVENTS),
        "rndhel": random.random(EVENTS),
        "rndcol": random.random(EVENTS),
        "diagram": random.choice(toy.DIAGRAMS, EVENTS).astype(np.int32),
        "configuration": random.integers(0, 4, EVENTS, np.int32),
    }


def check_results(batch, path):
    whole, enhanced = np.fromfile(path, RESULTS)
    momenta, gs = batch["momenta"], batch["gs"]
    np.testing.assert_allclose(whole["me"], toy.analytic_me(momenta, gs), rtol=1e-11)

    numbering = {"helicities": toy.HELICITIES, "color_flows": toy.COLOR_FLOWS, "channels": toy.CHANNELS}
    parameters = {"MT": toy.TOP_MASS, "WT": 0}
    bridge = sigmakin.Bridge("g g > t t~", parameters=parameters, numbering=numbering, backend="cpu")
    expected = bridge.sequence(momenta, gs=gs, rndhel=batch["rndhel"], rndcol=batch["rndcol"], amp2=True)
    channel = np.array([toy.DIAGRAMS.index(diagram) for diagram in batch["diagram"]])
    share = expected.amp2[np.arange(EVENTS), channel] / expected.amp2.sum(axis=1)
    np.testing.assert_allclose(enhanced["me"], whole["me"] * share, rtol=1e-11)

    named = batch["configuration"] > 0
    for results, unnamed in ((whole, 2), (enhanced, channel + 1)):
        np.testing.assert_array_equal(results["helicity"], expected.helicity_index + 1)
        # The first and third configurations have one flow each, and the second has both.
        configuration = np.where(named, batch["configuration"], unnamed)
        color = np.choose(configuration - 1, [1, expected.color_index + 1, 2])
        np.testing.assert_array_equal(results["color"], color)


def as_bytes(batch):
    return b"".join(values.tobytes() for values in batch.values())
