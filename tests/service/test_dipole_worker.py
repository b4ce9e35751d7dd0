"""The correlations over HTTP, and the example that subtracts dipoles with them."""

import runpy

import numpy as np

import sigmakin
from support import ROOT, assert_close, random_events

EXAMPLE = runpy.run_path(str(ROOT / "examples" / "dipole_worker.py"))


def test_the_client_gives_the_librarys_correlations(remote_tops):
    local = sigmakin.Bridge(remote_tops.process)
    momenta, outputs = random_events(local, 5), ["squared_orders", "color_correlated_by_order"]
    vector = np.random.default_rng(0).normal(size=(5, 4)) * [0, 1, 1, 0]
    assert remote_tops.squared_orders == local.squared_orders == [{"QCD": 4, "QED": 0}]
    for arguments in (
        {"outputs": ["spin_correlated"]},
        {"outputs": outputs, "spin_leg": [0, 1, -1, 1, 0], "spin_vector": vector},
    ):
        remote, expected = (
            bridge.sequence(momenta, **arguments).columns() for bridge in (remote_tops, local)
        )
        assert remote.keys() == expected.keys()
        for name, column in expected.items():
            assert remote[name].shape == column.shape
            assert_close(remote[name], column)


def test_the_dipoles_cancel_the_singularities_of_every_subprocess(client):
    real, born = client.bridge(EXAMPLE["REAL"]), client.bridge(EXAMPLE["BORN"])
    borns = [own.pdg_ids for own in born.subprocesses]
    dipoles = [list(EXAMPLE["find_dipoles"](own.pdg_ids, borns)) for own in real.subprocesses]
    momenta, _ = real.flat_momenta(200_000, EXAMPLE["ENERGY"])
    momenta = momenta[EXAMPLE["closeness"](momenta) < 3e-5]
    momenta = momenta[EXAMPLE["has_three_jets"](momenta)]
    subprocess = np.arange(len(dipoles)).repeat(len(momenta))
    momenta = np.tile(momenta, (len(dipoles), 1, 1))

    emission = real.sequence(momenta, subprocess=subprocess, alpha_s=EXAMPLE["ALPHA_S"]).me
    rest = emission - EXAMPLE["sum_of_dipoles"](born, dipoles, momenta, subprocess)
    # Not every pair of partons has a singularity, so the largest terms are those that count.
    for number in range(len(dipoles)):
        own = subprocess == number
        assert abs(rest[own]).sum() < 0.02 * emission[own].sum()
