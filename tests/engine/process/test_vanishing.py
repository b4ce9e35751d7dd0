"""A subprocess whose squared amplitude is zero gives 0, and leaves the others alone."""

import numpy as np

from support import assert_close, random_events


def test_an_interference_of_orthogonal_colour_structures_is_zero(shared_bridge):
    bridge = shared_bridge("d d~ > b b~ QCD^2==2")
    momenta = random_events(bridge)
    chosen = bridge.sequence(momenta, rndhel=0.5, rndcol=0.5, channel=0)
    assert not bridge.sequence(momenta).me.any()
    assert not chosen.me.any()
    assert min(chosen.helicity_index.min(), chosen.color_index.min()) >= 0
    assert bridge.unweight(momenta, seed=1).summary.accepted == 0


def test_the_other_subprocesses_keep_their_values(shared_bridge):
    mixed = shared_bridge("u u~ > q q~ QCD^2==2", labels={"q": ["u", "c"], "q~": ["u~", "c~"]})
    assert [each.pdg_ids[2] for each in mixed.subprocesses] == [2, 4]
    momenta, subprocess = random_events(mixed), np.arange(64) % 2
    expected = shared_bridge("u u~ > u u~ QCD^2==2").sequence(momenta).me
    assert expected.all()
    assert_close(mixed.sequence(momenta, subprocess=subprocess).me, expected * (subprocess == 0))
    assert not mixed.unweight(momenta, subprocess=subprocess, seed=1).subprocess.any()
